#include "query/cells.h"

/* A probe misses twice, on its slot and then on its entry. Each loop overlaps one kind of miss. */
static inline __attribute__((always_inline)) void prefetch(const cell_table *table,
                                                           const struct cell *cells, size_t count) {
    const uint64_t *slots[CELL_QUEUE_LENGTH];
    for (size_t i = 0; i < count; i++) {
        uint32_t hash = hash_bytes(&cells[i].key, sizeof(cells[i].key));
        slots[i] = &table->index.slots[hash & table->index.mask];
        __builtin_prefetch(slots[i]);
    }
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&table->items[*slots[i] ? hash_slot_id(*slots[i]) : 0], 1);
}

void cell_queue_flush(struct cell_queue *queue) {
    cell_table *table = queue->table;
    size_t count = TAKE(queue->len, 0);
    if (table->len)
        prefetch(table, queue->items, count);
    for (const struct cell *cell = queue->items; cell < queue->items + count; cell++) {
        struct cell *sum = table_put(table, &cell->key, NULL);
        sum->samples += cell->samples;
        sum->period += cell->period;
    }
}

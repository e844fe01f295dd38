#include "query/cells.h"

void cell_queue_flush(struct cell_queue *queue) {
    cell_table *table = queue->table;
    size_t count = TAKE(queue->len, 0);
    table_prefetch(table, &queue->items[0].key, sizeof(struct cell), count);
    for (const struct cell *cell = queue->items; cell < queue->items + count; cell++) {
        struct cell *sum = table_put(table, &cell->key, NULL);
        sum->samples += cell->samples;
        sum->period += cell->period;
    }
}

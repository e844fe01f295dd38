/* Sums of samples. A table of cells soon outgrows the processor's caches, so additions wait in a
 * queue, and the memory that a whole queue needs is fetched at once. */
#pragma once

#include "base/table.h"

#define CELL_NO_CPU UINT16_MAX
#define CELL_QUEUE_LENGTH TABLE_PREFETCH_MAX

/* Samples that the query cannot tell apart. */
struct cell {
    struct cell_key {
        uint32_t label, stack;
        uint16_t event, cpu;
        uint32_t bucket; /* see query_bucket() */
    } key;
    uint64_t samples, period;
};

typedef TABLE(struct cell) cell_table;

/* The caller sets `table`, and must flush before reading that. */
struct cell_queue {
    cell_table *table;
    size_t len;
    struct cell items[CELL_QUEUE_LENGTH];
};

void cell_queue_flush(struct cell_queue *queue);

static inline void cell_queue_add(struct cell_queue *queue, struct cell_key key, uint64_t samples,
                                  uint64_t period) {
    queue->items[queue->len++] = (struct cell){key, samples, period};
    if (queue->len == CELL_QUEUE_LENGTH)
        cell_queue_flush(queue);
}

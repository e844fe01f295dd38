/* A block of totals, both ways. */
#pragma once

#include "store/block_file.h"
#include "store/column_chunks.h"
#include "store/layout.h"
#include "store/model.h"

/* The threads of a process other than its first are one task in totals, with this tid. */
#define TID_OTHERS (-1)

/* The samples or the wall time of one task under one stack, in one step of time. The ids are those
 * of its slice. */
struct stored_total {
    struct total_key {
        uint32_t stack, task;
        uint32_t kind; /* an event's id; or for wall time, what total_kind_of() gives */
        uint32_t waker_task, waker_stack;
        uint32_t step; /* counted from the block's first instant */
    } key;
    uint64_t samples, total;
};

struct stored_totals {
    VEC(struct stored_total) all;
};

/* When a step of a block starts. No stored value makes it overflow. */
static inline int64_t total_time_usec(const struct block_entry *block, enum slice_level level,
                                      uint32_t step) {
    return CLAMP(block->first_usec, -INT64_MAX / 4, INT64_MAX / 4) +
           MIN(step, INT32_MAX / 4) * level_step_usec(level);
}

struct stored_span;

/* All that a span says of its time, but for its task, its stack and its waker's. */
uint32_t total_kind_of(const struct stored_span *span);

/* A span without any instants. False if the total's kind is none. */
bool total_as_span(const struct stored_total *total, struct stored_span *ret);

/* They are smallest in the order of their keys. */
void totals_encode(const struct stored_total *totals, size_t count, bool is_wall,
                   struct buffer *out);

enum total_column {
    TOTAL_STACK,
    TOTAL_TASK,
    TOTAL_KIND,
    TOTAL_STEP,
    TOTAL_SAMPLES,
    TOTAL_MEAN,
    TOTAL_REST,
    TOTAL_WAKER_TASK,
    TOTAL_WAKER_STACK,
    TOTAL_COLUMNS
};

/* For column_chunks_next(). `skipped` has a bit for each column that is not wanted. */
void totals_open(struct column_chunks *chunks, struct cursor payload, bool is_wall,
                 unsigned skipped);

static inline uint64_t total_in_chunk(const struct column_chunks *chunks, int row) {
    return chunks->values[TOTAL_SAMPLES][row] * chunks->values[TOTAL_MEAN][row] +
           chunks->values[TOTAL_REST][row];
}

/* Replaces the contents of `totals`. Returns 0 or -EBADMSG. */
int totals_decode(struct cursor payload, bool is_wall, struct stored_totals *totals);

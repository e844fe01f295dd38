/* The sizes in a query's context: for each process, and summed over time. */
#pragma once

#include "query/context.h"
#include "query/metadata.h"

/* One process, through its changes of name, up to its exit. */
struct process_life {
    const struct task *task;                /* as it last was */
    VEC(const struct process_size *) sizes; /* by time; never empty */
    uint64_t peak_bytes;
};

struct process_lives {
    VEC(struct process_life) all; /* the largest peak first */
};

/* They point into the context. A process that has not exited has its last size from before
 * `since_usec` as its first; nothing else from before counts, and nothing from `until_usec` on. */
struct process_lives process_lives_find(const struct context *context, int64_t since_usec,
                                        int64_t until_usec);
void process_lives_free(struct process_lives *lives);

static inline const struct process_size *life_last_size(const struct process_life *life) {
    return *vec_last(&life->sizes);
}

/* The sums are those at its end, but for the peak, which is the largest resident one within it. */
struct size_column {
    int64_t since_usec, until_usec;
    uint64_t processes;
    struct process_size sum;
};

struct size_columns {
    VEC(struct size_column) all;
};

/* For the metadata's window, in columns that start at multiples of their length. A process has the
 * size that was last stored, until that is too old or a long gap begins. */
struct size_columns size_columns_make(const struct context *context,
                                      const struct metadata *metadata, int64_t column_usec);

/* Gives an end to the processes that a reboot within the metadata's window took along. */
void sizes_end_at_reboots(struct context *context, const struct metadata *metadata);

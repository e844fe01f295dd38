/* Takes the records of many cursors as one sequence, in order of time. */
#pragma once

#include "base/vec.h"

/* The order at the same instant: a record of a task goes before the samples that it may explain. */
enum cursor_rank {
    RANK_NOTICES,
    RANK_TASKS,
    RANK_SAMPLES
};

/* A place in one ring or list of records. */
struct record_cursor {
    int64_t time_ns; /* of the next record */
    /* Handles that record, and moves on. False if there is no other up to `horizon_ns`. */
    bool (*take)(struct record_cursor *cursor, int64_t horizon_ns);
};

struct merge_head {
    int64_t time_ns;
    enum cursor_rank rank;
    struct record_cursor *cursor;
};

/* The horizon must be read from the clock before the cursors look at their rings. Whatever caused a
 * record up to it was then written earlier, so is seen too, on whichever CPU. */
struct merge {
    int64_t horizon_ns, last_horizon_ns;
    VEC(struct merge_head) heap;
};

/* For a cursor that has a record up to the horizon. It must not move before the run. */
static inline void merge_add(struct merge *merge, struct record_cursor *cursor,
                             enum cursor_rank rank) {
    vec_push(&merge->heap, {cursor->time_ns, rank, cursor});
}

void merge_run(struct merge *merge);

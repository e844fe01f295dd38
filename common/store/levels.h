/* How a session's slices stand to each other, which their names alone tell.
 *
 * Compaction only ever adds a file, and what that replaces is deleted later. So whenever it is
 * interrupted, the files that are not superseded hold each sample once below LEVEL_HOURS, or else
 * once at that level, or once in each. */
#pragma once

#include "store/slice.h"

#define NO_ROLL_UP SIZE_MAX

struct listed_slice {
    struct slice_name name;
    uint64_t size_bytes; /* for the caller's use */
    bool is_superseded;  /* another file has taken its place; nothing below is set then */
    size_t roll_up;      /* the position of the slice of hours that has its totals, or NO_ROLL_UP */
    /* What it holds from before this is nowhere in finer detail. INT64_MIN if it has single
     * samples, or if finer slices have it all. */
    int64_t coarse_until_usec;
};

/* In the order of slice_list(). */
struct slice_levels {
    VEC(struct listed_slice) all;
};

/* Works out all but the names and sizes. */
void levels_relate(struct slice_levels *levels);

/* The earliest start of a slice, or INT64_MAX. What that slice has from before is in no window. */
int64_t levels_start_usec(const struct slice_levels *levels);

int levels_list(struct tree *tree, struct slice_levels *ret, struct error *err);

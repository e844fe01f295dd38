/* Works out the gaps of a window from its slices, which are given in the order of their starts. */
#pragma once

#include "query/metadata.h"
#include "store/slice.h"

#define DELETED_GAP "the recording of this time was deleted during the query"

/* The end of a slice, some of whose samples can only be in the next. */
struct waiting_time {
    uint64_t sequence;
    int64_t since_usec, until_usec;
};

/* Starts as all zeroes but for `metadata`, whose window must be set. */
struct coverage {
    struct metadata *metadata;
    int64_t end_usec;                 /* of the slices so far, with their gaps */
    uint64_t sequence;                /* of the last of them */
    bool after_deleted;               /* the last had gone when it was opened; set by the caller */
    VEC(struct waiting_time) waiting; /* that no later slice has taken over yet */
};

/* Before the first slice: the session's files for this time have vanished. */
void coverage_add_lost(struct coverage *coverage, int64_t since_usec, int64_t until_usec);

void coverage_add_slice(struct coverage *coverage, const struct slice *slice);

/* Accounts for the rest of the window, and frees the coverage. If that rest is a gap, its cause is
 * known to `next`, the first slice after the window, or else is `tail_cause`. Either may be NULL.
 */
void coverage_finish(struct coverage *coverage, const struct slice *next, const char *tail_cause);

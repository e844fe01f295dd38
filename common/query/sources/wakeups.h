/* Finds the waker of any piece of a wait. A long wait is stored in pieces, and its wake-up may be
 * in a later slice, even one after the window. Those wake-ups are gathered beforehand. A thread has
 * at most one for each slice, so they are few. */
#pragma once

#include "base/intern.h"
#include "query/query.h"
#include "store/slice.h"
#include "store/spans.h"

/* How many slices after the window are looked at. */
#define WAKEUPS_SLICES_AHEAD 5
#define WAKEUPS_MAX (UINT32_C(1) << 21)

/* All zeroes is empty. */
struct later_wakeups {
    bool is_gathered;
    bool is_incomplete;     /* there were over WAKEUPS_MAX */
    struct catalog catalog; /* the wake-ups, with their wakers' tasks, stacks and modules */
    int64_t break_usec;     /* a wake-up before this may have been lost */
};

/* For the query's window. Does nothing the second time. */
int later_wakeups_gather(struct later_wakeups *later, struct tree *tree, const struct query *query,
                         struct error *err);
void later_wakeups_free(struct later_wakeups *later);

struct found_waker {
    const struct catalog *catalog; /* that the ids are of */
    struct stored_waker waker;
    const struct catalog_wakeup *wakeup; /* NULL if the span itself says, or nothing does */
};

/* `span` is one of `own`. */
struct found_waker wakeups_find(const struct later_wakeups *later, const struct catalog *own,
                                const struct stored_span *span);

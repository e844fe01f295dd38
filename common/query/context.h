/* The readings and deaths of a query's window. A query that has a `context` gets it filled by its
 * scan of a session or a snapshot file, in place of what it held. Other sources leave it empty.
 *
 * Time for which a cgroup has no reading had nothing to tell, or was not read. Readings are not
 * filtered; deaths pass the query's filters of tasks. Where the scan takes totals for minutes or
 * hours, a reading is the sum for one of those. */
#pragma once

#include "base/intern.h"
#include "query/query.h"
#include "store/context.h"

/* Beyond this, readings are summed for ever longer steps. */
#define CONTEXT_MAX_READINGS ((size_t)1 << 19)
/* Beyond this, the older half of the deaths is left out. */
#define CONTEXT_MAX_DEATHS ((size_t)1 << 17)

/* All zeroes is empty. */
struct context {
    VEC(struct context_reading) readings; /* by their end */
    VEC(struct death) deaths;             /* by time */
    struct strings text;                  /* so equal strings in both have one address */
    int64_t step_usec; /* for which readings were summed to keep to their limit; else 0 */
};

/* Leaves it empty. */
void context_free(struct context *context);

/* For sources. The first two copy the strings, and the last sorts what was added. */
void context_add_reading(struct context *context, const struct context_reading *reading);
void context_add_death(struct context *context, const struct death *death);
void context_finish(struct context *context);

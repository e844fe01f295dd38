/* The readings, sizes and deaths of a query's window. A query that has a `context` gets it filled
 * by its scan of a session or a snapshot file, in place of what it held. Other sources leave it
 * empty.
 *
 * Time for which a cgroup has no reading had nothing to tell, or was not read. Readings are not
 * filtered; sizes and deaths pass the query's filters of tasks. Where the scan takes totals for
 * minutes or hours, a reading is the sum for one of those. */
#pragma once

#include "base/intern.h"
#include "query/query.h"
#include "store/context.h"

/* Beyond this, readings are summed for ever longer steps. */
#define CONTEXT_MAX_READINGS ((size_t)1 << 19)
/* Beyond this, the older half of the deaths is left out. */
#define CONTEXT_MAX_DEATHS ((size_t)1 << 17)

/* Beyond this, each process keeps its last size of ever longer steps, or if there are very many,
 * the smallest are left out. */
#define CONTEXT_MAX_SIZES ((size_t)1 << 19)

struct context_process {
    struct process_key {
        int64_t pid, since_usec;
    } key;
    struct task task;
    uint64_t peak_bytes;
};

/* All zeroes is empty. */
struct context {
    VEC(struct context_reading) readings; /* by their end */
    VEC(struct death) deaths;             /* by time */
    struct strings text;                  /* so equal strings in both have one address */
    int64_t step_usec; /* for which readings were summed to keep to their limit; else 0 */

    bool wants_sizes;                        /* set by the query */
    VEC(struct process_size) sizes;          /* by time */
    TABLE(struct context_process) processes; /* of those, for as long as each kept its name */
    int64_t size_step_usec;
    uint64_t least_bytes; /* a process is left out while it has never had this much */
};

/* Leaves it empty, but for what the query has set. */
void context_free(struct context *context);

/* For sources. The first three copy the strings, and the last sorts what was added. */
void context_add_reading(struct context *context, const struct context_reading *reading);
void context_add_death(struct context *context, const struct death *death);
void context_add_size(struct context *context, const struct task *process,
                      const struct process_size *size);
void context_finish(struct context *context);

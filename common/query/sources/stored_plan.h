/* Decides which slices a query reads for which part of its window. Totals serve wherever they give
 * the same answer as single samples, and wherever nothing finer is left. */
#pragma once

#include "query/query.h"
#include "store/levels.h"

struct time_ranges {
    VEC(struct catalog_interval) all; /* in order, and none touches another */
};

bool time_ranges_hold(const struct time_ranges *ranges, int64_t time_usec);

struct planned_slice {
    struct slice_name name;
    enum block_kind table;
    struct time_ranges ranges; /* that it is read for */
    bool tells_gaps;           /* else another slice tells those of its time */
};

struct stored_plan {
    int64_t since_usec, until_usec; /* the query's window, widened to whole totals */
    int64_t resolution_usec; /* the coarsest that the window has nothing finer than; 0 if none */
    /* From here on the window has single samples; 0 if all of it has. Without a resolution, the
     * totals before cannot answer the query, and are not read. */
    int64_t coarse_until_usec;
    int64_t start_usec;               /* of the recording */
    VEC(struct planned_slice) slices; /* by their start */
};

/* Widens a window as a plan does, and returns its resolution. */
int64_t stored_plan_widen(const struct slice_levels *levels, int64_t *since_usec,
                          int64_t *until_usec);

struct stored_plan stored_plan_make(const struct slice_levels *levels, const struct query *query);
void stored_plan_free(struct stored_plan *plan);

/* Whether the query tells apart what totals do not: threads or CPUs. */
bool query_needs_threads(const struct query *query);

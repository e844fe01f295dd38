/* One event's use over time. The window is cut into columns for a chart, and those into steps of
 * at most a second, so that a short peak is not lost in a long column's average.
 *
 * Of wall time, what counts is the time that threads were held up: runnable, or blocked in anything
 * but a wait for work. */
#pragma once

#include "query/explain/explain.h"
#include "query/views/series.h"
#include "query/views/wait_sites.h"

#define TIMELINE_MAX_COLUMNS 100000
#define TIMELINE_DEFAULT_PEAKS 5
#define TIMELINE_MAX_PEAKS 100
/* Every step is a multiple of this. */
#define TIMELINE_GRAIN_USEC EXPLAIN_GRAIN_USEC

struct timeline_options {
    int64_t column_usec; /* 0 for the shortest round length that gives at most `columns` */
    size_t columns, peaks;
    bool counts_idle; /* waits for work count too */
};

struct peak {
    struct peak_span span;
    const struct finding *finding;
};

/* All zeroes is an empty one. */
struct timeline {
    struct profile *profile; /* of the whole window; its buckets are those of `query` */
    struct query query;      /* borrows the caller's filters */
    VEC(int64_t) edges;
    uint32_t event;
    char *event_name; /* NULL while the steps have no samples */

    struct series series;
    bool has_steps;               /* they have been read */
    int64_t column_usec;          /* a column starts with step 0 */
    VEC(struct wall_times) times; /* of each step, in wall time */
    bool counts_idle;

    struct explanation explanation;
    VEC(struct peak) peaks; /* in order of time */
    bool has_more_peaks;
};

/* The timeline must be freed whatever the result. */
int timeline_build(struct timeline *timeline, struct source *source, const struct query *query,
                   const struct timeline_options *options, struct error *err);
void timeline_free(struct timeline *timeline);

/* The length of a column of a window. */
int timeline_choose_column(int64_t since_usec, int64_t until_usec, int64_t resolution_usec,
                           const struct timeline_options *options, int64_t *ret_usec,
                           struct error *err);

/* When a step starts, cut to the window. */
int64_t timeline_time(const struct timeline *timeline, size_t step);

struct riser {
    struct site_name key; /* a wait has its call and one caller, and a function is a caller alone */
    uint64_t self, beside; /* in the span, and in its flanks */
    int64_t rise;          /* how much more `self` is than at the rate of the flanks */
};

struct risers {
    TABLE(struct riser) all; /* sorted, so no longer for look-up */
    struct wait_sites sites;
};

void risers_free(struct risers *risers);

/* The functions that ran or waited in one of the peaks, or with NULL in the window; the most risen
 * first. */
struct risers timeline_risers(const struct timeline *timeline, const struct peak_span *peak);

/* How much `total` is above what was expected, rounded. */
int64_t timeline_rise(uint64_t total, double expected);

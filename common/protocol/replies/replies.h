/* A profile as the JSON of the socket's replies. */
#pragma once

#include "base/json.h"
#include "query/explain/timeline.h"
#include "query/views/histogram.h"
#include "query/views/stat.h"

/* Adds what every answer has: its window, its events without rows, and its quality. */
void reply_add_common(json_object *reply, const struct profile *profile);

/* The entry that reply_add_common() made for an event; NULL if the query left it out. */
json_object *reply_event(json_object *reply, const struct profile *profile, uint32_t event);

json_object *reply_row(const struct histogram *histogram, const struct row *row, bool children);

/* Adds the source's marks from `since_usec` up to and including `until_usec`. */
int reply_add_marks(json_object *reply, struct source *source, int64_t since_usec,
                    int64_t until_usec, struct error *err);

struct report_options {
    struct sort_keys keys;
    size_t limit; /* 0 for all */
    bool children, tree, from_leaves;
    bool wakers; /* rows are by waker too, and the tree goes on with their stacks */
    double min_share;
    const char *calls_dso, *calls_sym; /* the function whose calls to add; or NULL */
};

void reply_add_report(json_object *reply, const struct profile *profile,
                      const struct report_options *options);

/* Both add `named_caller` to the unnamed rows. The first follows reply_add_report(), and may query
 * the source again. The second is for rows by dso and sym, from a profile with callers. */
void reply_name_report_callers(json_object *reply, const struct profile *profile,
                               const struct report_options *options, struct source *source,
                               const struct query *query);
void reply_name_function_callers(json_object *functions, const struct profile *profile,
                                 uint32_t event);

void reply_set_unless_empty(json_object *object, const char *key, const char *text);
void reply_add_wall_times(json_object *object, const struct wall_times *times);
void reply_add_waker(json_object *object, const struct wait_sites *sites,
                     const struct waker_sum *sum);

/* For a profile with ACTIVITY_NEEDS. `limit` holds for each group; 0 is none.
 */
void reply_add_overview(json_object *reply, const struct profile *profile, size_t limit);

/* Adds to an event's entry the callers and callees of one function. */
void reply_add_calls(json_object *entry, const struct profile *profile, uint32_t event,
                     const char *dso, const char *sym);

/* Both follow reply_add_common(). The totals are a snapshot's, if it has counters. */
void reply_add_stat(json_object *reply, const struct stat_table *table);
void reply_add_totals(json_object *reply, const struct stat_table *table);

void reply_add_findings(json_object *reply, const struct explanation *explanation);

void reply_add_timeline(json_object *reply, const struct timeline *timeline);

/* Then adds `named_caller` to the unnamed functions of the first peaks, by further queries. */
void reply_name_peak_callers(json_object *reply, const struct timeline *timeline,
                             struct source *source, const struct query *query);

#define SUMMARY_NEEDS (NEED_HOST | NEED_COMM | NEED_PID | NEED_TID | NEED_LIFE | NEED_CALLERS)

void reply_add_summary(json_object *reply, const struct profile *profile, size_t limit);

/* As the `what` of the interface's Loss; NULL for a kind that has no causes. */
const char *reply_loss_name(enum loss_kind kind);

/* What each name was taken for. Takes NULL. */
void reply_add_services(json_object *reply, const struct services *services);

/* What the filters rejected, kept so that an empty answer can say why.
 *
 * A sample meets the filters in the order of enum filter_kind. The filter to blame is the last one
 * that any sample reached, and the values that it rejected are those that would have matched. So
 * only that filter's values are kept, and none once a sample has passed it. */
#pragma once

#include "base/intern.h"
#include "query/query.h"

struct miss {
    int64_t key;      /* a number; or for a filter of patterns, the id of a text */
    uint32_t comm;    /* of a process or thread */
    bool is_leader;   /* the name is that of its main thread */
    uint64_t samples; /* 0 for CPUs and tasks, whose samples are not counted */
};

/* All zeroes has seen no sample. */
struct misses {
    bool any;
    enum filter_kind reached;
    struct strings text;
    TABLE(struct miss) values;
    bool has_unnamed_code;
    bool has_cgroups;           /* that of some rejected task is known */
    int32_t thread, thread_pid; /* an id that was asked for as a process's, and its process; or 0 */
};

void misses_free(struct misses *misses);

/* Notes that a sample has come as far as `kind`. False if another has come further. */
bool misses_reach(struct misses *misses, enum filter_kind kind);

void misses_add_cpu(struct misses *misses, uint32_t cpu);
void misses_add_text(struct misses *misses, enum filter_kind kind, const char *text,
                     uint64_t samples);

/* Returns whether the query wants the task, and notes the outcome. */
bool misses_try_task(struct misses *misses, const struct query *query, const struct task *task);

/* The result does not depend on the order of merging. */
void misses_merge(struct misses *sum, const struct misses *part);

/* A profile as the rows of a report, and as a call tree. */
#pragma once

#include "query/views/keys.h"
#include "query/views/wakers.h"

struct row {
    struct row_key {
        uint32_t event, task_group, location_group;
    } key;
    uint32_t last_cell; /* plus one; so that a recursive function counts once for a sample */
    uint64_t samples, self, children;
};

struct histogram {
    struct grouping grouping;
    TABLE(struct row) rows;
    struct wait_sites sites;
    VEC(struct wall_times) times; /* in wall time: for each row, the parts of its `children` */
    struct waker_sums wakers;     /* with the key `waker`, if the profile has the details */
};

/* Without `children`, callers get no rows, and that member equals `self`. */
void histogram_build(struct histogram *histogram, const struct profile *profile,
                     const struct sort_keys *keys, bool children);
void histogram_free(struct histogram *histogram);

struct ranked_rows {
    VEC(const struct row *) all;
};

/* One event's rows, the largest first. Equal ones are in the order of their keys. */
struct ranked_rows histogram_rank(const struct histogram *histogram, uint32_t event,
                                  bool by_children);

struct call_node {
    struct call_key {
        uint32_t parent;
        uint32_t group; /* of the task at depth 0, and of the location below */
    } key;
    uint32_t depth;
    uint64_t samples, self, children;
};

struct call_tree {
    struct grouping grouping;    /* by the task keys, then dso and sym */
    VEC(struct call_node) nodes; /* in the order of printing */
};

/* There is a node of depth 0 for each task group, even without task keys. Nodes below `min_share`
 * of the event's total are left out, and without `with_wakers` so are the frames of wakers. */
void call_tree_build(struct call_tree *tree, const struct profile *profile,
                     const struct sort_keys *keys, uint32_t event, bool from_leaves,
                     bool with_wakers, double min_share);
void call_tree_free(struct call_tree *tree);

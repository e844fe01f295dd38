/* The tree grows a level at a time, and a stack is followed only while its node is large enough to
 * be shown. So the many small branches of a large profile are never made. */
#include "query/views/histogram.h"

#define NO_PARENT UINT32_MAX

/* A cell on its way down the tree. */
struct descent {
    const struct cell *cell;
    uint32_t node;
    uint32_t at,
        left; /* from the leaves, a path; else a position in `groups`, and how many remain */
};

struct builder {
    struct grouping *grouping;
    bool from_leaves;
    double least;
    VEC(struct call_node) nodes;
    VEC(struct descent) cursors;
    VEC(uint32_t) groups; /* of each stack, leaf first; unless the tree is from the leaves */
    TABLE(struct call_node) level;
};

static void add_to_level(struct builder *builder, struct descent *cursor, uint32_t group,
                         bool is_leaf) {
    struct call_key key = {cursor->node, group};
    struct call_node *node = table_put(&builder->level, &key, NULL);
    node->children += cursor->cell->period;
    if (is_leaf) {
        node->samples += cursor->cell->samples;
        node->self += cursor->cell->period;
    }
    cursor->node = (uint32_t)(node - builder->level.items);
}

/* Keeps the level's large nodes, and the cursors that can go on from them. */
static void finish_level(struct builder *builder, uint32_t depth) {
    AUTO_FREE uint32_t *ids = xnew(uint32_t, builder->level.len);
    vec_foreach(node, &builder->level) {
        bool is_kept = (double)node->children >= builder->least;
        ids[node - builder->level.items] = is_kept ? (uint32_t)builder->nodes.len : NO_PARENT;
        node->depth = depth;
        if (is_kept)
            vec_push(&builder->nodes, *node);
    }
    table_clear(&builder->level);
    size_t kept = 0;
    vec_foreach(cursor, &builder->cursors) {
        cursor->node = ids[cursor->node];
        if (cursor->node != NO_PARENT &&
            (builder->from_leaves ? cursor->at != PATH_ROOT : cursor->left))
            builder->cursors.items[kept++] = *cursor;
    }
    builder->cursors.len = kept;
}

static void start_cell(struct builder *builder, const struct cell *cell, uint32_t stack) {
    const struct profile *profile = builder->grouping->profile;
    struct descent cursor = {cell, NO_PARENT, stack};
    if (!builder->from_leaves) {
        cursor.at = (uint32_t)builder->groups.len;
        for (uint32_t id = stack; id != PATH_ROOT; id = profile_path(profile, id)->parent)
            vec_push(&builder->groups,
                     builder->grouping->of_location[profile_path(profile, id)->location]);
        cursor.left = (uint32_t)builder->groups.len - cursor.at;
    }
    struct cell shown = *cell;
    shown.key.stack = stack;
    add_to_level(builder, vec_push(&builder->cursors, cursor),
                 grouping_of_cell(builder->grouping, &shown), false);
}

static void advance(struct builder *builder, struct descent *cursor, uint32_t depth) {
    if (!builder->from_leaves) {
        cursor->left--;
        add_to_level(builder, cursor, builder->groups.items[cursor->at + cursor->left],
                     cursor->left == 0);
        return;
    }
    const struct path *path = profile_path(builder->grouping->profile, cursor->at);
    cursor->at = path->parent;
    add_to_level(builder, cursor, builder->grouping->of_location[path->location], depth == 1);
}

/* Brings siblings together, the smallest first. */
static int compare_nodes(const void *a, const void *b, void *context) {
    const struct builder *builder = context;
    const struct call_node *left = &builder->nodes.items[*(const uint32_t *)a];
    const struct call_node *right = &builder->nodes.items[*(const uint32_t *)b];
    return COMPARE(left->key.parent, right->key.parent)
               ?: COMPARE(left->children, right->children)
                      ?: grouping_compare(builder->grouping, right->key.group, right->key.group,
                                          left->key.group, left->key.group);
}

static void list_nodes(struct builder *builder, struct call_tree *tree) {
    if (!builder->nodes.items)
        return;
    AUTO(vec_free) VEC(uint32_t) kept = {};
    for (uint32_t id = 0; id < builder->nodes.len; id++)
        vec_push(&kept, id);
    vec_sort(&kept, compare_nodes, builder);

    /* Lists of siblings, by id plus one. Each is built from its end, so the largest comes first. */
    AUTO_FREE uint32_t *first_child = xnew(uint32_t, builder->nodes.len + 1);
    AUTO_FREE uint32_t *next_sibling = xnew(uint32_t, builder->nodes.len + 1);
    vec_foreach(id, &kept) {
        uint32_t *first = &first_child[(uint32_t)(builder->nodes.items[*id].key.parent + 1)];
        next_sibling[*id + 1] = *first;
        *first = *id + 1;
    }
    for (uint32_t at = first_child[0]; at;) {
        vec_push(&tree->nodes, builder->nodes.items[at - 1]);
        if (first_child[at]) {
            at = first_child[at];
            continue;
        }
        while (at && !next_sibling[at])
            at = builder->nodes.items[at - 1].key.parent + 1;
        at = next_sibling[at];
    }
}

void call_tree_build(struct call_tree *tree, const struct profile *profile,
                     const struct sort_keys *keys, uint32_t event, bool from_leaves,
                     bool with_wakers, double min_share) {
    struct sort_keys own = {};
    for (size_t i = 0; i < keys->count; i++)
        if (keys->all[i]->of_task)
            own.all[own.count++] = keys->all[i];
    sort_keys_add(&own, "dso", NULL);
    sort_keys_add(&own, "sym", NULL);
    *tree = (struct call_tree){};
    grouping_init(&tree->grouping, profile, &own);

    struct builder builder = {&tree->grouping, from_leaves,
                              min_share * (double)profile->metadata.events.items[event].total};
    vec_foreach(cell, &profile->cells) {
        if (cell->key.event == event)
            start_cell(&builder, cell,
                       with_wakers ? cell->key.stack
                                   : profile_strip_waker(profile, cell->key.stack));
    }
    finish_level(&builder, 0);
    for (uint32_t depth = 1; builder.cursors.len; depth++) {
        vec_foreach(cursor, &builder.cursors)
            advance(&builder, cursor, depth);
        finish_level(&builder, depth);
    }
    list_nodes(&builder, tree);
    vec_free(&builder.nodes);
    vec_free(&builder.cursors);
    vec_free(&builder.groups);
    table_free(&builder.level);
}

void call_tree_free(struct call_tree *tree) {
    grouping_free(&tree->grouping);
    vec_free(&tree->nodes);
}

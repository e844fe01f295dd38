#include "query/views/histogram.h"

#define NO_PARENT UINT32_MAX

struct builder {
    struct grouping *grouping;
    TABLE(struct call_node) nodes;
    VEC(uint32_t) locations; /* of one stack, leaf first */
};

static uint32_t add_node(struct builder *builder, struct call_key key, uint32_t depth,
                         const struct cell *cell, bool is_leaf) {
    struct call_node *node = table_put(&builder->nodes, &key, NULL);
    node->depth = depth;
    node->children += cell->period;
    if (is_leaf) {
        node->samples += cell->samples;
        node->self += cell->period;
    }
    return (uint32_t)(node - builder->nodes.items);
}

static void add_cell(struct builder *builder, const struct cell *cell, bool from_leaves) {
    const struct profile *profile = builder->grouping->profile;
    builder->locations.len = 0;
    for (uint32_t id = cell->key.stack; id != PATH_ROOT; id = profile_path(profile, id)->parent)
        vec_push(&builder->locations,
                 builder->grouping->of_location[profile_path(profile, id)->location]);

    struct call_key key = {NO_PARENT, grouping_of_cell(builder->grouping, cell)};
    key.parent = add_node(builder, key, 0, cell, false);
    for (size_t step = 0, count = builder->locations.len; step < count; step++) {
        size_t index = from_leaves ? step : count - 1 - step;
        key.group = builder->locations.items[index];
        key.parent = add_node(builder, key, (uint32_t)step + 1, cell, index == 0);
    }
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

static void list_nodes(struct builder *builder, double least, struct call_tree *tree) {
    if (!builder->nodes.items)
        return;
    AUTO(vec_free) VEC(uint32_t) kept = {};
    for (uint32_t id = 0; id < builder->nodes.len; id++)
        if ((double)builder->nodes.items[id].children >= least)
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

    struct builder builder = {.grouping = &tree->grouping};
    vec_foreach(cell, &profile->cells) {
        struct cell shown = *cell;
        if (!with_wakers)
            shown.key.stack = profile_strip_waker(profile, cell->key.stack);
        if (cell->key.event == event)
            add_cell(&builder, &shown, from_leaves);
    }
    list_nodes(&builder, min_share * (double)profile->metadata.events.items[event].total, tree);
    table_free(&builder.nodes);
    vec_free(&builder.locations);
}

void call_tree_free(struct call_tree *tree) {
    grouping_free(&tree->grouping);
    vec_free(&tree->nodes);
}

#include "export/stack_tree.h"

#include "base/radix_sort.h"

#define NO_WORD UINT32_MAX

struct placer {
    struct stack_tree *tree;
    const struct profile *profile;
    const uint32_t *word_of_location;
    struct placed {
        uint32_t top, node; /* the node that a path last had, and below which one, plus one */
    } * placed;
    VEC(uint32_t) lineage;
};

void stack_tree_free(struct stack_tree *tree) {
    strings_free(&tree->words);
    table_free(&tree->nodes);
}

static uint32_t place(struct placer *placer, uint32_t top, uint32_t path) {
    const struct profile *profile = placer->profile;
    for (; path != PATH_ROOT && placer->placed[path].top != top + 1;
         path = profile_path(profile, path)->parent)
        vec_push(&placer->lineage, path);
    struct word_key key = {path == PATH_ROOT ? top : placer->placed[path].node};
    while (placer->lineage.len) {
        path = placer->lineage.items[--placer->lineage.len];
        key.word = placer->word_of_location[profile_path(profile, path)->location];
        key.parent = table_intern(&placer->tree->nodes, &key);
        placer->placed[path] = (struct placed){top + 1, key.parent};
    }
    return key.parent;
}

/* One label at a time, so that a path is still placed when the next stack through it comes. */
uint32_t *stack_tree_add(struct stack_tree *tree, const struct profile *profile, uint32_t event,
                         const uint32_t *word_of_location, const uint32_t *word_of_label) {
    /* A list of cells for each label, by id plus one. A cell's link then gives way to its node. */
    AUTO_FREE uint32_t *first = xnew(uint32_t, profile->labels.len);
    uint32_t *of_cell = xnew(uint32_t, profile->cells.len);
    for (uint32_t id = 0; id < profile->cells.len; id++) {
        const struct cell_key *key = &profile->cells.items[id].key;
        if (key->event == event)
            of_cell[id] = TAKE(first[key->label], id + 1);
    }

    struct placer placer = {tree, profile, word_of_location,
                            xnew(struct placed, profile->paths.len)};
    struct word_key root = {STACK_TREE_ROOT, NO_WORD};
    table_put(&tree->nodes, &root, NULL);
    for (uint32_t label = 0; label < profile->labels.len; label++) {
        uint32_t top = STACK_TREE_ROOT;
        if (word_of_label && first[label]) {
            struct word_key key = {STACK_TREE_ROOT, word_of_label[label]};
            top = table_intern(&tree->nodes, &key);
        }
        for (uint32_t at = first[label]; at;) {
            uint32_t node = place(&placer, top, profile->cells.items[at - 1].key.stack);
            uint32_t next = TAKE(of_cell[at - 1], node);
            at = next;
        }
    }
    free(placer.placed);
    vec_free(&placer.lineage);
    return of_cell;
}

static int compare_words_backwards(const void *a, const void *b, void *words) {
    return strcmp(strings_text(words, *(const uint32_t *)b),
                  strings_text(words, *(const uint32_t *)a));
}

struct ranked_node {
    uint32_t rank, id, parent;
};

static uint64_t rank_of(const void *node) {
    return ((const struct ranked_node *)node)->rank;
}

/* Files the nodes under their parents, from the last word back. */
void stack_tree_link(struct stack_tree *tree) {
    struct word_node *nodes = tree->nodes.items;
    AUTO(vec_free) VEC(uint32_t) order = {};
    for (uint32_t word = 0; word < tree->words.all.len; word++)
        vec_push(&order, word);
    vec_sort(&order, compare_words_backwards, &tree->words);
    AUTO_FREE uint32_t *ranks = xnew(uint32_t, order.len);
    for (uint32_t rank = 0; rank < order.len; rank++)
        ranks[order.items[rank]] = rank;

    /* An only child needs no sorting, and most are. */
    for (uint32_t id = 1; id < tree->nodes.len; id++)
        nodes[id].next_sibling = TAKE(nodes[nodes[id].key.parent].first_child, id);
    AUTO(vec_free) VEC(struct ranked_node) siblings = {};
    for (uint32_t id = 1; id < tree->nodes.len; id++) {
        struct word_key key = nodes[id].key;
        if (nodes[id].next_sibling || nodes[key.parent].first_child != id)
            vec_push(&siblings, {ranks[key.word], id, key.parent});
    }
    vec_foreach(node, &siblings)
        nodes[node->parent].first_child = STACK_TREE_ROOT;
    vec_radix_sort(&siblings, rank_of);
    vec_foreach(node, &siblings)
        nodes[node->id].next_sibling = TAKE(nodes[node->parent].first_child, node->id);
}

/* Stacks as a tree of words, whose siblings are in the order of their words. Frames that are given
 * one word merge, and a walk of the tree does not depend on the ids of a profile. */
#pragma once

#include "query/profile.h"

#define STACK_TREE_ROOT 0

struct word_node {
    struct word_key {
        uint32_t parent, word;
    } key;
    uint32_t first_child, next_sibling; /* STACK_TREE_ROOT for none */
};

/* All zeroes is an empty one. The caller interns the words. */
struct stack_tree {
    struct strings words;
    TABLE(struct word_node) nodes; /* a parent's id is below its child's */
};

void stack_tree_free(struct stack_tree *tree);

/* Adds one event's stacks, each below the word of its label unless `word_of_label` is NULL.
 * Returns the node of each of the profile's cells, to be freed; other events' have the root. */
uint32_t *stack_tree_add(struct stack_tree *tree, const struct profile *profile, uint32_t event,
                         const uint32_t *word_of_location, const uint32_t *word_of_label);

/* Sets first_child and next_sibling. Call it once, after the last addition. */
void stack_tree_link(struct stack_tree *tree);

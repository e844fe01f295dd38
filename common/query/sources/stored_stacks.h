/* A slice's stacks as a query wants them, and their way into a histogram. For this folder only.
 *
 * Each stack has a digest of all its frames, which is the same in every slice. So a stack that the
 * histogram has costs one lookup however deep it is, and a sample's cell is found without its
 * stack. */
#pragma once

#include "base/digest_index.h"
#include "query/scan.h"
#include "query/sources/stored_modules.h"

/* It does not change once it is made, so workers share it. */
struct slice_stacks {
    const struct module_uses *modules;
    /* Under the slice's ids, without the frames that the query leaves out. Then comes the node for
     * stacks that are not defined, and after it notes, so a parent may be above its child. */
    VEC(struct stack_node) nodes;
    VEC(uint64_t) digests;
    uint32_t undefined;
};

/* Takes the catalog's nodes, unless the query needs those for the stacks of wakers. */
void slice_stacks_make(struct slice_stacks *stacks, struct catalog *catalog,
                       const struct module_uses *modules, const struct query *query, uint64_t seed);
void slice_stacks_free(struct slice_stacks *stacks);

/* The node for any number that is stored as a stack's id. */
static inline uint32_t slice_stacks_node(const struct slice_stacks *stacks, uint64_t id) {
    return id - STACK_FIRST < stacks->undefined - STACK_FIRST ? (uint32_t)id : stacks->undefined;
}

/* What one histogram has been given. All zeroes is empty. */
struct known_stacks {
    struct digest_index nodes, cells;
    VEC(uint32_t) lineage;
};

void known_stacks_free(struct known_stacks *known);

/* The histogram's id for a node. */
uint32_t known_stacks_translate(struct known_stacks *known, struct worker_histogram *histogram,
                                const struct slice_stacks *stacks, uint32_t node);

#define KNOWN_MAX_CELLS 256

/* Adds up to KNOWN_MAX_CELLS cells, whose stacks are nodes of the slice's. */
void known_stacks_count(struct known_stacks *known, struct worker_histogram *histogram,
                        const struct slice_stacks *stacks, const struct cell *cells, size_t count);

/* The stacks of a large host outgrow the processor's caches, and a miss costs fifteen times as much
 * alone as among others. So each step is taken for many cells before the next. */
#include "query/sources/stored_stacks.h"

#include "query/markers.h"

/* As a node's module: none of the stack's frames is shown so far. */
#define NO_FRAME (UNWIND_NO_MODULE - 1)
#define CACHED_NODES 16384

static inline struct module_use use_of(const struct slice_stacks *stacks, uint32_t module) {
    return module >= NO_FRAME ? (struct module_use){UNWIND_NO_MODULE, true}
                              : stacks->modules->of_module.items[module];
}

static inline void set_node(struct slice_stacks *stacks, size_t id, struct stack_node node) {
    stacks->nodes.items[id] = node;
    stacks->digests.items[id] = digest_add(stacks->digests.items[node.parent],
                                           use_of(stacks, node.module).digest, node.offset);
}

static uint32_t append_node(struct slice_stacks *stacks, struct stack_node node) {
    vec_push(&stacks->nodes, node);
    vec_push(&stacks->digests, 0);
    set_node(stacks, stacks->nodes.len - 1, node);
    return (uint32_t)stacks->nodes.len - 1;
}

static uint32_t add_note(struct slice_stacks *stacks, uint32_t parent, uint32_t module) {
    const struct stack_node *last = &stacks->nodes.items[parent];
    return last->module == module && last->offset == NOTE_OFFSET
               ? parent
               : append_node(stacks, (struct stack_node){NOTE_OFFSET, module, parent});
}

/* Its parent has been through this. Without callers, only notes stand between a leaf and its root.
 */
static inline struct stack_node select_frame(struct slice_stacks *stacks, struct stack_node node,
                                             bool with_callers) {
    struct module_use use = use_of(stacks, node.module);
    struct stack_node above = stacks->nodes.items[node.parent];
    bool replaces_above = !with_callers || above.module == NO_FRAME;
    uint32_t parent = replaces_above ? above.parent : node.parent;
    if (unlikely(use.is_noted))
        parent = add_note(stacks, parent, node.module);
    if (likely(use.is_shown))
        return stack_node_make(parent, node.module, node.offset);
    return replaces_above ? (struct stack_node){above.offset, above.module, parent}
                          : stacks->nodes.items[parent];
}

void slice_stacks_make(struct slice_stacks *stacks, struct catalog *catalog,
                       const struct module_uses *modules, const struct query *query,
                       uint64_t seed) {
    size_t count = query->ignores_code ? STACK_FIRST : MAX(catalog->nodes.len, STACK_FIRST);
    *stacks = (struct slice_stacks){modules, .undefined = (uint32_t)count};
    if (query->needs & NEED_WAKER_STACKS && count > STACK_FIRST) {
        stacks->nodes.items = xmemdup(catalog->nodes.items, count * sizeof(struct stack_node));
        stacks->nodes.len = stacks->nodes.cap = count;
    } else if (count > STACK_FIRST) {
        memcpy(&stacks->nodes, &catalog->nodes, sizeof(stacks->nodes));
        memset(&catalog->nodes, 0, sizeof(catalog->nodes));
    }
    vec_resize(&stacks->nodes, count);
    vec_reserve(&stacks->digests, count + 1);
    stacks->digests.len = count;
    for (uint32_t root = 0; root < STACK_FIRST; root++) {
        stacks->nodes.items[root] = (struct stack_node){0, NO_FRAME, root};
        stacks->digests.items[root] = digest_add(seed, root, seed);
    }
    append_node(stacks, (struct stack_node){0, NO_FRAME,
                                            query->ignores_code ? STACK_WHOLE : STACK_TRUNCATED});
    bool with_callers = query->needs & NEED_CALLERS;
    for (size_t id = STACK_FIRST; id < count; id++)
        set_node(stacks, id, select_frame(stacks, stacks->nodes.items[id], with_callers));
}

void slice_stacks_free(struct slice_stacks *stacks) {
    vec_free(&stacks->nodes);
    vec_free(&stacks->digests);
}

void known_stacks_free(struct known_stacks *known) {
    digest_index_free(&known->nodes);
    digest_index_free(&known->cells);
    vec_free(&known->lineage);
}

static inline uint32_t find_node(const struct known_stacks *known,
                                 const struct slice_stacks *stacks, uint32_t node) {
    return node < STACK_FIRST
               ? node
               : digest_slot_id(digest_probe(&known->nodes, stacks->digests.items[node]));
}

uint32_t known_stacks_translate(struct known_stacks *known, struct worker_histogram *histogram,
                                const struct slice_stacks *stacks, uint32_t node) {
    uint32_t stack;
    digest_index_reserve(&known->nodes, 0);
    for (; (stack = find_node(known, stacks, node)) == DIGEST_ABSENT;
         node = stacks->nodes.items[node].parent)
        vec_push(&known->lineage, node);
    digest_index_reserve(&known->nodes, known->lineage.len);
    while (known->lineage.len) {
        node = known->lineage.items[--known->lineage.len];
        const struct stack_node *own = &stacks->nodes.items[node];
        uint64_t digest = stacks->digests.items[node];
        stack = stacks_append(&histogram->stacks,
                              stack_node_make(stack, use_of(stacks, own->module).id, own->offset));
        digest_slot_fill(&known->nodes, digest_probe(&known->nodes, digest), digest, stack);
    }
    return stack;
}

/* Fetches what translating the nodes will read, a caller of each at a time. */
static void prefetch_nodes(const struct known_stacks *known, const struct slice_stacks *stacks,
                           uint32_t *nodes, size_t count) {
    while (count) {
        for (size_t i = 0; i < count; i++) {
            __builtin_prefetch(&stacks->nodes.items[nodes[i]]);
            digest_prefetch(&known->nodes, stacks->digests.items[nodes[i]]);
        }
        size_t left = 0;
        for (size_t i = 0; i < count; i++) {
            bool is_new = find_node(known, stacks, nodes[i]) == DIGEST_ABSENT;
            uint32_t parent = nodes[left] = stacks->nodes.items[nodes[i]].parent;
            __builtin_prefetch(&stacks->digests.items[parent]);
            left += is_new && (!left || nodes[left - 1] != parent);
        }
        count = left;
    }
}

/* Gives the histogram's stacks to its cells from `first` on. */
static void translate_cells(struct known_stacks *known, struct worker_histogram *histogram,
                            const struct slice_stacks *stacks, size_t first) {
    struct cell *cells = histogram->cells.items + first;
    size_t count = histogram->cells.len - first;
    if (known->nodes.len > CACHED_NODES) {
        uint32_t nodes[KNOWN_MAX_CELLS];
        for (size_t i = 0; i < count; i++)
            nodes[i] = cells[i].key.stack;
        prefetch_nodes(known, stacks, nodes, count);
    }
    for (size_t i = 0; i < count; i++)
        cells[i].key.stack = known_stacks_translate(known, histogram, stacks, cells[i].key.stack);
}

void known_stacks_count(struct known_stacks *known, struct worker_histogram *histogram,
                        const struct slice_stacks *stacks, const struct cell *cells, size_t count) {
    uint64_t digests[KNOWN_MAX_CELLS];
    uint32_t ids[KNOWN_MAX_CELLS];
    size_t first_new = histogram->cells.len;
    digest_index_reserve(&known->cells, count);
    vec_reserve(&histogram->cells, first_new + count);
    struct cell *sums = histogram->cells.items;
    for (size_t i = 0; i < count; i++)
        digests[i] = stacks->digests.items[cells[i].key.stack];
    for (size_t i = 0; i < count; i++) {
        const struct cell_key *key = &cells[i].key;
        digests[i] = digest_add(digests[i], (uint64_t)key->label << 32 | key->bucket,
                                (uint64_t)key->event << 16 | key->cpu);
        digest_prefetch(&known->cells, digests[i]);
    }
    for (size_t i = 0; i < count; i++) {
        struct digest_slot *slot = digest_probe(&known->cells, digests[i]);
        if (digest_slot_id(slot) == DIGEST_ABSENT) {
            digest_slot_fill(&known->cells, slot, digests[i], histogram->cells.len);
            sums[histogram->cells.len++] = (struct cell){cells[i].key};
        }
        ids[i] = digest_slot_id(slot);
        __builtin_prefetch(&sums[ids[i]], 1);
    }
    for (size_t i = 0; i < count; i++) {
        sums[ids[i]].samples += cells[i].samples;
        sums[ids[i]].period += cells[i].period;
    }
    if (histogram->cells.len > first_new)
        translate_cells(known, histogram, stacks, first_new);
}

#include "query/sources/stored_wakers.h"

#include "query/markers.h"

static uint32_t add_frames(struct waker_cache *cache, struct stacks *stacks, uint32_t stack,
                           const struct found_waker *found, const struct waker_modules *modules,
                           uint32_t state_module) {
    const struct catalog *catalog = found->catalog;
    uint32_t id = found->waker.stack;
    if (id >= MAX(catalog->nodes.len, STACK_FIRST))
        id = STACK_TRUNCATED;
    for (; id >= STACK_FIRST; id = catalog->nodes.items[id].parent)
        vec_push(&cache->lineage, id);
    if (id == STACK_TRUNCATED)
        stack = stacks_child(stacks, stack, state_module, MARKER_WAKER_TRUNCATED);
    while (cache->lineage.len) {
        const struct stack_node *node =
            &catalog->nodes.items[cache->lineage.items[--cache->lineage.len]];
        struct module_use use = module_use_of(&modules->uses, node);
        if (use.is_shown)
            stack = stacks_child(stacks, stack, use.id, node->offset);
    }
    return stack;
}

static uint32_t continue_stack(struct waker_cache *cache, struct stacks *stacks, uint32_t stack,
                               const struct slice_wakers *wakers, const struct found_waker *found) {
    const struct waker_modules *modules =
        found->catalog == wakers->catalog ? &wakers->modules : wakers->later_modules;
    enum waker_kind kind = found->waker.kind;
    if (kind != WAKER_PENDING)
        stack = stacks_child(stacks, stack, wakers->state_module, MARKER_WOKEN_BY);
    /* A thread's name is one frame, whether the thread is inside the session or not. */
    stack = waker_has_task(kind)
                ? stacks_child(stacks, stack, modules->of_task.items[found->waker.task],
                               MARKER_WAKER + WAKER_THREAD)
                : stacks_child(stacks, stack, wakers->state_module, MARKER_WAKER + kind);
    return kind == WAKER_THREAD
               ? add_frames(cache, stacks, stack, found, modules, wakers->state_module)
               : stack;
}

void stored_wakers_add(struct waker_cache *cache, struct worker_histogram *histogram,
                       const struct query *query, const struct slice_wakers *wakers,
                       const struct stored_span *span, struct cell_key *key) {
    struct found_waker found = wakeups_find(wakers->later, wakers->catalog, span);
    const struct task *task =
        waker_has_task(found.waker.kind) ? catalog_task(found.catalog, found.waker.task) : NULL;
    if (!task && waker_has_task(found.waker.kind))
        found.waker = (struct stored_waker){WAKER_UNKNOWN};

    struct waker_cache_key asked = {key->label, key->stack, found.catalog != wakers->catalog,
                                    found.waker};
    bool added;
    struct waker_cache_entry *known = table_put(&cache->keys, &asked, &added);
    if (added) {
        bool continues = query->needs & NEED_WAKER_STACKS && wakers->catalog->has_wakers &&
                         span->state == WALL_BLOCKED;
        known->label =
            query->needs & NEED_WAKER
                ? worker_histogram_label_waker(histogram, query, key->label, found.waker.kind, task)
                : key->label;
        known->stack = continues
                           ? continue_stack(cache, &histogram->stacks, key->stack, wakers, &found)
                           : key->stack;
    }
    key->label = known->label;
    key->stack = known->stack;
}

void waker_modules_free(struct waker_modules *modules) {
    vec_free(&modules->uses.of_module);
    vec_free(&modules->of_task);
}

void waker_cache_free(struct waker_cache *cache) {
    table_free(&cache->keys);
    vec_free(&cache->lineage);
}

/* Adds a wait's waker to the label and the stack that its time is counted under. For this folder
 * only. */
#pragma once

#include "query/scan.h"
#include "query/sources/stored_modules.h"
#include "query/sources/wakeups.h"

/* The source's ids for what the stacks of one catalog's wakers are made of. */
struct waker_modules {
    struct module_uses uses;
    VEC(uint32_t) of_task; /* the module that has its name */
};

/* What the workers share, for one slice. */
struct slice_wakers {
    const struct catalog *catalog;
    struct waker_modules modules;
    const struct later_wakeups *later;
    const struct waker_modules *later_modules;
    uint32_t state_module;
};

/* The label and the stack that a span has with its waker. */
struct waker_cache_entry {
    struct waker_cache_key {
        uint32_t label, stack, is_later;
        struct stored_waker waker;
    } key;
    uint32_t label, stack;
};

/* One thread's. It must be cleared before each slice. */
struct waker_cache {
    TABLE(struct waker_cache_entry) keys;
    VEC(uint32_t) lineage;
};

/* `key` is that of the span, and its stack ends in the span's state. */
void stored_wakers_add(struct waker_cache *cache, struct worker_histogram *histogram,
                       const struct query *query, const struct slice_wakers *wakers,
                       const struct stored_span *span, struct cell_key *key);

void waker_modules_free(struct waker_modules *modules);
void waker_cache_free(struct waker_cache *cache);

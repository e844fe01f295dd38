/* What all decoders of a reader keep between samples: functions, and the cache. */
#pragma once

#include "runtime/runtime.h"

/* Beyond either, it is emptied before the next sample. The daemon holds as many functions. */
#define STORE_MAX_BYTES (24 * MIB)
#define STORE_MAX_FUNCTIONS 65536

/* All zeroes is empty. */
struct runtime_store {
    struct arena arena;
    TABLE(struct {
        uint64_t key[2]; /* a hash of what it says */
        struct runtime_function *function;
    }) functions;
    TABLE(struct {
        struct cache_key {
            uint64_t serial;
            struct runtime_key own;
        } key;
        void *data;
    }) cache;
    TABLE(struct {
        uint64_t key; /* a process's serial */
        struct arena arena;
    }) arenas; /* of what is cached */
    size_t cached_bytes;
    uint32_t defined; /* functions that have an id */
};

/* Frees what is cached of a process. */
void runtime_store_forget(struct runtime_store *store, uint64_t serial);

bool runtime_store_is_full(const struct runtime_store *store);

/* Leaves it empty. */
void runtime_store_free(struct runtime_store *store);

/* The CFI rules that an unwinder has met, each boiled down to a few numbers. For this folder only.
 *
 * A key is an image's random serial plus an offset. So processes share entries, and the entries of
 * a freed image, whose rules are gone, are never matched again. The cache starts small, since a
 * probe costs mostly what the TLB makes it cost, and doubles up to 2 MiB; then it forgets. */
#pragma once

#include "unwind/arch.h"

/* A plain rule has the CFA at a constant distance from the stack or frame pointer, and the return
 * address and any other registers at constant distances from the CFA. Its words have 64 bits. */
enum shape {
    SHAPE_PLAIN_SP,
    SHAPE_PLAIN_FP,
    SHAPE_GENERAL,
    SHAPE_ROOT,
    SHAPE_NO_CFI
};

struct cached_cfi {
    uint64_t key;
    const struct cfi_op *ops;
    int32_t cfa_offset;
    int32_t return_offset, fp_offset; /* from the CFA; 0 if not saved */
    enum shape shape;
};

struct cache_set {
    _Alignas(CACHE_LINE_BYTES) struct cached_cfi ways[2]; /* the newer first */
};

struct cfi_cache {
    struct cache_set *sets;
    void *allocation;
    unsigned set_bits;
    size_t added;
};

/* The top `bits` of the product depend on all of the key. */
static inline size_t spread(uint64_t key, unsigned bits) {
    return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

void cfi_cache_init(struct cfi_cache *cache);
void cfi_cache_free(struct cfi_cache *cache);

const struct cached_cfi *cfi_cache_add(struct cfi_cache *cache, const struct machine *machine,
                                       struct image *image, uint64_t offset);

static inline struct cached_cfi *cfi_cache_set(const struct cfi_cache *cache, uint64_t key) {
    return cache->sets[spread(key, cache->set_bits)].ways;
}

/* `serial` is the image's. The result is valid until the next call. */
static inline const struct cached_cfi *cfi_cache_get(struct cfi_cache *cache,
                                                     const struct machine *machine,
                                                     struct image *image, uint64_t serial,
                                                     uint64_t offset) {
    uint64_t key = serial + offset;
    const struct cached_cfi *ways = cfi_cache_set(cache, key);
    const struct cached_cfi *cfi = &ways[ways[0].key != key];
    return likely(cfi->key == key) ? cfi : cfi_cache_add(cache, machine, image, offset);
}

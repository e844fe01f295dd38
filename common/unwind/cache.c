#include "unwind/cache.h"

#define MIN_SET_BITS 9
#define MAX_SET_BITS 15

static void allocate(struct cfi_cache *cache, unsigned set_bits) {
    /* One set more, to leave room for aligning them. */
    char *allocation = xcalloc(((size_t)1 << set_bits) + 1, sizeof(struct cache_set));
    cache->allocation = allocation;
    cache->sets = (void *)(allocation + -(uintptr_t)allocation % _Alignof(struct cache_set));
    cache->set_bits = set_bits;
}

void cfi_cache_free(struct cfi_cache *cache) {
    free(cache->allocation);
}

void cfi_cache_init(struct cfi_cache *cache) {
    allocate(cache, MIN_SET_BITS);
}

static const struct cached_cfi *insert(struct cfi_cache *cache, const struct cached_cfi *cfi) {
    struct cached_cfi *ways = cfi_cache_set(cache, cfi->key);
    ways[1] = ways[0];
    ways[0] = *cfi;
    return ways;
}

static void grow(struct cfi_cache *cache) {
    struct cfi_cache old = *cache;
    allocate(cache, old.set_bits + 1);
    for (size_t i = 0; i < (size_t)1 << old.set_bits; i++)
        for (size_t way = ARRAY_LEN(old.sets->ways); way-- > 0;)
            if (old.sets[i].ways[way].key)
                insert(cache, &old.sets[i].ways[way]);
    cfi_cache_free(&old);
}

static enum shape digest(const struct machine *machine, struct cached_cfi *cfi) {
    const struct cfi_op *op = cfi->ops;
    if (!op)
        return SHAPE_NO_CFI;
    if (op->code == CFI_ROOT)
        return SHAPE_ROOT;
    if (machine->word_bytes != 8 || op->code != CFI_CFA ||
        (op->reg != machine->sp && op->reg != machine->fp))
        return SHAPE_GENERAL;
    cfi->cfa_offset = op->value;
    while ((++op)->code != CFI_END) {
        if (op->code == CFI_OWN_RECORD || op->code == CFI_CALLERS_RECORD)
            break;
        if (op->code != CFI_SAVED || op->reg >= CFI_REGISTERS || op->reg == machine->sp ||
            op->value == 0)
            return SHAPE_GENERAL;
        if (op->reg == machine->fp)
            cfi->fp_offset = op->value;
        if (op->reg == machine->return_address)
            cfi->return_offset = op->value;
    }
    if (cfi->return_offset == 0)
        return SHAPE_GENERAL;
    return cfi->ops->reg == machine->sp ? SHAPE_PLAIN_SP : SHAPE_PLAIN_FP;
}

const struct cached_cfi *cfi_cache_add(struct cfi_cache *cache, const struct machine *machine,
                                       struct image *image, uint64_t offset) {
    if (cache->set_bits < MAX_SET_BITS && ++cache->added >> cache->set_bits)
        grow(cache);
    struct cached_cfi cfi = {
        .key = image_serial(image) + offset,
        .ops = image_find_cfi(image, offset),
    };
    cfi.shape = digest(machine, &cfi);
    return insert(cache, &cfi);
}

#include "unwind/cache.h"

#define MIN_SET_BITS 9
#define MAX_SET_BITS 15

static void allocate(struct rule_cache *cache, unsigned set_bits) {
    /* One set more, to leave room for aligning them. */
    char *allocation = xcalloc(((size_t)1 << set_bits) + 1, sizeof(struct cache_set));
    cache->allocation = allocation;
    cache->sets = (void *)(allocation + -(uintptr_t)allocation % _Alignof(struct cache_set));
    cache->set_bits = set_bits;
}

void rule_cache_free(struct rule_cache *cache) {
    free(cache->allocation);
}

void rule_cache_init(struct rule_cache *cache) {
    allocate(cache, MIN_SET_BITS);
}

static const struct cached_rule *insert(struct rule_cache *cache, const struct cached_rule *rule) {
    struct cached_rule *ways = cache->sets[spread(rule->key, cache->set_bits)].ways;
    ways[1] = ways[0];
    ways[0] = *rule;
    return ways;
}

static void grow(struct rule_cache *cache) {
    struct rule_cache old = *cache;
    allocate(cache, old.set_bits + 1);
    for (size_t i = 0; i < (size_t)1 << old.set_bits; i++)
        for (size_t way = ARRAY_LEN(old.sets->ways); way-- > 0;)
            if (old.sets[i].ways[way].key)
                insert(cache, &old.sets[i].ways[way]);
    rule_cache_free(&old);
}

static enum shape digest(const struct machine *machine, struct cached_rule *rule) {
    const struct rule_op *op = rule->ops;
    if (!op)
        return SHAPE_NO_RULE;
    if (op->code == RULE_ROOT)
        return SHAPE_ROOT;
    if (machine->word_bytes != 8 || op->code != RULE_CFA ||
        (op->reg != machine->sp && op->reg != machine->fp))
        return SHAPE_GENERAL;
    rule->cfa_offset = op->value;
    while ((++op)->code != RULE_END) {
        if (op->code == RULE_OWN_RECORD || op->code == RULE_CALLERS_RECORD)
            break;
        if (op->code != RULE_SAVED || op->reg >= RULE_REGISTERS || op->reg == machine->sp ||
            op->value == 0)
            return SHAPE_GENERAL;
        if (op->reg == machine->fp)
            rule->fp_offset = op->value;
        if (op->reg == machine->return_address)
            rule->return_offset = op->value;
    }
    if (rule->return_offset == 0)
        return SHAPE_GENERAL;
    return rule->ops->reg == machine->sp ? SHAPE_PLAIN_SP : SHAPE_PLAIN_FP;
}

const struct cached_rule *rule_cache_add(struct rule_cache *cache, const struct machine *machine,
                                         struct image *image, uint64_t offset) {
    if (cache->set_bits < MAX_SET_BITS && ++cache->added >> cache->set_bits)
        grow(cache);
    struct cached_rule rule = {
        .key = image_serial(image) + offset,
        .ops = image_find_rule(image, offset),
    };
    rule.shape = digest(machine, &rule);
    return insert(cache, &rule);
}

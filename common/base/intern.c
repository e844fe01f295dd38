#include "base/intern.h"

/* The slot that holds the text, or the empty one where it belongs. */
static uint64_t *probe(const struct strings *strings, const void *data, size_t length,
                       uint32_t hash) {
    for (size_t at = hash;; at++) {
        uint64_t *slot = &strings->index.slots[at & strings->index.mask];
        if (*slot == 0)
            return slot;
        if (*slot >> 32 != hash)
            continue;
        const struct string *known = &strings->all.items[hash_slot_id(*slot)];
        if (known->length == length && memcmp(known->text, data, length) == 0)
            return slot;
    }
}

uint32_t strings_intern_bytes(struct strings *strings, const void *data, size_t length) {
    hash_index_reserve(&strings->index, strings->all.len);
    uint32_t hash = hash_bytes(data, length);
    uint64_t *slot = probe(strings, data, length, hash);
    if (*slot == 0) {
        *slot = hash_slot_make(hash, strings->all.len);
        vec_push(&strings->all,
                 (struct string){arena_copy_text(&strings->arena, data, length), length});
    }
    return (uint32_t)hash_slot_id(*slot);
}

uint32_t strings_find_bytes(const struct strings *strings, const void *data, size_t length) {
    uint64_t slot = strings->all.len ? *probe(strings, data, length, hash_bytes(data, length)) : 0;
    return slot ? (uint32_t)hash_slot_id(slot) : UINT32_MAX;
}

void strings_free(struct strings *strings) {
    vec_free(&strings->all);
    free(strings->index.slots);
    arena_free(&strings->arena);
    *strings = (struct strings){};
}

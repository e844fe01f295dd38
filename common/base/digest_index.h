/* Finds the id of something by a 64-bit digest of it, which is trusted to be unique.
 *
 * A TABLE has to fetch an entry to compare it, and a node of a tree has no key before its parent
 * has an id. Here a lookup costs one cache miss, and its place is known as soon as the digest is,
 * so the misses of many lookups can overlap. Ten million digests have one chance in 400,000 that
 * any two are equal. They must start from digest_seed(), which the maker of the input cannot
 * foresee. */
#pragma once

#include "base/cleanup.h"
#include "base/memory.h"

#define DIGEST_ABSENT UINT32_MAX

/* All zeroes is empty. */
struct digest_index {
    struct __attribute__((packed)) digest_slot {
        uint64_t digest;
        uint32_t id; /* plus one; 0 in an empty slot */
    } * slots;
    size_t len, size;
};

/* Distinct values give distinct results. */
static inline uint64_t digest_scramble(uint64_t value) {
    value *= 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

/* Only the last step depends on `digest`, so a chain of these is quick. */
static inline uint64_t digest_add(uint64_t digest, uint64_t one, uint64_t other) {
    return digest_scramble(digest ^ digest_scramble(digest_scramble(one) + other));
}

uint64_t digest_seed(void);

void digest_index_grow(struct digest_index *index);
void digest_index_free(struct digest_index *index);

/* Makes room for `count` more. It must come before the first lookup, and moves the slots. */
static inline void digest_index_reserve(struct digest_index *index, size_t count) {
    while (unlikely(index->len + count >= index->size - index->size / 4))
        digest_index_grow(index);
}

static inline struct digest_slot *digest_home(const struct digest_index *index, uint64_t digest) {
    return &index->slots[(__uint128_t)digest * index->size >> 64];
}

/* A search often runs on into the next cache line. */
static inline __attribute__((always_inline)) void digest_prefetch(const struct digest_index *index,
                                                                  uint64_t digest) {
    const char *home = (const char *)digest_home(index, digest);
    __builtin_prefetch(home);
    __builtin_prefetch(home + 3 * sizeof(struct digest_slot));
}

/* The slot that has the digest, or the empty one where it belongs. */
static inline struct digest_slot *digest_probe(const struct digest_index *index, uint64_t digest) {
    struct digest_slot *slot = digest_home(index, digest);
    while (slot->digest != digest && slot->id)
        slot = slot + 1 < index->slots + index->size ? slot + 1 : index->slots;
    return slot;
}

/* DIGEST_ABSENT for an empty one. */
static inline uint32_t digest_slot_id(const struct digest_slot *slot) {
    return slot->id - 1;
}

static inline void digest_slot_fill(struct digest_index *index, struct digest_slot *slot,
                                    uint64_t digest, size_t id) {
    *slot = (struct digest_slot){digest, (uint32_t)id + 1};
    index->len++;
}

/* A stable sort by a 64-bit key, which takes one pass for each 11 bits in which the keys differ. */
#pragma once

#include "base/vec.h"

#define RADIX_BITS 11
#define RADIX_MASK ((1U << RADIX_BITS) - 1)

typedef uint64_t (*radix_key_fn)(const void *item);

/* Takes over `items`, of which there are under 2^32, and returns them in a block of their size. */
static inline __attribute__((always_inline)) void *
radix_sorted(void *items, size_t count, size_t item_bytes, radix_key_fn key_of) {
    char *from = items, *to = xreallocarray(NULL, count, item_bytes);
    uint64_t varying = 0;
    for (size_t i = 1; i < count; i++)
        varying |= key_of(from + i * item_bytes) ^ key_of(from);
    while (varying) {
        int shift = __builtin_ctzll(varying);
        varying &= ~((uint64_t)RADIX_MASK << shift);
        uint32_t next[RADIX_MASK + 2] = {};
        for (size_t i = 0; i < count; i++)
            next[(key_of(from + i * item_bytes) >> shift & RADIX_MASK) + 1]++;
        for (size_t digit = 0; digit < RADIX_MASK; digit++)
            next[digit + 1] += next[digit];
        for (const char *item = from; item < from + count * item_bytes; item += item_bytes)
            memcpy(to + next[key_of(item) >> shift & RADIX_MASK]++ * item_bytes, item, item_bytes);
        from = TAKE(to, from);
    }
    free(to);
    return from;
}

#define vec_radix_sort(vec, key_of)                                                                \
    ((void)((vec)->items = radix_sorted((vec)->items, (vec)->len, vec_item_bytes(vec), key_of),    \
            (vec)->cap = (vec)->len))

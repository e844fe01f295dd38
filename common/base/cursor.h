/* The one way to read a binary format. A read past the end yields zeroes and marks the cursor as
 * failed for good, so a parser reads a whole record and then checks `failed` once. */
#pragma once

#include "base/macro.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "all formats are read as little-endian");

struct cursor {
    const uint8_t *at;
    size_t left; /* bytes */
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size_bytes) {
    return (struct cursor){.at = data, .left = size_bytes};
}

static inline void cursor_fail(struct cursor *cursor) {
    cursor->failed = true;
    cursor->left = 0;
}

/* Steps over `size_bytes` and returns where they start, or NULL if they are not all there. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t size_bytes) {
    if (unlikely(size_bytes > cursor->left)) {
        cursor_fail(cursor);
        return NULL;
    }
    const uint8_t *start = cursor->at;
    if (size_bytes)
        cursor->at += size_bytes;
    cursor->left -= size_bytes;
    return start;
}

static inline const void *cursor_take_array(struct cursor *cursor, uint64_t count,
                                            uint64_t item_bytes) {
    uint64_t total;
    return cursor_take(cursor,
                       __builtin_mul_overflow(count, item_bytes, &total) ? UINT64_MAX : total);
}

/* A cursor over the next `size_bytes`; a failed one if they are not all there. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t size_bytes) {
    const void *start = cursor_take(cursor, size_bytes);
    return cursor->failed ? (struct cursor){.failed = true} : cursor_over(start, size_bytes);
}

static inline void cursor_read(struct cursor *cursor, void *out, size_t size_bytes) {
    const void *start = cursor_take(cursor, size_bytes);
    if (likely(start))
        memcpy(out, start, size_bytes);
    else
        memset(out, 0, size_bytes);
}

#define CURSOR_DEFINE_READ(bits)                                                                   \
    static inline uint##bits##_t cursor_u##bits(struct cursor *cursor) {                           \
        uint##bits##_t value;                                                                      \
        cursor_read(cursor, &value, sizeof(value));                                                \
        return value;                                                                              \
    }
CURSOR_DEFINE_READ(8)
CURSOR_DEFINE_READ(16)
CURSOR_DEFINE_READ(32)
CURSOR_DEFINE_READ(64)

/* Unsigned LEB128. */
static inline uint64_t cursor_varint(struct cursor *cursor) {
    uint64_t value = 0;
    for (unsigned shift = 0; likely(shift < 64 && cursor->left); shift += 7) {
        uint8_t byte = *cursor->at++;
        cursor->left--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

/* A varint that holds 0, -1, 1, -2, ... as 0, 1, 2, 3, ... */
static inline int64_t cursor_zigzag(struct cursor *cursor) {
    uint64_t value = cursor_varint(cursor);
    return (int64_t)((value >> 1) ^ -(value & 1));
}

/* A NUL-terminated string, in place; "" if its end is missing. */
static inline const char *cursor_string(struct cursor *cursor) {
    const uint8_t *end = cursor->left ? memchr(cursor->at, 0, cursor->left) : NULL;
    if (!end) {
        cursor_fail(cursor);
        return "";
    }
    return cursor_take(cursor, (size_t)(end - cursor->at) + 1);
}

/* Item `index` of an array of 64-bit words that is known to be there, however it is aligned. */
static inline uint64_t load_u64(const void *words, size_t index) {
    uint64_t value;
    memcpy(&value, (const char *)words + index * sizeof(value), sizeof(value));
    return value;
}

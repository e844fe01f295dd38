/* Reads objects and strings of V8's heap, as they are now. The collector may have moved or freed
 * any of them, so the caller must check what it gets. */
#pragma once

#include "runtime/v8/layout.h"

/* The bits of a string's type. */
enum {
    V8_STRING_SEQUENTIAL = 0,
    V8_STRING_CONS = 1,
    V8_STRING_EXTERNAL = 2,
    V8_STRING_SLICED = 3,
    V8_STRING_THIN = 5,
    V8_STRING_FORM = 7,
    V8_STRING_IS_INDIRECT = 1,
    V8_STRING_IS_ONE_BYTE = 8,
    V8_STRING_IS_UNCACHED = 16,
};

static inline bool v8_is_pointer(uint64_t word) {
    return (word & 7) == 1 && word >> 47 == 0 && word >> 16 != 0;
}

/* A small integer is the upper half of its word. */
static inline int32_t v8_smi(uint64_t word) {
    return (int32_t)(word >> 32);
}

/* 0 if it cannot be read. */
static inline uint64_t v8_field(struct runtime_process *process, uint64_t object, int64_t offset) {
    return v8_is_pointer(object) ? runtime_read_u64(process, object - 1 + (uint64_t)offset) : 0;
}

/* -1 if it is no object. */
int32_t v8_type(struct runtime_process *process, uint64_t object);

/* The data of a byte array, whose length is in its header. It has failed if that does not fit. */
struct cursor v8_read_bytes(struct runtime_process *process, uint64_t array, int32_t data_offset,
                            size_t max_bytes, struct buffer *storage);

/* Characters of Latin-1 or UTF-16. */
struct v8_characters {
    const uint8_t *data;
    uint32_t count;
    bool is_wide;
};

static inline uint32_t v8_character(struct v8_characters text, uint32_t index) {
    return index >= text.count ? 0
           : text.is_wide ? text.data[2 * (size_t)index] | text.data[2 * (size_t)index + 1] << 8
                          : text.data[index];
}

/* Appends UTF-8 to the text in `out`, cut to fit. A NUL or half a surrogate pair becomes U+FFFD. */
void v8_append_utf8(struct v8_characters text, char *out, size_t room_bytes);

/* Up to `max_count` characters from `start`. False if the string is not in one piece. */
bool v8_read_characters(struct runtime_process *process, uint64_t string, uint32_t start,
                        uint32_t max_count, struct buffer *storage, struct v8_characters *ret);

/* A string of any form, as UTF-8 that is cut to fit. */
bool v8_read_string(struct runtime_process *process, uint64_t string, char *out, size_t room_bytes);

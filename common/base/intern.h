/* Interned strings: equal text gets the same small id, counted from 0, and a copy that never moves.
 * All zeroes is an empty set. Not thread-safe while it is being added to. */
#pragma once

#include "base/arena.h"
#include "base/table.h"

struct string {
    const char *text; /* NUL-terminated; may hold further NULs if they were interned */
    size_t length;
};

struct strings {
    VEC(struct string) all;
    struct hash_index index;
    struct arena arena;
};

uint32_t strings_intern_bytes(struct strings *strings, const void *data, size_t length);

static inline uint32_t strings_intern(struct strings *strings, const char *text) {
    return strings_intern_bytes(strings, text, strlen(text));
}

/* UINT32_MAX if it has not been interned. */
uint32_t strings_find_bytes(const struct strings *strings, const void *data, size_t length);

static inline uint32_t strings_find(const struct strings *strings, const char *text) {
    return strings_find_bytes(strings, text, strlen(text));
}

static inline const char *strings_text(const struct strings *strings, uint32_t id) {
    return strings->all.items[id].text;
}

/* The set's own copy of `text`. */
static inline const char *strings_keep(struct strings *strings, const char *text) {
    return strings_text(strings, strings_intern(strings, text));
}

void strings_free(struct strings *strings);

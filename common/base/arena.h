/* Many small allocations that never move and are freed together. All zeroes is an empty arena. */
#pragma once

#include "base/memory.h"

struct arena {
    struct arena_chunk *chunks;
    char *next;
    size_t left_bytes, total_bytes;
};

/* Uninitialised, and aligned to 8 bytes. */
NEVER_NULL void *arena_alloc(struct arena *arena, size_t size_bytes);

/* A copy of `length` bytes, with a NUL after them. */
NEVER_NULL char *arena_copy_text(struct arena *arena, const char *text, size_t length);

void arena_free(struct arena *arena);

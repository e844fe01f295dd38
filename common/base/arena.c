#include "base/arena.h"

struct arena_chunk {
    struct arena_chunk *next;
    char data[];
};

void *arena_alloc(struct arena *arena, size_t size_bytes) {
    size_bytes = (MAX(size_bytes, 1) + 7) & ~(size_t)7;
    if (size_bytes > arena->left_bytes) {
        size_t usual_bytes = CLAMP(arena->total_bytes, KIB, MIB);
        size_t chunk_bytes = MAX(size_bytes, usual_bytes);
        struct arena_chunk *chunk = xmalloc(sizeof(*chunk) + chunk_bytes);
        chunk->next = arena->chunks;
        arena->chunks = chunk;
        arena->next = chunk->data;
        arena->left_bytes = chunk_bytes;
        arena->total_bytes += chunk_bytes;
    }
    void *block = arena->next;
    arena->next += size_bytes;
    arena->left_bytes -= size_bytes;
    return block;
}

char *arena_copy_text(struct arena *arena, const char *text, size_t length) {
    char *copy = arena_alloc(arena, length + 1);
    memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

void arena_free(struct arena *arena) {
    for (struct arena_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *arena = (struct arena){};
}

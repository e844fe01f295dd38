#include "base/digest_index.h"

#include "base/clock.h"

#define FIRST_SIZE 1024
#define PREFETCHED_SLOTS 3 /* past the last one */

uint64_t digest_seed(void) {
    int64_t now_ns = monotonic_ns();
    return digest_add((uintptr_t)&now_ns, (uintptr_t)digest_seed, (uint64_t)now_ns);
}

/* Slots are in the order of their digests, so this reads and writes memory from start to end. */
void digest_index_grow(struct digest_index *index) {
    struct digest_index grown = {.len = index->len, .size = MAX(index->size * 2, FIRST_SIZE)};
    /* Not calloc(): probing reads a page before it writes it, which would fault it in twice. */
    grown.slots = xreallocarray(NULL, grown.size + PREFETCHED_SLOTS, sizeof(*grown.slots));
    explicit_bzero(grown.slots, grown.size * sizeof(*grown.slots));
    for (size_t i = 0; i < index->size; i++)
        if (index->slots[i].id)
            *digest_probe(&grown, index->slots[i].digest) = index->slots[i];
    free(TAKE(*index, grown).slots);
}

void digest_index_free(struct digest_index *index) {
    free(TAKE(*index, (struct digest_index){}).slots);
}

/* The reading end of a perf ring buffer. It reads in place, and copies only what wraps around. */
#pragma once

#include "base/buffer.h"
#include "kernel/record.h"

struct ring {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    uint64_t size_bytes; /* a power of two */
    uint64_t head, tail;
};

/* `size_bytes` is that of the data. With an `fd` of -1, the ring is plain memory. */
int ring_map(struct ring *ring, int fd, size_t size_bytes);
void ring_unmap(struct ring *ring);

/* Sees what the kernel has written by now. The acquire pairs with its barrier before data_head. */
static inline void ring_refresh(struct ring *ring) {
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* Gives back the room of the records that were skipped, and returns the least room that the ring
 * can have had until then. The store keeps our reads before it, and the load after it. */
static inline uint64_t ring_release(struct ring *ring) {
    uint64_t before = __atomic_exchange_n(&ring->control->data_tail, ring->tail, __ATOMIC_SEQ_CST);
    uint64_t used_bytes = __atomic_load_n(&ring->control->data_head, __ATOMIC_SEQ_CST) - before;
    return ring->size_bytes - MIN(used_bytes, ring->size_bytes);
}

/* The next record's header. Records are aligned, so a header never wraps. */
static inline struct perf_event_header ring_header(const struct ring *ring) {
    return record_header(ring->data + (ring->tail & (ring->size_bytes - 1)));
}

/* The last word of the next record, which is `size_bytes` long. */
static inline uint64_t ring_last_word(const struct ring *ring, size_t size_bytes) {
    return load_u64(ring->data + ((ring->tail + size_bytes - 8) & (ring->size_bytes - 1)), 0);
}

#define RING_PREFETCH_BYTES (12 * CACHE_LINE_BYTES)

/* Fetches the end of one record, where a program puts the call chains and the title, and the next
 * as far as its registers and innermost frames. */
static inline __attribute__((always_inline)) void ring_prefetch_at(const struct ring *ring,
                                                                   uint64_t start) {
    for (uint64_t at = MAX(start, ring->tail + 4 * CACHE_LINE_BYTES) - 4 * CACHE_LINE_BYTES;
         at < MIN(start + RING_PREFETCH_BYTES, ring->head); at += CACHE_LINE_BYTES)
        __builtin_prefetch(ring->data + (at & (ring->size_bytes - 1)));
}

/* The first `size_bytes` of the next record, in one piece. */
const void *ring_peek(const struct ring *ring, size_t size_bytes, struct buffer *scratch);

#include "capture/perf/ring.h"

#include <sys/mman.h>

int ring_map(struct ring *ring, int fd, size_t size_bytes) {
    size_t page_bytes = (size_t)getpagesize();
    uint8_t *start = mmap(NULL, page_bytes + size_bytes, PROT_READ | PROT_WRITE,
                          fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return -errno;
    /* It holds other processes' stacks. */
    madvise(start, page_bytes + size_bytes, MADV_DONTDUMP);
    *ring = (struct ring){(struct perf_event_mmap_page *)start, start + page_bytes, size_bytes};
    return 0;
}

void ring_unmap(struct ring *ring) {
    if (ring->control)
        munmap(ring->control, (size_t)getpagesize() + ring->size_bytes);
    *ring = (struct ring){};
}

const void *ring_peek(const struct ring *ring, size_t size_bytes, struct buffer *scratch) {
    size_t offset = ring->tail & (ring->size_bytes - 1), first = ring->size_bytes - offset;
    if (likely(size_bytes <= first))
        return ring->data + offset;
    scratch->len = 0;
    buffer_put(scratch, ring->data + offset, first);
    buffer_put(scratch, ring->data, size_bytes - first);
    return scratch->data;
}

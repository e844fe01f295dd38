#include "base/huge_heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

#define HEAP_BYTES (256 * MIB) /* of addresses; only what is used becomes resident */
#define MAX_BLOCK_BYTES                                                                            \
    (16 * MIB) /* larger ones keep mappings of their own, which grow in place                      \
                */
#define USUAL_PAD_BYTES (128 * KIB)
/* More threads than this would wait for each other in one arena. */
#define MAX_SHARING_WORKERS 4

void huge_heap_enable(unsigned workers) {
    char *start = sbrk(0);
    if (!mallopt(M_MMAP_THRESHOLD, MAX_BLOCK_BYTES) || !mallopt(M_TRIM_THRESHOLD, 2 * HEAP_BYTES))
        return;
    if (workers <= MAX_SHARING_WORKERS)
        mallopt(M_ARENA_MAX, 1);
    /* The advice holds only for what the heap has already, so that is grown first. */
    mallopt(M_TOP_PAD, HEAP_BYTES);
    void *volatile block = malloc(MAX_BLOCK_BYTES / 2);
    mallopt(M_TOP_PAD, USUAL_PAD_BYTES);
    free(block);
    char *end = sbrk(0);
    start += -(uintptr_t)start % (uintptr_t)getpagesize();
    if (end > start)
        madvise(start, (size_t)(end - start), MADV_HUGEPAGE);
}

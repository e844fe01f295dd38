/* What a probe finds at its place in an allocator. The BPF program compiles this file too. */
#pragma once

enum allocator_call {
    CALL_FREE,     /* free(address) */
    CALL_ALLOCATE, /* malloc(size) */
    CALL_ARRAY,    /* calloc(count, size) */
    CALL_ALIGNED,  /* aligned_alloc(alignment, size) */
    CALL_INTO,     /* posix_memalign(&address, alignment, size) */
    CALL_MOVE,     /* realloc(address, size) */
    CALL_RESIZE,   /* xallocx(address, ...), which returns the new size */

    CALL_RETURNING, /* the return instruction of one of those */
    CALL_RETURNED,  /* the instruction after its call, by a uretprobe */
};

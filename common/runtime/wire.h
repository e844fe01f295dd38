/* What the daemon and a runtime reader say to each other. Each side is a list of items, whose
 * numbers are varints unless they are part of a struct. The daemon trusts nothing of a reply. */
#pragma once

#include "runtime/runtime.h"

/* Requests */

enum request_kind {
    REQUEST_ATTACH,  /* a struct attach_request; its descriptors come beside it */
    REQUEST_RETRY,   /* the serial of a process whose runtime may have started */
    REQUEST_FORGET,  /* a serial */
    REQUEST_SAMPLE,  /* a struct sample_request, its native frames, probed bytes and stack */
    REQUEST_GO_HEAP, /* the first time, as REQUEST_ATTACH; reader/go_heap.h has the reply */
};

struct attach_request {
    uint64_t serial;
    uint64_t start, offset; /* of an executable mapping of the runtime's file */
    uint32_t language;
    uint32_t has_memory; /* its descriptor follows the file's */
};

struct sample_request {
    uint64_t serial, probe_id, stack_address;
    uint64_t registers[24];
    int64_t time_ns;
    int32_t tid;
    uint32_t native_count, probed_bytes, stack_bytes;
    uint32_t is_whole, is_probe_cut, is_by_frame_pointers, unused;
};

/* Replies */

enum reply_kind {
    REPLY_STATUS,   /* serial, state, and if it is ready, a struct probe */
    REPLY_RESET,    /* the ids of functions start again */
    REPLY_FUNCTION, /* for the next id: language, name, file, first line */
    REPLY_STACK,    /* for the next sample: the size of its entries, and those */
};

enum runtime_state {
    RUNTIME_ABSENT,
    RUNTIME_STARTING,
    RUNTIME_READY,
    RUNTIME_UNSUPPORTED,
};

/* Each has up to three numbers. */
enum entry_kind {
    ENTRY_NATIVE,   /* its position, and whether it is the runtime's own */
    ENTRY_FUNCTION, /* id, line */
    ENTRY_MISSING,  /* the id of a function without a name */
    ENTRY_ADDRESS,  /* the address, and whether it is the runtime's own */
    ENTRY_RESUME,   /* return address, stack pointer, frame pointer */
    ENTRY_TRUNCATED,
    ENTRY_THREAD_NAME, /* the id of a function of that name */
    ENTRY_ROOT,
    ENTRY_KINDS
};

struct stack_entry {
    enum entry_kind kind;
    uint64_t numbers[3];
};

void stack_entry_put(struct buffer *out, struct stack_entry entry);

/* False at the end, or if it is malformed, which fails the cursor. */
bool stack_entry_take(struct cursor *cursor, struct stack_entry *ret);

/* Places the native frames that are left, and so ends a decoder's stack. */
void stack_finish(struct runtime_stack *stack);

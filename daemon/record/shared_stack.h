/* A stack that spans of wall time refer to before it has been unwound, or even read. The reader
 * makes it and hands it on with a sample; the recorder fills it in. */
#pragma once

#include <stdatomic.h>

#include "base/memory.h"
#include "maps/task_history.h"
#include "record/process.h"
#include "store/model.h"

struct traced_stack {
    struct unwind_frame *frames; /* leaf first, with the recorder's modules */
    size_t frame_count;
    size_t kernel_count; /* how many of the first are the kernel's */
    bool truncated;
};

/* What ended a wait. A task is WAKER_THREAD here, and each session is told what it may know. */
struct waker {
    enum waker_kind kind;
    int32_t pid, tid;
    struct thread_state thread;
    session_mask sessions; /* that it is a member of */
};

struct shared_stack {
    atomic_uint refs;
    atomic_bool abandoned; /* no sample will come for it */
    int64_t time_ns;
    struct waker waker; /* whose stack this is, if it is a waker's */

    /* The recorder's; NULL until it is unwound. */
    struct traced_stack traced;
    char *title;
};

static inline struct shared_stack *shared_stack_new(int64_t time_ns) {
    struct shared_stack *stack = xnew(struct shared_stack, 1);
    atomic_init(&stack->refs, 1);
    stack->time_ns = time_ns;
    return stack;
}

/* These take NULL too. */
static inline struct shared_stack *shared_stack_ref(struct shared_stack *stack) {
    if (stack)
        stack->refs++;
    return stack;
}

static inline void shared_stack_unref(struct shared_stack *stack) {
    if (stack && --stack->refs == 0) {
        free(stack->traced.frames);
        free(stack->title);
        free(stack);
    }
}

/* Gives up the reference that was to go with a sample. */
static inline void shared_stack_abandon(struct shared_stack *stack) {
    if (stack)
        stack->abandoned = true;
    shared_stack_unref(stack);
}

/* Takes over the reference to `stack`. */
static inline void shared_stack_replace(struct shared_stack **place, struct shared_stack *stack) {
    shared_stack_unref(*place);
    *place = stack;
}

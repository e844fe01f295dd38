/* Reads a sleeping thread's stack from outside, without stopping it. The kernel shows only two of
 * its registers, so the unwinding ends early in code that needs a frame pointer. */
#pragma once

#include "base/buffer.h"
#include "record/record_queue.h"

/* All zeroes is ready for use. */
struct proc_stack {
    uint64_t registers[2]; /* the stack pointer and the program counter */
    struct buffer text, stack;
    struct sample_message message; /* which points into the rest */
};

/* May block for as long as the process's memory likes. -EBUSY if the thread is not asleep. */
int proc_stack_read(struct proc_stack *proc_stack, int32_t pid, int32_t tid);

void proc_stack_free(struct proc_stack *proc_stack);

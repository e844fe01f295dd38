/* Reads a waiting thread's stack from outside, without stopping it. /proc shows only two of its
 * registers, so the unwinding then ends early in code that needs a frame pointer. */
#pragma once

#include "base/buffer.h"
#include "offcpu/wall_time.h"

/* All zeroes is ready for use. */
struct outside_stack {
    struct buffer words, text, stack, probed;
    struct sample_message message; /* which points into the rest */
};

/* May block for as long as the process's memory likes. `fd` is whatever the way of reading needs.
 */
typedef struct thread_reading (*read_thread_fn)(int fd, const struct stack_request *request,
                                                struct outside_stack *ret);

struct thread_reading proc_read_thread(int fd, const struct stack_request *request,
                                       struct outside_stack *ret);

/* Replaces the contents of `out` with as much of the range as is mapped from its start on. */
void memory_read(int32_t tid, uint64_t address, size_t size_bytes, struct buffer *out);

void outside_stack_free(struct outside_stack *stack);

/* Unwinds a live process's samples, with what only a live process offers: its generated code, and
 * its other stacks. */
#pragma once

#include "record/other_stacks.h"
#include "record/process_memory.h"
#include "record/record_queue.h"
#include "unwind/trace.h"

struct sample_stacks {
    struct tracer tracer;
    struct stack_bounds *bounds;
    struct process_memory *memory;
    struct other_stacks others;
};

/* What was found in the copy of a sample whose stack goes on in another. All zeroes for others. */
struct partial_stack {
    struct stack_visit *visit;
    struct unwind_frame *frames;
    size_t count, kernel_count;
    size_t near_count; /* of the frames before the other stack */
    enum trace_end end;
};

void sample_stacks_init(struct sample_stacks *stacks, struct stack_bounds *bounds,
                        trace_image_fn image_of, void *context);
void sample_stacks_free(struct sample_stacks *stacks);

/* Leaves the frames in `stacks->tracer`, as far as they are known by now. It may be asked again
 * with the same `partial`; once that has a visit, the sample's stack bytes are no longer needed. */
enum trace_end sample_stacks_trace(struct sample_stacks *stacks, const struct message *message,
                                   const struct process_state *process, const struct space *kernel,
                                   struct partial_stack *partial);

/* Whether more may yet become known of a sample's other stack. */
bool sample_stacks_await(const struct sample_stacks *stacks, const struct partial_stack *partial,
                         int64_t time_ns);

void partial_stack_free(struct partial_stack *partial);

#include "record/sample_stacks.h"

#include "base/clock.h"

void sample_stacks_init(struct sample_stacks *stacks, struct stack_bounds *bounds,
                        trace_image_fn image_of, void *context) {
    stacks->bounds = bounds;
    stacks->memory = process_memory_new();
    stacks->tracer.arch = unwind_arch_native();
    stacks->tracer.image_of = image_of;
    stacks->tracer.context = context;
    stacks->tracer.read_code = process_memory_code;
    stacks->tracer.read_context = stacks->memory;
}

void sample_stacks_free(struct sample_stacks *stacks) {
    tracer_release(&stacks->tracer);
    process_memory_free(stacks->memory);
    other_stacks_free(&stacks->others);
}

void partial_stack_free(struct partial_stack *partial) {
    visit_unref(partial->visit);
    free(partial->frames);
}

/* All that the sample tells of how its thread left the other stack: the registers, the first
 * function that ran on this one, and any frames beyond. */
static uint64_t signature_of(const struct tracer *tracer) {
    size_t near_count = tracer->stack_switch.frame_count;
    uint64_t signature = hash_mix(tracer->stack_switch.signature, tracer->layout_id);
    for (size_t i = near_count; i < tracer->count; i++)
        signature =
            hash_mix(hash_mix(signature, tracer->frames[i].module), tracer->frames[i].offset);
    const struct unwind_frame *first = &tracer->frames[MAX(near_count, 2) - 2];
    struct image *image;
    struct image_function function;
    if (first->module != UNWIND_NO_MODULE &&
        tracer->image_of(tracer->context, first->module, &image) == 0 && image &&
        image_find_function(image, first->offset, &function))
        signature = hash_mix(signature, function.start);
    return signature ?: 1;
}

static enum trace_end run(struct tracer *tracer, const struct sample_message *message,
                          const struct process_state *process, const struct space *kernel) {
    return tracer_run(tracer, &message->sample, message->register_mask, message->max_chain, process,
                      kernel);
}

static enum trace_end complete(struct sample_stacks *stacks, const struct partial_stack *partial) {
    struct tracer *tracer = &stacks->tracer;
    const frame_list *far = visit_frames(&stacks->others, partial->visit);
    tracer->kernel_count = partial->kernel_count;
    tracer->count = partial->count;
    tracer->place_count = 0;
    memcpy(tracer->frames, partial->frames, partial->count * sizeof(*tracer->frames));
    if (!far || partial->near_count - partial->kernel_count + far->len > UNWIND_MAX_FRAMES)
        return partial->end;
    memcpy(tracer->frames + partial->near_count, far->items, far->len * sizeof(*tracer->frames));
    tracer->count = partial->near_count + far->len;
    return TRACE_WHOLE;
}

enum trace_end sample_stacks_trace(struct sample_stacks *stacks, const struct message *message,
                                   const struct process_state *process, const struct space *kernel,
                                   struct partial_stack *partial) {
    if (partial->visit)
        return complete(stacks, partial);
    struct tracer *tracer = &stacks->tracer;
    const struct sample *sample = &message->sample.sample;
    process_memory_select(
        stacks->memory,
        (struct memory_subject){sample->origin.pid, sample->origin.tid, message->time_ns});
    tracer->layout = message->sample.process ? &message->sample.process->layout : NULL;
    enum trace_end end = run(tracer, &message->sample, process, kernel);
    if (sample->stack_bytes && (tracer->root_link || !tracer->stops_without_image))
        stack_bounds_note(stacks->bounds, sample, message->sample.register_mask, tracer->root_link);
    if (end == TRACE_PENDING || message->sample.value.type == VALUE_WAIT)
        return end;

    size_t near_count = tracer->stack_switch.frame_count;
    struct stack_visit *visit =
        other_stacks_note(&stacks->others, sample->origin.tid, message->time_ns,
                          near_count ? signature_of(tracer) : 0);
    if (!visit)
        return end;
    visit->refs++;
    *partial = (struct partial_stack){
        .visit = visit,
        .frames = xmemdup(tracer->frames, tracer->count * sizeof(*tracer->frames)),
        .count = tracer->count,
        .kernel_count = tracer->kernel_count,
        .near_count = near_count,
        .end = end,
    };
    if (visit_wants_read(&stacks->others, visit)) {
        tracer->read_stack = process_memory_stack;
        end = run(tracer, &message->sample, process, kernel);
        tracer->read_stack = NULL;
        bool is_whole = end == TRACE_WHOLE && tracer->count > near_count;
        if (end != TRACE_PENDING)
            visit_add_read(visit, monotonic_ns(), tracer->frames + near_count,
                           is_whole ? tracer->count - near_count : 0);
    }
    return complete(stacks, partial);
}

bool sample_stacks_await(const struct sample_stacks *stacks, const struct partial_stack *partial,
                         int64_t time_ns) {
    return partial->visit && visit_awaits(&stacks->others, partial->visit, time_ns);
}

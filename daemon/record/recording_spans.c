#include "record/recording_internal.h"

/* A thread rarely waits in more places than this within a stretch. */
#define MAX_MERGED_SPANS 32

static uint32_t stack_id(struct recording *recording, const struct modules *modules,
                         const struct shared_stack *stack) {
    if (stack && stack->traced.frames)
        return slice_modules_stack(&recording->modules, modules, &stack->traced);
    struct unwind_frame frame = {0, slice_writer_module(recording->writer, &NO_STACK_MODULE)};
    return slice_writer_stack(recording->writer, &frame, 1, true);
}

static const char *title_of(const struct shared_stack *stack) {
    return stack ? stack->title : NULL;
}

static struct stored_waker store_waker(struct recording *recording, const struct modules *modules,
                                       const struct shared_stack *stack, session_mask session) {
    if (!stack || stack->waker.kind != WAKER_THREAD)
        return (struct stored_waker){stack ? stack->waker.kind : WAKER_UNKNOWN};
    const struct waker *waker = &stack->waker;
    bool is_member = waker->sessions & session;
    if (!is_member && recording->options.hides_kernel)
        return (struct stored_waker){WAKER_HIDDEN};
    struct task task = {waker->pid, waker->pid, 0, waker->thread.comm, ""};
    if (!is_member)
        return (struct stored_waker){WAKER_OUTSIDE, slice_writer_task(recording->writer, &task)};
    task.tid = waker->tid;
    task.since_usec = recording_usec(recording, waker->thread.since_ns);
    task.title = title_of(stack);
    return (struct stored_waker){WAKER_THREAD, slice_writer_task(recording->writer, &task),
                                 stack_id(recording, modules, stack)};
}

void recording_store_spans(struct recording *recording) {
    vec_foreach(span, &recording->spans)
        slice_writer_span(recording->writer, recording->spans_cpu, span);
    recording->spans.len = 0;
}

static bool are_alike(const struct stored_span *a, const struct stored_span *b) {
    return a->task == b->task && a->stack == b->stack && a->state == b->state &&
           a->cause == b->cause && a->borrowed == b->borrowed && a->waker.kind == b->waker.kind &&
           a->waker.task == b->waker.task && a->waker.stack == b->waker.stack &&
           a->began_usec == b->began_usec;
}

/* Only once they are unwound do the waits of a stretch prove to have the same few stacks. */
static void merge_span(struct recording *recording, uint32_t cpu, const struct stored_span *span) {
    const struct stored_span *first = recording->spans.items;
    if (recording->spans.len == MAX_MERGED_SPANS || cpu != recording->spans_cpu ||
        (recording->spans.len &&
         (first->since_usec != span->since_usec || first->until_usec != span->until_usec)))
        recording_store_spans(recording);
    recording->spans_cpu = cpu;
    vec_foreach(earlier, &recording->spans) {
        if (are_alike(earlier, span)) {
            earlier->total_ns += span->total_ns;
            return;
        }
    }
    vec_push(&recording->spans, *span);
}

void recording_add_span(struct recording *recording, const struct modules *modules,
                        const struct span_message *span, session_mask session) {
    if (!recording->writer)
        return;
    char spare[COMM_BYTES];
    struct task task = {span->pid,
                        span->tid,
                        recording_usec(recording, span->thread.since_ns),
                        span->name && span->name[0]
                            ? span->name
                            : task_history_comm(&span->thread, span->tid, spare),
                        span->cgroup,
                        title_of(span->stack),
                        {span->has_uid, span->uid}};
    struct stored_span stored = {
        .since_usec = recording_usec(recording, span->since_ns),
        .until_usec = recording_usec(recording, span->until_ns),
        .total_ns = (uint64_t)span->total_ns,
        .task = recording_store_task(recording, task),
        .stack = stack_id(recording, modules, span->stack),
        .state = span->state,
        .borrowed = span->borrowed,
        .cause = span->cause,
        .waker = store_waker(recording, modules, span->waker, session),
    };
    if (span->began_ns && recording->options.has_wakers)
        stored.began_usec = recording_usec(recording, span->began_ns);
    if (stored.began_usec && span->is_last)
        slice_writer_wakeup(recording->writer, span->tid, TAKE(stored.began_usec, 0),
                            stored.until_usec, &stored.waker);

    bool is_whole = span->total_ns == span->until_ns - span->since_ns;
    if (span->stack && span->stack->traced.frames &&
        (!is_whole || span->borrowed || span->state == WALL_RUNNING))
        stored.sampled_usec = recording_usec(recording, span->stack->time_ns);
    if (is_whole) /* so that sleepers compress well */
        stored.total_ns = (uint64_t)(stored.until_usec - stored.since_usec) * NS_PER_USEC;
    if (stored.until_usec > stored.since_usec)
        merge_span(recording, span->cpu, &stored);
}

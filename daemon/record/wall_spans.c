#include "record/wall_spans.h"

/* Beyond this many, a span is stored without its stack. */
#define MAX_HELD 100000

void wall_spans_free(struct wall_spans *spans) {
    vec_foreach(message, &spans->held) {
        span_message_unref(&(*message)->span);
        free(*message);
    }
    vec_foreach(stack, &spans->unwound)
        shared_stack_unref(*stack);
    vec_free(&spans->held);
    vec_free(&spans->unwound);
}

void wall_spans_fill(struct wall_spans *spans, const struct sample_message *sample,
                     const struct traced_stack *traced) {
    struct shared_stack *stack = sample->stack;
    stack->title = sample->title[0] ? xstrdup(sample->title) : NULL;
    stack->traced = *traced;
    stack->traced.frames = xmemdup(traced->frames, traced->frame_count * sizeof(*traced->frames));
    vec_push(&spans->unwound, stack);
}

static bool is_final(const struct shared_stack *stack) {
    return !stack || stack->traced.frames || stack->abandoned;
}

static bool is_ready(const struct message *message) {
    return is_final(message->span.stack) && is_final(message->span.waker);
}

static void store(struct wall_spans *spans, const struct message *message) {
    struct span_message span = message->span;
    span.name = language_thread_name(spans->languages, span.tid, span.thread.comm);
    mask_foreach(slot, message->sessions) {
        if (spans->recordings[slot])
            recording_add_span(spans->recordings[slot], spans->modules, &span, SLOT_MASK(slot));
    }
    span_message_unref(&message->span);
}

void wall_spans_take(struct wall_spans *spans, const struct message *message) {
    if (is_ready(message) || spans->held.len == MAX_HELD)
        store(spans, message);
    else
        message_open(*vec_push(&spans->held, xmemdup(message, message->size_bytes)));
}

static bool is_among(const struct message *message, session_mask sessions, int64_t until_ns) {
    return message->sessions & sessions && message->span.since_ns < until_ns;
}

void wall_spans_retry(struct wall_spans *spans, session_mask sessions, int64_t until_ns) {
    size_t kept = 0;
    vec_foreach(message, &spans->held) {
        if (is_ready(*message) || is_among(*message, sessions, until_ns)) {
            store(spans, *message);
            free(*message);
        } else {
            spans->held.items[kept++] = *message;
        }
    }
    spans->held.len = kept;

    /* A stack that only we refer to can never be referred to again. */
    kept = 0;
    vec_foreach(stack, &spans->unwound) {
        if ((*stack)->refs == 1)
            shared_stack_unref(*stack);
        else
            spans->unwound.items[kept++] = *stack;
    }
    spans->unwound.len = kept;
}

size_t wall_spans_waiting(const struct wall_spans *spans, session_mask sessions, int64_t until_ns) {
    size_t count = 0;
    vec_foreach(message, &spans->held)
        count += is_among(*message, sessions, until_ns);
    return count;
}

int64_t wall_spans_oldest_ns(const struct wall_spans *spans, session_mask sessions) {
    vec_foreach(message, &spans->held) {
        if ((*message)->sessions & sessions)
            return (*message)->span.interval_ns;
    }
    return INT64_MAX;
}

void wall_spans_mark(const struct wall_spans *spans) {
    vec_foreach(stack, &spans->unwound)
        modules_mark_frames(spans->modules, (*stack)->traced.frames, (*stack)->traced.frame_count);
}

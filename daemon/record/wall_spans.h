/* The recorder's side of wall time: it holds each span back until its stack has been unwound, and
 * keeps the modules of the stacks that spans to come may still name. */
#pragma once

#include "record/language_frames.h"
#include "record/recording.h"

/* Set the first three members; the rest starts as zeroes. */
struct wall_spans {
    struct recording **recordings; /* by slot; NULL for one that is not live */
    struct modules *modules;
    const struct language_frames *languages;
    VEC(struct shared_stack *) unwound;
    VEC(struct message *) held; /* oldest first */
};

void wall_spans_free(struct wall_spans *spans);

/* Both take over the message's references to stacks. */
void wall_spans_fill(struct wall_spans *spans, const struct sample_message *sample,
                     const struct traced_stack *traced);
void wall_spans_take(struct wall_spans *spans, const struct message *message);

/* As samples_retry() and samples_waiting(). */
void wall_spans_retry(struct wall_spans *spans, session_mask sessions, int64_t until_ns);
size_t wall_spans_waiting(const struct wall_spans *spans, session_mask sessions, int64_t until_ns);

/* The earliest start of a span of `sessions` that is held, or INT64_MAX. */
int64_t wall_spans_oldest_ns(const struct wall_spans *spans, session_mask sessions);

void wall_spans_mark(const struct wall_spans *spans);

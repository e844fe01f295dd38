#include "store/spans.h"

#include "store/layout.h"

#define BORROWED 4
#define SAMPLED 8 /* the span has a value in COLUMN_LAG */
#define UNFINISHED 16
#define CAUSE_SHIFT 5
#define CAUSE_MASK 3
#define WAKER_SHIFT 7
#define WAKER_MASK 15

/* No span outlasts a slice by more than a pause of the daemon, and a day's cannot overflow. */
#define MAX_LENGTH_USEC (USEC_PER_SEC * 24 * 3600)

enum {
    COLUMN_SINCE,
    COLUMN_LENGTH,
    COLUMN_ABSENT,
    COLUMN_TASK,
    COLUMN_STACK,
    COLUMN_STATE,
    COLUMN_LAG,
    COLUMN_WAKER_TASK,
    COLUMN_WAKER_STACK,
    COLUMNS
};

static const struct column_layout layout = {COLUMNS,
                                            {CODING_DELTA, CODING_DELTA, CODING_DELTA, CODING_DELTA,
                                             CODING_DELTA, CODING_DELTA, CODING_DELTA, CODING_DELTA,
                                             CODING_DELTA},
                                            COLUMNS - COLUMN_LAG};

uint32_t span_flags(const struct stored_span *span) {
    return span->state | (span->borrowed ? BORROWED : 0) | (span->sampled_usec ? SAMPLED : 0) |
           (span->began_usec ? UNFINISHED : 0) | span->cause << CAUSE_SHIFT |
           span->waker.kind << WAKER_SHIFT;
}

void spans_encode(const struct stored_span *spans, size_t count, int64_t first_usec,
                  struct buffer *out) {
    struct column_encoder encoder = columns_begin(&layout, count, (uint64_t)first_usec, out);
    for (const struct stored_span *span = spans; span < spans + count; span++) {
        uint64_t length_usec = (uint64_t)(span->until_usec - span->since_usec);
        columns_put(&layout, &encoder, COLUMN_SINCE, (uint64_t)span->since_usec);
        columns_put(&layout, &encoder, COLUMN_LENGTH, length_usec);
        columns_put(&layout, &encoder, COLUMN_ABSENT, length_usec * NS_PER_USEC - span->total_ns);
        columns_put(&layout, &encoder, COLUMN_TASK, span->task);
        columns_put(&layout, &encoder, COLUMN_STACK, span->stack);
        columns_put(&layout, &encoder, COLUMN_STATE, span_flags(span));
        if (span->sampled_usec)
            columns_put(&layout, &encoder, COLUMN_LAG,
                        (uint64_t)(span->sampled_usec - span->since_usec));
        if (waker_has_task(span->waker.kind))
            columns_put(&layout, &encoder, COLUMN_WAKER_TASK, span->waker.task);
        if (span->waker.kind == WAKER_THREAD)
            columns_put(&layout, &encoder, COLUMN_WAKER_STACK, span->waker.stack);
    }
    columns_end(&layout, &encoder, out);
}

/* A cause that its state cannot have is ignored. */
static enum wait_cause cause_of(uint64_t flags) {
    uint64_t state = flags % BORROWED, cause = flags >> CAUSE_SHIFT & CAUSE_MASK;
    if (state == WALL_BLOCKED && cause == WAIT_DISK)
        return WAIT_DISK;
    return state == WALL_RUNNABLE && cause == WAIT_THROTTLED ? WAIT_THROTTLED : WAIT_PLAIN;
}

bool span_set_flags(struct stored_span *span, uint64_t flags) {
    span->state = (enum wall_state)(flags % BORROWED);
    span->borrowed = flags & BORROWED;
    span->cause = cause_of(flags);
    span->waker.kind = waker_kind_of(flags >> WAKER_SHIFT & WAKER_MASK);
    if (span->state != WALL_BLOCKED)
        span->waker = (struct stored_waker){};
    return span->state < WALL_STATES;
}

int spans_decode(struct cursor payload, int64_t first_usec, struct stored_spans *spans) {
    struct column_decoder decoder;
    int count = columns_open(&layout, payload, (uint64_t)first_usec, &decoder);
    for (spans->all.len = 0; count > 0; count--) {
        uint64_t since_usec = columns_get(&layout, &decoder, COLUMN_SINCE);
        uint64_t length_usec = columns_get(&layout, &decoder, COLUMN_LENGTH);
        uint64_t total_ns =
            length_usec * NS_PER_USEC - columns_get(&layout, &decoder, COLUMN_ABSENT);
        uint64_t task = columns_get(&layout, &decoder, COLUMN_TASK);
        uint64_t stack = columns_get(&layout, &decoder, COLUMN_STACK);
        uint64_t flags = columns_get(&layout, &decoder, COLUMN_STATE);
        uint64_t sampled_usec =
            flags & SAMPLED ? since_usec + columns_get(&layout, &decoder, COLUMN_LAG) : 0;
        struct stored_waker waker = {waker_kind_of(flags >> WAKER_SHIFT & WAKER_MASK)};
        if (waker_has_task(waker.kind))
            waker.task = (uint32_t)columns_get(&layout, &decoder, COLUMN_WAKER_TASK);
        if (waker.kind == WAKER_THREAD)
            waker.stack = (uint32_t)columns_get(&layout, &decoder, COLUMN_WAKER_STACK);
        if (length_usec - 1 >= MAX_LENGTH_USEC || total_ns > MAX_LENGTH_USEC * NS_PER_USEC ||
            MAX(since_usec, sampled_usec) > INT64_MAX / 4)
            return -EBADMSG;
        struct stored_span *span =
            vec_push(&spans->all, {(int64_t)since_usec, (int64_t)(since_usec + length_usec),
                                   total_ns, (uint32_t)task, (uint32_t)stack,
                                   .sampled_usec = (int64_t)sampled_usec, .waker = waker});
        if (!span_set_flags(span, flags))
            return -EBADMSG;
        if (span->state == WALL_BLOCKED && flags & UNFINISHED)
            span->began_usec = span->since_usec;
    }
    return columns_failed(&layout, &decoder) ? -EBADMSG : count;
}

uint64_t span_ns_before(const struct stored_span *span, int64_t time_usec) {
    if (time_usec <= span->since_usec || time_usec >= span->until_usec)
        return time_usec <= span->since_usec ? 0 : span->total_ns;
    return (uint64_t)((__uint128_t)span->total_ns * (uint64_t)(time_usec - span->since_usec) /
                      (uint64_t)(span->until_usec - span->since_usec));
}

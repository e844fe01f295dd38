#include "store/spans.h"

#include "store/layout.h"

#define BORROWED 4
#define SAMPLED 8 /* the span has a value in a further column, which is there only if one has */

/* No span outlasts a slice by more than a pause of the daemon, and a day's cannot overflow. */
#define MAX_LENGTH_USEC (USEC_PER_SEC * 24 * 3600)

enum {
    COLUMN_SINCE,
    COLUMN_LENGTH,
    COLUMN_ABSENT,
    COLUMN_TASK,
    COLUMN_STACK,
    COLUMN_STATE,
    COLUMNS
};

void spans_encode(const struct stored_span *spans, size_t count, int64_t first_usec,
                  struct buffer *out) {
    struct buffer columns[COLUMNS + 1] = {};
    int64_t previous_lag_usec = 0;
    int64_t previous[COLUMNS] = {[COLUMN_SINCE] = first_usec};
    for (const struct stored_span *span = spans; span < spans + count; span++) {
        int64_t length_usec = span->until_usec - span->since_usec;
        int64_t values[COLUMNS] = {
            [COLUMN_SINCE] = span->since_usec,
            [COLUMN_LENGTH] = length_usec,
            [COLUMN_ABSENT] = length_usec * NS_PER_USEC - (int64_t)span->total_ns,
            [COLUMN_TASK] = span->task,
            [COLUMN_STACK] = span->stack,
            [COLUMN_STATE] =
                span->state | (span->borrowed ? BORROWED : 0) | (span->sampled_usec ? SAMPLED : 0),
        };
        for (size_t i = 0; i < COLUMNS; i++)
            buffer_put_zigzag(&columns[i], values[i] - TAKE(previous[i], values[i]));
        int64_t lag_usec = span->sampled_usec - span->since_usec;
        if (span->sampled_usec)
            buffer_put_zigzag(&columns[COLUMNS], lag_usec - TAKE(previous_lag_usec, lag_usec));
    }
    buffer_put_varint(out, count);
    for (size_t i = 0; i < COLUMNS + (size_t)(columns[COLUMNS].len > 0); i++) {
        buffer_put_varint(out, columns[i].len);
        buffer_put(out, columns[i].data, columns[i].len);
        buffer_free(&columns[i]);
    }
}

int spans_decode(struct cursor payload, int64_t first_usec, struct stored_spans *spans) {
    uint64_t count = cursor_varint(&payload);
    struct cursor columns[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++)
        columns[i] = cursor_split(&payload, cursor_varint(&payload));
    if (count > SPANS_MAX_PER_BLOCK || payload.failed)
        return -EBADMSG;

    struct cursor lags = cursor_split(&payload, cursor_varint(&payload));
    uint64_t lag_usec = 0, values[COLUMNS] = {[COLUMN_SINCE] = (uint64_t)first_usec};
    for (spans->all.len = 0; count; count--) {
        bool failed = false;
        for (size_t i = 0; i < COLUMNS; i++) {
            values[i] += (uint64_t)cursor_zigzag(&columns[i]);
            failed |= columns[i].failed;
        }
        uint64_t length_usec = values[COLUMN_LENGTH], state = values[COLUMN_STATE] % BORROWED;
        uint64_t total_ns = length_usec * NS_PER_USEC - values[COLUMN_ABSENT];
        uint64_t sampled_usec = 0;
        if (values[COLUMN_STATE] & SAMPLED) {
            lag_usec += (uint64_t)cursor_zigzag(&lags);
            sampled_usec = values[COLUMN_SINCE] + lag_usec;
            failed |= lags.failed || sampled_usec > INT64_MAX / 4;
        }
        if (failed || state >= WALL_STATES || length_usec - 1 >= MAX_LENGTH_USEC ||
            total_ns > MAX_LENGTH_USEC * NS_PER_USEC || values[COLUMN_SINCE] > INT64_MAX / 4)
            return -EBADMSG;
        vec_push(&spans->all,
                 {(int64_t)values[COLUMN_SINCE], (int64_t)(values[COLUMN_SINCE] + length_usec),
                  total_ns, (uint32_t)values[COLUMN_TASK], (uint32_t)values[COLUMN_STACK],
                  (enum wall_state)state, values[COLUMN_STATE] & BORROWED, (int64_t)sampled_usec});
    }
    return 0;
}

uint64_t span_ns_before(const struct stored_span *span, int64_t time_usec) {
    if (time_usec <= span->since_usec || time_usec >= span->until_usec)
        return time_usec <= span->since_usec ? 0 : span->total_ns;
    return (uint64_t)((__uint128_t)span->total_ns * (uint64_t)(time_usec - span->since_usec) /
                      (uint64_t)(span->until_usec - span->since_usec));
}

#include "store/columns.h"

enum {
    COLUMN_TIME,
    COLUMN_EVENT,
    COLUMN_TASK,
    COLUMN_STACK,
    COLUMN_PERIOD,
    COLUMNS
};

void columns_encode(const struct stored_sample *samples, size_t count, int64_t first_usec,
                    struct buffer *out) {
    struct buffer columns[COLUMNS] = {};
    struct stored_sample previous = {.time_usec = first_usec};
    int64_t previous_step = 0;
    for (const struct stored_sample *sample = samples; sample < samples + count; sample++) {
        int64_t step = sample->time_usec - previous.time_usec;
        buffer_put_zigzag(&columns[COLUMN_TIME], step - previous_step);
        buffer_put_varint(&columns[COLUMN_EVENT], sample->event);
        buffer_put_varint(&columns[COLUMN_TASK], sample->task);
        buffer_put_zigzag(&columns[COLUMN_STACK], (int64_t)sample->stack - previous.stack);
        buffer_put_zigzag(&columns[COLUMN_PERIOD], (int64_t)(sample->period - previous.period));
        previous = *sample;
        previous_step = step;
    }
    buffer_put_varint(out, count);
    for (size_t i = 0; i < COLUMNS; i++) {
        buffer_put_varint(out, columns[i].len);
        buffer_put(out, columns[i].data, columns[i].len);
        buffer_free(&columns[i]);
    }
}

static struct cursor next_column(struct cursor *payload) {
    return cursor_split(payload, cursor_varint(payload));
}

/* A varint of up to three bytes is read without a branch on its length, which for ids is random. */
static inline uint64_t next_id(struct cursor *column) {
    struct cursor ahead = *column;
    uint32_t word = cursor_u32(&ahead), ends = ~word & 0x808080;
    if (unlikely(ahead.failed || !ends))
        return cursor_varint(column);
    cursor_take(column, (unsigned)__builtin_ctz(ends) / 8 + 1);
    word &= ends ^ (ends - 1);
    return (word & 0x7f) | (word >> 1 & 0x3f80) | (word >> 2 & 0x1fc000);
}

int columns_decode(struct cursor payload, int64_t first_usec, struct stored_sample *samples) {
    uint64_t count = cursor_varint(&payload);
    struct cursor times = next_column(&payload), events = next_column(&payload);
    struct cursor tasks = next_column(&payload), stacks = next_column(&payload);
    struct cursor periods = next_column(&payload);
    if (count > COLUMNS_MAX_SAMPLES)
        return -EBADMSG;

    /* Unsigned, so that no input can overflow them. */
    uint64_t time = (uint64_t)first_usec, step = 0, stack = 0, period = 0;
    for (struct stored_sample *sample = samples; sample < samples + count; sample++) {
        step += (uint64_t)cursor_zigzag(&times);
        time += step;
        uint64_t zigzag = next_id(&stacks);
        stack += (zigzag >> 1) ^ -(zigzag & 1);
        period += (uint64_t)cursor_zigzag(&periods);
        sample->time_usec = (int64_t)time;
        sample->period = period;
        sample->event = (uint32_t)cursor_varint(&events);
        sample->task = (uint32_t)next_id(&tasks);
        sample->stack = (uint32_t)stack;
    }
    bool failed = payload.failed || times.failed || events.failed || tasks.failed ||
                  stacks.failed || periods.failed;
    return failed ? -EBADMSG : (int)count;
}

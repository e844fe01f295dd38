#include "store/samples.h"

enum {
    COLUMN_TIME,
    COLUMN_EVENT,
    COLUMN_TASK,
    COLUMN_STACK,
    COLUMN_PERIOD,
    COLUMNS
};

static const struct column_layout layout = {
    COLUMNS, {CODING_STEP, CODING_PLAIN, CODING_ID, CODING_ID_DELTA, CODING_DELTA}};

void samples_encode(const struct stored_sample *samples, size_t count, int64_t first_usec,
                    struct buffer *out) {
    struct column_encoder encoder = columns_begin(&layout, count, (uint64_t)first_usec, out);
    for (const struct stored_sample *sample = samples; sample < samples + count; sample++) {
        columns_put(&layout, &encoder, COLUMN_TIME, (uint64_t)sample->time_usec);
        columns_put(&layout, &encoder, COLUMN_EVENT, sample->event);
        columns_put(&layout, &encoder, COLUMN_TASK, sample->task);
        columns_put(&layout, &encoder, COLUMN_STACK, sample->stack);
        columns_put(&layout, &encoder, COLUMN_PERIOD, sample->period);
    }
    columns_end(&layout, &encoder, out);
}

int samples_decode(struct cursor payload, int64_t first_usec, struct stored_sample *samples) {
    struct column_decoder decoder;
    int count = columns_open(&layout, payload, (uint64_t)first_usec, &decoder);
    for (int i = 0; i < count; i++) {
        samples[i].time_usec = (int64_t)columns_get(&layout, &decoder, COLUMN_TIME);
        samples[i].event = (uint32_t)columns_get(&layout, &decoder, COLUMN_EVENT);
        samples[i].task = (uint32_t)columns_get(&layout, &decoder, COLUMN_TASK);
        samples[i].stack = (uint32_t)columns_get(&layout, &decoder, COLUMN_STACK);
        samples[i].period = columns_get(&layout, &decoder, COLUMN_PERIOD);
    }
    return columns_failed(&layout, &decoder) ? -EBADMSG : count;
}

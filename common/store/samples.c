#include "store/samples.h"

static const struct column_layout layout = {
    SAMPLE_COLUMNS, {CODING_STEP, CODING_PLAIN, CODING_PLAIN, CODING_DELTA, CODING_DELTA}};

void samples_encode(const struct stored_sample *samples, size_t count, int64_t first_usec,
                    struct buffer *out) {
    struct column_encoder encoder = columns_begin(&layout, count, (uint64_t)first_usec, out);
    for (const struct stored_sample *sample = samples; sample < samples + count; sample++) {
        columns_put(&layout, &encoder, SAMPLE_TIME, (uint64_t)sample->time_usec);
        columns_put(&layout, &encoder, SAMPLE_EVENT, sample->event);
        columns_put(&layout, &encoder, SAMPLE_TASK, sample->task);
        columns_put(&layout, &encoder, SAMPLE_STACK, sample->stack);
        columns_put(&layout, &encoder, SAMPLE_PERIOD, sample->period);
    }
    columns_end(&layout, &encoder, out);
}

void samples_open(struct column_chunks *chunks, struct cursor payload, int64_t first_usec,
                  unsigned skipped) {
    column_chunks_open(chunks, &layout, payload, (uint64_t)first_usec, skipped);
}

int samples_decode(struct cursor payload, int64_t first_usec, struct stored_sample *samples) {
    struct column_chunks chunks;
    __auto_type values = chunks.values;
    int count = 0, rows;
    samples_open(&chunks, payload, first_usec, 0);
    while ((rows = column_chunks_next(&chunks)) > 0)
        for (int i = 0; i < rows; i++)
            samples[count++] = (struct stored_sample){
                (int64_t)values[SAMPLE_TIME][i], values[SAMPLE_PERIOD][i],
                (uint32_t)values[SAMPLE_EVENT][i], (uint32_t)values[SAMPLE_TASK][i],
                (uint32_t)values[SAMPLE_STACK][i]};
    return rows ?: count;
}

#include "store/totals.h"

#include "store/spans.h"

static const struct column_layout layout = {TOTAL_COLUMNS,
                                            {CODING_DELTA, CODING_DELTA, CODING_PLAIN, CODING_DELTA,
                                             CODING_PLAIN, CODING_DELTA, CODING_PLAIN, CODING_DELTA,
                                             CODING_DELTA},
                                            TOTAL_COLUMNS - TOTAL_WAKER_TASK};

uint32_t total_kind_of(const struct stored_span *span) {
    struct stored_span timeless = *span;
    timeless.sampled_usec = timeless.began_usec = 0;
    return span_flags(&timeless);
}

bool total_as_span(const struct stored_total *total, struct stored_span *ret) {
    *ret = (struct stored_span){
        .total_ns = total->total,
        .task = total->key.task,
        .stack = total->key.stack,
        .waker = {WAKER_UNKNOWN, total->key.waker_task, total->key.waker_stack}};
    return span_set_flags(ret, total->key.kind);
}

void totals_encode(const struct stored_total *totals, size_t count, bool is_wall,
                   struct buffer *out) {
    struct column_encoder encoder = columns_begin(&layout, count, 0, out);
    for (const struct stored_total *total = totals; total < totals + count; total++) {
        /* A fixed period then makes two columns of zeroes. */
        uint64_t mean = total->samples && !is_wall ? total->total / total->samples : 0;
        columns_put(&layout, &encoder, TOTAL_STACK, total->key.stack);
        columns_put(&layout, &encoder, TOTAL_TASK, total->key.task);
        columns_put(&layout, &encoder, TOTAL_KIND, total->key.kind);
        columns_put(&layout, &encoder, TOTAL_STEP, total->key.step);
        columns_put(&layout, &encoder, TOTAL_SAMPLES, total->samples);
        columns_put(&layout, &encoder, TOTAL_MEAN, mean);
        columns_put(&layout, &encoder, TOTAL_REST, total->total - mean * total->samples);
        if (!is_wall)
            continue;
        columns_put(&layout, &encoder, TOTAL_WAKER_TASK, total->key.waker_task);
        columns_put(&layout, &encoder, TOTAL_WAKER_STACK, total->key.waker_stack);
    }
    columns_end(&layout, &encoder, out);
}

void totals_open(struct column_chunks *chunks, struct cursor payload, bool is_wall,
                 unsigned skipped) {
    unsigned wakers = 1U << TOTAL_WAKER_TASK | 1U << TOTAL_WAKER_STACK;
    column_chunks_open(chunks, &layout, payload, 0, skipped | (is_wall ? 0 : wakers));
}

int totals_decode(struct cursor payload, bool is_wall, struct stored_totals *totals) {
    struct column_chunks chunks;
    __auto_type values = chunks.values;
    int rows;
    totals_open(&chunks, payload, is_wall, 0);
    totals->all.len = 0;
    while ((rows = column_chunks_next(&chunks)) > 0)
        for (int i = 0; i < rows; i++)
            vec_push(&totals->all,
                     {{(uint32_t)values[TOTAL_STACK][i], (uint32_t)values[TOTAL_TASK][i],
                       (uint32_t)values[TOTAL_KIND][i],
                       is_wall ? (uint32_t)values[TOTAL_WAKER_TASK][i] : 0,
                       is_wall ? (uint32_t)values[TOTAL_WAKER_STACK][i] : 0,
                       (uint32_t)values[TOTAL_STEP][i]},
                      values[TOTAL_SAMPLES][i],
                      total_in_chunk(&chunks, i)});
    return rows;
}

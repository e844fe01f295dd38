#include "store/totals.h"

#include "store/spans.h"

enum {
    COLUMN_STACK,
    COLUMN_TASK,
    COLUMN_KIND,
    COLUMN_STEP,
    COLUMN_SAMPLES,
    COLUMN_MEAN,
    COLUMN_REST,
    COLUMN_WAKER_TASK,
    COLUMN_WAKER_STACK,
    COLUMNS
};

static const struct column_layout layout = {COLUMNS,
                                            {CODING_DELTA, CODING_ID_DELTA, CODING_PLAIN,
                                             CODING_DELTA, CODING_PLAIN, CODING_DELTA, CODING_PLAIN,
                                             CODING_DELTA, CODING_DELTA},
                                            COLUMNS - COLUMN_WAKER_TASK};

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
        columns_put(&layout, &encoder, COLUMN_STACK, total->key.stack);
        columns_put(&layout, &encoder, COLUMN_TASK, total->key.task);
        columns_put(&layout, &encoder, COLUMN_KIND, total->key.kind);
        columns_put(&layout, &encoder, COLUMN_STEP, total->key.step);
        columns_put(&layout, &encoder, COLUMN_SAMPLES, total->samples);
        columns_put(&layout, &encoder, COLUMN_MEAN, mean);
        columns_put(&layout, &encoder, COLUMN_REST, total->total - mean * total->samples);
        if (!is_wall)
            continue;
        columns_put(&layout, &encoder, COLUMN_WAKER_TASK, total->key.waker_task);
        columns_put(&layout, &encoder, COLUMN_WAKER_STACK, total->key.waker_stack);
    }
    columns_end(&layout, &encoder, out);
}

int totals_decode(struct cursor payload, bool is_wall, struct stored_totals *totals) {
    struct column_decoder decoder;
    int count = columns_open(&layout, payload, 0, &decoder);
    vec_reserve(&totals->all, (size_t)MAX(count, 0));
    totals->all.len = (size_t)MAX(count, 0);
    vec_foreach(total, &totals->all) {
        struct total_key *key = &total->key;
        key->stack = (uint32_t)columns_get(&layout, &decoder, COLUMN_STACK);
        key->task = (uint32_t)columns_get(&layout, &decoder, COLUMN_TASK);
        key->kind = (uint32_t)columns_get(&layout, &decoder, COLUMN_KIND);
        key->step = (uint32_t)columns_get(&layout, &decoder, COLUMN_STEP);
        uint64_t samples = total->samples = columns_get(&layout, &decoder, COLUMN_SAMPLES);
        uint64_t mean = columns_get(&layout, &decoder, COLUMN_MEAN);
        total->total = samples * mean + columns_get(&layout, &decoder, COLUMN_REST);
        key->waker_task = is_wall ? (uint32_t)columns_get(&layout, &decoder, COLUMN_WAKER_TASK) : 0;
        key->waker_stack =
            is_wall ? (uint32_t)columns_get(&layout, &decoder, COLUMN_WAKER_STACK) : 0;
    }
    return count < 0 || columns_failed(&layout, &decoder) ? -EBADMSG : 0;
}

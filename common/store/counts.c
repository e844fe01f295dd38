#include "store/counts.h"

enum {
    COLUMN_TASK,
    COLUMN_COUNTER,
    COLUMN_VALUE,
    COLUMN_ENABLED,
    COLUMN_WAITING,
    COLUMNS
};

static const struct column_layout layout = {
    COLUMNS, {CODING_DELTA, CODING_PLAIN, CODING_PLAIN, CODING_DELTA, CODING_SIGNED}};

static int compare_counts(const void *a, const void *b, void *context) {
    const struct stored_count *left = a, *right = b;
    int order = COMPARE(left->task, right->task);
    return order ? order : COMPARE(left->counter, right->counter);
}

void counts_sort(struct stored_counts *counts) {
    vec_sort(&counts->all, compare_counts, NULL);
}

void counts_encode(const struct stored_count *counts, size_t count, struct buffer *out) {
    struct column_encoder encoder = columns_begin(&layout, count, 0, out);
    for (const struct stored_count *at = counts; at < counts + count; at++) {
        /* With a sign, the owners that are no task are small numbers too. */
        columns_put(&layout, &encoder, COLUMN_TASK, (uint64_t)(int32_t)at->task);
        columns_put(&layout, &encoder, COLUMN_COUNTER, at->counter);
        columns_put(&layout, &encoder, COLUMN_VALUE, at->value);
        columns_put(&layout, &encoder, COLUMN_ENABLED, at->enabled_ns);
        columns_put(&layout, &encoder, COLUMN_WAITING, at->enabled_ns - at->running_ns);
    }
    columns_end(&layout, &encoder, out);
}

int counts_decode(struct cursor payload, struct stored_counts *out) {
    struct column_decoder decoder;
    int count = columns_open(&layout, payload, 0, &decoder);
    if (count < 0)
        return count;
    vec_resize(&out->all, (size_t)count);
    vec_foreach(at, &out->all) {
        at->task = (uint32_t)columns_get(&layout, &decoder, COLUMN_TASK);
        at->counter = (uint32_t)columns_get(&layout, &decoder, COLUMN_COUNTER);
        at->value = columns_get(&layout, &decoder, COLUMN_VALUE);
        at->enabled_ns = columns_get(&layout, &decoder, COLUMN_ENABLED);
        at->running_ns = at->enabled_ns - columns_get(&layout, &decoder, COLUMN_WAITING);
    }
    return columns_failed(&layout, &decoder) ? -EBADMSG : 0;
}

#include "store/counts.h"

enum {
    COLUMN_TASK,
    COLUMN_COUNTER,
    COLUMN_VALUE,
    COLUMN_ENABLED,
    COLUMN_WAITING,
    COLUMNS
};

static int compare_counts(const void *a, const void *b, void *context) {
    const struct stored_count *left = a, *right = b;
    int order = COMPARE(left->task, right->task);
    return order ? order : COMPARE(left->counter, right->counter);
}

void counts_sort(struct stored_counts *counts) {
    vec_sort(&counts->all, compare_counts, NULL);
}

void counts_encode(const struct stored_count *counts, size_t count, struct buffer *out) {
    struct buffer columns[COLUMNS] = {};
    struct stored_count previous = {};
    for (const struct stored_count *at = counts; at < counts + count; previous = *at++) {
        buffer_put_zigzag(&columns[COLUMN_TASK], (int32_t)(at->task - previous.task));
        buffer_put_varint(&columns[COLUMN_COUNTER], at->counter);
        buffer_put_varint(&columns[COLUMN_VALUE], at->value);
        buffer_put_zigzag(&columns[COLUMN_ENABLED],
                          (int64_t)(at->enabled_ns - previous.enabled_ns));
        buffer_put_zigzag(&columns[COLUMN_WAITING], (int64_t)(at->enabled_ns - at->running_ns));
    }
    buffer_put_varint(out, count);
    for (size_t i = 0; i < COLUMNS; i++) {
        buffer_put_varint(out, columns[i].len);
        buffer_put(out, columns[i].data, columns[i].len);
        buffer_free(&columns[i]);
    }
}

int counts_decode(struct cursor payload, struct stored_counts *out) {
    uint64_t count = cursor_varint(&payload);
    struct cursor columns[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++)
        columns[i] = cursor_split(&payload, cursor_varint(&payload));
    if (payload.failed || count > COUNTS_MAX_PER_BLOCK)
        return -EBADMSG;

    vec_resize(&out->all, count);
    struct stored_count next = {};
    vec_foreach(at, &out->all) {
        next.task += (uint32_t)cursor_zigzag(&columns[COLUMN_TASK]);
        next.counter = (uint32_t)cursor_varint(&columns[COLUMN_COUNTER]);
        next.value = cursor_varint(&columns[COLUMN_VALUE]);
        next.enabled_ns += (uint64_t)cursor_zigzag(&columns[COLUMN_ENABLED]);
        next.running_ns = next.enabled_ns - (uint64_t)cursor_zigzag(&columns[COLUMN_WAITING]);
        *at = next;
    }
    for (size_t i = 0; i < COLUMNS; i++)
        if (columns[i].failed)
            return -EBADMSG;
    return 0;
}

#include "store/holdings.h"

enum {
    COLUMN_TIME,
    COLUMN_KIND,
    COLUMN_SITE,
    COLUMN_SAMPLES,
    COLUMN_BYTES,
    COLUMN_TASK,
    COLUMN_STACK,
    COLUMN_AGE,
    COLUMNS
};

/* A kind is the change plus this times the event. */
#define KINDS_PER_EVENT 8
#define MAX_USEC (INT64_MAX / 4)

static const struct column_layout layout = {COLUMNS,
                                            {CODING_DELTA, CODING_PLAIN, CODING_PLAIN, CODING_PLAIN,
                                             CODING_DELTA, CODING_DELTA, CODING_DELTA,
                                             CODING_DELTA}};

void holdings_encode(const struct stored_holding *rows, size_t count, int64_t first_usec,
                     struct buffer *out) {
    struct column_encoder encoder = columns_begin(&layout, count, (uint64_t)first_usec, out);
    for (const struct stored_holding *row = rows; row < rows + count; row++) {
        const struct holding_key *key = &row->key;
        columns_put(&layout, &encoder, COLUMN_TIME, (uint64_t)key->time_usec);
        columns_put(&layout, &encoder, COLUMN_KIND, key->event * KINDS_PER_EVENT + key->change);
        columns_put(&layout, &encoder, COLUMN_SITE, key->site);
        columns_put(&layout, &encoder, COLUMN_SAMPLES, row->samples);
        columns_put(&layout, &encoder, COLUMN_BYTES, row->bytes);
        if (holding_is_take(row)) {
            columns_put(&layout, &encoder, COLUMN_TASK, row->task);
            columns_put(&layout, &encoder, COLUMN_STACK, row->stack);
        } else {
            columns_put(&layout, &encoder, COLUMN_AGE,
                        (uint64_t)key->time_usec - (uint64_t)key->taken_usec);
        }
    }
    columns_end(&layout, &encoder, out);
}

static int64_t as_instant(uint64_t value) {
    return CLAMP((int64_t)value, -MAX_USEC, MAX_USEC);
}

int holdings_decode(struct cursor payload, int64_t first_usec, struct stored_holdings *rows) {
    struct column_decoder decoder;
    int count = columns_open(&layout, payload, (uint64_t)first_usec, &decoder);
    rows->all.len = 0;
    for (int i = 0; i < count; i++) {
        struct stored_holding row = {};
        uint64_t time_usec = columns_get(&layout, &decoder, COLUMN_TIME);
        uint64_t kind = columns_get(&layout, &decoder, COLUMN_KIND);
        row.key.time_usec = row.key.taken_usec = as_instant(time_usec);
        row.key.event = (uint32_t)MIN(kind / KINDS_PER_EVENT, HOLDING_EVENTS);
        row.key.change = kind % KINDS_PER_EVENT;
        row.key.site = columns_get(&layout, &decoder, COLUMN_SITE);
        row.samples = columns_get(&layout, &decoder, COLUMN_SAMPLES);
        row.bytes = columns_get(&layout, &decoder, COLUMN_BYTES);
        if (holding_is_take(&row)) {
            row.task = (uint32_t)columns_get(&layout, &decoder, COLUMN_TASK);
            row.stack = (uint32_t)columns_get(&layout, &decoder, COLUMN_STACK);
        } else {
            row.key.taken_usec = as_instant(time_usec - columns_get(&layout, &decoder, COLUMN_AGE));
        }
        if (row.key.event < HOLDING_EVENTS && row.key.change < HOLDING_CHANGES &&
            row.bytes <= HOLDING_MAX_BYTES)
            vec_push(&rows->all, row);
    }
    if (count >= 0 && !columns_failed(&layout, &decoder))
        return 0;
    rows->all.len = 0;
    return -EBADMSG;
}

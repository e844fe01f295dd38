/* A segment of samples, both ways. */
#pragma once

#include "store/column_chunks.h"

/* The ids are those of the sample's slice. */
struct stored_sample {
    int64_t time_usec;
    uint64_t period;
    uint32_t event, task, stack;
};

/* `first_usec` is the block's first instant. */
void samples_encode(const struct stored_sample *samples, size_t count, int64_t first_usec,
                    struct buffer *out);

enum sample_column {
    SAMPLE_TIME,
    SAMPLE_EVENT,
    SAMPLE_TASK,
    SAMPLE_STACK,
    SAMPLE_PERIOD,
    SAMPLE_COLUMNS
};

/* For column_chunks_next(). `skipped` has a bit for each column that is not wanted. */
void samples_open(struct column_chunks *chunks, struct cursor payload, int64_t first_usec,
                  unsigned skipped);

/* `samples` has room for COLUMNS_MAX_ROWS. Returns their number, or -EBADMSG. */
int samples_decode(struct cursor payload, int64_t first_usec, struct stored_sample *samples);

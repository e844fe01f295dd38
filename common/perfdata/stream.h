/* Decodes a recording that has to be read in order: one in the pipe form, or a compressed one. */
#pragma once

#include <zstd.h>

#include "base/buffer.h"
#include "perfdata/file.h"

/* A block is about this long, unless it is the last. */
#define DATA_BLOCK_BYTES (512 * KIB)

/* The caller sets `data`, and zeroes the rest. */
struct data_stream {
    const struct data *data;
    uint64_t read_bytes; /* of the recording's own, for progress */
    unsigned flaws;
    struct buffer tracing; /* the start of the tracing data, for data_read_tracing() */

    size_t part;
    uint64_t part_read_bytes;
    struct buffer input;
    size_t input_at;
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer packed; /* within `input` */
    bool inflating;
    struct buffer partial; /* the start of a record that goes on in the next compressed one */
};

/* Replaces `block` with the next whole records, decompressed and without their payloads. Returns 1,
 * or 0 if those are the last. */
int data_stream_next(struct data_stream *stream, struct buffer *block, struct error *err);

void data_stream_free(struct data_stream *stream);

/* Writes a gzipped protocol buffer, a field of its outermost message at a time. */
#pragma once

#include <zlib.h>

#include "export/output.h"

/* Each appends a field to `message`. A number of 0 is left out, as that is its default. */
void protobuf_put_number(struct buffer *message, unsigned field, uint64_t value);
void protobuf_put_bytes(struct buffer *message, unsigned field, const void *data,
                        size_t size_bytes);

/* For a message or a packed list, which is emptied. */
void protobuf_put_nested(struct buffer *message, unsigned field, struct buffer *nested);

struct protobuf_stream {
    struct output *output;
    z_stream gzip;
    struct buffer message; /* the outermost one, as far as it has not been compressed */
};

void protobuf_open(struct protobuf_stream *stream, struct output *output);
void protobuf_free(struct protobuf_stream *stream);

/* Compresses the message so far if there is much of it. */
int protobuf_pause(struct protobuf_stream *stream, struct error *err);
int protobuf_finish(struct protobuf_stream *stream, struct error *err);

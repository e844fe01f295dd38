/* The wire format of protocol buffers: all that pprof and OTLP need of it. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* Readers take no longer message. */
#define PROTOBUF_MAX_BYTES ((size_t)INT32_MAX)

/* Each appends a field to `message`. The first two leave out a 0, as that is the default. */
void protobuf_put_number(struct buffer *message, unsigned field, uint64_t value);
void protobuf_put_fixed64(struct buffer *message, unsigned field, uint64_t value);
void protobuf_put_even_zero(struct buffer *message, unsigned field, uint64_t value);
void protobuf_put_bytes(struct buffer *message, unsigned field, const void *data,
                        size_t size_bytes);

static inline void protobuf_put_text(struct buffer *message, unsigned field, const char *text) {
    protobuf_put_bytes(message, field, text, strlen(text));
}

/* What is appended between these two is a nested message, or a packed list. The second takes the
 * result of the first. */
size_t protobuf_begin(struct buffer *message, unsigned field);
void protobuf_end(struct buffer *message, size_t start);

struct protobuf_field {
    uint64_t number;     /* of a varint */
    struct cursor bytes; /* of a string or a nested message */
};

/* The last field of that number, or all zeroes if there is none. False if this is no message. */
bool protobuf_find(struct cursor message, unsigned field, struct protobuf_field *ret);

#include "export/formats/protobuf.h"

#define PART_BYTES (64 * KIB)
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define GZIP_MEMORY_LEVEL 8
/* Higher levels take several times as long, for a few percent. */
#define GZIP_LEVEL 3

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2
};

void protobuf_put_number(struct buffer *message, unsigned field, uint64_t value) {
    if (value == 0)
        return;
    buffer_put_varint(message, field << 3 | WIRE_VARINT);
    buffer_put_varint(message, value);
}

void protobuf_put_bytes(struct buffer *message, unsigned field, const void *data,
                        size_t size_bytes) {
    buffer_put_varint(message, field << 3 | WIRE_BYTES);
    buffer_put_varint(message, size_bytes);
    buffer_put(message, data, size_bytes);
}

void protobuf_put_nested(struct buffer *message, unsigned field, struct buffer *nested) {
    protobuf_put_bytes(message, field, nested->data, TAKE(nested->len, 0));
}

void protobuf_open(struct protobuf_stream *stream, struct output *output) {
    *stream = (struct protobuf_stream){.output = output};
    if (deflateInit2(&stream->gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        abort();
}

void protobuf_free(struct protobuf_stream *stream) {
    deflateEnd(&stream->gzip);
    buffer_free(&stream->message);
}

static int compress_message(struct protobuf_stream *stream, int flush, struct error *err) {
    struct buffer *out = &stream->output->pending;
    stream->gzip.next_in = stream->message.data;
    stream->gzip.avail_in = (uInt)TAKE(stream->message.len, 0);
    do {
        stream->gzip.next_out = buffer_room(out, PART_BYTES);
        stream->gzip.avail_out = PART_BYTES;
        deflate(&stream->gzip, flush);
        out->len += PART_BYTES - stream->gzip.avail_out;
    } while (stream->gzip.avail_out == 0);
    return output_pause(stream->output, err);
}

int protobuf_pause(struct protobuf_stream *stream, struct error *err) {
    return stream->message.len >= PART_BYTES ? compress_message(stream, Z_NO_FLUSH, err) : 0;
}

int protobuf_finish(struct protobuf_stream *stream, struct error *err) {
    return compress_message(stream, Z_FINISH, err);
}

#include "export/gzip.h"

#define PART_BYTES (64 * KIB)
#define WINDOW_BITS (16 + MAX_WBITS)
#define MEMORY_LEVEL 8
/* Higher levels take several times as long, for a few percent. */
#define LEVEL 3

void gzip_open(z_stream *stream) {
    *stream = (z_stream){};
    if (deflateInit2(stream, LEVEL, Z_DEFLATED, WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        abort();
}

void gzip_close(z_stream *stream) {
    deflateEnd(stream);
}

void gzip_put(z_stream *stream, const void *data, size_t size_bytes, bool is_last,
              struct buffer *out) {
    stream->next_in = (Bytef *)data;
    stream->avail_in = (uInt)size_bytes;
    do {
        stream->next_out = buffer_room(out, PART_BYTES);
        stream->avail_out = PART_BYTES;
        deflate(stream, is_last ? Z_FINISH : Z_NO_FLUSH);
        out->len += PART_BYTES - stream->avail_out;
    } while (stream->avail_out == 0);
}

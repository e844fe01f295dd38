/* Writes one gzip stream, a part at a time. */
#pragma once

#include <zlib.h>

#include "base/buffer.h"

void gzip_open(z_stream *stream);
void gzip_close(z_stream *stream);

/* Appends to `out` what is ready. `size_bytes` is below 4 GiB. */
void gzip_put(z_stream *stream, const void *data, size_t size_bytes, bool is_last,
              struct buffer *out);

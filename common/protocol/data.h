/* An export's output inside a reply: "data" if it is text, and "data_base64" if not. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* Text is made valid UTF-8. `size_bytes` is under 512 MiB. */
void data_set(json_object *parameters, const void *data, size_t size_bytes, bool is_text);

/* Appends the data to `out`. Returns 1, 0 if there is none, or -EBADMSG for broken base64. */
int data_get(const json_object *parameters, struct buffer *out, bool *ret_is_text);

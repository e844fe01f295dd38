/* Untrusted names, made fit to show; and numbers, read strictly. */
#pragma once

#include "base/buffer.h"

bool text_is_utf8(const char *text);

/* Appends `text` with each byte that is not part of valid UTF-8 replaced by U+FFFD. */
void text_append_utf8(struct buffer *out, const char *text);

/* As text_append_utf8(), and spells out whatever a terminal would obey rather than show: control
 * characters as \n, \t or \x1b; line separators and changes of writing direction as \u202e. */
void text_append_printable(struct buffer *out, const char *text);

/* The same for one line of JSON, which keeps its meaning. */
void text_append_printable_json(struct buffer *out, const char *json);

void text_append_hex(struct buffer *out, const uint8_t *bytes, size_t count);

/* All of `text` as a number without sign or spaces. Returns -EINVAL, or -ERANGE above `max`. */
int text_to_u64(const char *text, int base, uint64_t max, uint64_t *ret);

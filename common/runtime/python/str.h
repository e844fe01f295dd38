/* CPython's strings, as UTF-8. */
#pragma once

#include "runtime/python/layout.h"
#include "runtime/runtime.h"

/* No more of a string's characters is copied or read. */
#define STR_MAX_BYTES PROBE_COPY_BYTES

struct python_str {
    uint64_t form; /* its state, under STR_FORM_MASK */
    struct cursor characters;
};

/* How many bytes are taken of a string with that many characters. */
size_t python_str_bytes(uint64_t form, uint64_t length);

/* False if it is not a plain string, or if its characters could not be copied. */
bool python_str_is_readable(struct python_str str);

bool python_str_equal(struct python_str a, struct python_str b);

/* The result points into `room`, and is not readable if the read fails. */
struct python_str python_str_read(struct runtime_process *process,
                                  const struct python_layout *layout, uint64_t address,
                                  uint8_t room[static STR_MAX_BYTES]);

/* Cut between two characters to fit. A byte of a path that Python could not decode is that byte
 * again; NUL and whatever else is no character become U+FFFD. */
void python_str_to_utf8(struct python_str str, char *out, size_t room_bytes);

/* C++ and Rust symbol names, as people write them. */
#pragma once

#include "base/buffer.h"

/* A symbol that is longer, or whose readable form would be, is left as it is. */
#define DEMANGLE_MAX_SYMBOL_BYTES (256 * KIB)
#define DEMANGLE_MAX_NAME_BYTES MIB

/* Appends the readable form of `symbol`, or `symbol` itself if it is not mangled. As in perf, a
 * C++ function is given without its parameter list, and a Rust one without its hash. Thread-safe.
 */
void demangle_append(struct buffer *out, const char *symbol);

/* Makes a name fit, giving up first what says least. Names are printable UTF-8. */
#pragma once

#include "base/buffer.h"

/* Each rewrites `name` in place to take at most `columns`, and leaves one that fits alone. */
typedef void (*shorten_fn)(struct buffer *name, size_t columns);

/* Cuts the end off. */
void shorten_end(struct buffer *name, size_t columns);

/* Drops template arguments from the innermost out, then the parameters, then the outer scopes or
 * packages, and only then cuts. */
void shorten_symbol(struct buffer *name, size_t columns);

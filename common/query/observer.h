/* How the caller of a long query hears from it, and stops it. */
#pragma once

#include <stdatomic.h>

#include "base/macro.h"

/* Any member may be NULL. The functions are called from any of the query's threads, but never from
 * two at once. */
struct observer {
    void *context;
    const atomic_bool *cancelled;
    bool gathers; /* `write` keeps all that it gets in memory */

    /* At most ten times a second. `total` is 0 when it is not known, as with a pipe. */
    void (*progress)(void *context, uint64_t done, uint64_t total);

    /* The next part of an export. Text is cut only between lines. It may block, to slow the query
     * down; a negative errno ends the query. */
    int (*write)(void *context, const void *data, size_t size_bytes, bool is_text);
};

/* How a query reads debug files: a batch of one module's addresses in, and an answer as
 * debug_read() makes it out. The daemon has an inspector do that, and perfctl does it itself. */
#pragma once

#include "debuginfo/debug.h"
#include "query/observer.h"

struct resolver_batch {
    struct debug_search search; /* without a probe */
    const uint64_t *addresses;
    size_t count;
    const struct observer *observer; /* may be NULL */
};

/* All zeroes reads nothing. */
struct debug_resolver {
    /* From any thread. A failure costs only this batch its answer. */
    int (*resolve)(void *context, const struct resolver_batch *batch, struct buffer *out,
                   struct error *err);
    void *context;
    const char *symfs, *cache; /* the rest are as in a search */
    bool debuginfod, is_restricted;
    uid_t uid;
};

int resolve_in_process(void *context, const struct resolver_batch *batch, struct buffer *out,
                       struct error *err);

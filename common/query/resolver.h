/* How a query reads debug files: a batch of one module's addresses in, and an answer as
 * debug_read() makes it out. The daemon has an inspector do that, and perfctl does it itself. */
#pragma once

#include "debuginfo/debug.h"
#include "query/observer.h"

/* The last three are about a list of pieces (machine/code_pieces.h), and not about addresses. */
enum resolver_job {
    RESOLVE_DEBUG,
    RESOLVE_CODE,    /* answered by code_read() */
    RESOLVE_LISTING, /* by disassembly_make(); it needs no search */
    RESOLVE_TARGETS, /* the same, without texts */
};

struct resolver_batch {
    struct debug_search search; /* without a probe */
    const uint64_t *addresses;
    size_t count;
    const struct observer *observer; /* may be NULL */
    enum resolver_job job;
    const void *pieces; /* from code_pieces_put() */
    size_t pieces_bytes;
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

struct resolver_sandbox {
    int (*enter)(void *context, uint64_t input_bytes, struct error *err);
    void *context;
};

/* Opens what the batch needs, enters the sandbox unless that is NULL, and only then parses. */
int resolver_answer(const struct resolver_batch *batch, const struct resolver_sandbox *sandbox,
                    struct buffer *out, struct error *err);

int resolve_in_process(void *context, const struct resolver_batch *batch, struct buffer *out,
                       struct error *err);

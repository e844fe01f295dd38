#include "elf/demangle.h"

/* Keeps out libiberty's general header, whose xmemdup() is not ours. */
#define LIBIBERTY_H
/* Fedora and RHEL keep it beside the C library's headers. */
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/ansidecl.h>
#include <libiberty/demangle.h>
#else
#include <ansidecl.h>
#include <demangle.h>
#endif
#include <setjmp.h>

#include "base/pool.h"

/* libiberty parses C++ on the stack, and by itself refuses any symbol longer than this. */
#define SHORT_SYMBOL_BYTES 1024
#define STACK_BYTES_PER_SYMBOL_BYTE KIB

struct job {
    const char *symbol;
    struct buffer *out;
    size_t start; /* of the name in `out` */
    bool done;
    jmp_buf overflow;
};

/* Back-references let a short symbol stand for an enormous name, and libiberty has no way to be
 * told to stop. Its callback interfaces keep their state on the stack, so they can be left. */
static void collect(const char *text, size_t length, void *context) {
    struct job *job = context;
    if (job->out->len - job->start + length > DEMANGLE_MAX_NAME_BYTES)
        longjmp(job->overflow, 1);
    buffer_put(job->out, text, length);
}

static void *run(void *context) {
    struct job *job = context;
    if (setjmp(job->overflow))
        return NULL;
    /* Rust goes first, since its legacy names are also valid C++. */
    job->done = rust_demangle_callback(job->symbol, DMGL_NO_OPTS, collect, job);
    if (!job->done) {
        job->out->len = job->start;
        job->done = cplus_demangle_v3_callback(job->symbol, DMGL_NO_RECURSE_LIMIT, collect, job);
    }
    return NULL;
}

void demangle_append(struct buffer *out, const char *symbol) {
    /* "@plt" and symbol versions are not part of the mangling. */
    size_t length = strcspn(symbol, "@");
    if (symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R') &&
        length <= DEMANGLE_MAX_SYMBOL_BYTES) {
        AUTO_FREE char *bare = xmemdup(symbol, length + 1);
        bare[length] = '\0';
        struct job job = {.symbol = bare, .out = out, .start = out->len};
        pthread_t thread;
        if (length <= SHORT_SYMBOL_BYTES)
            run(&job);
        else if (thread_start_sized(&thread, "demangle", MIB + length * STACK_BYTES_PER_SYMBOL_BYTE,
                                    run, &job) >= 0)
            pthread_join(thread, NULL);
        if (job.done)
            symbol += length;
        else
            out->len = job.start;
    }
    buffer_put_text(out, symbol);
}

#include "image/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

struct sink {
    struct buffer *out;
    size_t limit_bytes;
    jmp_buf overflow;
};

/* Back-references let a short symbol stand for an enormous name, and libiberty has no way to be
 * told to stop. Its callback interfaces keep their state on the stack, so they can be left. */
static void collect(const char *text, size_t length, void *context) {
    struct sink *sink = context;
    if (sink->out->len + length > sink->limit_bytes)
        longjmp(sink->overflow, 1);
    buffer_put(sink->out, text, length);
}

static bool try_demangle(struct buffer *out, const char *symbol, int options,
                         int (*demangler)(const char *, int, demangle_callbackref, void *)) {
    size_t start = out->len;
    struct sink sink = {.out = out, .limit_bytes = start + DEMANGLE_MAX_NAME_BYTES};
    if (setjmp(sink.overflow) == 0)
        if (demangler(symbol, options, collect, &sink))
            return true;
    out->len = start;
    return false;
}

void demangle_append(struct buffer *out, const char *symbol) {
    if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R')) {
        buffer_put_text(out, symbol);
        return;
    }
    /* "@plt" and symbol versions are not part of the mangling. */
    size_t length = strcspn(symbol, "@");
    AUTO_FREE char *bare = xmemdup(symbol, length + 1);
    bare[length] = '\0';
    /* Rust goes first, since its legacy names are also valid C++. */
    if (try_demangle(out, bare, DMGL_NO_OPTS, rust_demangle_callback) ||
        try_demangle(out, bare, DMGL_NO_OPTS, cplus_demangle_v3_callback))
        symbol += length;
    buffer_put_text(out, symbol);
}

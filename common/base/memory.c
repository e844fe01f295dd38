#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

static void *or_abort(void *pointer) {
    if (!pointer) {
        fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
        abort();
    }
    return pointer;
}

void *xmalloc(size_t size_bytes) {
    return or_abort(malloc(MAX(size_bytes, 1)));
}

void *xcalloc(size_t count, size_t size_bytes) {
    return or_abort(calloc(MAX(count, 1), MAX(size_bytes, 1)));
}

void *xreallocarray(void *old, size_t count, size_t size_bytes) {
    return or_abort(reallocarray(old, MAX(count, 1), MAX(size_bytes, 1)));
}

void *xmemdup(const void *data, size_t size_bytes) {
    void *copy = xmalloc(size_bytes);
    return size_bytes ? memcpy(copy, data, size_bytes) : copy;
}

char *xstrdup(const char *text) {
    return or_abort(strdup(text));
}

char *xasprintf(const char *format, ...) {
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return or_abort(length < 0 ? NULL : text);
}

/* What every fuzz target has in common. A target is one function, which libFuzzer calls with each
 * input. It aborts when the product breaks a promise, and leaves the rest to the sanitizers. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/cursor.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

#define require(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not %s: ", __FILE__, __LINE__, #condition);                    \
            fprintf(stderr, __VA_ARGS__);                                                          \
            fputc('\n', stderr);                                                                   \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* Reads every byte, so that AddressSanitizer judges the pointer. */
static inline void touch(const void *data, size_t size_bytes) {
    void *volatile copy = xmemdup(data, size_bytes);
    free(copy);
}

static inline void touch_text(const char *text) {
    if (text)
        touch(text, strlen(text));
}

/* To be freed. It ends at the first NUL, if there is one. */
static inline char *text_of(struct cursor bytes) {
    struct buffer text = {};
    buffer_put(&text, bytes.at, bytes.left);
    char *exact = xstrdup(buffer_text(&text));
    buffer_free(&text);
    return exact;
}

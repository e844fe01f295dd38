/* What a runtime reader does with the daemon's requests (wire.h), apart from any socket. */
#pragma once

#include "runtime/reader/runtime_file.h"
#include "runtime/runtime_store.h"
#include "runtime/wire.h"

/* From which the daemon tells whether the reader is stuck, and on whom. */
struct decoding_progress {
    volatile uint64_t serial, steps;
};

/* Set `progress`; the rest starts as zeroes. */
struct decoding {
    struct decoding_progress *progress;
    VEC(int) fds; /* for the caller to add those that come with the requests */
    TABLE(struct {
        uint64_t key; /* its serial */
        struct decoded_process *process;
    }) processes;
    VEC(struct runtime_file *) files;
    struct runtime_store store;
    VEC(struct native_frame) natives;
    struct buffer entries;
    struct go_heap *go_heap; /* or NULL */
};

/* Appends the replies. False if the requests are malformed. */
bool decoding_answer(struct decoding *decoding, struct cursor requests, struct buffer *out);

void decoding_free(struct decoding *decoding);

/* Writes the first inputs of the targets that read binary formats, with the project's own writers.
 * seeds.sh runs it, in the directory where the targets will run. */
#pragma once

#include "bundle.h"

/* Each takes the next name in seeds/TARGET. `first` is the byte that some targets begin with. */
void seed(const char *target, const struct buffer *input);
void seed_after(const char *target, uint8_t first, struct cursor rest);

/* The seeds of segments and snapshot. Leaves the directory "session" for requests. */
void seed_sessions(void);

/* The same for what a perf.data file becomes in a snapshot. */
void seed_import(const char *path);

/* Appends a JIT log with each type of record. */
void put_jit_log(struct buffer *log, const char *parent_key);

#define JIT_ADDRESS 0x7000

static inline struct cursor bytes_of(const struct buffer *buffer) {
    return cursor_over(buffer->data, buffer->len);
}

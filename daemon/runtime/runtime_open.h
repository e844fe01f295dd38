/* Opens a process's memory and its runtime's file, for a runtime reader, in a job of the I/O pool.
 */
#pragma once

#include "images/image_cache.h"

struct runtime_opener;
struct runtime_opening;

struct opened_runtime {
    int file_fd, memory_fd; /* the second is -1 if the process has gone */
    uint32_t user;          /* whose process it is; see process_user() */
    uint32_t owner;         /* who may read its memory: root, if it is not dumpable */
};

/* `settled` is called from any thread when an opening has ended, and must not block. */
struct runtime_opener *runtime_opener_new(struct io_pool *pool, void (*settled)(void *context),
                                          void *context);

/* `settled` is not called afterwards. */
void runtime_opener_free(struct runtime_opener *opener);

struct runtime_opening *runtime_opening_start(struct runtime_opener *opener,
                                              const struct mapped_file *file);

/* Returns -EINPROGRESS until it has ended, which takes five seconds at most. On success the
 * descriptors are the caller's. */
int runtime_opening_take(struct runtime_opening *opening, struct opened_runtime *ret);

void runtime_opening_free(struct runtime_opening *opening);

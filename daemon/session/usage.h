/* What a session holds on disk, and the trimming of it. A finished slice is measured only once. */
#pragma once

#include "base/vec.h"
#include "store/layout.h"

struct measured_slice {
    struct slice_name name;
    uint64_t size_bytes;
};

/* All zeroes is that of an empty session. */
struct usage {
    VEC(struct measured_slice) slices; /* oldest first */
    uint64_t slice_bytes;
    uint64_t image_bytes; /* its share of those that other sessions have too */
    bool trimmed;         /* since the last collection */
};

void usage_measure(struct usage *usage, int session_fd);

/* Deletes the oldest slices while they end before `keep_from_usec` or the slices together exceed
 * `max_bytes`. The newest always stays.  */
void usage_trim(struct usage *usage, int session_fd, int64_t keep_from_usec, uint64_t max_bytes);

/* Deletes the image tables and JIT logs that only trimmed slices needed. */
void usage_collect(struct usage *usage, int session_fd);

/* The blocks that a directory's files take, since many here are small. */
uint64_t usage_directory_bytes(int dir_fd, const char *path);

void usage_free(struct usage *usage);

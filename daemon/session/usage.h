/* What a session holds on disk. Its slices are listed at first and after each compaction, and in
 * between are accounted for as they are written and deleted. `session_fd` is its directory. */
#pragma once

#include "store/levels.h"

/* All zeroes is that of an empty session. */
struct usage {
    struct slice_levels slices;
    uint64_t slice_bytes;
    uint64_t superseded_bytes; /* a part of that */
    uint64_t image_bytes; /* tables and JIT logs, each divided among the sessions that have it */
    size_t image_count;
    int64_t measured_ns; /* those two */
};

static inline size_t usage_slices(const struct usage *usage) {
    return usage->slices.all.len;
}

/* The earliest start of a slice, or 0. */
int64_t usage_since_usec(const struct usage *usage);

void usage_list(struct usage *usage, int session_fd);
void usage_measure_images(struct usage *usage, int session_fd);

/* A year can leave so many tables and JIT logs that looking at each is done less often. */
int64_t usage_pause_ns(const struct usage *usage);

/* The newest slice has this size now. */
void usage_note_slice(struct usage *usage, struct slice_name name, uint64_t size_bytes);

bool usage_first_exists(const struct usage *usage, int session_fd);
int usage_delete(struct usage *usage, int session_fd, size_t position);

/* Deletes the image tables and JIT logs that only deleted slices needed. */
void usage_collect(struct usage *usage, int session_fd);

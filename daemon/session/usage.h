/* What a session holds on disk. Its slices are listed once, and from then on are accounted for as
 * they are written and deleted. `session_fd` is the session's directory. */
#pragma once

#include "base/vec.h"
#include "store/layout.h"

/* All zeroes is that of an empty session. */
struct usage {
    VEC(struct measured_slice {
        struct slice_name name;
        uint64_t size_bytes;
    }) slices;
    size_t deleted;    /* how many at the front of `slices` have gone */
    bool is_unordered; /* the clock was set back between two of them */
    uint64_t slice_bytes;
    uint64_t image_bytes; /* tables and JIT logs, each divided among the sessions that have it */
};

static inline size_t usage_slices(const struct usage *usage) {
    return usage->slices.len - usage->deleted;
}

/* The first that was written, of at least one. */
static inline struct slice_name usage_first(const struct usage *usage) {
    return usage->slices.items[usage->deleted].name;
}

void usage_list(struct usage *usage, int session_fd);
void usage_measure_images(struct usage *usage, int session_fd);

/* The newest slice has this size now. */
void usage_note_slice(struct usage *usage, struct slice_name name, uint64_t size_bytes);

bool usage_first_exists(const struct usage *usage, int session_fd);
int usage_delete_first(struct usage *usage, int session_fd);

/* Deletes the image tables and JIT logs that only deleted slices needed. */
void usage_collect(struct usage *usage, int session_fd);

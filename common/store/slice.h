/* Finds a session's slices, and opens the part of one that a window needs. */
#pragma once

#include "store/catalog.h"
#include "store/layout.h"
#include "store/tree.h"

struct slice_names {
    VEC(struct slice_name) all;
};

/* In the order in which they were written. A session without any is no error. */
int slice_list(struct tree *tree, struct slice_names *ret, struct error *err);

struct slice_segment {
    uint32_t cpu;
    struct tree_file file;
    struct segment_index index; /* only the blocks that meet the window */
};

struct slice {
    struct slice_name name;
    struct catalog catalog;
    VEC(struct slice_segment) segments;
    int64_t sampled_usec; /* just after its last sample, in the window or not */
    unsigned damaged_blocks;
};

/* Fills a slice of all zeroes but for its name; an empty window opens only the catalog. Returns
 * -ENOENT if it has been deleted. The slice must be freed whatever the result.
 *
 * Whoever deletes a slice must first rename it, or a reader could take a part for the whole. */
int slice_open(struct slice *slice, struct tree *tree, int64_t since_usec, int64_t until_usec,
               struct block_reader *reader, struct error *err);

void slice_free(struct slice *slice);

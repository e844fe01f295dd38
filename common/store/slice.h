/* Finds a session's slices, and opens the part of one that a window needs. */
#pragma once

#include "store/catalog.h"
#include "store/layout.h"
#include "store/tree.h"

struct slice_names {
    VEC(struct slice_name) all;
};

/* In the order in which they were recorded; one that is made from others comes before those. A
 * session without any is no error. */
int slice_list(struct tree *tree, struct slice_names *ret, struct error *err);

#define DAMAGE_GAP "the recording of this time is damaged"
#define REBOOT_GAP "reboot"

/* A slice has one file. In format 1 it has one for each CPU, beside that of its catalog. */
struct slice_file {
    struct tree_file contents;
    struct block_index index; /* only the entries that meet the window */
};

struct slice {
    struct slice_name name;
    /* Which blocks the samples are to be read from: BLOCK_SAMPLES or a kind of totals. It may be 0
     * at first, and is changed to the most detailed kind if the slice lacks it. */
    enum block_kind table;
    bool skips_stacks;      /* nothing will be asked of them, so they may be left undefined */
    bool reads_context;     /* else the catalog has no readings or deaths */
    struct catalog catalog; /* its gaps include those that are due to damage */
    VEC(struct slice_file) files;
    int64_t end_usec;   /* of the time that it covers, and of any total gap that follows */
    int64_t limit_usec; /* samples from here on lie in time that it does not cover */
    unsigned damaged_blocks;
};

/* Fills a slice of all zeroes but for the first four members; an empty window opens only the
 * catalog. Returns -ENOENT if it has been deleted. The slice must be freed whatever the result.
 *
 * Whoever deletes a slice of format 1 must first rename it, or a reader could take a part for the
 * whole. */
int slice_open(struct slice *slice, struct tree *tree, int64_t since_usec, int64_t until_usec,
               struct block_reader *reader, struct error *err);

/* Not even its start was written. */
static inline bool slice_is_blank(const struct slice *slice) {
    return !slice->catalog.gap_cause && slice->end_usec == slice->name.start_usec;
}

void slice_free(struct slice *slice);

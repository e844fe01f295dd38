/* The file in which a session keeps the sampled functions of one image (docs/format.md). */
#pragma once

#include "base/table.h"
#include "machine/code_pieces.h"

/* After the key of the image's table. */
#define CODE_FILE_SUFFIX ".code"

/* Who could read the file that the code is from: one user, and perhaps all. */
struct code_readers {
    uint32_t owner;
    bool is_public;
};

static inline bool code_readers_include(struct code_readers readers, uint32_t uid) {
    return readers.is_public || readers.owner == uid;
}

/* Appends records with those of the pieces that have bytes. They are sorted, and of one machine. */
void code_file_put(const struct code_pieces *pieces, struct code_readers readers,
                   struct buffer *out);

typedef TABLE(struct { uint64_t key; }) code_offsets;

/* Adds the offset of each piece, and unpacks none. Returns the size of the whole records. */
size_t code_file_list(struct cursor file, code_offsets *offsets);

/* The caller sets the first four, and leaves the rest zero. */
struct code_file_search {
    const uint64_t *offsets; /* ascending */
    size_t count;
    bool is_restricted; /* to what the user `uid` could read */
    uint32_t uid;

    bool was_denied, is_damaged;
};

/* Adds each piece that holds any of the offsets, without its address, within the limit of a list.
 */
void code_file_read(struct cursor file, struct code_file_search *search,
                    struct code_pieces *pieces);

/* The machine code in a snapshot file: that of the functions which were sampled as the leaf in its
 * window, as far as its maker may read them. The busiest come first, within these limits. */
#pragma once

#include "query/profile.h"
#include "symbolize/code_lookup.h"

#define SNAPSHOT_CODE_MAX_BYTES (4 * MIB)
/* Of the code that has the line of each instruction, and not only of those with samples. */
#define SNAPSHOT_LINED_MAX_BYTES (128 * KIB)

/* Whose code a file has: what its maker may read, what all may, or none. */
enum snapshot_code_choice {
    SNAPSHOT_CODE_READABLE,
    SNAPSHOT_CODE_PUBLIC,
    SNAPSHOT_CODE_NONE,
};

typedef VEC(uint64_t) snapshot_offsets;

struct snapshot_image_code {
    uint32_t key; /* the path of its file in the snapshot, in `paths` */
    struct code code;
    TABLE(struct {
        uint64_t key; /* an offset */
        uint64_t samples;
    }) leaves;
    struct found_code found;
    snapshot_offsets targets;      /* of its calls, which the file is to name too */
    snapshot_offsets instructions; /* whose lines it is to have too */
};

/* All zeroes is empty. */
struct snapshot_code {
    struct strings paths;
    TABLE(struct snapshot_image_code) images;
};

/* The key that a module of perf.data has in the file. The caller frees it. */
char *snapshot_imported_key(uint32_t module);

/* Finds the code for a profile with NEED_ADDRESSES, and adds it to the archive. What cannot be
 * found is left out, and Annotate says so. */
void snapshot_code_pack(struct snapshot_code *code, enum snapshot_code_choice choice,
                        struct source *source, const struct profile *profile,
                        const struct observer *observer, struct archive_writer *writer,
                        struct buffer *out);

/* For the table with this key in the file. Its lists are empty if it has no code. */
const struct snapshot_image_code *snapshot_code_find(const struct snapshot_code *code,
                                                     const char *key);

void snapshot_code_free(struct snapshot_code *code);

/* A file with only public code is for others too, and so has only what anyone may read. */
struct debug_resolver snapshot_code_resolver(struct debug_resolver makers,
                                             enum snapshot_code_choice choice);

/* The machine code of one module's functions: what the recording kept, or else what is in the file,
 * if that is still the one that ran or of the same build. */
#pragma once

#include "machine/disassembly.h"
#include "query/source.h"

/* All zeroes is empty. */
struct found_code {
    struct code_pieces pieces; /* sorted; all have bytes */
    int64_t built_usec;        /* when the file was last written; 0 if that is not known */
    struct error obstacle;     /* why an offset is in no piece; empty if none is */
    /* The names of targets, if the code was read from the file for want of a whole table. */
    TABLE(struct found_target {
        uint64_t key; /* the address */
        uint64_t into;
        const char *symbol;
    }) targets;
    struct buffer reply; /* which holds those */
};

/* Finds the function around each of the ascending `offsets` of a MODULE_FILE with an image. */
void code_lookup(struct source *source, const struct code *code, const uint64_t *offsets,
                 size_t count, const struct observer *observer, struct found_code *ret);
void found_code_free(struct found_code *found);

/* Where a session keeps the code for the table `key`. The caller frees it. */
char *code_lookup_path(const char *key);

/* `job` is RESOLVE_LISTING or RESOLVE_TARGETS. `ret` must be freed whatever the result. */
int code_lookup_list(const struct source *source, const struct code_pieces *pieces,
                     enum resolver_job job, const struct observer *observer,
                     struct disassembly *ret, struct error *err);

/* The offset of the target of a jump or a call that leaves `piece`. False for any other. */
bool code_lookup_target(const struct image *image, const struct code_piece *piece, uint64_t target,
                        uint64_t *ret_offset);

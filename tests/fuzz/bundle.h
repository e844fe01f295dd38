/* Several stored files in one input, in a plain form that survives mutation: without compression,
 * checksums or sizes. Sealing gives a file its real form, as a forger would.
 *
 * Each file of a bundle is FILE_MARK, its path as a string, and its contents. In a segment or a JIT
 * log, each block or record follows a BLOCK_MARK, and bytes before the first are left as they are.
 */
#pragma once

#include "fuzz.h"
#include "store/block_file.h"
#include "store/tree.h"

#define FILE_MARK "\n--\xfe"
#define BLOCK_MARK "\n==\xfe"
#define BUNDLE_MAX_FILES 64

struct bundle {
    size_t count;
    struct bundle_file {
        const char *path;       /* in the input */
        struct cursor contents; /* sealed, in an allocation of just that size */
    } files[BUNDLE_MAX_FILES];
};

/* Seals each file as its path in a session's directory says. Others are left as they are. */
void bundle_read(struct bundle *bundle, struct cursor input);
void bundle_free(struct bundle *bundle);

/* Empty if there is no such file. */
struct cursor bundle_find(const struct bundle *bundle, const char *path);

/* It borrows the bundle. */
struct tree *bundle_tree(const struct bundle *bundle);

/* The reverse of bundle_read(): appends a real file in its plain form. */
void bundle_put(struct buffer *out, const char *path, struct cursor contents);

/* A descriptor for a file in memory, at its start. */
int file_of(struct cursor contents);

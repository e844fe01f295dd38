/* The snapshot file of docs/format.md: some of a session's files, packed into one block file. */
#pragma once

#include "store/block_file.h"
#include "store/tree.h"

/* No string is NULL. */
struct archive_info {
    int64_t since_usec, until_usec;
    const char *session;
    const char *tail_cause; /* why the end of the window was not recorded, if it was not */
    const char *host, *kernel, *machine;
};

/* All zeroes is a new one. */
struct archive_writer {
    struct block_writer file;
    ZSTD_CCtx *zstd;
    struct buffer directory;
};

/* Each appends to `out` the bytes that the file must be extended by. */
void archive_add(struct archive_writer *writer, const char *path, struct cursor bytes,
                 struct buffer *out);
void archive_finish(struct archive_writer *writer, const struct archive_info *info,
                    struct buffer *out);

void archive_writer_free(struct archive_writer *writer);

/* Whether a regular file begins as a snapshot file does. */
bool archive_recognise(int fd);

/* `name` is for messages. The strings of `ret_info` live as long as the tree. */
int archive_open(int fd, const char *name, struct tree **ret, struct archive_info *ret_info,
                 struct error *err);

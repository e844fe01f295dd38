/* The container of docs/format.md: a header, checksummed blocks, and an index of them. This module
 * turns blocks into bytes and back; files are its callers' business. */
#pragma once

#include <zstd.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"

#define SEGMENT_MAGIC "PERFDSEG"
#define SEGMENT_VERSION 1
#define SEGMENT_HEADER_BYTES 24
#define BLOCK_MAX_BYTES (64 * MIB)

enum block_kind {
    BLOCK_INDEX = 1,
    BLOCK_RECORDS,
    BLOCK_SAMPLES,
    BLOCK_COUNTS,
    BLOCK_SPANS,
    BLOCK_PART,
    BLOCK_DIRECTORY,
};

struct block_entry {
    uint64_t offset;
    uint32_t size_bytes;
    uint32_t kind;
    int64_t first_usec, last_usec;
};

/* All zeroes is a segment of which nothing has been written. */
struct segment_writer {
    uint64_t size_bytes;
    int64_t previous_usec;
    struct buffer index;
};

/* Each appends to `out` the bytes that the file must be extended by. Closing frees the writer. */
void segment_add_block(struct segment_writer *writer, ZSTD_CCtx *zstd, enum block_kind kind,
                       int64_t first_usec, int64_t last_usec, const struct buffer *payload,
                       struct buffer *out);
void segment_close(struct segment_writer *writer, ZSTD_CCtx *zstd, struct buffer *out);

/* What one thread needs to read blocks. All zeroes is ready for use. */
struct block_reader {
    ZSTD_DCtx *zstd;
    struct buffer plain;
};

void block_reader_free(struct block_reader *reader);

struct segment_index {
    VEC(struct block_entry) blocks;
    unsigned damaged; /* blocks that were passed over */
};

/* Lists the blocks of a whole, open, cut or damaged segment. Fails only for a later format. */
int segment_list(struct cursor segment, struct block_reader *reader, struct segment_index *ret,
                 struct error *err);

/* A block's payload, valid until the reader's next use; a failed cursor if it is damaged. */
struct cursor segment_read(struct cursor segment, const struct block_entry *entry,
                           struct block_reader *reader);

/* The block file of docs/format.md: a header, checksummed blocks, and an index of them. This module
 * turns blocks into bytes and back; I/O is its callers' business. */
#pragma once

#include <zstd.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"

#define BLOCK_FILE_MAGIC "PERFDSEG"
#define BLOCK_FILE_VERSION 2
#define BLOCK_FILE_HEADER_BYTES 24
#define BLOCK_HEADER_BYTES 36
#define BLOCK_MAX_BYTES (64 * MIB)

enum block_kind {
    BLOCK_DAMAGED, /* never stored: bytes that are no block */
    BLOCK_INDEX,
    BLOCK_RECORDS,
    BLOCK_SAMPLES,
    BLOCK_COUNTS,
    BLOCK_SPANS,
    BLOCK_PART,
    BLOCK_DIRECTORY,
    BLOCK_SUMMARY,
    BLOCK_STACKS,       /* packed */
    BLOCK_LEAVES,       /* likewise, the stacks of BLOCK_LEAF_TOTALS */
    BLOCK_STACK_TOTALS, /* of samples, by task and stack */
    BLOCK_LEAF_TOTALS,  /* the same samples, by task and the code that they hit, in one step */
    BLOCK_TASK_TOTALS,  /* and by task alone */
    BLOCK_WALL_TOTALS,
    BLOCK_CONTEXT, /* the records of readings and deaths, in a compacted slice */
    BLOCK_HOLDINGS,
};

static inline bool block_has_totals(uint32_t kind) {
    return kind >= BLOCK_STACK_TOTALS && kind <= BLOCK_WALL_TOTALS;
}

/* A block, or one CPU's segment of a block. */
struct block_entry {
    uint64_t offset;
    uint32_t size_bytes;
    uint32_t kind;
    int64_t first_usec, last_usec;
    uint32_t cpu;
    uint32_t segment_offset, segment_bytes; /* in the plain payload; both 0 for all of it */
};

/* The payload of a block in which each of several CPUs has a segment. All zeroes is empty. */
struct block_segments {
    struct buffer payload, table;
    size_t ended_bytes;
    uint32_t last_cpu;
};

/* What was added to the payload since the last call is this CPU's segment. */
void block_segments_end(struct block_segments *segments, uint32_t cpu);

/* The first block of a slice, which is written again when the slice is closed. */
struct summary {
    uint64_t size_bytes; /* of the whole file; 0 until it is closed */
    int64_t end_usec;
    int64_t resolution_usec; /* 0: the slice has single samples */
    uint64_t level;          /* an enum slice_level */
};

#define SUMMARY_END_BYTES (BLOCK_FILE_HEADER_BYTES + BLOCK_HEADER_BYTES + sizeof(struct summary))

/* All zeroes is a file of which nothing has been written. */
struct block_writer {
    uint64_t size_bytes;
    int64_t previous_usec;
    struct buffer index;
    int compression_level; /* zstd's; 0 for the fastest */
};

/* Each appends to `out` the bytes that the file must be extended by. Closing frees the writer.
 * With a NULL `zstd` the payload is not compressed. */
void block_file_add(struct block_writer *writer, ZSTD_CCtx *zstd, enum block_kind kind,
                    int64_t first_usec, int64_t last_usec, const struct buffer *payload,
                    struct buffer *out);
/* Empties `segments`. */
void block_file_add_segments(struct block_writer *writer, ZSTD_CCtx *zstd, enum block_kind kind,
                             int64_t first_usec, int64_t last_usec, struct block_segments *segments,
                             struct buffer *out);
/* With a new writer. It always takes SUMMARY_END_BYTES. */
void block_file_add_summary(struct block_writer *writer, const struct summary *summary,
                            struct buffer *out);
void block_file_close(struct block_writer *writer, ZSTD_CCtx *zstd, struct buffer *out);

/* What one thread needs to read blocks. All zeroes is ready for use. */
struct block_reader {
    ZSTD_DCtx *zstd;
    struct buffer plain;
    /* The block that was read last, since the next segment is mostly in it too. */
    const uint8_t *block;
    uint32_t checksum;
    struct cursor payload;
};

void block_reader_free(struct block_reader *reader);

struct block_index {
    VEC(struct block_entry) blocks;
    unsigned damaged;    /* blocks that were passed over */
    bool has_bad_header; /* which counts as one of those */
    bool closed;         /* it has its trailer */
};

/* Lists the blocks of a whole, open, cut or damaged file. Fails only for a later format. */
int block_file_list(struct cursor file, struct block_reader *reader, struct block_index *ret,
                    struct error *err);

/* False if the file does not begin with an intact summary. */
bool block_file_read_summary(struct cursor file, struct summary *ret);

/* An entry's payload, valid until the reader's next use; a failed cursor if it is damaged. */
struct cursor block_file_read(struct cursor file, const struct block_entry *entry,
                              struct block_reader *reader);

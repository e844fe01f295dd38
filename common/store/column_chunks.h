/* Reads a segment whose columns all have a value for each row, a few hundred rows at a time. It is
 * several times as quick as reading row by row, since most columns are runs of single bytes. */
#pragma once

#include "store/columns.h"

/* A chunk stays in the processor's nearest cache, and its columns fall into different sets. */
#define CHUNK_ROWS 248

struct column_chunks {
    const struct column_layout *layout;
    struct column_decoder decoder;
    unsigned skipped; /* a bit for each column that is not wanted; its values are then undefined */
    int left;         /* rows, or -EBADMSG */
    uint64_t values[COLUMNS_MAX][CHUNK_ROWS];
};

void column_chunks_open(struct column_chunks *chunks, const struct column_layout *layout,
                        struct cursor payload, uint64_t first, unsigned skipped);

/* Returns the number of rows in `values`, 0 after the last, or -EBADMSG. */
int column_chunks_next(struct column_chunks *chunks);

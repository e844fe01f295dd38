/* Runs of machine code, each a function or a part of one, and their form between processes. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* Of one piece, and of all in one list. */
#define CODE_PIECE_MAX_BYTES MIB
#define CODE_PIECES_MAX_BYTES (64 * MIB)

struct code_piece {
    uint64_t offset, address; /* in its file, and in that file's own layout */
    uint32_t size_bytes;      /* 0 if its extent is not known */
    uint16_t machine;         /* as ELF numbers them; known once it has bytes */
    uint8_t *bytes;           /* its own; NULL while they are missing */
    VEC(uint32_t) sampled;    /* ascending positions in it at which samples fell */
};

/* All zeroes is empty. */
struct code_pieces {
    VEC(struct code_piece) all;
};

void code_pieces_free(struct code_pieces *pieces);

static inline bool code_piece_holds(const struct code_piece *piece, uint64_t offset) {
    return offset - piece->offset < piece->size_bytes;
}

/* Orders them by offset, and drops each that overlaps an earlier one. */
void code_pieces_sort(struct code_pieces *pieces);

/* The one of the sorted pieces that holds `offset`, or NULL. */
struct code_piece *code_pieces_find(const struct code_pieces *pieces, uint64_t offset);

void code_pieces_put(const struct code_pieces *pieces, struct buffer *out);

/* Adds to `pieces`. Fails the cursor if what it has is not a list within the limits. */
void code_pieces_take(struct code_pieces *pieces, struct cursor *in);

/* The machine that a file with this start is for. For an archive, that is this one. */
#define CODE_HEADER_BYTES 20
uint16_t code_machine_of(const uint8_t header[CODE_HEADER_BYTES]);

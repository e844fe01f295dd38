/* Pieces of code as lists of instructions. The bytes are untrusted, so the daemon makes a listing
 * in a sandbox, and then checks it like any other input. */
#pragma once

#include "machine/code_pieces.h"
#include "machine/instruction_text.h"

/* Appends the listing of `pieces`. With a NULL `disassembler` it has no texts. */
void disassembly_make(struct disassembler *disassembler, const struct code_pieces *pieces,
                      struct buffer *out);

struct listed_instruction {
    uint64_t address;
    uint64_t target; /* of a direct jump or call; else 0 */
    const char *text;
    uint32_t piece, size_bytes;
};

/* All zeroes is empty. The instructions cover each piece that has bytes, in order. */
struct disassembly {
    const char *obstacle; /* why texts are missing, or "" */
    VEC(struct listed_instruction) all;
    struct buffer made; /* what disassembly_make() appended */
};

/* Fills in the rest from `made`. False if that is no listing of these pieces. */
bool disassembly_parse(struct disassembly *disassembly, const struct code_pieces *pieces);
void disassembly_free(struct disassembly *disassembly);

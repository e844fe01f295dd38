/* An instruction as people read it. Capstone writes the text, and is loaded only here: linking it
 * would add 2 ms to the start of every program.
 *
 * Capstone 4 fails on much of AVX-512, and takes some newer instructions for older ones. So on x86
 * its text is used only where Zydis agrees on the size and the mnemonic, and Zydis writes the rest.
 */
#pragma once

#include "base/buffer.h"

struct disassembler;

/* Opens a library, so it comes before a sandbox. Works without it too: see the next function. */
struct disassembler *disassembler_new(void);
bool disassembler_has_capstone(const struct disassembler *disassembler);

void disassembler_free(struct disassembler *disassembler);
DEFINE_AUTO(struct disassembler *, disassembler_free)

/* Appends the text, without a NUL, of one whole instruction of the ELF machine EM_X86_64, EM_386 or
 * EM_AARCH64. One that nothing here knows is written as a number. */
void disassembler_write(struct disassembler *disassembler, uint16_t machine, const uint8_t *bytes,
                        size_t size_bytes, uint64_t address, struct buffer *out);

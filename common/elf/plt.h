/* Decoders for the stubs of the procedure linkage table. For plt.c only. */
#pragma once

#include "elf/elf_file.h"

struct plt_code {
    const struct elf_file *file;
    uint64_t got; /* what position-independent i386 code keeps in %ebx */
    struct cursor bytes;
    uint64_t address; /* of `bytes` */
    range_list spans; /* of what has been decoded */
};

/* Each steps over one stub and its padding, adds its spans, and gives the address of the first slot
 * of the global offset table that it reads, or 0. False, with no step, if there is no stub here. */
bool plt_decode_x86(struct plt_code *code, uint64_t *ret_slot);
bool plt_decode_aarch64(struct plt_code *code, uint64_t *ret_slot);

static inline void plt_advance(struct plt_code *code, size_t size_bytes) {
    size_bytes = MIN(size_bytes, code->bytes.left);
    cursor_take(&code->bytes, size_bytes);
    code->address += size_bytes;
}

#include "unwind/arch.h"

static const struct arch arch_i386 = {
    .dwarf_numbers = {1, 4, 2, 3, 7, 8, 6, 5},
    .sample_pc = 8,
    .machine = &machine_i386,
    .code_mask = UINT32_MAX,
};

/* The kernel's order is ax, bx, cx, dx, si, di, bp, sp, ip, the flags, six segments, r8 to r15. */
const struct arch arch_x86_64 = {
    .sample_mask = 0xff01ff,
    .frame_mask = 0x1c0,
    .dwarf_numbers = {1, 4, 3, 2, 5, 6, 7, 8, [16] = 9, 10, 11, 12, 13, 14, 15, 16},
    .sample_pc = 8,
    .machine = &machine_x86_64,
    .code_mask = UINT64_MAX,
    .compat = &arch_i386,
};

#include "unwind/arch.h"

/* Above these 48 bits a return address may carry a pointer-authentication code. The kernel maps
 * nothing higher unless a program asks for it by address. */
#define CODE_MASK ((UINT64_C(1) << 48) - 1)

/* Positions in the frame that the kernel pushes for a signal handler. */
#define SIGNAL_REGISTERS 312 /* x0 to x30, sp, pc */
#define SIGNAL_FPSIMD 592
#define FPSIMD_HEADER (UINT64_C(528) << 32 | 0x46508001) /* its size and magic number */

/* The kernel's return trampoline has no CFI, so the signal frame is known by its contents: a
 * floating-point record, and a frame record that repeats the saved x29. */
static bool step_over_signal(struct frame_state *frame, const struct stack_copy *stack) {
    uint64_t sp = frame->registers.values[AARCH64_SP], header, linked_fp;
    if (!stack_load(stack, sp + SIGNAL_FPSIMD, 8, &header) || header != FPSIMD_HEADER ||
        !stack_load(stack, frame->registers.values[AARCH64_FP], 8, &linked_fp))
        return false;
    struct frame_state caller = {.registers.known = UINT32_MAX, .interrupted = true};
    for (size_t i = 0; i <= CFI_REGISTERS; i++)
        if (!stack_load(stack, sp + SIGNAL_REGISTERS + 8 * i, 8,
                        i < CFI_REGISTERS ? &caller.registers.values[i] : &caller.pc))
            return false;
    if (caller.registers.values[AARCH64_FP] != linked_fp)
        return false;
    *frame = caller;
    return true;
}

/* The kernel's order is x0 to x30, sp, pc, which is also DWARF's. */
const struct arch arch_aarch64 = {
    .sample_mask = (UINT64_C(1) << 33) - 1,
    .frame_mask = UINT64_C(0xf) << AARCH64_FP,
    .dwarf_numbers = {1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
                      17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32},
    .sample_pc = 32,
    .machine = &machine_aarch64,
    .code_mask = CODE_MASK,
    .step_over_vdso = step_over_signal,
};

#include "unwind/arch.h"

/* Enough for the six registers that a function may save, and some padding. */
#define PUSHED_WORDS_MAX 8

/* A call leaves its return address 8 bytes below a multiple of 16. */
static bool holds_return_address(const struct stack_copy *stack, const struct code_probe *probe,
                                 uint64_t slot, uint64_t *ret) {
    return slot % 16 == 8 && stack_load(stack, slot, 8, ret) &&
           probe->has_rule(probe->context, *ret - 1);
}

/* Interrupted code may not have made a frame, and then %rbp is some caller's: following it would
 * skip frames unnoticed. A return address on top of the stack shows that nothing has been pushed.
 * One a little further up suggests assembly code that has saved registers in an unknown order. */
static bool step_without_rule(struct frame_state *frame, const struct stack_copy *stack,
                              const struct code_probe *probe) {
    struct registers *registers = &frame->registers;
    uint64_t sp = registers->values[X86_64_SP], fp = registers->values[X86_64_FP], pc;
    if (!frame->interrupted)
        return step_by_frame_pointer(&arch_x86_64, frame, stack);

    for (uint64_t i = 0; i < (probe->in_file ? PUSHED_WORDS_MAX : 1) && sp + 8 * i != fp; i++) {
        if (!holds_return_address(stack, probe, sp + 8 * i, &pc))
            continue;
        uint64_t pushed = 0;
        /* Between "push %rbp" and "mov %rsp, %rbp". */
        bool in_prologue = i == 1 && stack_load(stack, sp, 8, &pushed) && pushed == fp;
        if (i > 0 && !in_prologue)
            return false;
        registers->values[X86_64_SP] = sp + 8 * i + 8;
        frame->pc = pc;
        frame->interrupted = false;
        return true;
    }
    return step_by_frame_pointer(&arch_x86_64, frame, stack);
}

/* The kernel's order is ax, bx, cx, dx, si, di, bp, sp, ip, the flags, six segments, r8 to r15. */
const struct arch arch_x86_64 = {
    .sample_mask = 0xff01ff,
    .dwarf_numbers = {1, 4, 3, 2, 5, 6, 7, 8, [16] = 9, 10, 11, 12, 13, 14, 15, 16},
    .sample_pc = 8,
    .sp = X86_64_SP,
    .fp = X86_64_FP,
    .return_address = X86_64_RETURN,
    .code_mask = UINT64_MAX,
    .step_without_rule = step_without_rule,
};

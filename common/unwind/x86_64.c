#include "unwind/arch.h"

/* Positions, in words, in the struct sigcontext of a 32-bit process. */
enum {
    CONTEXT_EAX = 11, /* the other general registers come before it, in DWARF's order reversed */
    CONTEXT_EIP = 14,
    CONTEXT_CS,
    CONTEXT_ESP_AGAIN = 17,
    CONTEXT_SS,
    CONTEXT_WORDS
};

#define I386_ECX 1
#define I386_EDX 2
#define USER32_CS 0x23
#define USER_SS 0x2b

/* A handler returns to the 32-bit vDSO, which has no image, so its frame is known by its contents.
 * The context follows the signal's number, or with SA_SIGINFO, more. */
static bool step_over_signal(struct frame_state *frame, const struct stack_copy *stack) {
    static const uint64_t context_offsets[] = {4, 160};
    for (size_t i = 0; i < ARRAY_LEN(context_offsets); i++) {
        uint64_t context = frame->registers.values[I386_SP] + context_offsets[i];
        uint64_t words[CONTEXT_WORDS] = {};
        for (size_t j = 0; j < CONTEXT_WORDS; j++)
            stack_load_word(stack, context + 4 * j, &words[j]);
        if ((uint16_t)words[CONTEXT_CS] != USER32_CS || (uint16_t)words[CONTEXT_SS] != USER_SS ||
            words[CONTEXT_EAX - I386_SP] != words[CONTEXT_ESP_AGAIN])
            continue;
        *frame = (struct frame_state){.pc = words[CONTEXT_EIP], .interrupted = true};
        for (unsigned reg = 0; reg < I386_RETURN; reg++)
            register_set(&frame->registers, reg, words[CONTEXT_EAX - reg]);
        return true;
    }
    return false;
}

/* The vDSO's __kernel_vsyscall pushes %ecx, %edx and %ebp around each system call. */
static bool step_over_system_call(struct frame_state *frame, const struct stack_copy *stack) {
    struct registers *registers = &frame->registers;
    uint64_t sp = registers->values[I386_SP], words[4];
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (!stack_load_word(stack, sp + 4 * i, &words[i]))
            return false;
    if (words[0] != registers->values[I386_FP] || words[1] != registers->values[I386_EDX] ||
        words[2] != registers->values[I386_ECX] || !register_is_known(registers, I386_EDX))
        return false;
    registers->values[I386_SP] = sp + 4 * ARRAY_LEN(words);
    frame->pc = words[3];
    frame->interrupted = false;
    return true;
}

static bool step_over_vdso(struct frame_state *frame, const struct stack_copy *stack) {
    return frame->interrupted ? step_over_system_call(frame, stack)
                              : step_over_signal(frame, stack);
}

static const struct arch arch_i386 = {
    .dwarf_numbers = {1, 4, 2, 3, 7, 8, 6, 5},
    .sample_pc = 8,
    .machine = &machine_i386,
    .code_mask = UINT32_MAX,
    .step_over_vdso = step_over_vdso,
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

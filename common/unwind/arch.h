/* What the unwinder knows of an architecture, and of the frame it has reached. For this folder. */
#pragma once

#include "elf/cfi.h"
#include "unwind/unwind.h"

struct stack_copy {
    const uint8_t *bytes;
    uint64_t address;
    size_t size_bytes;
    uint8_t word_bytes;
};

/* By DWARF number. A register that could not be recovered has its bit in `known` clear. */
struct registers {
    uint64_t values[CFI_REGISTERS];
    uint32_t known;
};

/* One frame: where it runs, and its registers there. */
struct frame_state {
    struct registers registers;
    uint64_t pc;
    bool interrupted;   /* `pc` is the next instruction, not a return address */
    bool sp_is_a_bound; /* the stack pointer is only known to be no lower than its value */
    bool has_record;    /* it has no CFI, but is known to have set the frame pointer */
};

struct arch {
    uint64_t sample_mask, frame_mask;
    /* By the kernel's number for a register: its DWARF number plus one, or 0. */
    uint8_t dwarf_numbers[64];
    uint8_t sample_pc; /* the kernel's number */
    const struct machine *machine;
    uint64_t code_mask; /* the bits of a return address that are address */
    /* If set, moves `frame` past code of the kernel's that has no CFI, or returns false. */
    bool (*step_over_vdso)(struct frame_state *frame, const struct stack_copy *stack);
    const struct arch *compat; /* that of its 32-bit processes, if they can be unwound */
};

extern const struct arch arch_x86_64, arch_aarch64;

static inline bool stack_load(const struct stack_copy *stack, uint64_t address, size_t size_bytes,
                              uint64_t *ret) {
    uint64_t position = address - stack->address;
    if (unlikely(position > stack->size_bytes || stack->size_bytes - position < size_bytes))
        return false;
    *ret = 0;
    memcpy(ret, stack->bytes + position, size_bytes);
    return true;
}

static inline bool stack_load_word(const struct stack_copy *stack, uint64_t address,
                                   uint64_t *ret) {
    return stack->word_bytes == 8 ? stack_load(stack, address, 8, ret)
                                  : stack_load(stack, address, 4, ret);
}

static inline bool stack_holds(const struct stack_copy *stack, uint64_t address) {
    return address - stack->address < stack->size_bytes;
}

static inline bool register_is_known(const struct registers *registers, unsigned reg) {
    return reg < CFI_REGISTERS && registers->known >> reg & 1;
}

static inline void register_set(struct registers *registers, unsigned reg, uint64_t value) {
    registers->values[reg] = value;
    registers->known |= 1U << reg;
}

/* evaluate.c. Both move `frame` to its caller, or return false. */
bool step_by_cfi(const struct arch *arch, const struct cfi_op *cfi, struct frame_state *frame,
                 const struct stack_copy *stack);
bool step_by_frame_pointer(const struct arch *arch, struct frame_state *frame,
                           const struct stack_copy *stack);

static inline const struct cfi_op *cfi_find_op(const struct cfi_op *cfi, enum cfi_code code) {
    while (cfi->code != code && cfi->code != CFI_END)
        cfi++;
    return cfi->code == code ? cfi : NULL;
}

/* Carries out a CFI_SAVED whose register is in range. */
static inline void restore_saved(struct registers *registers, const struct cfi_op *op, uint64_t cfa,
                                 const struct stack_copy *stack) {
    /* In an epilogue, a rule still names the slots that have been popped. They lie below the copy,
     * and the register itself holds the value again. */
    uint64_t address = cfa + (uint64_t)op->value, value;
    if (stack_load_word(stack, address, &value))
        register_set(registers, op->reg, value);
    else if (address >= stack->address)
        registers->known &= ~(1U << op->reg);
}

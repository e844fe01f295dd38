/* Machine instructions, reduced to what they do to control flow, the stack and the registers.
 * Registers have their DWARF numbers. The bytes are untrusted. */
#pragma once

#include "base/macro.h"

#define MACHINE_REGISTERS 32
#define INSTRUCTION_MAX_BYTES 15

enum {
    X86_64_FP = 6,
    X86_64_SP = 7,
    X86_64_RETURN = 16,
    I386_SP = 4,
    I386_FP = 5,
    I386_RETURN = 8,
    AARCH64_FP = 29,
    AARCH64_RETURN = 30,
    AARCH64_SP = 31,
    NO_REGISTER = MACHINE_REGISTERS,
};

enum flow {
    FLOW_NEXT,
    FLOW_SYSTEM_CALL,
    FLOW_BRANCH, /* to the target, or the next */
    FLOW_CALL,   /* its return address is not among the effects */
    FLOW_JUMP,
    FLOW_RETURN,
    FLOW_TRAP,
};

/* Of a whole word. */
struct effect {
    enum effect_kind {
        EFFECT_ADD,   /* reg = base + offset */
        EFFECT_LOAD,  /* reg = the word at base + offset */
        EFFECT_STORE, /* the word at base + offset = reg, which may be NO_REGISTER */
    } kind;
    uint8_t reg, base;
    int32_t offset;
};

struct instruction {
    uint8_t size_bytes;
    enum flow flow;
    bool is_padding;
    uint64_t target; /* 0 if it is indirect */
    /* Of an x86 operand in memory: its address if that is relative to the instruction, and
     * otherwise the constant part of it. */
    uint64_t data_address;
    int64_t displacement;
    uint8_t effect_count;
    struct effect effects[3]; /* in order */
    uint32_t overwritten;     /* the registers that it then changes in any other way */
};

/* An instruction set and its calling convention. */
struct machine {
    uint8_t word_bytes, alignment_bytes;
    uint8_t sp, fp, return_address;
    bool has_link_register;
    uint32_t registers; /* the general ones, without the return address */
    uint32_t preserved; /* those of them that a call leaves as they were */
    bool (*decode)(const uint8_t *bytes, size_t size_bytes, uint64_t address,
                   struct instruction *instruction);
};

extern const struct machine machine_x86_64, machine_i386, machine_aarch64;

/* False if the bytes do not begin with a valid instruction. */
bool instruction_decode(const struct machine *machine, const uint8_t *bytes, size_t size_bytes,
                        uint64_t address, struct instruction *ret);

/* For the decoders. */
void instruction_add_effect(struct instruction *instruction, enum effect_kind kind, unsigned reg,
                            unsigned base, int64_t offset);

/* What a call itself puts on the stack. */
static inline int32_t machine_call_bytes(const struct machine *machine) {
    return machine->has_link_register ? 0 : machine->word_bytes;
}

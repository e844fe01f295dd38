/* x86-64 and i386, by way of Zydis. */
#include <Zydis/Zydis.h>

#include "machine/instruction.h"

struct decoded {
    const struct machine *machine;
    ZydisDecodedInstruction head;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* Of the general register that `reg` is or is a part of. */
static unsigned number_of(const struct decoded *in, ZydisRegister reg) {
    static const uint8_t numbers_64[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    if (reg < ZYDIS_REGISTER_RAX || reg > ZYDIS_REGISTER_R15)
        return NO_REGISTER;
    unsigned id = reg - ZYDIS_REGISTER_RAX;
    return in->machine == &machine_i386 ? id : numbers_64[id];
}

static bool is_word(const struct decoded *in, const ZydisDecodedOperand *operand) {
    return operand->size == 8 * in->machine->word_bytes;
}

static unsigned word_register(const struct decoded *in, const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && is_word(in, operand)
               ? number_of(in, operand->reg.value)
               : NO_REGISTER;
}

/* The register of an address that is just a register and a displacement. */
static unsigned plain_base(const struct decoded *in, const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !operand->mem.index &&
                   operand->mem.segment != ZYDIS_REGISTER_FS &&
                   operand->mem.segment != ZYDIS_REGISTER_GS
               ? number_of(in, operand->mem.base)
               : NO_REGISTER;
}

static void add_push(const struct machine *machine, unsigned reg, struct instruction *out) {
    instruction_add_effect(out, EFFECT_STORE, reg, machine->sp, -machine->word_bytes);
    instruction_add_effect(out, EFFECT_ADD, machine->sp, machine->sp, -machine->word_bytes);
}

static void add_pop(const struct machine *machine, unsigned reg, struct instruction *out) {
    if (reg != NO_REGISTER)
        instruction_add_effect(out, EFFECT_LOAD, reg, machine->sp, 0);
    instruction_add_effect(out, EFFECT_ADD, machine->sp, machine->sp, machine->word_bytes);
}

static void read_move(const struct decoded *in, struct instruction *out) {
    const ZydisDecodedOperand *to = &in->operands[0], *from = &in->operands[1];
    unsigned written = word_register(in, to), read = word_register(in, from);
    if (written != NO_REGISTER && read != NO_REGISTER)
        instruction_add_effect(out, EFFECT_ADD, written, read, 0);
    else if (written != NO_REGISTER && plain_base(in, from) != NO_REGISTER)
        instruction_add_effect(out, EFFECT_LOAD, written, plain_base(in, from),
                               from->mem.disp.value);
    else if (read != NO_REGISTER && plain_base(in, to) != NO_REGISTER)
        instruction_add_effect(out, EFFECT_STORE, read, plain_base(in, to), to->mem.disp.value);
}

/* Adds either all that the instruction does to the general registers, or nothing. */
static void read_effects(const struct decoded *in, struct instruction *out) {
    const struct machine *machine = in->machine;
    const ZydisDecodedOperand *first = &in->operands[0], *second = &in->operands[1];
    if (in->head.operand_width != 8 * machine->word_bytes)
        return;
    unsigned reg = in->head.operand_count_visible ? word_register(in, first) : NO_REGISTER;
    switch (in->head.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
        return add_push(machine, reg, out);
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
        if (reg != machine->sp)
            add_pop(machine, reg, out);
        return;
    case ZYDIS_MNEMONIC_LEAVE:
        instruction_add_effect(out, EFFECT_ADD, machine->sp, machine->fp, 0);
        return add_pop(machine, machine->fp, out);
    case ZYDIS_MNEMONIC_MOV:
        return read_move(in, out);
    case ZYDIS_MNEMONIC_LEA:
        if (reg != NO_REGISTER && plain_base(in, second) != NO_REGISTER)
            instruction_add_effect(out, EFFECT_ADD, reg, plain_base(in, second),
                                   second->mem.disp.value);
        return;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (reg != NO_REGISTER && second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            instruction_add_effect(out, EFFECT_ADD, reg, reg,
                                   in->head.mnemonic == ZYDIS_MNEMONIC_ADD ? second->imm.value.s
                                                                           : -second->imm.value.s);
        return;
    default:
        return;
    }
}

static enum flow flow_of(const struct decoded *in) {
    switch (in->head.mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return FLOW_JUMP;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_INT:
        return FLOW_SYSTEM_CALL;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return FLOW_TRAP;
    default:
        return in->head.meta.category == ZYDIS_CATEGORY_COND_BR && in->head.raw.imm[0].is_relative
                   ? FLOW_BRANCH
                   : FLOW_NEXT;
    }
}

static void read_target(const struct decoded *in, uint64_t address, struct instruction *out) {
    if (!in->head.raw.imm[0].is_relative)
        return;
    uint64_t next = address + out->size_bytes;
    out->target = next + in->head.raw.imm[0].value.u;
    /* A call of the next instruction is how i386 code learns its own address. */
    if (out->flow == FLOW_CALL && out->target == next && in->machine == &machine_i386) {
        out->flow = FLOW_NEXT;
        add_push(in->machine, NO_REGISTER, out);
    }
}

static void read_memory_operand(const struct decoded *in, uint64_t address,
                                struct instruction *out) {
    for (size_t i = 0; i < in->head.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &in->operands[i];
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        if (operand->mem.base == ZYDIS_REGISTER_RIP)
            out->data_address = address + out->size_bytes + (uint64_t)operand->mem.disp.value;
        else
            out->displacement = operand->mem.disp.value;
    }
}

static bool decode(const struct machine *machine, const uint8_t *bytes, size_t size_bytes,
                   uint64_t address, struct instruction *out) {
    bool is_64bit = machine == &machine_x86_64;
    ZydisDecoder decoder;
    ZydisDecoderContext context;
    struct decoded in;
    in.machine = machine;
    ZydisDecoderInit(&decoder, is_64bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                     is_64bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&decoder, &context, bytes, size_bytes, &in.head)) ||
        ZYAN_FAILED(ZydisDecoderDecodeOperands(&decoder, &context, &in.head, in.operands,
                                               in.head.operand_count)))
        return false;
    out->size_bytes = in.head.length;
    out->flow = flow_of(&in);
    read_memory_operand(&in, address, out);
    out->is_padding = in.head.mnemonic == ZYDIS_MNEMONIC_NOP ||
                      in.head.mnemonic == ZYDIS_MNEMONIC_INT3 ||
                      (in.head.length == 2 && !bytes[0] && !bytes[1]);
    if (out->flow == FLOW_CALL || out->flow == FLOW_JUMP || out->flow == FLOW_BRANCH)
        read_target(&in, address, out);
    else if (out->flow == FLOW_NEXT)
        read_effects(&in, out);
    if (out->effect_count || (out->flow != FLOW_NEXT && out->flow != FLOW_BRANCH))
        return true;
    for (size_t i = 0; i < in.head.operand_count; i++) {
        const ZydisDecodedOperand *operand = &in.operands[i];
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        unsigned reg = number_of(&in, operand->reg.value);
        if (reg != NO_REGISTER)
            out->overwritten |= 1U << reg;
    }
    return true;
}

static bool decode_64(const uint8_t *bytes, size_t size_bytes, uint64_t address,
                      struct instruction *out) {
    return decode(&machine_x86_64, bytes, size_bytes, address, out);
}

static bool decode_32(const uint8_t *bytes, size_t size_bytes, uint64_t address,
                      struct instruction *out) {
    return decode(&machine_i386, bytes, size_bytes, address, out);
}

const struct machine machine_x86_64 = {
    .word_bytes = 8,
    .alignment_bytes = 1,
    .sp = X86_64_SP,
    .fp = X86_64_FP,
    .return_address = X86_64_RETURN,
    .registers = 0xffff,
    .preserved = 0xf0c8, /* rbx, rbp, rsp and r12 to r15 */
    .decode = decode_64,
};

const struct machine machine_i386 = {
    .word_bytes = 4,
    .alignment_bytes = 1,
    .sp = I386_SP,
    .fp = I386_FP,
    .return_address = I386_RETURN,
    .registers = 0xff,
    .preserved = 0xf8, /* ebx, esp, ebp, esi and edi */
    .decode = decode_32,
};

/* Makes the rule for an address, mostly by translating what libdw says of it. What cannot be
 * translated becomes RULE_UNUSABLE, so that a stack is cut short rather than guessed at. */
#include <dwarf.h>

#include "elf/elf_file.h"

const struct machine *rules_machine(const struct elf_file *file) {
    bool is_64bit = file->header.e_ident[EI_CLASS] == ELFCLASS64;
    if (file->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return NULL;
    if (!is_64bit)
        return file->header.e_machine == EM_386 ? &machine_i386 : NULL;
    return file->header.e_machine == EM_X86_64    ? &machine_x86_64
           : file->header.e_machine == EM_AARCH64 ? &machine_aarch64
                                                  : NULL;
}

void rule_add(struct rule *rule, enum rule_code code, unsigned reg, int64_t value) {
    if (rule->count && rule->ops[0].code == RULE_UNUSABLE)
        return;
    if (code == RULE_UNUSABLE || rule->count == RULE_MAX_OPS - 1 || reg >= RULE_REGISTERS ||
        value != (int32_t)value) {
        rule->ops[0] = (struct rule_op){RULE_UNUSABLE};
        rule->count = 1;
        return;
    }
    rule->ops[rule->count++] = (struct rule_op){code, (uint16_t)reg, (int32_t)value};
}

void rule_add_signal_frame(struct rule *rule) {
    /* The order of struct sigcontext, which begins this far above the stack pointer. */
    static const uint8_t order[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16};
    const int64_t context_bytes = 40;
    rule_add(rule, RULE_SIGNAL, 0, 0);
    rule_add(rule, RULE_CFA, X86_64_SP, 0);
    for (size_t i = 0; i < ARRAY_LEN(order); i++)
        rule_add(rule, RULE_SAVED, order[i], context_bytes + 8 * (int64_t)i);
}

static void add_operation(const struct machine *machine, struct rule *rule, const Dwarf_Op *op) {
    static const struct rule_op plain[256] = {
        [DW_OP_call_frame_cfa] = {RULE_PUSH_CFA},
        [DW_OP_dup] = {RULE_PICK},
        [DW_OP_over] = {RULE_PICK, .value = 1},
        [DW_OP_drop] = {RULE_DROP},
        [DW_OP_swap] = {RULE_SWAP},
        [DW_OP_plus] = {RULE_ADD},
        [DW_OP_minus] = {RULE_SUBTRACT},
        [DW_OP_mul] = {RULE_MULTIPLY},
        [DW_OP_and] = {RULE_AND},
        [DW_OP_or] = {RULE_OR},
        [DW_OP_xor] = {RULE_XOR},
        [DW_OP_shl] = {RULE_SHIFT_LEFT},
        [DW_OP_shr] = {RULE_SHIFT_RIGHT},
        [DW_OP_lt] = {RULE_COMPARE, .value = RULE_IF_LESS},
        [DW_OP_le] = {RULE_COMPARE, .value = RULE_IF_LESS | RULE_IF_EQUAL},
        [DW_OP_eq] = {RULE_COMPARE, .value = RULE_IF_EQUAL},
        [DW_OP_ne] = {RULE_COMPARE, .value = RULE_IF_LESS | RULE_IF_GREATER},
        [DW_OP_ge] = {RULE_COMPARE, .value = RULE_IF_GREATER | RULE_IF_EQUAL},
        [DW_OP_gt] = {RULE_COMPARE, .value = RULE_IF_GREATER},
    };
    int64_t number = (int64_t)op->number;
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return rule_add(rule, RULE_PUSH_VALUE, 0, op->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return rule_add(rule, RULE_PUSH_VALUE, 0, number);
    case DW_OP_breg0 ... DW_OP_breg31:
        return rule_add(rule, RULE_PUSH_REGISTER, op->atom - DW_OP_breg0, number);
    case DW_OP_bregx:
    case DW_OP_regx:
        return rule_add(rule, RULE_PUSH_REGISTER, (unsigned)MIN(op->number, RULE_REGISTERS),
                        op->atom == DW_OP_bregx ? (int64_t)op->number2 : 0);
    case DW_OP_plus_uconst:
        rule_add(rule, RULE_PUSH_VALUE, 0, number);
        return rule_add(rule, RULE_ADD, 0, 0);
    case DW_OP_pick:
        return rule_add(rule, RULE_PICK, 0, number);
    case DW_OP_deref:
        return rule_add(rule, RULE_LOAD, 0, machine->word_bytes);
    case DW_OP_deref_size:
        return rule_add(rule, RULE_LOAD, 0, number);
    case DW_OP_nop:
    case DW_OP_stack_value:
        return;
    default:
        return rule_add(rule, plain[op->atom].code ?: RULE_UNUSABLE, 0, plain[op->atom].value);
    }
}

static void add_cfa(const struct machine *machine, struct rule *rule, Dwarf_Frame *frame) {
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0)
        return rule_add(rule, RULE_UNUSABLE, 0, 0);
    if (count == 1 && ops[0].atom == DW_OP_bregx)
        return rule_add(rule, RULE_CFA, (unsigned)MIN(ops[0].number, RULE_REGISTERS),
                        (int64_t)ops[0].number2);
    for (size_t i = 0; i < count; i++)
        add_operation(machine, rule, &ops[i]);
    rule_add(rule, RULE_POP_CFA, 0, 0);
}

/* Returns false if the column is undefined. Except for the return address, that is taken to mean
 * unchanged: libdw 0.188 says it of an untouched %rbx. */
static bool add_register(const struct machine *machine, struct rule *rule, Dwarf_Frame *frame,
                         int column, unsigned reg) {
    Dwarf_Op storage[3], *ops;
    size_t count;
    if (dwarf_frame_register(frame, column, storage, &ops, &count) != 0) {
        rule_add(rule, RULE_UNUSABLE, 0, 0);
        return true;
    }
    if (count == 0)
        return !ops;

    bool from_cfa = ops[0].atom == DW_OP_call_frame_cfa;
    bool is_value = ops[count - 1].atom == DW_OP_stack_value || ops[0].atom == DW_OP_regx;
    if (from_cfa && (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst))) {
        rule_add(rule, RULE_SAVED, reg, count == 2 ? (int64_t)ops[1].number : 0);
        return true;
    }
    if (reg == machine->sp && from_cfa && is_value && count == 2)
        return true; /* the CFA, as by default */
    for (size_t i = 0; i < count; i++)
        add_operation(machine, rule, &ops[i]);
    if (!is_value)
        rule_add(rule, RULE_LOAD, 0, machine->word_bytes);
    rule_add(rule, RULE_POP_REGISTER, reg, 0);
    return true;
}

static uint64_t read_frame(const struct elf_file *file, Dwarf_CFI *cfi, uint64_t address,
                           struct rule *rule) {
    AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Addr end = 0;
    bool is_signal;
    int return_column = dwarf_cfi_addrframe(cfi, address, &frame) == 0
                            ? dwarf_frame_info(frame, NULL, &end, &is_signal)
                            : -1;
    if (return_column < 0 || end <= address) {
        rule_add(rule, RULE_UNUSABLE, 0, 0);
        return UINT64_MAX;
    }

    const struct machine *machine = rules_machine(file);
    if (is_signal)
        rule_add(rule, RULE_SIGNAL, 0, 0);
    add_cfa(machine, rule, frame);
    /* Outside a signal frame, only the registers that a call preserves mean anything. */
    for (uint32_t left = is_signal ? machine->registers : machine->preserved; left;
         left &= left - 1) {
        unsigned reg = (unsigned)__builtin_ctz(left);
        add_register(machine, rule, frame, (int)reg, reg);
    }
    if (return_column != machine->return_address && return_column < RULE_REGISTERS) {
        /* Assembly code may keep its return address in another register. */
        rule_add(rule, RULE_PUSH_REGISTER, (unsigned)return_column, 0);
        rule_add(rule, RULE_POP_REGISTER, machine->return_address, 0);
        add_register(machine, rule, frame, return_column, machine->return_address);
    } else if (!add_register(machine, rule, frame, return_column, machine->return_address)) {
        rule->count = 0;
        rule_add(rule, RULE_ROOT, 0, 0);
    }
    return end;
}

/* Code that has pushed some words since it was called, and saved nothing. */
static void add_stub(const struct machine *machine, struct rule *rule, int64_t pushed_words) {
    rule_add(rule, RULE_CFA, machine->sp,
             pushed_words * machine->word_bytes + machine_call_bytes(machine));
    if (!machine->has_link_register)
        rule_add(rule, RULE_SAVED, machine->return_address, -machine->word_bytes);
}

/* An entry point that is written in C has the rules of a function, but nothing has called it. */
static bool is_entry_point(const struct elf_file *file, const struct range *span) {
    return span->tag <= SPAN_DEBUG_FRAME && span->address == file->header.e_entry &&
           (file->header.e_type == ET_EXEC || dynamic_value(file, DT_FLAGS_1) & DF_1_PIE);
}

static uint64_t read_any(struct elf_file *file, const struct range *span, uint64_t address,
                         struct rule *rule) {
    switch (is_entry_point(file, span) ? SPAN_ROOT : MIN(span->tag, SPAN_GO)) {
    case SPAN_EH_FRAME:
        return read_frame(file, shard_of(file, span)->eh_frame, address, rule);
    case SPAN_DEBUG_FRAME:
        return read_frame(file, file->debug_frame, address, rule);
    case SPAN_GO:
        return go_read_rule(file, span, address, rule);
    case SPAN_GAP:
        return gaps_read_rule(file, span, address, rule);
    case SPAN_STUB ... SPAN_STUB + STUB_MAX_WORDS:
        add_stub(rules_machine(file), rule, span->tag - SPAN_STUB);
        break;
    default:
        rule_add(rule, RULE_ROOT, 0, 0);
        break;
    }
    return UINT64_MAX;
}

uint64_t rules_read(struct elf_file *file, const struct range *span, uint64_t address,
                    struct rule *ret) {
    ret->count = 0;
    if (!rules_machine(file))
        return range_end(span);
    uint64_t end = read_any(file, span, address, ret);
    if (ret->count)
        ret->ops[ret->count++] = (struct rule_op){RULE_END};
    return MIN(end, range_end(span));
}

/* Makes the CFI rule for an address, mostly by translating what libdw says of it. What cannot be
 * translated becomes CFI_UNUSABLE, so that a stack is cut short rather than guessed at. */
#include <dwarf.h>

#include "elf/elf_file.h"

const struct machine *cfi_machine(const struct elf_file *file) {
    bool is_64bit = file->header.e_ident[EI_CLASS] == ELFCLASS64;
    if (file->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return NULL;
    if (!is_64bit)
        return file->header.e_machine == EM_386 ? &machine_i386 : NULL;
    return file->header.e_machine == EM_X86_64    ? &machine_x86_64
           : file->header.e_machine == EM_AARCH64 ? &machine_aarch64
                                                  : NULL;
}

void cfi_add(struct cfi *cfi, enum cfi_code code, unsigned reg, int64_t value) {
    if (cfi->count && cfi->ops[0].code == CFI_UNUSABLE)
        return;
    if (code == CFI_UNUSABLE || cfi->count == CFI_MAX_OPS - 1 || reg >= CFI_REGISTERS ||
        value != (int32_t)value) {
        cfi->ops[0] = (struct cfi_op){CFI_UNUSABLE};
        cfi->count = 1;
        return;
    }
    cfi->ops[cfi->count++] = (struct cfi_op){code, (uint16_t)reg, (int32_t)value};
}

void cfi_add_signal_frame(struct cfi *cfi) {
    /* The order of struct sigcontext, which begins this far above the stack pointer. */
    static const uint8_t order[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16};
    const int64_t context_bytes = 40;
    cfi_add(cfi, CFI_SIGNAL, 0, 0);
    cfi_add(cfi, CFI_CFA, X86_64_SP, 0);
    for (size_t i = 0; i < ARRAY_LEN(order); i++)
        cfi_add(cfi, CFI_SAVED, order[i], context_bytes + 8 * (int64_t)i);
}

static void add_operation(const struct machine *machine, struct cfi *cfi, const Dwarf_Op *op) {
    static const struct cfi_op plain[256] = {
        [DW_OP_call_frame_cfa] = {CFI_PUSH_CFA},
        [DW_OP_dup] = {CFI_PICK},
        [DW_OP_over] = {CFI_PICK, .value = 1},
        [DW_OP_drop] = {CFI_DROP},
        [DW_OP_swap] = {CFI_SWAP},
        [DW_OP_plus] = {CFI_ADD},
        [DW_OP_minus] = {CFI_SUBTRACT},
        [DW_OP_mul] = {CFI_MULTIPLY},
        [DW_OP_and] = {CFI_AND},
        [DW_OP_or] = {CFI_OR},
        [DW_OP_xor] = {CFI_XOR},
        [DW_OP_shl] = {CFI_SHIFT_LEFT},
        [DW_OP_shr] = {CFI_SHIFT_RIGHT},
        [DW_OP_lt] = {CFI_COMPARE, .value = CFI_IF_LESS},
        [DW_OP_le] = {CFI_COMPARE, .value = CFI_IF_LESS | CFI_IF_EQUAL},
        [DW_OP_eq] = {CFI_COMPARE, .value = CFI_IF_EQUAL},
        [DW_OP_ne] = {CFI_COMPARE, .value = CFI_IF_LESS | CFI_IF_GREATER},
        [DW_OP_ge] = {CFI_COMPARE, .value = CFI_IF_GREATER | CFI_IF_EQUAL},
        [DW_OP_gt] = {CFI_COMPARE, .value = CFI_IF_GREATER},
    };
    int64_t number = (int64_t)op->number;
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return cfi_add(cfi, CFI_PUSH_VALUE, 0, op->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return cfi_add(cfi, CFI_PUSH_VALUE, 0, number);
    case DW_OP_breg0 ... DW_OP_breg31:
        return cfi_add(cfi, CFI_PUSH_REGISTER, op->atom - DW_OP_breg0, number);
    case DW_OP_bregx:
    case DW_OP_regx:
        return cfi_add(cfi, CFI_PUSH_REGISTER, (unsigned)MIN(op->number, CFI_REGISTERS),
                       op->atom == DW_OP_bregx ? (int64_t)op->number2 : 0);
    case DW_OP_plus_uconst:
        cfi_add(cfi, CFI_PUSH_VALUE, 0, number);
        return cfi_add(cfi, CFI_ADD, 0, 0);
    case DW_OP_pick:
        return cfi_add(cfi, CFI_PICK, 0, number);
    case DW_OP_deref:
        return cfi_add(cfi, CFI_LOAD, 0, machine->word_bytes);
    case DW_OP_deref_size:
        return cfi_add(cfi, CFI_LOAD, 0, number);
    case DW_OP_nop:
    case DW_OP_stack_value:
        return;
    default:
        return cfi_add(cfi, plain[op->atom].code ?: CFI_UNUSABLE, 0, plain[op->atom].value);
    }
}

static void add_cfa(const struct machine *machine, struct cfi *cfi, Dwarf_Frame *frame) {
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0)
        return cfi_add(cfi, CFI_UNUSABLE, 0, 0);
    if (count == 1 && ops[0].atom == DW_OP_bregx)
        return cfi_add(cfi, CFI_CFA, (unsigned)MIN(ops[0].number, CFI_REGISTERS),
                       (int64_t)ops[0].number2);
    for (size_t i = 0; i < count; i++)
        add_operation(machine, cfi, &ops[i]);
    cfi_add(cfi, CFI_POP_CFA, 0, 0);
}

/* Returns false if the column is undefined. Except for the return address, that is taken to mean
 * unchanged: libdw 0.188 says it of an untouched %rbx. */
static bool add_register(const struct machine *machine, struct cfi *cfi, Dwarf_Frame *frame,
                         int column, unsigned reg) {
    Dwarf_Op storage[3], *ops;
    size_t count;
    if (dwarf_frame_register(frame, column, storage, &ops, &count) != 0) {
        cfi_add(cfi, CFI_UNUSABLE, 0, 0);
        return true;
    }
    if (count == 0)
        return !ops;

    bool from_cfa = ops[0].atom == DW_OP_call_frame_cfa;
    bool is_value = ops[count - 1].atom == DW_OP_stack_value || ops[0].atom == DW_OP_regx;
    if (from_cfa && (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst))) {
        cfi_add(cfi, CFI_SAVED, reg, count == 2 ? (int64_t)ops[1].number : 0);
        return true;
    }
    if (reg == machine->sp && from_cfa && is_value && count == 2)
        return true; /* the CFA, as by default */
    for (size_t i = 0; i < count; i++)
        add_operation(machine, cfi, &ops[i]);
    if (!is_value)
        cfi_add(cfi, CFI_LOAD, 0, machine->word_bytes);
    cfi_add(cfi, CFI_POP_REGISTER, reg, 0);
    return true;
}

static uint64_t read_frame(const struct elf_file *file, Dwarf_CFI *section, uint64_t address,
                           struct cfi *cfi) {
    AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Addr end = 0;
    bool is_signal;
    int return_column = dwarf_cfi_addrframe(section, address, &frame) == 0
                            ? dwarf_frame_info(frame, NULL, &end, &is_signal)
                            : -1;
    if (return_column < 0 || end <= address) {
        cfi_add(cfi, CFI_UNUSABLE, 0, 0);
        return UINT64_MAX;
    }

    const struct machine *machine = cfi_machine(file);
    if (is_signal)
        cfi_add(cfi, CFI_SIGNAL, 0, 0);
    add_cfa(machine, cfi, frame);
    /* Outside a signal frame, only the registers that a call preserves mean anything. */
    for (uint32_t left = is_signal ? machine->registers : machine->preserved; left;
         left &= left - 1) {
        unsigned reg = (unsigned)__builtin_ctz(left);
        add_register(machine, cfi, frame, (int)reg, reg);
    }
    if (return_column != machine->return_address && return_column < CFI_REGISTERS) {
        /* Assembly code may keep its return address in another register. */
        cfi_add(cfi, CFI_PUSH_REGISTER, (unsigned)return_column, 0);
        cfi_add(cfi, CFI_POP_REGISTER, machine->return_address, 0);
        add_register(machine, cfi, frame, return_column, machine->return_address);
    } else if (!add_register(machine, cfi, frame, return_column, machine->return_address)) {
        cfi->count = 0;
        cfi_add(cfi, CFI_ROOT, 0, 0);
    }
    return end;
}

/* Code that has pushed some words since it was called, and saved nothing. */
static void add_stub(const struct machine *machine, struct cfi *cfi, int64_t pushed_words) {
    cfi_add(cfi, CFI_CFA, machine->sp,
            pushed_words * machine->word_bytes + machine_call_bytes(machine));
    if (!machine->has_link_register)
        cfi_add(cfi, CFI_SAVED, machine->return_address, -machine->word_bytes);
}

/* An entry point that is written in C has the rules of a function, but nothing has called it. */
static bool is_entry_point(const struct elf_file *file, const struct range *span) {
    return span->tag <= SPAN_DEBUG_FRAME && span->address == file->header.e_entry &&
           (file->header.e_type == ET_EXEC || dynamic_value(file, DT_FLAGS_1) & DF_1_PIE);
}

static uint64_t read_any(struct elf_file *file, const struct range *span, uint64_t address,
                         struct cfi *cfi) {
    switch (is_entry_point(file, span) ? SPAN_ROOT : MIN(span->tag, SPAN_GO)) {
    case SPAN_EH_FRAME:
        return read_frame(file, shard_of(file, span)->eh_frame, address, cfi);
    case SPAN_DEBUG_FRAME:
        return read_frame(file, file->debug_frame, address, cfi);
    case SPAN_GO:
        return go_read_cfi(file, span, address, cfi);
    case SPAN_GAP:
        return gaps_read_cfi(file, span, address, cfi);
    case SPAN_STUB ... SPAN_STUB + STUB_MAX_WORDS:
        add_stub(cfi_machine(file), cfi, span->tag - SPAN_STUB);
        break;
    default:
        cfi_add(cfi, CFI_ROOT, 0, 0);
        break;
    }
    return UINT64_MAX;
}

uint64_t cfi_read(struct elf_file *file, const struct range *span, uint64_t address,
                  struct cfi *ret) {
    ret->count = 0;
    if (!cfi_machine(file))
        return range_end(span);
    uint64_t end = read_any(file, span, address, ret);
    if (ret->count)
        ret->ops[ret->count++] = (struct cfi_op){CFI_END};
    return MIN(end, range_end(span));
}

/* The general ways from a frame to its caller: running any CFI rule, and following a frame pointer.
 */
#include "unwind/arch.h"

#define MAX_OPERANDS 16

struct evaluation {
    const struct registers *callee;
    const struct stack_copy *stack;
    struct registers caller;
    uint64_t cfa;
    bool has_cfa, is_signal;
    bool spoiled; /* the expression under way has used something unknown */
    uint32_t set; /* the registers that the rule has spoken of */
    uint64_t operands[MAX_OPERANDS];
    size_t depth;
};

static void push(struct evaluation *state, uint64_t value) {
    if (state->depth < MAX_OPERANDS)
        state->operands[state->depth++] = value;
    else
        state->spoiled = true;
}

static uint64_t pop(struct evaluation *state) {
    if (state->depth)
        return state->operands[--state->depth];
    state->spoiled = true;
    return 0;
}

static uint64_t read_register(struct evaluation *state, const struct cfi_op *op) {
    state->spoiled |= !register_is_known(state->callee, op->reg);
    return state->callee->values[op->reg] + (uint64_t)op->value;
}

static uint64_t combine(const struct cfi_op *op, uint64_t left, uint64_t right) {
    switch (op->code) {
    case CFI_ADD:
        return left + right;
    case CFI_SUBTRACT:
        return left - right;
    case CFI_MULTIPLY:
        return left * right;
    case CFI_AND:
        return left & right;
    case CFI_OR:
        return left | right;
    case CFI_XOR:
        return left ^ right;
    case CFI_SHIFT_LEFT:
        return right < 64 ? left << right : 0;
    case CFI_SHIFT_RIGHT:
        return right < 64 ? left >> right : 0;
    default:
        return (uint32_t)op->value >> (COMPARE((int64_t)left, (int64_t)right) + 1) & 1;
    }
}

static void finish_register(struct evaluation *state, unsigned reg) {
    register_set(&state->caller, reg, pop(state));
    if (state->spoiled)
        state->caller.known &= ~(1U << reg);
    state->set |= 1U << reg;
    state->spoiled = false;
    state->depth = 0;
}

static bool execute(struct evaluation *state, const struct cfi_op *op) {
    uint64_t top, below;
    if (op->reg >= CFI_REGISTERS)
        return false;
    switch (op->code) {
    case CFI_SIGNAL:
        state->is_signal = true;
        return true;
    case CFI_OWN_RECORD:
    case CFI_CALLERS_RECORD:
    case CFI_SWITCH:
        return true;
    case CFI_CFA:
    case CFI_POP_CFA:
        state->cfa = op->code == CFI_CFA ? read_register(state, op) : pop(state);
        state->has_cfa = true;
        state->depth = 0;
        return !state->spoiled;
    case CFI_SAVED:
        restore_saved(&state->caller, op, state->cfa, state->stack);
        state->set |= 1U << op->reg;
        return true;
    case CFI_POP_REGISTER:
        finish_register(state, op->reg);
        return true;
    case CFI_PUSH_VALUE:
        push(state, (uint64_t)op->value);
        return true;
    case CFI_PUSH_REGISTER:
        push(state, read_register(state, op));
        return true;
    case CFI_PUSH_CFA:
        push(state, state->cfa);
        return true;
    case CFI_PICK:
        if ((uint32_t)op->value >= state->depth)
            return false;
        push(state, state->operands[state->depth - 1 - (uint32_t)op->value]);
        return true;
    case CFI_DROP:
        pop(state);
        return true;
    case CFI_LOAD:
        top = pop(state);
        state->spoiled |=
            (uint32_t)op->value > 8 || !stack_load(state->stack, top, (size_t)op->value, &top);
        push(state, top);
        return true;
    case CFI_SWAP:
        top = pop(state);
        below = pop(state);
        push(state, top);
        push(state, below);
        return true;
    case CFI_ADD ... CFI_COMPARE:
        top = pop(state);
        below = pop(state);
        push(state, combine(op, below, top));
        return true;
    default:
        return false;
    }
}

/* A frame pointer says nothing of the size of the frame that it was followed out of. But if this
 * frame has a record too, the rule says where that lies in the frame, which places the rest. */
static bool recover_sp(const struct arch *arch, const struct cfi_op *cfi,
                       struct registers *registers) {
    if (cfi->code != CFI_CFA || cfi->reg != arch->machine->sp)
        return cfi->code == CFI_CFA;
    for (const struct cfi_op *op = cfi; op->code != CFI_END; op++) {
        if (op->code != CFI_SAVED || op->reg != arch->machine->fp)
            continue;
        uint64_t sp =
            registers->values[arch->machine->fp] - (uint64_t)op->value - (uint64_t)cfi->value;
        if (sp < registers->values[arch->machine->sp] ||
            !register_is_known(registers, arch->machine->fp))
            return false;
        registers->values[arch->machine->sp] = sp;
        return true;
    }
    return false;
}

bool step_by_cfi(const struct arch *arch, const struct cfi_op *cfi, struct frame_state *frame,
                 const struct stack_copy *stack) {
    struct registers *callee = &frame->registers;
    if (frame->sp_is_a_bound && !recover_sp(arch, cfi, callee))
        return false;
    if (!arch->machine->has_link_register)
        register_set(callee, arch->machine->return_address, frame->pc); /* as PLT rules read it */

    struct evaluation state = {.callee = callee, .stack = stack, .caller = *callee};
    /* Or a slot on another stack, below the copy, would make the frame its own caller. */
    if (!arch->machine->has_link_register)
        state.caller.known &= ~(1U << arch->machine->return_address);
    for (const struct cfi_op *op = cfi; op->code != CFI_END; op++)
        if (!execute(&state, op))
            return false;
    if (!(state.set >> arch->machine->sp & 1))
        register_set(&state.caller, arch->machine->sp, state.cfa);

    /* A link register holds the return address only until the frame makes a call. */
    bool in_link_register = arch->machine->has_link_register && frame->interrupted;
    if (!state.has_cfa || !(state.set >> arch->machine->return_address & 1 || in_link_register) ||
        !register_is_known(&state.caller, arch->machine->return_address) ||
        !register_is_known(&state.caller, arch->machine->sp))
        return false;
    /* Stacks grow down, except that a signal handler may have run on another. */
    uint64_t lowest_sp = callee->values[arch->machine->sp] + !frame->interrupted;
    if (!state.is_signal && state.caller.values[arch->machine->sp] < lowest_sp)
        return false;

    *frame = (struct frame_state){
        .registers = state.caller,
        .pc = state.caller.values[arch->machine->return_address] & arch->code_mask,
        .interrupted = state.is_signal,
    };
    return true;
}

bool step_by_frame_pointer(const struct arch *arch, struct frame_state *frame,
                           const struct stack_copy *stack) {
    struct registers *registers = &frame->registers;
    uint64_t record = registers->values[arch->machine->fp], fp, pc;
    if (!register_is_known(registers, arch->machine->fp) || record % stack->word_bytes ||
        record < registers->values[arch->machine->sp] || !stack_load_word(stack, record, &fp) ||
        !stack_load_word(stack, record + stack->word_bytes, &pc))
        return false;
    registers->known = 0;
    register_set(registers, arch->machine->fp, fp);
    register_set(registers, arch->machine->sp, record + 2 * (uint64_t)stack->word_bytes);
    frame->pc = pc & arch->code_mask;
    frame->interrupted = frame->has_record = false;
    frame->sp_is_a_bound =
        arch->machine->has_link_register; /* its record may be anywhere in a frame */
    return true;
}

/* The general ways from a frame to its caller: running any rule, and following a frame pointer. */
#include "unwind/arch.h"

#define MAX_OPERANDS 16

struct machine {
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

static void push(struct machine *machine, uint64_t value) {
    if (machine->depth < MAX_OPERANDS)
        machine->operands[machine->depth++] = value;
    else
        machine->spoiled = true;
}

static uint64_t pop(struct machine *machine) {
    if (machine->depth)
        return machine->operands[--machine->depth];
    machine->spoiled = true;
    return 0;
}

static uint64_t read_register(struct machine *machine, const struct rule_op *op) {
    machine->spoiled |= !register_is_known(machine->callee, op->reg);
    return machine->callee->values[op->reg] + (uint64_t)op->value;
}

static uint64_t combine(const struct rule_op *op, uint64_t left, uint64_t right) {
    switch (op->code) {
    case RULE_ADD:
        return left + right;
    case RULE_SUBTRACT:
        return left - right;
    case RULE_MULTIPLY:
        return left * right;
    case RULE_AND:
        return left & right;
    case RULE_OR:
        return left | right;
    case RULE_XOR:
        return left ^ right;
    case RULE_SHIFT_LEFT:
        return right < 64 ? left << right : 0;
    case RULE_SHIFT_RIGHT:
        return right < 64 ? left >> right : 0;
    default:
        return (uint32_t)op->value >> (COMPARE((int64_t)left, (int64_t)right) + 1) & 1;
    }
}

static void finish_register(struct machine *machine, unsigned reg) {
    register_set(&machine->caller, reg, pop(machine));
    if (machine->spoiled)
        machine->caller.known &= ~(1U << reg);
    machine->set |= 1U << reg;
    machine->spoiled = false;
    machine->depth = 0;
}

static bool execute(struct machine *machine, const struct rule_op *op) {
    uint64_t top, below;
    if (op->reg >= RULE_REGISTERS)
        return false;
    switch (op->code) {
    case RULE_SIGNAL:
        machine->is_signal = true;
        return true;
    case RULE_OWN_RECORD:
    case RULE_CALLERS_RECORD:
        return true;
    case RULE_CFA:
    case RULE_POP_CFA:
        machine->cfa = op->code == RULE_CFA ? read_register(machine, op) : pop(machine);
        machine->has_cfa = true;
        machine->depth = 0;
        return !machine->spoiled;
    case RULE_SAVED:
        restore_saved(&machine->caller, op, machine->cfa, machine->stack);
        machine->set |= 1U << op->reg;
        return true;
    case RULE_POP_REGISTER:
        finish_register(machine, op->reg);
        return true;
    case RULE_PUSH_VALUE:
        push(machine, (uint64_t)op->value);
        return true;
    case RULE_PUSH_REGISTER:
        push(machine, read_register(machine, op));
        return true;
    case RULE_PUSH_CFA:
        push(machine, machine->cfa);
        return true;
    case RULE_PICK:
        if ((uint32_t)op->value >= machine->depth)
            return false;
        push(machine, machine->operands[machine->depth - 1 - (uint32_t)op->value]);
        return true;
    case RULE_DROP:
        pop(machine);
        return true;
    case RULE_LOAD:
        top = pop(machine);
        machine->spoiled |=
            (uint32_t)op->value > 8 || !stack_load(machine->stack, top, (size_t)op->value, &top);
        push(machine, top);
        return true;
    case RULE_SWAP:
        top = pop(machine);
        below = pop(machine);
        push(machine, top);
        push(machine, below);
        return true;
    case RULE_ADD ... RULE_COMPARE:
        top = pop(machine);
        below = pop(machine);
        push(machine, combine(op, below, top));
        return true;
    default:
        return false;
    }
}

/* A frame pointer says nothing of the size of the frame that it was followed out of. But if this
 * frame has a record too, the rule says where that lies in the frame, which places the rest. */
static bool recover_sp(const struct arch *arch, const struct rule_op *rule,
                       struct registers *registers) {
    if (rule->code != RULE_CFA || rule->reg != arch->sp)
        return rule->code == RULE_CFA;
    for (const struct rule_op *op = rule; op->code != RULE_END; op++) {
        if (op->code != RULE_SAVED || op->reg != arch->fp)
            continue;
        uint64_t sp = registers->values[arch->fp] - (uint64_t)op->value - (uint64_t)rule->value;
        if (sp < registers->values[arch->sp] || !register_is_known(registers, arch->fp))
            return false;
        registers->values[arch->sp] = sp;
        return true;
    }
    return false;
}

bool step_by_rule(const struct arch *arch, const struct rule_op *rule, struct frame_state *frame,
                  const struct stack_copy *stack) {
    struct registers *callee = &frame->registers;
    if (frame->sp_is_a_bound && !recover_sp(arch, rule, callee))
        return false;
    if (!arch->has_link_register)
        register_set(callee, arch->return_address, frame->pc); /* as PLT rules read it */

    struct machine machine = {.callee = callee, .stack = stack, .caller = *callee};
    /* Or a slot on another stack, below the copy, would make the frame its own caller. */
    if (!arch->has_link_register)
        machine.caller.known &= ~(1U << arch->return_address);
    for (const struct rule_op *op = rule; op->code != RULE_END; op++)
        if (!execute(&machine, op))
            return false;
    if (!(machine.set >> arch->sp & 1))
        register_set(&machine.caller, arch->sp, machine.cfa);

    /* A link register holds the return address only until the frame makes a call. */
    bool in_link_register = arch->has_link_register && frame->interrupted;
    if (!machine.has_cfa || !(machine.set >> arch->return_address & 1 || in_link_register) ||
        !register_is_known(&machine.caller, arch->return_address) ||
        !register_is_known(&machine.caller, arch->sp))
        return false;
    /* Stacks grow down, except that a signal handler may have run on another. */
    uint64_t lowest_sp = callee->values[arch->sp] + !frame->interrupted;
    if (!machine.is_signal && machine.caller.values[arch->sp] < lowest_sp)
        return false;

    *frame = (struct frame_state){
        .registers = machine.caller,
        .pc = machine.caller.values[arch->return_address] & arch->code_mask,
        .interrupted = machine.is_signal,
    };
    return true;
}

bool step_by_frame_pointer(const struct arch *arch, struct frame_state *frame,
                           const struct stack_copy *stack) {
    struct registers *registers = &frame->registers;
    uint64_t record = registers->values[arch->fp], fp, pc;
    if (!register_is_known(registers, arch->fp) || record % 8 ||
        record < registers->values[arch->sp] || !stack_load(stack, record, 8, &fp) ||
        !stack_load(stack, record + 8, 8, &pc))
        return false;
    registers->known = 0;
    register_set(registers, arch->fp, fp);
    register_set(registers, arch->sp, record + 16);
    frame->pc = pc & arch->code_mask;
    frame->interrupted = false;
    return true;
}

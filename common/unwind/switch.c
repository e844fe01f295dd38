/* Frames that go on in another stack: below a signal handler on an alternate stack, and between Go
 * and C, which run on separate stacks in one thread. */
#include "base/table.h"
#include "unwind/walk.h"

static void note(struct walk *walk, uint32_t telling_registers) {
    struct unwind_switch *noted = &walk->unwinder->last_switch;
    const struct registers *registers = &walk->frame.registers;
    if (noted->frame_count)
        return;
    noted->frame_count = walk->count;
    for (uint32_t left = telling_registers & registers->known; left; left &= left - 1)
        noted->signature = hash_mix(noted->signature, registers->values[__builtin_ctz(left)]);
}

static bool enter(struct walk *walk, uint64_t address) {
    const struct unwind_input *input = walk->input;
    struct stack_copy other = walk->sampled_stack;
    if (!input->read_stack)
        return false;
    if (!stack_holds(&other, address)) {
        other.address = address;
        other.size_bytes = input->read_stack(input->read_context, address, &other.bytes);
    }
    walk->stack = other;
    return other.size_bytes;
}

void switch_at_signal(struct walk *walk) {
    uint64_t sp = walk->frame.registers.values[walk->arch->machine->sp];
    if (stack_holds(&walk->stack, sp))
        return;
    note(walk, UINT32_MAX);
    enter(walk, sp);
}

bool switch_at_cfi(struct walk *walk, const struct cfi_op *cfi) {
    const struct machine *machine = walk->arch->machine;
    const struct cfi_op *op = cfi_find_op(cfi, CFI_SWITCH);
    struct frame_state caller = walk->frame;
    uint64_t record = caller.registers.values[machine->fp];
    if (!op || caller.interrupted || !register_is_known(&caller.registers, machine->fp) ||
        walk->count + 2 > UNWIND_MAX_FRAMES)
        return false;
    if (!stack_holds(&walk->stack, record)) {
        /* C gives back the registers that it was called with, and Go does not. */
        note(walk, op->value ? 1U << machine->fp : machine->preserved);
        if (!enter(walk, record))
            return false;
    }
    caller.registers.values[machine->sp] = record;
    if (!step_by_frame_pointer(walk->arch, &caller, &walk->stack))
        return false;
    if (cfi_find_op(cfi, CFI_CALLERS_RECORD))
        walk->frames[walk->count++] = UNKNOWN_FRAME;
    walk->frame = caller;
    return true;
}

/* Go leaves there the address of a function that stands for the call of C, as if that had been
 * interrupted; or, in a thread that C started, of the root of a goroutine with no older frames. */
bool switch_skip(struct walk *walk, const struct cfi_op *cfi) {
    const struct machine *machine = walk->arch->machine;
    const struct cfi_op *op = cfi_find_op(cfi, CFI_SWITCH);
    struct frame_state older = {.interrupted = true};
    struct known_region region;
    if (!op || op->value <= 0 || !walk->unwinder->last_switch.frame_count ||
        walk->frame.interrupted || walk->count + 2 > UNWIND_MAX_FRAMES)
        return false;
    uint64_t slot = walk->frame.registers.values[machine->sp] + (uint64_t)op->value;
    if (!stack_load_word(&walk->stack, slot, &older.pc) ||
        find_region(walk, older.pc, &region) != 0)
        return false;
    register_set(&older.registers, machine->sp, slot + machine->word_bytes);
    const struct cfi_op *stand_in = find_cfi(walk, &region, older.pc)->ops;
    if (!stand_in || !step_by_cfi(walk->arch, stand_in, &older, &walk->stack))
        return false;
    walk->frames[walk->count++] = UNKNOWN_FRAME;
    walk->frame = older;
    return true;
}

/* When the kernel's chain of frame pointers can be believed.
 *
 * The kernel follows the frame pointer through all of a process's memory, and so reaches beyond the
 * copy and into other stacks. But it cannot know whether the register held a frame pointer at all.
 * A frame's record is two words: its caller's frame pointer, and the return address. */
#include "base/cursor.h"
#include "unwind/walk.h"

enum chain_link {
    LINK_BROKEN,
    LINK_TO_CALLER,
    LINK_SKIPS_CALLER, /* the next address is in the caller's caller */
};

/* Finds where the chain leaves the copy, which must be at the record that the frame points to.
 * Returns the index of that record's address, or 0. */
static size_t chain_join(const struct walk *walk) {
    const struct stack_copy *stack = &walk->sampled_stack;
    const struct registers *registers = &walk->frame.registers;
    unsigned fp = walk->arch->machine->fp;
    /* Go makes a record just below the stack pointer to call duffcopy, and no rule tells of it. */
    if (!register_is_known(registers, fp) ||
        walk->first_fp + 8 == stack->address + walk->input->below_bytes)
        return 0;
    uint64_t record = walk->first_fp, next_record, pc;
    for (size_t i = 1; i <= walk->input->chain_length; i++, record = next_record) {
        if (!stack_load_word(stack, record, &next_record) ||
            !stack_load_word(stack, record + stack->word_bytes, &pc))
            return record == registers->values[fp] ? i : 0;
        if (i == walk->input->chain_length ||
            (pc ^ load_u64(walk->input->chain, i)) & walk->arch->code_mask)
            return 0;
    }
    return 0;
}

static bool saves_at(const struct cfi_op *cfi, unsigned reg, int64_t offset) {
    for (; (cfi = cfi_find_op(cfi, CFI_SAVED)); cfi++)
        if (cfi->reg == reg)
            return cfi->value == offset;
    return false;
}

/* GCC realigns a stack before it makes the record, and copies the return address into that. The
 * rule then finds the old frame pointer by an expression: where the new one points. */
static bool has_realigned_record(const struct cfi_op *cfi, unsigned fp) {
    for (; (cfi = cfi_find_op(cfi, CFI_PUSH_REGISTER)); cfi++)
        if (cfi->reg == fp && cfi->value == 0 && cfi[1].code == CFI_LOAD &&
            cfi[2].code == CFI_POP_REGISTER && cfi[2].reg == fp)
            return true;
    return false;
}

/* Whether the rule keeps a record where the frame pointer points. */
static bool has_record(const struct arch *arch, const struct cfi_op *cfi,
                       const struct frame_state *frame) {
    int64_t offset = -(int64_t)cfi->value; /* of the frame pointer, from the CFA */
    if (cfi->code != CFI_CFA)
        return has_realigned_record(cfi, arch->machine->fp);
    if (cfi->reg != arch->machine->fp) {
        if (cfi->reg != arch->machine->sp || !frame || frame->sp_is_a_bound)
            return false;
        const uint64_t *values = frame->registers.values;
        offset =
            (int64_t)(values[arch->machine->fp] - values[arch->machine->sp] + (uint64_t)offset);
    }
    return saves_at(cfi, arch->machine->fp, offset) &&
           saves_at(cfi, arch->machine->return_address, offset + arch->machine->word_bytes);
}

/* What the chain's next address is to a frame with this rule, or with none. `frame` is NULL for one
 * that the chain itself gave. */
static enum chain_link link_of(const struct arch *arch, const struct cfi_op *cfi, bool in_file,
                               const struct frame_state *frame) {
    bool in_call = !frame || !frame->interrupted;
    /* As within the copy, generated code is taken to keep frame pointers. */
    if (!cfi)
        return (in_call || frame->has_record) && !in_file ? LINK_TO_CALLER : LINK_BROKEN;
    if (has_record(arch, cfi, frame) || (in_call && cfi_find_op(cfi, CFI_OWN_RECORD)))
        return LINK_TO_CALLER;
    return cfi_find_op(cfi, CFI_CALLERS_RECORD) ? LINK_SKIPS_CALLER : LINK_BROKEN;
}

/* A recording by frame pointers can know nothing beyond the end of its chain. That is in the C
 * library's start-up code, unless the library too keeps frame pointers. */
static bool ends_recording(struct walk *walk, size_t next) {
    const struct unwind_input *input = walk->input;
    struct known_region region;
    return input->register_mask == unwind_frame_register_mask(input->arch) && walk->count > 1 &&
           !input->chain_is_cut &&
           (next >= input->chain_length ||
            find_region(walk, (load_u64(input->chain, next) & walk->arch->code_mask) - 1,
                        &region) == -ENOENT);
}

bool walk_chain(struct walk *walk) {
    const struct unwind_input *input = walk->input;
    const struct frame_state *frame = &walk->frame;
    uint64_t address = frame->pc - !frame->interrupted;
    size_t next = chain_join(walk);
    struct known_region region;
    if (!next || find_region(walk, address, &region) != 0)
        return false;

    for (enum chain_link link = LINK_BROKEN;; next++, frame = NULL) {
        const struct cached_cfi *cfi = find_cfi(walk, &region, address);
        if (cfi->shape == SHAPE_ROOT)
            return true;
        const struct cfi_op *ops = cfi->ops;
        if (!ops && link == LINK_TO_CALLER && is_fiber_start(walk, &region, address)) {
            walk->frames[walk->count - 1].offset++;
            return true;
        }
        link = link_of(walk->arch, ops, region.image, frame);
        if (walk->pending || walk->count + 2 > UNWIND_MAX_FRAMES)
            return false;
        if (link == LINK_BROKEN)
            return ends_recording(walk, next);
        if (next >= input->chain_length)
            return false;
        address = (load_u64(input->chain, next) & walk->arch->code_mask) - 1;
        if (find_region(walk, address, &region) == -ENOENT)
            return false;
        if (link == LINK_SKIPS_CALLER)
            walk->frames[walk->count++] = UNKNOWN_FRAME;
        walk->frames[walk->count++] = frame_at(&region, address);
    }
}

#include "unwind/chain.h"

#include "base/cursor.h"

size_t chain_join(const struct arch *arch, const struct unwind_input *input,
                  const struct stack_copy *stack, uint64_t first_fp,
                  const struct frame_state *frame) {
    /* Go makes a record just below the stack pointer to call duffcopy, and no rule tells of it. */
    if (!register_is_known(&frame->registers, arch->fp) || first_fp + 8 == stack->address)
        return 0;
    uint64_t record = first_fp, next_record, pc;
    for (size_t i = 1; i < input->chain_length; i++, record = next_record) {
        if (!stack_load(stack, record, 8, &next_record) || !stack_load(stack, record + 8, 8, &pc))
            return record == frame->registers.values[arch->fp] ? i : 0;
        if ((pc ^ load_u64(input->chain, i)) & arch->code_mask)
            return 0;
    }
    return 0;
}

static const struct rule_op *find_op(const struct rule_op *rule, enum rule_code code) {
    while (rule->code != code && rule->code != RULE_END)
        rule++;
    return rule->code == code ? rule : NULL;
}

static bool saves_at(const struct rule_op *rule, unsigned reg, int64_t offset) {
    for (; (rule = find_op(rule, RULE_SAVED)); rule++)
        if (rule->reg == reg)
            return rule->value == offset;
    return false;
}

/* Whether the rule keeps a record where the frame pointer points. */
static bool has_record(const struct arch *arch, const struct rule_op *rule,
                       const struct frame_state *frame) {
    int64_t offset = -(int64_t)rule->value; /* of the frame pointer, from the CFA */
    if (rule->code != RULE_CFA)
        return false;
    if (rule->reg != arch->fp) {
        if (rule->reg != arch->sp || !frame || frame->sp_is_a_bound)
            return false;
        const uint64_t *values = frame->registers.values;
        offset = (int64_t)(values[arch->fp] - values[arch->sp] + (uint64_t)offset);
    }
    return saves_at(rule, arch->fp, offset) && saves_at(rule, arch->return_address, offset + 8);
}

enum chain_link chain_link_of(const struct arch *arch, const struct rule_op *rule, bool in_file,
                              const struct frame_state *frame) {
    bool in_call = !frame || !frame->interrupted;
    /* As within the copy, generated code is taken to keep frame pointers. */
    if (!rule)
        return in_call && !in_file ? LINK_TO_CALLER : LINK_BROKEN;
    if (has_record(arch, rule, frame) || (in_call && find_op(rule, RULE_OWN_RECORD)))
        return LINK_TO_CALLER;
    return find_op(rule, RULE_CALLERS_RECORD) ? LINK_SKIPS_CALLER : LINK_BROKEN;
}

#include "record/stack_bounds.h"

#include "unwind/unwind.h"

/* Returns how much of the copy ends with the word at `address`, or 0 if it does not have that. */
static uint64_t find_word(const struct sample *sample, uint64_t register_mask, uint64_t address,
                          uint64_t *ret) {
    if (!address || !sample->registers || sample->stack_bytes < sizeof(*ret))
        return 0;
    uint64_t offset = address + sample->below_bytes -
                      unwind_stack_pointer(unwind_arch_native(), register_mask, sample->registers);
    if (offset > sample->stack_bytes - sizeof(*ret))
        return 0;
    *ret = load_u64((const char *)sample->stack + offset, 0);
    return offset + sizeof(*ret);
}

void stack_bounds_note(struct stack_bounds *bounds, const struct sample *sample,
                       uint64_t register_mask, uint64_t address) {
    struct root *root = stack_bounds_root(bounds, sample->origin.tid);
    uint64_t word = 0;
    if (!find_word(sample, register_mask, address, &word))
        address = 0;
    if (root->address != address || root->word != word) {
        root->address = address;
        root->word = word;
    }
}

uint64_t stack_bounds_trim(const struct stack_bounds *bounds, const struct sample *sample,
                           uint64_t register_mask) {
    const struct root *root = stack_bounds_root(bounds, sample->origin.tid);
    uint64_t word, size_bytes = find_word(sample, register_mask, root->address, &word);
    return size_bytes && word == root->word ? size_bytes : sample->stack_bytes;
}

/* When the kernel's chain of frame pointers can be believed. For this folder.
 *
 * The kernel follows the frame pointer through all of a process's memory, and so reaches beyond the
 * copy and into other stacks. But it cannot know whether the register held a frame pointer at all.
 * A frame's record is two words: its caller's frame pointer, and the return address. */
#pragma once

#include "unwind/arch.h"

/* Finds where the chain leaves the copy, which must be at the record that `frame` points to.
 * `first_fp` is the sampled frame pointer. Returns the index of that record's address, or 0. */
size_t chain_join(const struct arch *arch, const struct unwind_input *input,
                  const struct stack_copy *stack, uint64_t first_fp,
                  const struct frame_state *frame);

enum chain_link {
    LINK_BROKEN,
    LINK_TO_CALLER,
    LINK_SKIPS_CALLER, /* the next address is in the caller's caller */
};

/* What the chain's next address is to a frame with this rule, or with none. `frame` is NULL for one
 * that the chain itself gave. */
enum chain_link chain_link_of(const struct arch *arch, const struct rule_op *rule, bool in_file,
                              const struct frame_state *frame);

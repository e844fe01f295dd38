/* How a session asks to be sampled. */
#pragma once

#include "kernel/events.h"

enum stack_mode {
    STACKS_DWARF,
    STACKS_FP,
    STACKS_NONE
};

struct sampling {
    uint32_t frequency_hz;
    enum stack_mode stacks;
    uint32_t stack_size_bytes; /* a multiple of 8 */
};

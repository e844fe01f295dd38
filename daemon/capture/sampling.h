/* How a session asks to be sampled. */
#pragma once

#include "kernel/events.h"

enum stack_mode {
    STACKS_DWARF,
    STACKS_FP,
    STACKS_NONE
};

/* What is copied by default. With this or more, BPF copies all of a stack whose end it knows. */
#define SAMPLING_STACK_BYTES 49152

struct sampling {
    uint32_t frequency_hz;
    enum stack_mode stacks;
    uint32_t stack_size_bytes; /* a multiple of 8 */
};

/* All sessions share the stacks of page faults. */
#define FAULT_SAMPLING ((struct sampling){0, STACKS_DWARF, SAMPLING_STACK_BYTES})

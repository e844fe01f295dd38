/* From what a session asks for to the kernel's attributes, and the size of ring that they need. */
#pragma once

#include "perf/events.h"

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

struct perf_event_attr sampling_attr(const struct sampling *sampling, const struct event *event);

/* For the stacks at which threads leave a CPU. */
struct perf_event_attr sampling_wait_attr(const struct sampling *sampling);

size_t sampling_ring_bytes(const struct sampling *sampling);

/* From what a session asks for to the kernel's attributes, and the size of ring that they need. */
#pragma once

#include "capture/stream_spec.h"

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

/* With `idle_cpus`, a CPU is sampled even while it runs no task. */
struct stream_spec sampling_spec(const struct sampling *sampling, const struct event *event,
                                 bool idle_cpus);

/* For the stacks at which threads leave a CPU. */
struct stream_spec sampling_wait_spec(const struct sampling *sampling);

/* Measures what a probe costs on this machine, by probing functions of perfd's own. That is ten
 * times as much on some virtual machines as on others. */
#pragma once

#include "capture/bpf/heap_program.h"

struct probe_costs {
    uint32_t emulated_ns, stepped_ns; /* see struct allocator_site */
    uint32_t return_ns;               /* that a uretprobe adds */
};

int probe_costs_measure(const struct heap_program *program, struct probe_costs *ret);

/* Tells the work of an idle CPU from its idling. Interrupts and softirqs run as whichever task they
 * interrupt, which on an idle CPU is the idle task, and only its call chain tells the two apart. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "kernel/record.h"

enum interrupt_work {
    WORK_INTERRUPT,
    WORK_SOFTIRQ,
    WORK_TIMER,
    WORK_DISK,
    WORK_NETWORK,
};

struct code_range {
    uint64_t start, end;
    enum interrupt_work work;
};

/* Where the kernel enters an interrupt or runs softirqs, and what those are most often for. */
struct interrupt_code {
    VEC(struct code_range) ranges;
};

/* Reads all of a file in the form of /proc/kallsyms. */
int interrupt_code_read(int kallsyms_fd, struct interrupt_code *ret, struct error *err);

bool interrupt_code_in_chain(const struct interrupt_code *code, const struct sample *sample);

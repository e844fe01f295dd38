/* Which task has a CPU now. The kernel tells that only in a sample, so this has it take one. */
#pragma once

#include "kernel/record.h"

/* Takes some tens of microseconds, and gives up after a few milliseconds. */
bool running_task_find(uint32_t cpu, struct record_origin *ret);

/* Chooses the interval between a process's samples of the heap, so that they stay within a budget.
 */
#pragma once

#include "base/clock.h"

/* Samples a second. */
#define HEAP_PROCESS_RATE 2000
#define HEAP_SESSION_RATE 4000

/* Returns the next power of two for the interval, given how many samples the present one gave in
 * `span_ns`, and how many of the session's processes had any. */
uint32_t sample_rate_next_shift(uint32_t shift, uint64_t samples, int64_t span_ns,
                                size_t busy_processes);

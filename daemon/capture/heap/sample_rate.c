#include "capture/heap/sample_rate.h"

#include <linux/types.h>

#include "capture/bpf/programs/heap_abi.h"

/* A longer interval may not help at once, as when each block is larger than it. So it grows by a
 * few steps at most, and shrinks by one. */
#define MOST_STEPS 4

uint32_t sample_rate_next_shift(uint32_t shift, uint64_t samples, int64_t span_ns,
                                size_t busy_processes) {
    double budget = MIN(HEAP_PROCESS_RATE, HEAP_SESSION_RATE / (double)MAX(busy_processes, 1));
    double rate = (double)samples * NS_PER_SEC / (double)MAX(span_ns, 1);
    if (2 * rate <= budget)
        return MAX(shift - 1, HEAP_LEAST_SHIFT);
    uint32_t steps = 0;
    while (steps < MOST_STEPS && rate > budget * (1 << steps))
        steps++;
    return MIN(shift + steps, HEAP_MOST_SHIFT);
}

#include "capture/sampling.h"

#include "base/clock.h"
#include "unwind/unwind.h"

/* A ring holds this much of a busy CPU's samples, within limits that rise for the highest rates. */
#define RING_MSEC 500
#define RING_MAX_BYTES (8 * MIB)
#define FAST_RING_MAX_BYTES (64 * MIB)
#define FAST_HZ 2000

/* A sample without its copy of the stack, with a long call chain. */
#define PLAIN_SAMPLE_BYTES 512

static struct perf_event_attr stacks_attr(const struct sampling *sampling) {
    struct perf_event_attr attr = {.sample_type = PERF_SAMPLE_IP};
    if (sampling->stacks != STACKS_NONE)
        attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
    if (sampling->stacks == STACKS_DWARF) {
        attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr.sample_regs_user = unwind_register_mask(unwind_arch_native());
        attr.sample_stack_user = sampling->stack_size_bytes;
    }
    return attr;
}

struct perf_event_attr sampling_attr(const struct sampling *sampling, const struct event *event) {
    struct perf_event_attr attr = stacks_attr(sampling);
    if (event->is_clock) {
        attr.sample_period = NS_PER_SEC / sampling->frequency_hz;
        attr.exclude_idle = true;
    } else {
        attr.freq = true;
        attr.sample_freq = sampling->frequency_hz;
        attr.sample_type |= PERF_SAMPLE_PERIOD;
    }
    return attr;
}

struct perf_event_attr sampling_wait_attr(const struct sampling *sampling) {
    struct perf_event_attr attr = stacks_attr(sampling);
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
    attr.sample_period = 1;
    return attr;
}

size_t sampling_ring_bytes(const struct sampling *sampling) {
    size_t sample_bytes =
        PLAIN_SAMPLE_BYTES + (sampling->stacks == STACKS_DWARF ? sampling->stack_size_bytes : 0);
    size_t wanted_bytes = sample_bytes * sampling->frequency_hz * RING_MSEC / 1000;
    return MIN(wanted_bytes,
               sampling->frequency_hz > FAST_HZ ? FAST_RING_MAX_BYTES : RING_MAX_BYTES);
}

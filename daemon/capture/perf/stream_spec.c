#include "capture/perf/stream_spec.h"

#include "capture/event_source.h"
#include "capture/perf/period_levels.h"
#include "capture/perf/rate_limit.h"
#include "capture/perf/timer_periods.h"
#include "kernel/chosen_pages.h"
#include "unwind/unwind.h"

#define TRACKING_RING_BYTES (512 * KIB)
#define SWITCHES_RING_BYTES (4 * MIB)
#define COUNTS_RING_BYTES (8 * MIB)

/* A ring holds this much of a busy CPU's samples, within limits that rise for the highest rates. */
#define RING_MSEC 500
#define RING_MAX_BYTES (8 * MIB)
#define FAST_RING_MAX_BYTES (64 * MIB)
#define FAST_HZ 2000

/* A software event can come a million times a second, so its ring is sized for a burst. */
#define BURST_RING_MAX_BYTES (32 * MIB)
#define BURST_SAMPLES 4096
#define LEAST_LEVEL_BUDGET 24

/* A program copies only the stack that is in use. Its ring holds two of the deepest. */
#define PROGRAM_SAMPLE_BYTES (8 * KIB)
#define PROGRAM_RING_MIN_BYTES MIB
#define PROGRAM_WAITS_RING_BYTES (4 * MIB)

#define FAULTS_RING_BYTES (8 * MIB)
#define PROGRAM_FAULTS_RING_BYTES (2 * MIB)

/* A sample without its copy of the stack, with a long call chain. */
#define PLAIN_SAMPLE_BYTES 512

struct stream_spec stream_tracking_spec(void) {
    return (struct stream_spec){
        .role = ROLE_TASKS,
        .ring_bytes = TRACKING_RING_BYTES,
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .config = PERF_COUNT_SW_DUMMY,
                 .sample_period = 1,
                 .task = true,
                 .comm = true,
                 .comm_exec = true,
                 .mmap = true,
                 .mmap2 = true,
                 .ksymbol = true},
    };
}

struct stream_spec stream_switches_spec(void) {
    return (struct stream_spec){
        .role = ROLE_SWITCHES,
        .ring_bytes = SWITCHES_RING_BYTES,
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .config = PERF_COUNT_SW_DUMMY,
                 .sample_period = 1,
                 .context_switch = true},
    };
}

struct stream_spec stream_counts_spec(const struct events *group) {
    struct stream_spec spec = {
        .role = ROLE_COUNTS,
        .attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .ring_bytes = COUNTS_RING_BYTES,
        .led_by_second = vec_last(&group->all)->slots_config != 0,
    };
    if (group->all.items[0].class != EVENT_PACKAGE) {
        spec.attr.sample_period = 1;
        spec.attr.sample_type = PERF_SAMPLE_READ;
        spec.attr.context_switch = true;
    }
    return spec;
}

static struct perf_event_attr stacks_attr(const struct sampling *sampling) {
    struct perf_event_attr attr = {.sample_type = PERF_SAMPLE_IP};
    if (sampling->stacks != STACKS_NONE)
        attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
    if (sampling->stacks == STACKS_DWARF) {
        attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr.sample_regs_user = unwind_register_mask(unwind_arch_native());
        attr.sample_stack_user = sampling->stack_size_bytes;
    } else if (sampling->stacks == STACKS_FP) {
        attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr.sample_regs_user = unwind_frame_register_mask(unwind_arch_native());
        attr.sample_stack_user = UNWIND_FRAME_STACK_BYTES;
    }
    return attr;
}

static size_t sample_bytes(const struct perf_event_attr *attr) {
    return PLAIN_SAMPLE_BYTES + attr->sample_stack_user;
}

static size_t ring_bytes(const struct perf_event_attr *attr, uint64_t frequency_hz) {
    return MIN(sample_bytes(attr) * frequency_hz * RING_MSEC / 1000,
               frequency_hz > FAST_HZ ? FAST_RING_MAX_BYTES : RING_MAX_BYTES);
}

/* These tracepoints add nanoseconds to their count, and not 1. */
static bool counts_time(const struct event *event) {
    return after_prefix(event->name, "sched:sched_stat_");
}

static void use_levels(struct stream_spec *spec, uint32_t frequency_hz) {
    size_t round_bytes = sample_bytes(&spec->attr) * SPEC_MAX_PERIODS;
    size_t budget = MIN(frequency_hz / TICKS_PER_SEC, BURST_RING_MAX_BYTES / round_bytes);
    spec->periods = level_periods((uint32_t)MAX(budget, LEAST_LEVEL_BUDGET));
    spec->attr.sample_period = spec->periods.all[0];
    spec->attr.sample_type |= PERF_SAMPLE_READ;
    spec->ring_bytes = round_bytes * spec->periods.budget;
}

/* PERF_SAMPLE_PERIOD is asked for only in frequency mode: with a fixed period, it makes the kernel
 * sample every occurrence of a software event. */
struct stream_spec stream_sampling_spec(const struct sampling *sampling, const struct event *event,
                                        bool idle_cpus) {
    uint32_t frequency_hz = event->frequency_hz ?: sampling->frequency_hz;
    struct stream_spec spec = {.role = ROLE_SAMPLES, .attr = stacks_attr(sampling)};
    if (idle_cpus && sampling->stacks == STACKS_NONE) {
        spec.attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
        spec.attr.exclude_callchain_user = spec.drops_chains = true;
    }
    if (event->is_clock) {
        spec.attr.sample_period = event->period ?: NS_PER_SEC / frequency_hz;
        spec.attr.exclude_idle = !idle_cpus;
        spec.periods = timer_periods(spec.attr.sample_period);
        spec.ring_bytes = ring_bytes(&spec.attr, NS_PER_SEC / spec.attr.sample_period);
    } else if (event->period) {
        spec.attr.sample_period = event->period;
        spec.ring_bytes = MIN(sample_bytes(&spec.attr) * BURST_SAMPLES, BURST_RING_MAX_BYTES);
    } else if (event->class == EVENT_SOFTWARE && !counts_time(event)) {
        use_levels(&spec, frequency_hz);
    } else {
        spec.attr.freq = true;
        spec.attr.sample_freq = frequency_hz;
        spec.attr.sample_type |= PERF_SAMPLE_PERIOD;
        spec.ring_bytes = ring_bytes(&spec.attr, frequency_hz);
    }
    return spec;
}

struct stream_spec stream_waits_spec(const struct sampling *sampling) {
    struct stream_spec spec = {.role = ROLE_WAIT_STACKS, .attr = stacks_attr(sampling)};
    spec.attr.type = PERF_TYPE_SOFTWARE;
    spec.attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
    spec.attr.sample_period = 1;
    spec.ring_bytes = ring_bytes(&spec.attr, RATE_LIMIT_CPU_STACKS_PER_SEC);
    return spec;
}

struct stream_spec stream_faults_spec(void) {
    struct stream_spec spec = {stacks_attr(&FAULT_SAMPLING), .ring_bytes = FAULTS_RING_BYTES,
                               .role = ROLE_FAULTS};
    spec.attr.type = PERF_TYPE_SOFTWARE;
    spec.attr.config = PERF_COUNT_SW_PAGE_FAULTS_MIN;
    spec.attr.sample_period = PAGES_PER_GROUP;
    spec.attr.sample_type |= PERF_SAMPLE_ADDR;
    return spec;
}

static struct stream_spec for_program(struct stream_spec spec, size_t size_bytes) {
    spec.attr.sample_type = PERF_SAMPLE_RAW;
    spec.attr.sample_regs_user = spec.attr.sample_stack_user = 0;
    spec.attr.exclude_callchain_user = false;
    spec.attr.read_format = PERF_FORMAT_GROUP; /* for the losses of the event that it writes to */
    spec.ring_bytes = MAX(size_bytes, PROGRAM_RING_MIN_BYTES);
    return spec;
}

struct stream_spec stream_program_sampling_spec(const struct sampling *sampling,
                                                const struct event *event, bool idle_cpus) {
    struct stream_spec spec = stream_sampling_spec(sampling, event, idle_cpus);
    size_t size_bytes = spec.ring_bytes;
    if (sampling->stacks == STACKS_DWARF)
        size_bytes = size_bytes / sample_bytes(&spec.attr) * PROGRAM_SAMPLE_BYTES;
    spec.sampling = (struct sampling){0, sampling->stacks, sampling->stack_size_bytes};
    spec.takes_idle = idle_cpus;
    spec.program_wakes = event->is_clock;
    spec.budget = spec.periods.budget;
    if (spec.budget) {
        spec.periods = (struct periods){};
        spec.attr.sample_period = 1;
    }
    return for_program(spec, size_bytes);
}

struct stream_spec stream_program_waits_spec(void) {
    struct stream_spec spec = {
        .role = ROLE_WAITS,
        .attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .sample_period = 1},
    };
    return for_program(spec, PROGRAM_WAITS_RING_BYTES);
}

struct stream_spec stream_program_faults_spec(void) {
    struct stream_spec spec = stream_faults_spec();
    spec.attr.sample_period = 1;
    spec.sampling = FAULT_SAMPLING;
    return for_program(spec, PROGRAM_FAULTS_RING_BYTES);
}

struct stream_spec stream_program_heap_spec(void) {
    struct stream_spec spec = stream_program_waits_spec();
    spec.role = ROLE_HEAP;
    return spec;
}

struct stream_spec stream_program_counters_spec(void) {
    return (struct stream_spec){.role = ROLE_COUNTERS};
}

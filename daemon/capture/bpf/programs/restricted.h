/* Limits on what a task may take of the rings and maps that all sessions share, if only ordinary
 * users' sessions cover it. docs/bpf.md lists them. */
#pragma once

#include "threads.h"

/* On each CPU, a lane's records of wall time are spaced by the first two, and may be ahead of that
 * by the third. */
#define RESTRICTED_RECORD_NS 250000
#define RESTRICTED_STACK_BYTE_NS 250
#define RESTRICTED_BURST_NS 500000000

/* On each CPU in an interval. The maps have twice as many. */
#define RESTRICTED_CELLS 4096

static __always_inline bool is_restricted(lane_mask lanes) {
    return !(lanes & ~settings.restricted);
}

static __always_inline struct stack_limits limits_for(lane_mask lanes, struct stack_limits limits) {
    if (is_restricted(lanes))
        limits.bounded_bytes = MIN(limits.bounded_bytes, RESTRICTED_SPAN_BYTES);
    return limits;
}

/* That of the lowest lane, whose bit the product turns into a number of its own. */
static __always_inline __u64 *due_ns_of(struct cpu *cpu, lane_mask lanes) {
    __u64 index = (lanes & -lanes) * 0x17 >> 5;
    OPAQUE(index);
    return &cpu->due_ns[index % LANES];
}

/* Whether a record of wall time may be written for a member of these lanes. */
static __always_inline bool may_write(struct cpu *cpu, lane_mask lanes, __u64 now_ns) {
    if (!cpu || !is_restricted(lanes))
        return true;
    __u64 *due_ns = due_ns_of(cpu, lanes);
    if (*due_ns > now_ns + RESTRICTED_BURST_NS)
        return false;
    *due_ns = MAX(*due_ns, now_ns) + RESTRICTED_RECORD_NS;
    return true;
}

static __always_inline void charge_stack(struct cpu *cpu, lane_mask lanes, __u64 size_bytes) {
    if (cpu && lanes && is_restricted(lanes))
        *due_ns_of(cpu, lanes) += MIN(size_bytes, RESTRICTED_SPAN_BYTES) * RESTRICTED_STACK_BYTE_NS;
}

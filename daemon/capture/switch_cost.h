/* Measures a context switch on this host, as it is now, by two threads that take turns on one CPU.
 * It takes a few milliseconds. */
#pragma once

#include <stdint.h>

/* What a session's wall time and counts add to one. */
struct switch_cost {
    int64_t member_ns, other_ns; /* between two of its threads, and between two others */
    int64_t rate;                /* the host's switches a second; 0 if nothing was measured */
};

/* A CPU's speed changes with its neighbours' load by more than the cost, so each time comes with
 * that of a fixed piece of the kernel's work at the same moment. */
struct switch_time {
    double switch_ns, reference_ns; /* 0 if the host is too busy to tell */
};

struct switch_time switch_time_measure(void);
int64_t switch_time_added_ns(struct switch_time before, struct switch_time after);

/* On average since the host booted. */
int64_t host_switch_rate(void);

/* How much probes slow a process, and when they are to come off. It has no clock of its own.
 *
 * The slowdown is the time in the probes over the process's other CPU time. A process that keeps
 * less than one CPU busy is measured against all the time in which it could have run. */
#pragma once

#include "base/clock.h"

/* The greatest that is told apart: the probes then take nearly all of the time. */
#define SLOWDOWN_MAX 100.0

/* A process may exceed its limit by as much as that allows in this time, as when it starts. */
#define SLOWDOWN_BURST_NS NS_PER_SEC

/* Running totals of one process. */
struct probe_usage {
    int64_t time_ns;
    int64_t cpu_ns, probe_ns; /* the second is a part of the first */
    uint64_t calls;
    int64_t queued_ns; /* in which its threads waited for a CPU */
};

/* As a ratio: 0.1 makes the work take a tenth longer. */
double slowdown_between(struct probe_usage earlier, struct probe_usage later);

/* Set `last` when the probes go on. */
struct slowdown_guard {
    struct probe_usage last;
    double excess_ns;
};

/* Takes the next reading, and returns whether the probes are to come off. */
bool slowdown_exceeds(struct slowdown_guard *guard, struct probe_usage usage, double limit);

#include "heap/slowdown.h"

static double own_ns(struct probe_usage earlier, struct probe_usage later) {
    double probe_ns = (double)(later.probe_ns - earlier.probe_ns);
    int64_t free_ns = later.time_ns - earlier.time_ns - (later.queued_ns - earlier.queued_ns);
    double all_ns = (double)MAX(later.cpu_ns - earlier.cpu_ns, free_ns);
    return MAX(all_ns - probe_ns, probe_ns / SLOWDOWN_MAX);
}

double slowdown_between(struct probe_usage earlier, struct probe_usage later) {
    int64_t probe_ns = later.probe_ns - earlier.probe_ns;
    return probe_ns > 0 ? (double)probe_ns / own_ns(earlier, later) : 0;
}

bool slowdown_exceeds(struct slowdown_guard *guard, struct probe_usage usage, double limit) {
    double added_ns =
        (double)(usage.probe_ns - guard->last.probe_ns) - limit * own_ns(guard->last, usage);
    guard->excess_ns = MAX(guard->excess_ns + added_ns, 0);
    guard->last = usage;
    return guard->excess_ns > limit * SLOWDOWN_BURST_NS;
}

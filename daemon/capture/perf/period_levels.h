/* Samples a software event or a tracepoint without bias, whether it is rare or comes in bursts.
 *
 * The kernel's frequency mode lengthens the period during a burst, so the end of every burst goes
 * unsampled and is charged to whatever comes next. A fixed period has no such bias, but none suits
 * both ten events a second and a million. So each CPU samples the event at several fixed periods at
 * once: its levels. All but the coarsest have a budget of samples, after which the kernel turns
 * them off until the next refill.
 *
 * A sample stands for as many events as its level's period, from its own on. It is used unless a
 * finer level's sample already stands for its event. So the first events after a refill are all
 * sampled, later ones ever more sparsely, and each is expected to be counted exactly once. */
#pragma once

#include "capture/perf/stream_spec.h"

/* The coarsest comes first. `budget` is the samples of the finest between two refills. */
struct periods level_periods(uint32_t budget);

/* One CPU's. All zeroes is the state on opening. */
struct period_levels {
    struct period_level {
        uint64_t count;          /* of the events that it has met, as last read */
        uint64_t refilled_count; /* the same, at the last refill */
        uint64_t granted;        /* samples, in all */
        uint64_t sampled;        /* the number of its last sample that was met in the ring */
        uint64_t covered;        /* how many of all the events that one reaches */
    } all[SPEC_MAX_PERIODS];
    uint32_t refills;
};

/* `counts` are those of the levels, from a sample or from reading the group. */
void levels_note_counts(struct period_levels *levels, const struct periods *periods,
                        const uint64_t *counts);

/* Takes the counts in each sample of the CPU, in order and whoever's it is. Returns the number of
 * events that it stands for, or 0 if it is not to be used. */
uint64_t levels_weigh(struct period_levels *levels, const struct periods *periods,
                      const uint64_t *counts);

/* Says how many more samples to grant each level, by PERF_EVENT_IOC_REFRESH; 0 for none. */
void levels_refill(struct period_levels *levels, const struct periods *periods,
                   uint32_t ret_grants[SPEC_MAX_PERIODS]);

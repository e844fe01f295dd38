/* Chooses how many context switches of a CPU go by for each one whose stack is copied, so that the
 * copying stays within a budget. The kernel's own frequency mode is no use here: before Linux 6.12
 * it never returns to every switch after a burst. */
#pragma once

#include <stdint.h>

#define RATE_LIMIT_CPU_STACKS_PER_SEC 500

/* All zeroes stands for a period of 1. */
struct rate_limit {
    uint64_t period;
    uint64_t samples; /* for the owner to count, since the last review */
    int64_t reviewed_ns;
};

/* Returns the period to set, or 0 if it stays. */
uint64_t rate_limit_review(struct rate_limit *rate_limit, uint64_t stacks_per_sec, int64_t time_ns);

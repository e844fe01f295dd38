/* Finds the spans of a series that are busier than the time on both sides of them, or less busy, by
 * more than chance explains. A span may have any length, and may lie within a longer peak. */
#pragma once

#include "base/vec.h"

/* One of the equal steps into which a window is cut. */
struct step {
    uint64_t samples, total;
    int64_t recorded_usec;
    bool is_partial; /* some of its samples are missing, so it is no measure of its neighbours */
};

/* Indexes of steps. The peak is from `start` up to `end`, and was compared with the steps from
 * `before` up to its start and from its end up to `after`. */
struct peak_span {
    size_t before, start, end, after;
    double score; /* in standard deviations */
};

struct peak_spans {
    VEC(struct peak_span) all; /* in order of their starts */
};

/* The `most` that stand out furthest, of those whose rate is over `least_ratio` times that of each
 * flank. With a ratio below 1 they are dips, whose rate is under that. */
struct peak_spans peaks_find(const struct step *steps, size_t count, double least_ratio,
                             size_t most);

/* The sums of the steps from `start` up to `end`. */
struct step steps_sum(const struct step *steps, size_t start, size_t end);

/* The sums of the steps that a peak was compared with. */
struct step steps_sum_flanks(const struct step *steps, const struct peak_span *peak);

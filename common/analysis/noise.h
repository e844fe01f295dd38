/* Whether two sampled amounts differ by more than sampling would make them.
 *
 * Samples are taken as Poisson counts, which vary at least as much as those of a timer do. If
 * nothing has changed, each falls on one side or the other with a chance that is known, and the
 * evidence against that is the likelihood-ratio statistic, with a continuity correction. */
#pragma once

#include "base/macro.h"

/* All zeroes, but for `worth`, is one that has been told of no test. */
struct noise {
    double worth[2]; /* what one sample adds to each side's amount; above zero */
    size_t tests;
};

double noise_evidence(const struct noise *noise, const double amounts[2]);

/* Tells of a pair that will be judged. Those with too few samples ever to stand out are not held
 * against the others. */
void noise_add_test(struct noise *noise, const double amounts[2]);

/* The evidence that any of the tests will pass by chance in one comparison out of 200. */
double noise_limit(const struct noise *noise);

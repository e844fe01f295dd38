#include "capture/perf/timer_periods.h"

#include <math.h>

#include "base/clock.h"

/* The slower timer takes this part of the samples. A smaller one would keep the faster near the
 * mean period; a larger one makes the times of samples less regular, and so larger to store. */
#define LEAST_SHARE 0.15
#define MOST_SHARE 0.25

#define CANDIDATES 128
#define HARMONICS 512

/* In proportion to the most samples by which a timer can misjudge work of period `work_ns`, by the
 * Erdos-Turan bound: the phase at which they meet advances by their ratio, and each multiple of
 * that ratio that is nearly whole makes the phases bunch. */
static double aliasing(double timer_ns, double work_ns) {
    double ratio = fmax(timer_ns / work_ns, work_ns / timer_ns), sum = 0;
    for (int n = 1; n <= HARMONICS; n++)
        sum += 1 / (n * fmax(fabs(n * ratio - rint(n * ratio)), 1e-9));
    return sum;
}

static double worst_aliasing(const struct periods *periods, uint64_t period_ns) {
    /* The mean period; the usual ticks of the scheduler and of screens; what programs ask for. */
    const double works_ns[] = {(double)period_ns, 1e6, 4e6, 1e9 / 60, 1e7, 1e8, 1e9, 5e9, 1e10};
    double worst = 0;
    for (size_t i = 0; i < ARRAY_LEN(works_ns); i++)
        worst = fmax(worst, aliasing((double)periods->all[0], works_ns[i]) +
                                aliasing((double)periods->all[1], works_ns[i]));
    return worst;
}

struct periods timer_periods(uint64_t period_ns) {
    struct periods best = {};
    double least = INFINITY;
    for (int i = 1; i <= CANDIDATES; i++) {
        /* Multiples of the golden ratio are evenly spread, and never simple fractions. */
        double share = LEAST_SHARE + (MOST_SHARE - LEAST_SHARE) * fmod(i * (sqrt(5) - 1) / 2, 1);
        double faster_ns = rint((double)period_ns / (1 - share));
        double slower_ns = rint(1 / (1 / (double)period_ns - 1 / faster_ns));
        struct periods candidate = {{(uint64_t)faster_ns, (uint64_t)slower_ns}, 2};
        double worst = worst_aliasing(&candidate, period_ns);
        if (worst < least) {
            least = worst;
            best = candidate;
        }
    }
    return best;
}

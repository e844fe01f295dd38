#include "capture/perf/rate_limit.h"

#include "base/cleanup.h"
#include "base/clock.h"

#define REVIEW_NS (200 * NS_PER_MSEC)
#define MAX_PERIOD 10000

static bool is_odd_prime(uint64_t number) {
    for (uint64_t divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return false;
    return number > 2;
}

uint64_t rate_limit_review(struct rate_limit *rate_limit, uint64_t stacks_per_sec,
                           int64_t time_ns) {
    int64_t elapsed_ns = time_ns - rate_limit->reviewed_ns;
    uint64_t allowed = stacks_per_sec * REVIEW_NS / NS_PER_SEC;
    if (elapsed_ns <= 0 || (elapsed_ns < REVIEW_NS && rate_limit->samples < 2 * allowed))
        return 0;
    uint64_t before = MAX(rate_limit->period, 1), switches = TAKE(rate_limit->samples, 0) * before;
    uint64_t period = 1 + switches * (NS_PER_SEC / stacks_per_sec) / (uint64_t)elapsed_ns;
    period = MIN(period, MAX_PERIOD);

    /* Threads often run in a cycle, and a period that shared a factor with its length would
     * always meet the same ones. So it is a prime, and not the same one twice. */
    while (period > 1 && (!is_odd_prime(period) || period == before))
        period++;
    rate_limit->reviewed_ns = time_ns;
    rate_limit->period = period;
    return period == before ? 0 : period;
}

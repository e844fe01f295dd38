#include "analysis/noise.h"

#include <math.h>

#define FALSE_ALARM_CHANCE 0.005
#define LIMIT_OF_ONE_TEST 7.879

static double term(double count, double expected) {
    return count > 0 ? count * log(count / expected) : 0;
}

double noise_evidence(const struct noise *noise, const double amounts[2]) {
    double after = amounts[1] / noise->worth[1], all = amounts[0] / noise->worth[0] + after;
    double expected = all * noise->worth[0] / (noise->worth[0] + noise->worth[1]);
    if (fabs(after - expected) <= 0.5)
        return 0;
    after -= copysign(0.5, after - expected);
    return 2 * (term(after, expected) + term(all - after, all - expected));
}

void noise_add_test(struct noise *noise, const double amounts[2]) {
    double all = amounts[0] / noise->worth[0] + amounts[1] / noise->worth[1];
    noise->tests +=
        noise_evidence(noise, (double[]){all * noise->worth[0], 0}) > LIMIT_OF_ONE_TEST ||
        noise_evidence(noise, (double[]){0, all * noise->worth[1]}) > LIMIT_OF_ONE_TEST;
}

/* By chance the evidence is the square of a standard normal variable. */
double noise_limit(const struct noise *noise) {
    double chance = FALSE_ALARM_CHANCE / (double)MAX(noise->tests, 1), low = 0, high = 100;
    while (high - low > 1e-6) {
        double middle = (low + high) / 2;
        *(erfc(sqrt(middle / 2)) > chance ? &low : &high) = middle;
    }
    return high;
}

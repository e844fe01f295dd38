/* Spends its time in calls that are inlined two deep. Each line of input is a number of
 * milliseconds. Tests build it with several compilers, and as C++, where the names are mangled. */
#include "workload.h"

#ifdef __cplusplus
#define INLINED inline __attribute__((always_inline))
#else
#define INLINED static inline __attribute__((always_inline))
#endif

static volatile uint64_t sink;

/* Its own division gives it a large share of the samples on any processor. */
INLINED uint64_t stir(uint64_t value) {
    value ^= UINT64_MAX / (value | 1);
    value ^= value >> 29;
    return value * sink + 1;
}

INLINED uint64_t blend(uint64_t value) {
    for (int i = 0; i < 100000; i++) {
        value = stir(value);
        sink = stir(value + 3) / (value | 1);
    }
    return value;
}

static DISTINCT void churn(int64_t cpu_ns) {
    for (int64_t end_ns = thread_cpu_ns() + cpu_ns; thread_cpu_ns() < end_ns;)
        sink = blend(sink);
}

INLINED void serve(const char *line) {
    churn(strtol(line, NULL, 10) * MSEC);
    reply(0);
}

int main(void) {
    announce_ready();
    for (char line[32]; read_line(line, sizeof(line));)
        serve(line);
    return 0;
}

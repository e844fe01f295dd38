/* Pairs of functions with identical code, for a linker to fold. Each line of input is a command and
 * a number of milliseconds. Tests build it as C and as C++. */
#include "workload.h"

static volatile int64_t sink;

static inline __attribute__((always_inline)) void count_apples(int64_t cpu_ns) {
    sink = spin(cpu_ns);
}

static inline __attribute__((always_inline)) void count_pears(int64_t cpu_ns) {
    sink = spin(cpu_ns);
}

static DISTINCT void peel_apples(int64_t cpu_ns) {
    count_apples(cpu_ns);
}

static DISTINCT void peel_pears(int64_t cpu_ns) {
    count_pears(cpu_ns);
}

#ifdef __cplusplus
extern "C" {
#endif
void sell_apples(int64_t cpu_ns), sell_pears(int64_t cpu_ns), rest(int64_t cpu_ns);

/* Aliases, by the conventions of C libraries. */
void __libc_rest(int64_t cpu_ns) __attribute__((alias("rest"))); // NOLINT(*-reserved-*,cert-dcl*)
void doze(int64_t cpu_ns) __attribute__((weak, alias("rest")));
#ifdef __cplusplus
}
#endif

DISTINCT void sell_apples(int64_t cpu_ns) {
    peel_apples(cpu_ns);
    sink = 1;
}

DISTINCT void sell_pears(int64_t cpu_ns) {
    peel_pears(cpu_ns);
    sink = 1;
}

DISTINCT void rest(int64_t cpu_ns) {
#ifdef __cplusplus
    /* Its constructor has two symbols. */
    struct Nap {
        DISTINCT explicit Nap(int64_t length_ns) {
            sink = spin(length_ns) + 2;
        }
    } nap(cpu_ns);
#else
    sink = spin(cpu_ns) + 2;
#endif
    sink = 3;
}

static void (*volatile by_pointer)(int64_t) = sell_pears;

int main(void) {
    announce_ready();
    for (char line[32]; read_line(line, sizeof(line));) {
        int64_t cpu_ns = strtol(strchrnul(line, ' '), NULL, 10) * MSEC;
        /* Each branch ends differently, so that the compiler keeps the calls apart. */
        if (line[0] == 'a') {
            sell_apples(cpu_ns);
            sink = 4;
        } else if (line[0] == 'p') {
            sell_pears(cpu_ns);
            sink = 5;
        } else if (line[0] == 'i') {
            by_pointer(cpu_ns);
            sink = 6;
        } else {
            rest(cpu_ns);
        }
        reply(0);
    }
    return 0;
}

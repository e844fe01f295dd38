/* Work that repeats at fixed instants, and page faults that come in bursts. Each command is
 * answered with what the functions really used, as a JSON object.
 *
 *   cycle PERIOD_NS SHARE_PERCENT COUNT   in each period, five functions work in turn for that
 * share of it in all, starting at multiples of the period bursts PAGES COUNT                    one
 * function touches PAGES pages, another a twentieth as many, and then both rest */
#include <sys/resource.h>

#include "workload.h"

#define PHASES 5

static void sleep_until(int64_t time_ns) {
    struct timespec until = {time_ns / (1000 * MSEC), time_ns % (1000 * MSEC)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

#define DEFINE_PHASE(name)                                                                         \
    static DISTINCT int64_t name(int64_t until_ns) {                                               \
        int64_t start_ns = thread_cpu_ns();                                                        \
        while (now_ns() < until_ns)                                                                \
            continue;                                                                              \
        return thread_cpu_ns() - start_ns;                                                         \
    }

DEFINE_PHASE(phase_0)
DEFINE_PHASE(phase_1)
DEFINE_PHASE(phase_2)
DEFINE_PHASE(phase_3)
DEFINE_PHASE(phase_4)

static void cycle(int64_t period_ns, int64_t percent, int64_t count) {
    int64_t (*const phases[PHASES])(int64_t) = {phase_0, phase_1, phase_2, phase_3, phase_4};
    int64_t spent_ns[PHASES] = {}, start_ns = (now_ns() / period_ns + 1) * period_ns;
    for (; count > 0; count--, start_ns += period_ns) {
        sleep_until(start_ns);
        for (int i = 0; i < PHASES; i++)
            spent_ns[i] += phases[i](start_ns + period_ns * percent / 100 * (i + 1) / PHASES);
    }
    for (int i = 0; i < PHASES; i++)
        dprintf(STDOUT_FILENO, "%s\"phase_%d\": %" PRId64, i ? ", " : "{", i, spent_ns[i]);
    dprintf(STDOUT_FILENO, "}\n");
}

static long faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

#define DEFINE_TOUCHER(name)                                                                       \
    static DISTINCT long name(size_t pages) {                                                      \
        size_t page_bytes = (size_t)getpagesize();                                                 \
        char *memory = mmap(NULL, pages * page_bytes, PROT_READ | PROT_WRITE,                      \
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);                                   \
        if (memory == MAP_FAILED)                                                                  \
            err(EXIT_FAILURE, "mmap");                                                             \
        madvise(memory, pages *page_bytes, MADV_NOHUGEPAGE);                                       \
        long before = faults();                                                                    \
        for (size_t i = 0; i < pages; i++)                                                         \
            ((volatile char *)memory)[i * page_bytes] = 1;                                         \
        long taken = faults() - before;                                                            \
        munmap(memory, pages *page_bytes);                                                         \
        return taken;                                                                              \
    }

DEFINE_TOUCHER(touch_many)
DEFINE_TOUCHER(touch_few)

static void bursts(size_t pages, int64_t count) {
    long many = 0, few = 0;
    for (; count > 0; count--) {
        many += touch_many(pages);
        few += touch_few(pages / 20);
        sleep_until(now_ns() + 60 * MSEC);
    }
    dprintf(STDOUT_FILENO, "{\"touch_many\": %ld, \"touch_few\": %ld}\n", many, few);
}

int main(void) {
    announce_ready();
    for (char line[128]; read_line(line, sizeof(line));) {
        char *rest = line;
        const char *command = strsep(&rest, " ");
        int64_t numbers[3] = {};
        for (int i = 0; rest && i < 3; i++)
            numbers[i] = strtoll(strsep(&rest, " "), NULL, 10);
        if (numbers[0] <= 0)
            return 2;
        if (strcmp(command, "cycle") == 0)
            cycle(numbers[0], numbers[1], numbers[2]);
        else
            bursts((size_t)numbers[0], numbers[1]);
    }
    return 0;
}

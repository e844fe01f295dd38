/* Overloads its CPUs. "THREADS MSEC" keeps that many threads runnable for that long, and answers
 * with the CPU time that they used. */
#include "workload.h"

struct crowd {
    pthread_barrier_t start;
    int64_t until_ns;
    _Atomic int64_t cpu_ns;
};

static DISTINCT void *jostle(void *argument) {
    struct crowd *crowd = argument;
    pthread_barrier_wait(&crowd->start);
    while (now_ns() < crowd->until_ns)
        for (int i = 0; i < 20000; i++)
            __asm__ volatile("");
    crowd->cpu_ns += thread_cpu_ns();
    return NULL;
}

int main(void) {
    announce_ready();
    char line[64], *rest;
    while (read_line(line, sizeof(line))) {
        unsigned count = (unsigned)strtoul(line, &rest, 10);
        static pthread_t threads[10000];
        if (count > sizeof(threads) / sizeof(*threads))
            errx(EXIT_FAILURE, "too many threads");
        struct crowd crowd = {};
        pthread_barrier_init(&crowd.start, NULL, count + 1);
        for (unsigned i = 0; i < count; i++)
            threads[i] = start_thread(jostle, &crowd);
        crowd.until_ns = now_ns() + strtoll(rest, NULL, 10) * MSEC;
        pthread_barrier_wait(&crowd.start);
        for (unsigned i = 0; i < count; i++)
            pthread_join(threads[i], NULL);
        reply(crowd.cpu_ns);
    }
    return EXIT_SUCCESS;
}

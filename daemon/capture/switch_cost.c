#include "capture/switch_cost.h"

#include <linux/futex.h>
#include <math.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/pool.h"

/* The fastest round is the one that nothing disturbed. */
#define ROUNDS 96
#define TURNS 16
#define REFERENCE_CALLS 64
#define TIMEOUT_NS (100 * NS_PER_MSEC)

struct pair {
    sem_t turns[2];
    int cpu;
    atomic_bool has_ended;
    struct switch_time least;
};

static void bind_to(int cpu) {
    cpu_set_t *cpus = CPU_ALLOC(cpu + 1);
    if (!cpus)
        return;
    CPU_ZERO_S(CPU_ALLOC_SIZE(cpu + 1), cpus);
    CPU_SET_S(cpu, CPU_ALLOC_SIZE(cpu + 1), cpus);
    sched_setaffinity(0, CPU_ALLOC_SIZE(cpu + 1), cpus);
    CPU_FREE(cpus);
}

/* With this policy a wake-up does not preempt the waker, so each turn is exactly one switch. */
static void settle_down(const struct pair *pair) {
    bind_to(pair->cpu);
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){});
}

static void *follow(void *argument) {
    struct pair *pair = argument;
    settle_down(pair);
    while (sem_wait(&pair->turns[1]) == 0 && !pair->has_ended)
        sem_post(&pair->turns[0]);
    return NULL;
}

static void *lead(void *argument) {
    struct pair *pair = argument;
    settle_down(pair);
    int64_t deadline_ns = monotonic_ns() + TIMEOUT_NS;
    struct switch_time least = {INFINITY, INFINITY};
    for (int round = 0; round < ROUNDS; round++) {
        int64_t start_ns = monotonic_ns();
        for (int turn = 0; turn < TURNS; turn++) {
            if (monotonic_ns() > deadline_ns)
                return NULL;
            sem_post(&pair->turns[1]);
            sem_wait(&pair->turns[0]);
        }
        int64_t middle_ns = monotonic_ns();
        for (int call = 0; call < REFERENCE_CALLS; call++)
            syscall(SYS_futex, &call, FUTEX_WAKE_PRIVATE, 1);
        double switch_ns = (double)(middle_ns - start_ns) / (2 * TURNS);
        least.switch_ns = fmin(least.switch_ns, switch_ns);
        least.reference_ns = fmin(least.reference_ns, (double)MAX(monotonic_ns() - middle_ns, 1));
    }
    pair->least = least;
    return NULL;
}

struct switch_time switch_time_measure(void) {
    struct pair pair = {.cpu = MAX(sched_getcpu(), 0)};
    sem_init(&pair.turns[0], false, 0);
    sem_init(&pair.turns[1], false, 0);
    pthread_t leader, follower;
    if (thread_start(&follower, "perfd-switch", follow, &pair) < 0)
        return (struct switch_time){};
    if (thread_start(&leader, "perfd-switch", lead, &pair) >= 0)
        pthread_join(leader, NULL);
    pair.has_ended = true;
    sem_post(&pair.turns[1]);
    pthread_join(follower, NULL);
    return pair.least;
}

int64_t switch_time_added_ns(struct switch_time before, struct switch_time after) {
    double plain_ns = before.switch_ns * after.reference_ns / before.reference_ns;
    return MAX((int64_t)(after.switch_ns - plain_ns), 0);
}

int64_t host_switch_rate(void) {
    AUTO(buffer_free) struct buffer text = {};
    const char *line = file_read(AT_FDCWD, "/proc/stat", 16 * MIB, &text) >= 0
                           ? strstr(buffer_text(&text), "\nctxt ")
                           : NULL;
    int64_t switches = line ? strtoll(line + strlen("\nctxt "), NULL, 10) : 0;
    return MAX(switches / MAX(monotonic_ns() / NS_PER_SEC, 1), 1);
}

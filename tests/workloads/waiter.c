/* Waits in known places for times that it measures itself.
 *
 * "rounds N USEC" goes N times through a sleep, a lock wait and a pipe wait, of about 1, 2 and 3
 * times USEC. "hang" starts a thread that sleeps for good, and "compete MSEC" two that want the
 * same CPU. In "turns N LOOPS" two threads on one CPU switch N times, with some work between. Each
 * answers with JSON. */
#include <sched.h>
#include <semaphore.h>

#include "workload.h"

struct rounds {
    int64_t count, unit_usec;
    pthread_mutex_t lock;
    sem_t wanted, held;
    int pipe[2];
};

static DISTINCT void take_a_nap(struct rounds *rounds) {
    usleep((useconds_t)rounds->unit_usec);
}

static DISTINCT void wait_for_lock(struct rounds *rounds) {
    pthread_mutex_lock(&rounds->lock);
    pthread_mutex_unlock(&rounds->lock);
}

static DISTINCT void wait_for_pipe(struct rounds *rounds) {
    char byte;
    if (read(rounds->pipe[0], &byte, 1) != 1)
        err(EXIT_FAILURE, "read");
}

static DISTINCT void *delay(void *argument) {
    struct rounds *rounds = argument;
    for (int64_t i = 0; i < rounds->count; i++) {
        sem_wait(&rounds->wanted);
        pthread_mutex_lock(&rounds->lock);
        sem_post(&rounds->held);
        usleep((useconds_t)(2 * rounds->unit_usec));
        pthread_mutex_unlock(&rounds->lock);
        usleep((useconds_t)(3 * rounds->unit_usec));
        if (write(rounds->pipe[1], "", 1) != 1)
            err(EXIT_FAILURE, "write");
    }
    return NULL;
}

static int64_t timed(void (*wait)(struct rounds *), struct rounds *rounds) {
    int64_t start_ns = now_ns();
    wait(rounds);
    return now_ns() - start_ns;
}

static void run_rounds(int64_t count, int64_t unit_usec) {
    struct rounds rounds = {count, unit_usec, PTHREAD_MUTEX_INITIALIZER};
    sem_init(&rounds.wanted, false, 0);
    sem_init(&rounds.held, false, 0);
    if (pipe(rounds.pipe) < 0)
        err(EXIT_FAILURE, "pipe");
    pthread_t delayer = start_thread(delay, &rounds);
    int64_t nap_ns = 0, lock_ns = 0, pipe_ns = 0;
    for (int64_t i = 0; i < count; i++) {
        nap_ns += timed(take_a_nap, &rounds);
        sem_post(&rounds.wanted);
        sem_wait(&rounds.held);
        lock_ns += timed(wait_for_lock, &rounds);
        pipe_ns += timed(wait_for_pipe, &rounds);
    }
    pthread_join(delayer, NULL);
    close(rounds.pipe[0]);
    close(rounds.pipe[1]);
    dprintf(STDOUT_FILENO,
            "{\"take_a_nap\":%" PRId64 ",\"wait_for_lock\":%" PRId64 ",\"wait_for_pipe\":%" PRId64
            "}\n",
            nap_ns, lock_ns, pipe_ns);
}

static DISTINCT void *hang_for_good(void *unused) {
    reply(gettid());
    for (;;)
        pause();
    return NULL;
}

static void bind_to(int cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    sched_setaffinity(0, sizeof(cpus), &cpus);
}

struct competitor {
    int64_t cpu_ns, wall_ns;
    pid_t tid;
    int cpu;
};

static DISTINCT void *compete(void *argument) {
    struct competitor *self = argument;
    int64_t start_ns = now_ns();
    bind_to(self->cpu);
    self->tid = gettid();
    self->cpu_ns = spin(self->cpu_ns);
    self->wall_ns = now_ns() - start_ns;
    return NULL;
}

static void run_competition(int64_t cpu_ns) {
    struct competitor one = {cpu_ns, .cpu = sched_getcpu()}, other = one;
    pthread_t threads[] = {start_thread(compete, &one), start_thread(compete, &other)};
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    dprintf(STDOUT_FILENO, "{\"tid\":%d,\"cpu_ns\":%" PRId64 ",\"wall_ns\":%" PRId64 "}\n", one.tid,
            one.cpu_ns, one.wall_ns);
}

struct player {
    sem_t *own, *other;
    int64_t turns, loops;
    int cpu;
};

static DISTINCT void *take_turns(void *argument) {
    const struct player *self = argument;
    bind_to(self->cpu);
    for (int64_t turn = 0; turn < self->turns; turn++) {
        sem_wait(self->own);
        for (int64_t i = 0; i < self->loops; i++)
            __asm__ volatile("");
        sem_post(self->other);
    }
    return NULL;
}

static void run_turns(int64_t turns, int64_t loops) {
    sem_t tokens[2];
    sem_init(&tokens[0], false, 1);
    sem_init(&tokens[1], false, 0);
    struct player one = {&tokens[0], &tokens[1], turns / 2, loops, sched_getcpu()};
    struct player other = {one.other, one.own, one.turns, loops, one.cpu};
    int64_t start_ns = now_ns();
    pthread_t threads[] = {start_thread(take_turns, &one), start_thread(take_turns, &other)};
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    reply(now_ns() - start_ns);
}

int main(void) {
    announce_ready();
    char line[64];
    while (read_line(line, sizeof(line))) {
        char *rest = line + strcspn(line, " ");
        int64_t first = strtoll(rest, &rest, 10), second = strtoll(rest, NULL, 10);
        if (line[0] == 'r')
            run_rounds(first, second);
        else if (line[0] == 't')
            run_turns(first, second);
        else if (line[0] == 'c')
            run_competition(first * MSEC);
        else
            start_thread(hang_for_good, NULL);
    }
    return EXIT_SUCCESS;
}

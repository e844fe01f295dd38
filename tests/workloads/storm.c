/* A storm of forks, threads and exits that advances one step for each line of input.
 *
 * Each step starts a generation of processes, half of them orphans. Each of those runs through
 * short-lived threads and children, then stays for two steps with two more threads, one of which
 * leaves after one step. The answer is how many threads are alive once the step has settled. */
#include <limits.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

#define GENERATION_SIZE 8
#define PASSING_TASKS 20

struct storm {
    _Atomic int step;
    sem_t settled;
};

struct stay {
    struct storm *storm;
    int until_step;
};

static void *stay_until(void *argument) {
    const struct stay *stay = argument;
    for (int step; (step = stay->storm->step) < stay->until_step;)
        syscall(SYS_futex, &stay->storm->step, FUTEX_WAIT, step, NULL);
    return NULL;
}

static void *pass(void *unused) {
    return NULL;
}

static _Noreturn void live(struct storm *storm, bool as_orphan) {
    if (as_orphan && fork_or_die() > 0)
        _exit(EXIT_SUCCESS);
    for (int i = 0; i < PASSING_TASKS; i++) {
        pthread_join(start_thread(pass, NULL), NULL);
        pid_t child = fork_or_die();
        if (child == 0)
            _exit(EXIT_SUCCESS);
        waitpid(child, NULL, 0);
    }
    struct stay brief = {storm, storm->step + 1}, whole = {storm, storm->step + 2};
    start_thread(stay_until, &brief);
    start_thread(stay_until, &whole);
    sem_post(&storm->settled);
    stay_until(&whole);
    _exit(EXIT_SUCCESS);
}

int main(void) {
    struct storm *storm = map_shared(sizeof(*storm));
    sem_init(&storm->settled, true, 0);
    signal(SIGCHLD, SIG_IGN);
    announce_ready();

    char line[32];
    while (read_line(line, sizeof(line))) {
        storm->step++;
        syscall(SYS_futex, &storm->step, FUTEX_WAKE, INT_MAX);
        for (int i = 0; i < GENERATION_SIZE; i++)
            if (fork_or_die() == 0)
                live(storm, i % 2 == 1);
        for (int i = 0; i < GENERATION_SIZE; i++)
            sem_wait(&storm->settled);
        reply(1 + 3 * GENERATION_SIZE + (storm->step > 1 ? 2 * GENERATION_SIZE : 0));
    }
    return EXIT_SUCCESS;
}

/* Makes known numbers of faults, system calls and switches, one "COMMAND [NUMBER]" a line. Each
 * answer is a JSON list of what the threads that did the work say about themselves. */
#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "workload.h"

#define MAX_THREADS 1000

struct account {
    pid_t tid;
    int64_t cpu_ns;
    long faults;
    long switches;
};

struct job {
    struct state *state;
    int64_t number;
    struct account account;
    pthread_t thread;
    sem_t turn;
    struct job *partner;
};

struct state {
    struct job jobs[MAX_THREADS];
    atomic_bool calm;
};

static void *close_account(struct job *job) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    job->account = (struct account){gettid(), thread_cpu_ns(), usage.ru_minflt + usage.ru_majflt,
                                    usage.ru_nvcsw + usage.ru_nivcsw};
    return NULL;
}

static void start_job(struct job *job, void *(*run)(void *), int64_t number) {
    job->number = number;
    job->thread = start_thread(run, job);
}

static void do_job(struct job *job, void *(*run)(void *), int64_t number) {
    start_job(job, run, number);
    pthread_join(job->thread, NULL);
}

static DISTINCT void touch_pages(int64_t count) {
    size_t page_bytes = (size_t)getpagesize(), size_bytes = (size_t)count * page_bytes;
    char *pages = map_shared(size_bytes);
    madvise(pages, size_bytes, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < size_bytes; offset += page_bytes)
        ((volatile char *)pages)[offset] = 1;
    munmap(pages, size_bytes);
}

static DISTINCT void *fault(void *argument) {
    struct job *job = argument;
    touch_pages(job->number);
    return close_account(job);
}

static size_t run_faults(struct state *state, int64_t pages) {
    do_job(state->jobs, fault, pages);
    return 1;
}

static DISTINCT void *live_briefly(void *argument) {
    struct job *job = argument;
    touch_pages(job->number);
    while (thread_cpu_ns() < MSEC)
        spin(0);
    return close_account(job);
}

/* Neighbours differ by more faults than a test tolerates, so a count in the wrong row shows. */
static size_t run_brief(struct state *state, int64_t threads) {
    if (threads > MAX_THREADS)
        errx(EXIT_FAILURE, "at most %d threads", MAX_THREADS);
    for (int64_t i = 0; i < threads; i++)
        do_job(&state->jobs[i], live_briefly, 10 + i % 5 * 10);
    return (size_t)threads;
}

static void *open_on_each_cpu(void *argument) {
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof(allowed), &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (sched_setaffinity(0, sizeof(one), &one) < 0)
            err(EXIT_FAILURE, "CPU %d", cpu);
        for (int i = 0; i < 100 + cpu; i++)
            close(openat(AT_FDCWD, "/", O_PATH | O_CLOEXEC));
    }
    return close_account(argument);
}

static size_t run_openat(struct state *state, int64_t unused) {
    do_job(state->jobs, open_on_each_cpu, 0);
    return 1;
}

/* Each round is two instructions or more. */
static void *loop(void *argument) {
    struct job *job = argument;
    for (int64_t i = job->number; i > 0; i--)
        __asm__ volatile("");
    return close_account(job);
}

static size_t run_loop(struct state *state, int64_t rounds) {
    do_job(state->jobs, loop, rounds);
    return 1;
}

static void *take_turns(void *argument) {
    struct job *job = argument;
    /* Were it to preempt its partner on waking, a turn could take more than one switch. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){});
    for (int64_t due_ns = now_ns(); !job->state->calm; due_ns += 2 * job->number) {
        sem_wait(&job->turn);
        while (job->number && now_ns() < due_ns)
            continue;
        sem_post(&job->partner->turn);
    }
    sem_post(&job->partner->turn);
    return close_account(job);
}

/* Until "calm", two threads take turns: one each `period_ns`, or as fast as they can if that is 0.
 * With the process bound to one CPU, each turn is a switch from one to the other. */
static size_t run_storm(struct state *state, int64_t period_ns) {
    state->calm = false;
    for (unsigned i = 0; i < 2; i++) {
        state->jobs[i].state = state;
        state->jobs[i].partner = &state->jobs[1 - i];
        sem_init(&state->jobs[i].turn, 0, i);
    }
    for (size_t i = 0; i < 2; i++)
        start_job(&state->jobs[i], take_turns, period_ns);
    return 0;
}

static size_t run_calm(struct state *state, int64_t unused) {
    state->calm = true;
    for (size_t i = 0; i < 2; i++)
        pthread_join(state->jobs[i].thread, NULL);
    return 2;
}

static const struct command {
    const char *name;
    /* Returns how many jobs have an account to give. */
    size_t (*run)(struct state *state, int64_t number);
} commands[] = {
    {"faults", run_faults}, {"brief", run_brief}, {"openat", run_openat},
    {"loop", run_loop},     {"storm", run_storm}, {"calm", run_calm},
};

static const struct command *find_command(const char *name) {
    for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    errx(EXIT_FAILURE, "unknown command '%s'", name);
}

static void print_accounts(const struct job *jobs, size_t count) {
    printf("[");
    for (size_t i = 0; i < count; i++) {
        const struct account *account = &jobs[i].account;
        printf("%s{\"tid\":%d,\"cpu_ns\":%" PRId64 ",\"faults\":%ld,\"switches\":%ld}",
               i ? "," : "", account->tid, account->cpu_ns, account->faults, account->switches);
    }
    printf("]\n");
    fflush(stdout);
}

int main(void) {
    struct state *state = map_shared(sizeof(*state));
    /* So that what a thread does after closing its account faults here, and not in a test. */
    memset(state, 0, sizeof(*state));
    run_faults(state, 1);
    announce_ready();
    char line[64];
    while (read_line(line, sizeof(line))) {
        char *rest = line;
        const struct command *command = find_command(strsep(&rest, " "));
        print_accounts(state->jobs, command->run(state, rest ? strtoll(rest, NULL, 10) : 0));
    }
    return EXIT_SUCCESS;
}

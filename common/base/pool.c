#include "base/pool.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/memory.h"

struct pool {
    pool_job_fn run;
    void *context;
    size_t jobs;
    atomic_size_t next_job;
    atomic_int failure; /* whoever sets it writes `err`, which is read after the join */
    struct error *err;
};

struct worker {
    struct pool *pool;
    unsigned number;
    pthread_t thread;
};

unsigned pool_usable_cpus(void) {
    cpu_set_t sets[8];
    if (sched_getaffinity(0, sizeof(sets), sets) < 0)
        return 1;
    int count = CPU_COUNT_S(sizeof(sets), sets);
    return (unsigned)CLAMP(count, 1, POOL_MAX_WORKERS);
}

int thread_start_sized(pthread_t *ret_thread, const char *name, size_t stack_bytes,
                       void *(*run)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int r = stack_bytes ? pthread_attr_setstacksize(&attributes, stack_bytes) : 0;
    /* Real-time priority is not handed on. The nice value is. */
    if (sched_getscheduler(0) == SCHED_FIFO) {
        pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
        pthread_attr_setschedpolicy(&attributes, SCHED_OTHER);
        pthread_attr_setschedparam(&attributes, &(struct sched_param){0});
    }
    sigset_t blocked, saved;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    r = r ?: pthread_create(ret_thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (r == 0)
        pthread_setname_np(*ret_thread, name);
    return -r;
}

int thread_start(pthread_t *ret_thread, const char *name, void *(*run)(void *), void *argument) {
    return thread_start_sized(ret_thread, name, 0, run, argument);
}

/* On Linux each thread has a nice value of its own, and 0 names the caller. */
void thread_lower_priority(void) {
    if (getpriority(PRIO_PROCESS, 0) < LOW_PRIORITY_NICE)
        (void)setpriority(PRIO_PROCESS, 0, LOW_PRIORITY_NICE);
}

static void *work(void *argument) {
    const struct worker *worker = argument;
    struct pool *pool = worker->pool;
    struct error err = {};
    while (pool->failure == 0) {
        size_t job = pool->next_job++;
        if (job >= pool->jobs)
            break;
        int r = pool->run(pool->context, worker->number, job, &err), none = 0;
        if (r < 0 && atomic_compare_exchange_strong(&pool->failure, &none, r) && pool->err)
            *pool->err = err;
    }
    return NULL;
}

int pool_run(unsigned workers, size_t jobs, pool_job_fn run, void *context, struct error *err) {
    struct pool pool = {.run = run, .context = context, .jobs = jobs, .err = err};
    size_t wanted = MIN(workers, jobs);
    AUTO_FREE struct worker *all = xnew(struct worker, wanted);
    unsigned started = 1;
    /* A thread that cannot be had only makes the work slower. */
    for (; started < wanted; started++) {
        all[started] = (struct worker){.pool = &pool, .number = started};
        if (thread_start(&all[started].thread, "worker", work, &all[started]) < 0)
            break;
    }
    all[0].pool = &pool;
    work(&all[0]);
    for (unsigned i = 1; i < started; i++)
        pthread_join(all[i].thread, NULL);
    return pool.failure;
}

/* One mutex, which two threads hold in turn while a third waits for it, beside a pool that has no
 * work.
 *
 *   rounds N MSEC   N times, the indexer holds it for 3 * MSEC and the auditor for MSEC. Answers
 *                   with JSON: for how many nanoseconds each kept the third thread waiting.
 */
#include <semaphore.h>

#include "workload.h"

#define POOL_THREADS 8

static pthread_mutex_t orders = PTHREAD_MUTEX_INITIALIZER;

struct holder {
    const char *name;
    void (*hold)(struct holder *holder);
    sem_t asked, has_locked;
    int64_t hold_ns, waited_ns;
};

static inline __attribute__((always_inline)) void hold_orders(struct holder *holder) {
    pthread_mutex_lock(&orders);
    sem_post(&holder->has_locked);
    usleep((useconds_t)(holder->hold_ns / 1000));
    pthread_mutex_unlock(&orders);
}

static DISTINCT void rebuild(struct holder *holder) {
    hold_orders(holder);
}

static DISTINCT void audit(struct holder *holder) {
    hold_orders(holder);
}

static DISTINCT void *run_holder(void *argument) {
    struct holder *holder = argument;
    pthread_setname_np(pthread_self(), holder->name);
    while (sem_wait(&holder->asked) == 0)
        holder->hold(holder);
    return NULL;
}

static DISTINCT int64_t take_order(void) {
    int64_t start_ns = now_ns();
    pthread_mutex_lock(&orders);
    int64_t waited_ns = now_ns() - start_ns;
    pthread_mutex_unlock(&orders);
    return waited_ns;
}

static DISTINCT void next_job(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t has_jobs = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    pthread_cond_wait(&has_jobs, &lock);
    pthread_mutex_unlock(&lock);
}

static DISTINCT void *run_pool(void *argument) {
    pthread_setname_np(pthread_self(), "pool");
    next_job();
    return NULL;
}

int main(void) {
    static struct holder holders[] = {{"indexer", rebuild}, {"auditor", audit}};
    pthread_t thread;
    for (int i = 0; i < 2; i++) {
        sem_init(&holders[i].asked, false, 0);
        sem_init(&holders[i].has_locked, false, 0);
        pthread_create(&thread, NULL, run_holder, &holders[i]);
    }
    for (int i = 0; i < POOL_THREADS; i++)
        pthread_create(&thread, NULL, run_pool, NULL);
    announce_ready();

    char line[64];
    while (read_line(line, sizeof(line))) {
        char *rest = line + strcspn(line, " ");
        int64_t rounds = strtoll(rest, &rest, 10), unit_ns = strtoll(rest, NULL, 10) * MSEC;
        holders[0].waited_ns = holders[1].waited_ns = 0;
        for (int64_t i = 0; i < 2 * rounds; i++) {
            struct holder *holder = &holders[i % 2];
            holder->hold_ns = i % 2 ? unit_ns : 3 * unit_ns;
            sem_post(&holder->asked);
            sem_wait(&holder->has_locked);
            holder->waited_ns += take_order();
        }
        dprintf(STDOUT_FILENO, "{\"indexer\": %" PRId64 ", \"auditor\": %" PRId64 "}\n",
                holders[0].waited_ns, holders[1].waited_ns);
    }
    return EXIT_SUCCESS;
}

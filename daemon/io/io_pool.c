/* While a job waits or has a deadline, one more thread stands by. It starts the next job, or else
 * waits for the next deadline, so the pool needs no thread that only keeps time. */
#include "io/io_pool.h"

#include "base/pool.h"
#include "base/table.h"

#define IDLE_NS (2 * NS_PER_SEC)
#define LEAVING_NS (200 * NS_PER_MSEC)

TAILQ_HEAD(io_jobs, io_job);

/* One resource's jobs. It exists while it has any. */
struct io_queue {
    struct io_resource resource;
    struct io_jobs waiting;
    unsigned running, overdue;
    bool is_listed;
    TAILQ_ENTRY(io_queue) link;
};

struct io_pool {
    pthread_mutex_t lock;
    pthread_cond_t changed, left;
    TABLE(struct {
        struct io_resource key;
        struct io_queue *queue;
    }) queues;
    TAILQ_HEAD(, io_queue) listed; /* those whose first job can be started or expired, in turn */
    struct io_jobs running;
    unsigned threads, idle, busy; /* `busy` threads are in a job's `run` */
    unsigned timed;               /* running jobs that have a deadline */
    bool closing, abandoned;
};

static void *serve(void *context);

struct io_pool *io_pool_new(void) {
    struct io_pool *pool = xnew(struct io_pool, 1);
    *pool = (struct io_pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                             PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&pool->listed);
    TAILQ_INIT(&pool->running);
    return pool;
}

static void want_thread(struct io_pool *pool) {
    pthread_t thread;
    if (pool->idle) {
        pthread_cond_signal(&pool->changed);
    } else if (thread_start(&thread, "perfd-io", serve, pool) >= 0) {
        pthread_detach(thread);
        pool->threads++;
        pool->idle++;
    }
}

static bool is_hopeless(const struct io_pool *pool, const struct io_queue *queue) {
    return pool->closing || queue->overdue >= MAX(TAILQ_FIRST(&queue->waiting)->concurrency, 1);
}

/* After any change to a queue, which this may free. */
static void review(struct io_pool *pool, struct io_queue *queue) {
    const struct io_job *first = TAILQ_FIRST(&queue->waiting);
    bool is_due =
        first && (queue->running < MAX(first->concurrency, 1) || is_hopeless(pool, queue));
    if (is_due && !queue->is_listed)
        TAILQ_INSERT_TAIL(&pool->listed, queue, link);
    if (!is_due && queue->is_listed)
        TAILQ_REMOVE(&pool->listed, queue, link);
    queue->is_listed = is_due;
    if (!first && !queue->running) {
        table_remove(&pool->queues, table_find(&pool->queues, &queue->resource));
        free(queue);
    }
}

static struct io_queue *queue_of(struct io_pool *pool, const struct io_job *job) {
    __auto_type entry = table_put(&pool->queues, &job->resource, NULL);
    if (!entry->queue) {
        entry->queue = xnew(struct io_queue, 1);
        entry->queue->resource = job->resource;
        TAILQ_INIT(&entry->queue->waiting);
    }
    return entry->queue;
}

void io_pool_submit(struct io_pool *pool, struct io_job *job) {
    pthread_mutex_lock(&pool->lock);
    job->overdue = false;
    job->queue = queue_of(pool, job);
    TAILQ_INSERT_TAIL(&job->queue->waiting, job, link);
    review(pool, job->queue);
    bool wakes = job->queue->is_listed && pool->idle;
    if (job->queue->is_listed && !wakes)
        want_thread(pool);
    pthread_mutex_unlock(&pool->lock);
    if (wakes) /* only now, or it would wake to wait for the lock */
        pthread_cond_signal(&pool->changed);
}

void io_pool_urge(struct io_pool *pool, struct io_job *job) {
    pthread_mutex_lock(&pool->lock);
    if (job->queue) {
        TAILQ_REMOVE(&job->queue->waiting, job, link);
        TAILQ_INSERT_HEAD(&job->queue->waiting, job, link);
    }
    pthread_mutex_unlock(&pool->lock);
}

static void call(struct io_pool *pool, struct io_job *job, void (*callback)(struct io_job *job)) {
    pthread_mutex_unlock(&pool->lock);
    if (callback)
        callback(job);
    pthread_mutex_lock(&pool->lock);
}

static void end_call(struct io_pool *pool, struct io_job *job) {
    if (--job->calls == 0)
        call(pool, job, job->release);
}

static void expire(struct io_pool *pool, struct io_job *job) {
    job->calls++;
    call(pool, job, job->expire);
    end_call(pool, job);
}

static void run(struct io_pool *pool, struct io_queue *queue, struct io_job *job) {
    bool is_timed = job->timeout_ns;
    job->calls++;
    job->deadline_ns = is_timed ? monotonic_ns() + job->timeout_ns : INT64_MAX;
    TAILQ_INSERT_TAIL(&pool->running, job, link);
    pool->busy++;
    pool->idle--;
    pool->timed += is_timed;
    if (pool->timed || !TAILQ_EMPTY(&pool->listed))
        want_thread(pool);
    call(pool, job, job->run);
    pool->idle++;
    pool->busy--;
    pool->timed -= is_timed;
    TAILQ_REMOVE(&pool->running, job, link);
    queue->overdue -= job->overdue;
    queue->running--;
    review(pool, queue);
    end_call(pool, job);
}

/* Whether a limit on threads keeps a job of `user` from starting. If overdue jobs hold half of
 * those threads, it is of no use to wait. */
static bool lacks_thread(const struct io_pool *pool, uint64_t user, bool *hopeless) {
    if (pool->busy < IO_POOL_USER_THREADS)
        return false;
    static const unsigned limits[] = {IO_POOL_MAX_THREADS, IO_POOL_ORDINARY_THREADS,
                                      IO_POOL_USER_THREADS};
    unsigned running[ARRAY_LEN(limits)] = {}, overdue[ARRAY_LEN(limits)] = {};
    const struct io_job *job;
    TAILQ_FOREACH(job, &pool->running, link) {
        const bool counts[] = {true, user && job->resource.user,
                               user && job->resource.user == user};
        for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
            running[i] += counts[i];
            overdue[i] += counts[i] && job->overdue;
        }
    }
    bool lacks = false;
    for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
        lacks |= running[i] >= limits[i];
        *hopeless |= running[i] >= limits[i] && overdue[i] >= limits[i] / 2;
    }
    return lacks;
}

static bool serve_waiting(struct io_pool *pool) {
    struct io_queue *queue;
    bool hopeless = false;
    uint64_t refused_user = UINT64_MAX; /* one user's queues may be thousands */
    TAILQ_FOREACH(queue, &pool->listed, link) {
        uint64_t user = queue->resource.user;
        hopeless = is_hopeless(pool, queue);
        if (hopeless ||
            (user != refused_user && (!lacks_thread(pool, user, &hopeless) || hopeless)))
            break;
        refused_user = user;
    }
    if (!queue)
        return false;
    struct io_job *job = TAILQ_FIRST(&queue->waiting);
    TAILQ_REMOVE(&queue->waiting, job, link);
    job->queue = NULL;
    TAILQ_REMOVE(&pool->listed, queue, link);
    queue->is_listed = false;
    queue->running += !hopeless;
    review(pool, queue);
    if (hopeless)
        expire(pool, job);
    else
        run(pool, queue, job); // NOLINT(clang-analyzer-unix.Malloc): a queue that runs a job stays
    return true;
}

/* Expires one job that is overdue, or lowers `*wake_ns` to the next deadline. */
static bool serve_overdue(struct io_pool *pool, int64_t now_ns, int64_t *wake_ns) {
    struct io_job *job;
    TAILQ_FOREACH(job, &pool->running, link) {
        if (job->overdue)
            continue;
        *wake_ns = MIN(*wake_ns, job->deadline_ns);
        if (job->deadline_ns > now_ns)
            continue;
        struct io_queue *queue = queue_of(pool, job);
        job->overdue = true;
        queue->overdue++;
        review(pool, queue);
        expire(pool, job);
        return true;
    }
    return false;
}

static void destroy(struct io_pool *pool) {
    table_free(&pool->queues);
    free(pool);
}

static void *serve(void *context) {
    struct io_pool *pool = context;
    pthread_mutex_lock(&pool->lock);
    for (int64_t leave_ns = monotonic_ns() + IDLE_NS;;) {
        int64_t now_ns = monotonic_ns(), deadline_ns = INT64_MAX;
        if (serve_overdue(pool, now_ns, &deadline_ns) || serve_waiting(pool)) {
            leave_ns = monotonic_ns() + IDLE_NS;
            continue;
        }
        bool keeps_time = pool->idle == 1 && deadline_ns != INT64_MAX;
        if (pool->closing || (now_ns >= leave_ns && !keeps_time))
            break;
        struct timespec until =
            timespec_from_ns(now_ns < leave_ns ? MIN(leave_ns, deadline_ns) : deadline_ns);
        pthread_cond_clockwait(&pool->changed, &pool->lock, CLOCK_MONOTONIC, &until);
    }
    pool->idle--;
    bool is_last = --pool->threads == 0 && pool->abandoned;
    pthread_cond_signal(&pool->left);
    pthread_mutex_unlock(&pool->lock);
    if (is_last)
        destroy(pool);
    return NULL;
}

void io_pool_free(struct io_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    vec_foreach(entry, &pool->queues)
        review(pool, entry->queue);
    while (serve_waiting(pool))
        continue;
    pthread_cond_broadcast(&pool->changed);
    struct timespec until = timespec_from_ns(monotonic_ns() + LEAVING_NS);
    for (int r = 0; r == 0 && pool->threads;)
        r = pthread_cond_clockwait(&pool->left, &pool->lock, CLOCK_MONOTONIC, &until);
    pool->abandoned = true;
    bool is_last = pool->threads == 0;
    pthread_mutex_unlock(&pool->lock);
    if (is_last)
        destroy(pool);
}

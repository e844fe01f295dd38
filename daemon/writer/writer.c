#include "writer/writer.h"

#include "base/pool.h"

#define RETRY_NS NS_PER_SEC

TAILQ_HEAD(write_tasks, write_task);

struct writer {
    struct state_dir *state; /* NULL if it is stepped */
    pthread_t thread;
    atomic_size_t buffered_bytes;

    pthread_mutex_t lock;
    pthread_cond_t scheduled, finished;
    struct write_tasks ready, failed;
    struct write_task *running;
    uint64_t last_serial, finished_serial; /* `ready` is in the order of these */
    int64_t running_ns, retry_ns;
    bool closing;
};

static void move(struct write_task *task, struct write_tasks *list) {
    if (task->list)
        TAILQ_REMOVE(task->list, task, link);
    task->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, task, link);
}

static void make_ready(struct writer *writer, struct write_task *task) {
    if (task->list == &writer->ready)
        return;
    task->serial = ++writer->last_serial;
    move(task, &writer->ready);
    pthread_cond_signal(&writer->scheduled);
}

static void retry_failed(struct writer *writer) {
    for (struct write_task *task; (task = TAILQ_FIRST(&writer->failed));)
        make_ready(writer, task);
}

/* Gives up the lock meanwhile. */
static void release_if_done(struct writer *writer, struct write_task *task) {
    if (task->cancelled)
        move(task, NULL);
    if (!task->detached || task->list || task == writer->running)
        return;
    pthread_mutex_unlock(&writer->lock);
    task->release(task);
    pthread_mutex_lock(&writer->lock);
}

static void run_first(struct writer *writer) {
    struct write_task *task = writer->running = TAILQ_FIRST(&writer->ready);
    uint64_t serial = task->serial;
    move(task, NULL);
    writer->running_ns = monotonic_ns();
    pthread_mutex_unlock(&writer->lock);
    if (writer->state)
        state_dir_repair(writer->state);
    int r = task->run(task);
    task->result = r;
    pthread_mutex_lock(&writer->lock);

    if (r < 0 && !task->list && !writer->closing) {
        if (TAILQ_EMPTY(&writer->failed))
            writer->retry_ns = monotonic_ns() + RETRY_NS;
        move(task, &writer->failed);
    }
    writer->running = NULL;
    release_if_done(writer, task);
    writer->running_ns = 0;
    writer->finished_serial = serial;
    pthread_cond_broadcast(&writer->finished);
}

static void *run(void *context) {
    struct writer *writer = context;
    pthread_mutex_lock(&writer->lock);
    while (!writer->closing || !TAILQ_EMPTY(&writer->ready)) {
        if (!TAILQ_EMPTY(&writer->failed) && monotonic_ns() >= writer->retry_ns)
            retry_failed(writer);
        struct timespec until = timespec_from_ns(writer->retry_ns);
        if (!TAILQ_EMPTY(&writer->ready))
            run_first(writer);
        else if (!TAILQ_EMPTY(&writer->failed))
            pthread_cond_clockwait(&writer->scheduled, &writer->lock, CLOCK_MONOTONIC, &until);
        else
            pthread_cond_wait(&writer->scheduled, &writer->lock);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

struct writer *writer_new_stepped(void) {
    struct writer *writer = xnew(struct writer, 1);
    *writer = (struct writer){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .scheduled = PTHREAD_COND_INITIALIZER,
                              .finished = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&writer->ready);
    TAILQ_INIT(&writer->failed);
    return writer;
}

int writer_new(struct state_dir *state, struct writer **ret, struct error *err) {
    AUTO_FREE struct writer *writer = writer_new_stepped();
    writer->state = state;
    int r = thread_start(&writer->thread, "perfd-writer", run, writer);
    if (r < 0)
        return error_errno(err, r, "cannot start the writer's thread");
    *ret = TAKE_PTR(writer);
    return 0;
}

void writer_step(struct writer *writer) {
    pthread_mutex_lock(&writer->lock);
    retry_failed(writer);
    while (!TAILQ_EMPTY(&writer->ready))
        run_first(writer);
    pthread_mutex_unlock(&writer->lock);
}

bool writer_free(struct writer *writer) {
    pthread_mutex_lock(&writer->lock);
    writer->closing = true;
    retry_failed(writer);
    pthread_cond_signal(&writer->scheduled);
    pthread_mutex_unlock(&writer->lock);
    if (!writer->state)
        writer_step(writer);
    else if (writer_flush(writer, WRITER_QUERY_STALL_NS) < 0)
        return false;
    else
        pthread_join(writer->thread, NULL);
    free(writer);
    return true;
}

struct state_dir *writer_state_dir(const struct writer *writer) {
    return writer->state;
}

void writer_schedule(struct writer *writer, struct write_task *task) {
    pthread_mutex_lock(&writer->lock);
    make_ready(writer, task);
    pthread_mutex_unlock(&writer->lock);
}

void writer_detach(struct writer *writer, struct write_task *task, bool cancel) {
    pthread_mutex_lock(&writer->lock);
    task->detached = true;
    task->cancelled = cancel;
    release_if_done(writer, task);
    pthread_cond_broadcast(&writer->finished);
    pthread_mutex_unlock(&writer->lock);
}

static bool is_pending(const struct writer *writer, uint64_t serial) {
    const struct write_task *first = TAILQ_FIRST(&writer->ready);
    return writer->finished_serial < serial &&
           (writer->running_ns || (first && first->serial <= serial));
}

int writer_flush(struct writer *writer, int64_t max_stall_ns) {
    pthread_mutex_lock(&writer->lock);
    retry_failed(writer);
    int r = 0;
    for (uint64_t serial = writer->last_serial; r == 0 && is_pending(writer, serial);) {
        int64_t now_ns = monotonic_ns(), until_ns = (writer->running_ns ?: now_ns) + max_stall_ns;
        struct timespec until = timespec_from_ns(until_ns);
        if (now_ns >= until_ns)
            r = -ETIMEDOUT;
        else
            pthread_cond_clockwait(&writer->finished, &writer->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&writer->lock);
    return r;
}

int64_t writer_stall_ns(struct writer *writer) {
    pthread_mutex_lock(&writer->lock);
    int64_t since_ns = writer->running_ns;
    pthread_mutex_unlock(&writer->lock);
    return since_ns ? monotonic_ns() - since_ns : 0;
}

size_t writer_buffer(struct writer *writer, ptrdiff_t bytes) {
    return atomic_fetch_add(&writer->buffered_bytes, (size_t)bytes) + (size_t)bytes;
}

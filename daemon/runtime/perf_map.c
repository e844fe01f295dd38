#include "runtime/perf_map.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/table.h"
#include "runtime/inotify.h"
#include "runtime/perf_map_tail.h"
#include "store/lease.h"

#define MAX_FOLLOWED 4096
#define MAX_QUEUED (2 * (size_t)MAX_FOLLOWED)
#define MAX_THREADS 256
#define IDLE_NS (2 * NS_PER_SEC)
#define LEAVING_NS (200 * NS_PER_MSEC)

/* Samples that are stored before the map has been read carry their time, rounded to this. */
#define BLIND_EPOCH_NS (250 * NS_PER_MSEC)

/* No sample is stored this late, so older turns are of no use. */
#define TURNS_KEPT_NS (120 * NS_PER_SEC)

struct followed {
    struct follower_job job;
    struct follower *follower;
    struct followed *parent;
    char key[JIT_KEY_BYTES];
    struct jit_tail tail; /* the thread's that is looking */
    atomic_bool is_probed;
    TABLE(struct { uint64_t key; }) noted; /* the recorder's */

    /* Under the follower's lock. */
    size_t refs;
    int watch;        /* on its map; 0 if there is none */
    int64_t asked_ns; /* for the look that is queued or going on; 0 if there is none */
    int64_t wanted_ns, read_ns, ended_ns;
    bool ending, ended;
    VEC(int64_t) turns; /* rising */
    VEC(uint64_t) to_probe;
};

struct follower {
    pthread_mutex_t lock;
    pthread_cond_t work, left;
    STAILQ_HEAD(, follower_job) queue;
    struct notifier *notifier; /* NULL until a map has been opened */
    TABLE(struct {
        int key; /* the watch */
        struct followed *followed;
    }) watches;
    size_t queued, threads, idle, followed;
    bool freed; /* and so the last thread to leave frees it */
    void (*looked)(void *context);
    void *context;
};

struct follower *follower_new(void (*looked)(void *context), void *context) {
    struct follower *follower = xnew(struct follower, 1);
    *follower = (struct follower){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                  PTHREAD_COND_INITIALIZER, .looked = looked, .context = context};
    STAILQ_INIT(&follower->queue);
    return follower;
}

static void destroy(struct follower *follower) {
    if (follower->notifier)
        notifier_free(follower->notifier);
    table_free(&follower->watches);
    free(follower);
}

static void enqueue(struct follower *follower, struct follower_job *job);

static void ask(struct followed *followed, int64_t time_ns) {
    followed->wanted_ns = MAX(followed->wanted_ns, time_ns);
    if (followed->asked_ns || followed->wanted_ns <= followed->read_ns)
        return;
    followed->asked_ns = monotonic_ns();
    followed->refs++;
    enqueue(followed->follower, &followed->job);
}

static void on_written(void *context, int watch) {
    struct follower *follower = context;
    pthread_mutex_lock(&follower->lock);
    __auto_type entry = table_find(&follower->watches, &watch);
    if (entry)
        ask(entry->followed, monotonic_ns());
    pthread_mutex_unlock(&follower->lock);
}

/* After an exec, two programs have the same map for a moment. The watch is the later one's. */
static void unwatch(struct follower *follower, struct followed *followed) {
    __auto_type entry = table_find(&follower->watches, &followed->watch);
    if (entry && entry->followed == followed) {
        notifier_remove(follower->notifier, followed->watch);
        table_remove(&follower->watches, entry);
    }
    followed->watch = 0;
}

/* Called with the lock, which it gives up. A map without a watch is still read when its process is
 * sampled, and more samples at its reused addresses go unnamed. */
static void watch(struct follower *follower, struct followed *followed) {
    unwatch(follower, followed);
    if (!follower->notifier && follower->looked)
        follower->notifier = notifier_new(on_written, follower);
    struct notifier *notifier = follower->notifier;
    pthread_mutex_unlock(&follower->lock);
    int number = notifier ? notifier_add(notifier, followed->tail.map_fd) : -1;
    pthread_mutex_lock(&follower->lock);
    if (number < 0)
        return;
    followed->watch = number;
    table_put(&follower->watches, &number, NULL)->followed = followed;
    ask(followed, monotonic_ns()); /* for what was written meanwhile */
}

/* Unlocks. The map is closed here only if no thread could be had for the last look. */
static void unref_locked(struct follower *follower, struct followed *followed) {
    bool last = --followed->refs == 0;
    follower->followed -= last;
    if (last)
        unwatch(follower, followed);
    pthread_mutex_unlock(&follower->lock);
    if (!last)
        return;
    followed_unref(followed->parent);
    jit_tail_close(&followed->tail);
    closep(&followed->tail.log_fd);
    vec_free(&followed->turns);
    vec_free(&followed->to_probe);
    table_free(&followed->noted);
    free(followed);
}

void followed_unref(struct followed *followed) {
    if (!followed)
        return;
    pthread_mutex_lock(&followed->follower->lock);
    unref_locked(followed->follower, followed);
}

struct followed *followed_ref(struct followed *followed) {
    if (followed) {
        pthread_mutex_lock(&followed->follower->lock);
        followed->refs++;
        pthread_mutex_unlock(&followed->follower->lock);
    }
    return followed;
}

static void take_turns(struct followed *followed, int64_t now_ns) {
    /* Dropped only when the list is full, as a busy map is looked at hundreds of times a second. */
    if (followed->turns.len + followed->tail.turns.len > followed->turns.cap) {
        size_t kept = 0;
        vec_foreach(turn, &followed->turns) {
            if (turn == vec_last(&followed->turns) || turn[1] > now_ns - TURNS_KEPT_NS)
                followed->turns.items[kept++] = *turn;
        }
        followed->turns.len = kept;
        vec_reserve(&followed->turns, 2 * kept);
    }
    vec_foreach(turn, &followed->tail.turns) {
        if (followed->turns.len == 0 || *turn > *vec_last(&followed->turns))
            vec_push(&followed->turns, *turn);
    }
    followed->tail.turns.len = 0;
}

/* Called with the lock, which it gives up while it reads. */
static void serve(struct follower *follower, struct followed *followed) {
    while (!followed->ended && followed->wanted_ns > followed->read_ns) {
        bool last = followed->ending;
        int64_t now_ns = monotonic_ns(), ended_ns = followed->ended_ns;
        vec_foreach(address, &followed->to_probe)
            probes_add(&followed->tail.probes, *address, *address + PROBE_BYTES);
        followed->to_probe.len = 0;
        pthread_mutex_unlock(&follower->lock);
        jit_tail_look(&followed->tail, now_ns, ended_ns);
        followed->is_probed = followed->tail.is_probed;
        pthread_mutex_lock(&follower->lock);
        take_turns(followed, now_ns);
        if (TAKE(followed->tail.opened, false) && !last)
            watch(follower, followed);
        if (last) {
            unwatch(follower, followed);
            pthread_mutex_unlock(&follower->lock);
            jit_tail_close(&followed->tail);
            pthread_mutex_lock(&follower->lock);
        }
        followed->read_ns = last ? INT64_MAX : now_ns;
        followed->ended = last;
        followed->asked_ns = monotonic_ns();
        if (follower->looked)
            follower->looked(follower->context);
    }
    followed->asked_ns = 0;
    unref_locked(follower, followed);
    pthread_mutex_lock(&follower->lock);
}

static void run_job(struct follower *follower, struct follower_job *job) {
    pthread_mutex_unlock(&follower->lock);
    job->run(job);
    pthread_mutex_lock(&follower->lock);
    if (follower->looked)
        follower->looked(follower->context);
}

static void *run(void *context) {
    struct follower *follower = context;
    pthread_mutex_lock(&follower->lock);
    for (int r = 0; follower->queued || (r == 0 && follower->looked);) {
        struct follower_job *job = STAILQ_FIRST(&follower->queue);
        if (job) {
            STAILQ_REMOVE_HEAD(&follower->queue, link);
            follower->queued--;
            follower->idle--;
            if (job->run)
                run_job(follower, job);
            else
                serve(follower, (struct followed *)job);
            follower->idle++;
        } else {
            struct timespec until = timespec_from_ns(monotonic_ns() + IDLE_NS);
            r = pthread_cond_clockwait(&follower->work, &follower->lock, CLOCK_MONOTONIC, &until);
        }
    }
    follower->idle--;
    bool last = --follower->threads == 0 && follower->freed;
    pthread_cond_signal(&follower->left);
    pthread_mutex_unlock(&follower->lock);
    if (last)
        destroy(follower);
    return NULL;
}

void follower_free(struct follower *follower) {
    pthread_mutex_lock(&follower->lock);
    follower->looked = NULL;
    struct notifier *notifier = follower->notifier;
    pthread_mutex_unlock(&follower->lock);
    if (notifier)
        notifier_stop(notifier);

    pthread_mutex_lock(&follower->lock);
    pthread_cond_broadcast(&follower->work);
    struct timespec until = timespec_from_ns(monotonic_ns() + LEAVING_NS);
    for (int r = 0; r == 0 && follower->threads;)
        r = pthread_cond_clockwait(&follower->left, &follower->lock, CLOCK_MONOTONIC, &until);
    follower->freed = true;
    bool last = follower->threads == 0;
    pthread_mutex_unlock(&follower->lock);
    if (last)
        destroy(follower);
}

static void enqueue(struct follower *follower, struct follower_job *job) {
    STAILQ_INSERT_TAIL(&follower->queue, job, link);
    pthread_t thread;
    if (++follower->queued > follower->idle && follower->threads < MAX_THREADS &&
        thread_start(&thread, "perfd-jit", run, follower) >= 0) {
        pthread_detach(thread);
        follower->threads++;
        follower->idle++;
    }
    pthread_cond_signal(&follower->work);
}

bool follower_submit(struct follower *follower, struct follower_job *job) {
    pthread_mutex_lock(&follower->lock);
    bool room = follower->queued < MAX_QUEUED;
    if (room)
        enqueue(follower, job);
    pthread_mutex_unlock(&follower->lock);
    return room;
}

bool followed_awaits(struct followed *followed, int64_t time_ns, int64_t patience_ns) {
    pthread_mutex_lock(&followed->follower->lock);
    bool behind = followed->read_ns < time_ns;
    if (behind) {
        int64_t now_ns = monotonic_ns();
        ask(followed, MIN(time_ns, now_ns));
        behind = followed->asked_ns && now_ns - followed->asked_ns < patience_ns;
    }
    pthread_mutex_unlock(&followed->follower->lock);
    return behind;
}

void followed_note(struct followed *followed, uint64_t address) {
    if (!followed->is_probed || followed->noted.len == MAX_PROBES)
        return;
    bool added;
    address -= address % PROBE_BYTES;
    table_put(&followed->noted, &address, &added);
    if (!added)
        return;
    pthread_mutex_lock(&followed->follower->lock);
    vec_push(&followed->to_probe, address);
    ask(followed, monotonic_ns());
    pthread_mutex_unlock(&followed->follower->lock);
}

void followed_end(struct followed *followed, int64_t ended_ns) {
    pthread_mutex_lock(&followed->follower->lock);
    followed->ending = true;
    followed->ended_ns = MIN(followed->ended_ns, ended_ns);
    ask(followed, INT64_MAX);
    pthread_mutex_unlock(&followed->follower->lock);
}

int64_t followed_epoch(struct followed *followed, int64_t time_ns) {
    pthread_mutex_lock(&followed->follower->lock);
    size_t count = followed->turns.len;
    while (count && followed->turns.items[count - 1] > time_ns)
        count--;
    int64_t epoch_ns = count ? followed->turns.items[count - 1] : 0;
    if (time_ns > followed->read_ns)
        epoch_ns = MAX(followed->read_ns, time_ns - time_ns % BLIND_EPOCH_NS);
    pthread_mutex_unlock(&followed->follower->lock);
    return epoch_ns;
}

int follower_add(struct follower *follower, const struct followed_process *process, int dir_fd,
                 struct followed **ret) {
    pthread_mutex_lock(&follower->lock);
    bool full = follower->followed >= MAX_FOLLOWED;
    pthread_mutex_unlock(&follower->lock);
    if (full)
        return -EMFILE;

    AUTO_FREE struct followed *followed = xnew(struct followed, 1);
    snprintf(followed->key, sizeof(followed->key), JIT_KEY_PREFIX "%" PRId32 "-%" PRId64,
             process->pid, clock_ns(CLOCK_REALTIME));
    followed->tail = jit_tail_of(process->pid, process->alive_ns, process->exec_ns);
    followed->tail.log_fd =
        openat(dir_fd, followed->key, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (followed->tail.log_fd < 0)
        return -errno;
    lease_hold(followed->tail.log_fd);
    followed->follower = follower;
    followed->refs = 1;
    followed->ended_ns = INT64_MAX;
    followed->parent = followed_ref(process->parent);
    followed->tail.assume_reuse = process->parent;
    if (process->parent)
        jit_tail_log_text(&followed->tail, JIT_PARENT, process->forked_ns, process->parent->key);
    /* It stands until the first look ends, which it may never do. */
    followed->tail.problem = "the map's file system has not answered";
    jit_tail_log_text(&followed->tail, JIT_PROBLEM, process->alive_ns, followed->tail.problem);

    pthread_mutex_lock(&follower->lock);
    follower->followed++;
    ask(followed, monotonic_ns());
    pthread_mutex_unlock(&follower->lock);
    *ret = TAKE_PTR(followed);
    return 0;
}

const char *followed_key(const struct followed *followed) {
    return followed->key;
}

void followed_extend_lease(const struct followed *followed, int64_t start_usec) {
    for (; followed; followed = followed->parent)
        lease_extend(followed->tail.log_fd, start_usec);
}

int followed_link(const struct followed *followed, int dir_fd) {
    int r = linkat(AT_FDCWD, path_of_fd(followed->tail.log_fd).text, dir_fd, followed->key,
                   AT_SYMLINK_FOLLOW);
    return r < 0 && errno != EEXIST ? -errno : 0;
}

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

#define MAX_PERF_MAPS 4096
#define MAX_QUEUED (2 * (size_t)MAX_PERF_MAPS)
#define MAX_THREADS 256
#define IDLE_NS (2 * NS_PER_SEC)
#define LEAVING_NS (200 * NS_PER_MSEC)

/* Samples that are stored before the map has been read carry their time, rounded to this. */
#define BLIND_EPOCH_NS (250 * NS_PER_MSEC)

/* No sample is stored this late, so older turns are of no use. */
#define TURNS_KEPT_NS (120 * NS_PER_SEC)

struct perf_map {
    struct perf_map_job job;
    struct perf_maps *perf_maps;
    struct perf_map *parent;
    char key[JIT_KEY_BYTES];
    struct jit_tail tail; /* the thread's that is looking */
    atomic_bool is_probed;
    _Atomic uint64_t max_bytes;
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

struct perf_maps {
    pthread_mutex_t lock;
    pthread_cond_t work, left;
    STAILQ_HEAD(, perf_map_job) queue;
    struct notifier *notifier; /* NULL until a map has been opened */
    TABLE(struct {
        int key; /* the watch */
        struct perf_map *perf_map;
    }) watches;
    size_t queued, threads, idle, perf_map;
    struct shared_files *files;
    bool freed; /* and so the last thread to leave frees it */
    void (*looked)(void *context);
    void *context;
};

struct perf_maps *perf_maps_new(struct shared_files *files, void (*looked)(void *context),
                                void *context) {
    struct perf_maps *perf_maps = xnew(struct perf_maps, 1);
    *perf_maps = (struct perf_maps){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                    PTHREAD_COND_INITIALIZER,  .files = files,
                                    .looked = looked,          .context = context};
    STAILQ_INIT(&perf_maps->queue);
    return perf_maps;
}

static void destroy(struct perf_maps *perf_maps) {
    if (perf_maps->notifier)
        notifier_free(perf_maps->notifier);
    table_free(&perf_maps->watches);
    free(perf_maps);
}

static void enqueue(struct perf_maps *perf_maps, struct perf_map_job *job);

static void ask(struct perf_map *perf_map, int64_t time_ns) {
    perf_map->wanted_ns = MAX(perf_map->wanted_ns, time_ns);
    if (perf_map->asked_ns || perf_map->wanted_ns <= perf_map->read_ns)
        return;
    perf_map->asked_ns = monotonic_ns();
    perf_map->refs++;
    enqueue(perf_map->perf_maps, &perf_map->job);
}

static void on_written(void *context, int watch) {
    struct perf_maps *perf_maps = context;
    pthread_mutex_lock(&perf_maps->lock);
    __auto_type entry = table_find(&perf_maps->watches, &watch);
    if (entry)
        ask(entry->perf_map, monotonic_ns());
    pthread_mutex_unlock(&perf_maps->lock);
}

/* After an exec, two programs have the same map for a moment. The watch is the later one's. */
static void unwatch(struct perf_maps *perf_maps, struct perf_map *perf_map) {
    __auto_type entry = table_find(&perf_maps->watches, &perf_map->watch);
    if (entry && entry->perf_map == perf_map) {
        notifier_remove(perf_maps->notifier, perf_map->watch);
        table_remove(&perf_maps->watches, entry);
    }
    perf_map->watch = 0;
}

/* Called with the lock, which it gives up. A map without a watch is still read when its process is
 * sampled, and more samples at its reused addresses go unnamed. */
static void watch(struct perf_maps *perf_maps, struct perf_map *perf_map) {
    unwatch(perf_maps, perf_map);
    if (!perf_maps->notifier && perf_maps->looked)
        perf_maps->notifier = notifier_new(on_written, perf_maps);
    struct notifier *notifier = perf_maps->notifier;
    pthread_mutex_unlock(&perf_maps->lock);
    int number = notifier ? notifier_add(notifier, perf_map->tail.map_fd) : -1;
    pthread_mutex_lock(&perf_maps->lock);
    if (number < 0)
        return;
    perf_map->watch = number;
    table_put(&perf_maps->watches, &number, NULL)->perf_map = perf_map;
    ask(perf_map, monotonic_ns()); /* for what was written meanwhile */
}

/* Unlocks. The map is closed here only if no thread could be had for the last look. */
static void unref_locked(struct perf_maps *perf_maps, struct perf_map *perf_map) {
    bool last = --perf_map->refs == 0;
    perf_maps->perf_map -= last;
    if (last)
        unwatch(perf_maps, perf_map);
    pthread_mutex_unlock(&perf_maps->lock);
    if (!last)
        return;
    perf_map_unref(perf_map->parent);
    jit_tail_close(&perf_map->tail);
    closep(&perf_map->tail.log_fd);
    if (perf_map->tail.log)
        shared_file_unref(perf_map->tail.log);
    vec_free(&perf_map->turns);
    vec_free(&perf_map->to_probe);
    table_free(&perf_map->noted);
    free(perf_map);
}

void perf_map_unref(struct perf_map *perf_map) {
    if (!perf_map)
        return;
    pthread_mutex_lock(&perf_map->perf_maps->lock);
    unref_locked(perf_map->perf_maps, perf_map);
}

struct perf_map *perf_map_ref(struct perf_map *perf_map) {
    if (perf_map) {
        pthread_mutex_lock(&perf_map->perf_maps->lock);
        perf_map->refs++;
        pthread_mutex_unlock(&perf_map->perf_maps->lock);
    }
    return perf_map;
}

static void take_turns(struct perf_map *perf_map, int64_t now_ns) {
    /* Dropped only when the list is full, as a busy map is looked at hundreds of times a second. */
    if (perf_map->turns.len + perf_map->tail.turns.len > perf_map->turns.cap) {
        size_t kept = 0;
        vec_foreach(turn, &perf_map->turns) {
            if (turn == vec_last(&perf_map->turns) || turn[1] > now_ns - TURNS_KEPT_NS)
                perf_map->turns.items[kept++] = *turn;
        }
        perf_map->turns.len = kept;
        vec_reserve(&perf_map->turns, 2 * kept);
    }
    vec_foreach(turn, &perf_map->tail.turns) {
        if (perf_map->turns.len == 0 || *turn > *vec_last(&perf_map->turns))
            vec_push(&perf_map->turns, *turn);
    }
    perf_map->tail.turns.len = 0;
}

/* Called with the lock, which it gives up while it reads. */
static void serve(struct perf_maps *perf_maps, struct perf_map *perf_map) {
    while (!perf_map->ended && perf_map->wanted_ns > perf_map->read_ns) {
        bool last = perf_map->ending;
        int64_t now_ns = monotonic_ns(), ended_ns = perf_map->ended_ns;
        vec_foreach(address, &perf_map->to_probe)
            probes_add(&perf_map->tail.probes, *address, *address + PROBE_BYTES);
        perf_map->to_probe.len = 0;
        pthread_mutex_unlock(&perf_maps->lock);
        jit_tail_look(&perf_map->tail, now_ns, ended_ns);
        perf_map->is_probed = perf_map->tail.is_probed;
        pthread_mutex_lock(&perf_maps->lock);
        take_turns(perf_map, now_ns);
        if (TAKE(perf_map->tail.opened, false) && !last)
            watch(perf_maps, perf_map);
        if (last) {
            unwatch(perf_maps, perf_map);
            pthread_mutex_unlock(&perf_maps->lock);
            jit_tail_close(&perf_map->tail);
            pthread_mutex_lock(&perf_maps->lock);
        }
        perf_map->read_ns = last ? INT64_MAX : now_ns;
        perf_map->ended = last;
        perf_map->asked_ns = monotonic_ns();
        if (perf_maps->looked)
            perf_maps->looked(perf_maps->context);
    }
    perf_map->asked_ns = 0;
    unref_locked(perf_maps, perf_map);
    pthread_mutex_lock(&perf_maps->lock);
}

static void run_job(struct perf_maps *perf_maps, struct perf_map_job *job) {
    pthread_mutex_unlock(&perf_maps->lock);
    job->run(job);
    pthread_mutex_lock(&perf_maps->lock);
    if (perf_maps->looked)
        perf_maps->looked(perf_maps->context);
}

static void *run(void *context) {
    struct perf_maps *perf_maps = context;
    pthread_mutex_lock(&perf_maps->lock);
    for (int r = 0; perf_maps->queued || (r == 0 && perf_maps->looked);) {
        struct perf_map_job *job = STAILQ_FIRST(&perf_maps->queue);
        if (job) {
            STAILQ_REMOVE_HEAD(&perf_maps->queue, link);
            perf_maps->queued--;
            perf_maps->idle--;
            if (job->run)
                run_job(perf_maps, job);
            else
                serve(perf_maps, (struct perf_map *)job);
            perf_maps->idle++;
        } else {
            struct timespec until = timespec_from_ns(monotonic_ns() + IDLE_NS);
            r = pthread_cond_clockwait(&perf_maps->work, &perf_maps->lock, CLOCK_MONOTONIC, &until);
        }
    }
    perf_maps->idle--;
    bool last = --perf_maps->threads == 0 && perf_maps->freed;
    pthread_cond_signal(&perf_maps->left);
    pthread_mutex_unlock(&perf_maps->lock);
    if (last)
        destroy(perf_maps);
    return NULL;
}

void perf_maps_free(struct perf_maps *perf_maps) {
    pthread_mutex_lock(&perf_maps->lock);
    perf_maps->looked = NULL;
    struct notifier *notifier = perf_maps->notifier;
    pthread_mutex_unlock(&perf_maps->lock);
    if (notifier)
        notifier_stop(notifier);

    pthread_mutex_lock(&perf_maps->lock);
    pthread_cond_broadcast(&perf_maps->work);
    struct timespec until = timespec_from_ns(monotonic_ns() + LEAVING_NS);
    for (int r = 0; r == 0 && perf_maps->threads;)
        r = pthread_cond_clockwait(&perf_maps->left, &perf_maps->lock, CLOCK_MONOTONIC, &until);
    perf_maps->freed = true;
    bool last = perf_maps->threads == 0;
    pthread_mutex_unlock(&perf_maps->lock);
    if (last)
        destroy(perf_maps);
}

static void enqueue(struct perf_maps *perf_maps, struct perf_map_job *job) {
    STAILQ_INSERT_TAIL(&perf_maps->queue, job, link);
    pthread_t thread;
    if (++perf_maps->queued > perf_maps->idle && perf_maps->threads < MAX_THREADS &&
        thread_start(&thread, "perfd-jit", run, perf_maps) >= 0) {
        pthread_detach(thread);
        perf_maps->threads++;
        perf_maps->idle++;
    }
    pthread_cond_signal(&perf_maps->work);
}

bool perf_maps_submit(struct perf_maps *perf_maps, struct perf_map_job *job) {
    pthread_mutex_lock(&perf_maps->lock);
    bool room = perf_maps->queued < MAX_QUEUED;
    if (room)
        enqueue(perf_maps, job);
    pthread_mutex_unlock(&perf_maps->lock);
    return room;
}

bool perf_map_awaits(struct perf_map *perf_map, int64_t time_ns, int64_t timeout_ns) {
    pthread_mutex_lock(&perf_map->perf_maps->lock);
    bool behind = perf_map->read_ns < time_ns;
    if (behind) {
        int64_t now_ns = monotonic_ns();
        ask(perf_map, MIN(time_ns, now_ns));
        behind = perf_map->asked_ns && now_ns - perf_map->asked_ns < timeout_ns;
    }
    pthread_mutex_unlock(&perf_map->perf_maps->lock);
    return behind;
}

void perf_map_note(struct perf_map *perf_map, uint64_t address) {
    if (!perf_map->is_probed || perf_map->noted.len == MAX_PROBES)
        return;
    bool added;
    address -= address % PROBE_BYTES;
    table_put(&perf_map->noted, &address, &added);
    if (!added)
        return;
    pthread_mutex_lock(&perf_map->perf_maps->lock);
    vec_push(&perf_map->to_probe, address);
    ask(perf_map, monotonic_ns());
    pthread_mutex_unlock(&perf_map->perf_maps->lock);
}

void perf_map_end(struct perf_map *perf_map, int64_t ended_ns) {
    pthread_mutex_lock(&perf_map->perf_maps->lock);
    perf_map->ending = true;
    perf_map->ended_ns = MIN(perf_map->ended_ns, ended_ns);
    ask(perf_map, INT64_MAX);
    pthread_mutex_unlock(&perf_map->perf_maps->lock);
}

int64_t perf_map_epoch(struct perf_map *perf_map, int64_t time_ns) {
    pthread_mutex_lock(&perf_map->perf_maps->lock);
    size_t count = perf_map->turns.len;
    while (count && perf_map->turns.items[count - 1] > time_ns)
        count--;
    int64_t epoch_ns = count ? perf_map->turns.items[count - 1] : 0;
    if (time_ns > perf_map->read_ns)
        epoch_ns = MAX(perf_map->read_ns, time_ns - time_ns % BLIND_EPOCH_NS);
    pthread_mutex_unlock(&perf_map->perf_maps->lock);
    return epoch_ns;
}

int perf_maps_add(struct perf_maps *perf_maps, const struct perf_map_process *process, int dir_fd,
                  struct perf_map **ret) {
    pthread_mutex_lock(&perf_maps->lock);
    bool full = perf_maps->perf_map >= MAX_PERF_MAPS;
    pthread_mutex_unlock(&perf_maps->lock);
    if (full)
        return -EMFILE;

    AUTO_FREE struct perf_map *perf_map = xnew(struct perf_map, 1);
    snprintf(perf_map->key, sizeof(perf_map->key), JIT_KEY_PREFIX "%" PRId32 "-%" PRId64,
             process->pid, clock_ns(CLOCK_REALTIME));
    perf_map->tail = jit_tail_of(process->pid, process->alive_ns, process->exec_ns);
    if (dir_fd < 0)
        perf_map->tail.log = shared_file_new_log(perf_maps->files, perf_map->key);
    else
        perf_map->tail.log_fd =
            openat(dir_fd, perf_map->key, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (dir_fd >= 0 && perf_map->tail.log_fd < 0)
        return -errno;
    lease_hold(perf_map->tail.log_fd);
    perf_map->perf_maps = perf_maps;
    perf_map->refs = 1;
    perf_map->ended_ns = INT64_MAX;
    perf_map->parent = perf_map_ref(process->parent);
    perf_map->tail.assume_reuse = process->parent;
    if (process->parent)
        jit_tail_log_text(&perf_map->tail, JIT_PARENT, process->forked_ns, process->parent->key);
    /* It stands until the first look ends, which it may never do. */
    perf_map->tail.problem = "the map's file system has not answered";
    jit_tail_log_text(&perf_map->tail, JIT_PROBLEM, process->alive_ns, perf_map->tail.problem);

    pthread_mutex_lock(&perf_maps->lock);
    perf_maps->perf_map++;
    ask(perf_map, monotonic_ns());
    pthread_mutex_unlock(&perf_maps->lock);
    *ret = TAKE_PTR(perf_map);
    return 0;
}

int perf_maps_start(struct perf_maps *perf_maps, const struct perf_map_process *process,
                    struct perf_map **ret) {
    return perf_maps_add(perf_maps, process, -1, ret);
}

struct shared_file *perf_map_file(const struct perf_map *perf_map) {
    return perf_map->tail.log;
}

struct perf_map *perf_map_parent(const struct perf_map *perf_map) {
    return perf_map->parent;
}

void perf_map_raise_limit(struct perf_map *perf_map, uint64_t max_bytes) {
    perf_map->max_bytes = MAX(perf_map->max_bytes, max_bytes);
}

const char *perf_map_key(const struct perf_map *perf_map) {
    return perf_map->key;
}

void perf_map_extend_lease(const struct perf_map *perf_map, int64_t start_usec) {
    for (; perf_map; perf_map = perf_map->parent)
        lease_extend(perf_map->tail.log_fd, start_usec);
}

int perf_map_link(const struct perf_map *perf_map, int dir_fd) {
    int r = linkat(AT_FDCWD, path_of_fd(perf_map->tail.log_fd).text, dir_fd, perf_map->key,
                   AT_SYMLINK_FOLLOW);
    return r < 0 && errno != EEXIST ? -errno : 0;
}

#include "runtime/perf_map.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/inotify.h>

#include "base/path.h"
#include "runtime/perf_map_tail.h"

#define MAX_OTHER_JOBS 8192
#define LOOKS_PER_USER 16

/* Bounds the cost of a runtime that writes without pause. */
#define INOTIFY_PAUSE_MS 5

/* After a look that found no room for its lines. */
#define RETRY_NS NS_PER_SEC

/* Samples that are stored before the map has been read carry their time, rounded to this. */
#define BLIND_EPOCH_NS (250 * NS_PER_MSEC)

/* No sample is stored this late, so older turns are of no use. */
#define TURNS_KEPT_NS (120 * NS_PER_SEC)

struct perf_map {
    struct perf_maps *maps;
    struct perf_map *parent;
    atomic_bool is_probed;
    TABLE(struct { uint64_t key; }) noted; /* the recorder's */

    /* The job's. Its resource says which user the map is charged to. */
    struct io_job job;
    struct jit_tail tail;
    bool has_run;

    /* Under the lock. */
    size_t refs, memory_bytes;
    uint64_t max_bytes;
    int watch;        /* on its map; 0 if there is none */
    int64_t asked_ns; /* for the look that is queued or going on; 0 if there is none */
    int64_t wanted_ns, read_ns, ended_ns, retry_ns;
    bool ending;
    struct jit_dump_name announced; /* for the next look to take */
    bool may_use_dump;
    VEC(int64_t) turns; /* rising */
    VEC(uint64_t) to_probe;
};

struct perf_maps {
    struct shared_files *files;
    int inotify_fd;

    pthread_mutex_t lock;
    struct io_pool *pool; /* NULL once the owner has gone */
    void (*looked)(void *context);
    void *context;
    struct user_shares followed, other_jobs; /* each keeps it from being freed */
    struct user_shares memory_bytes;
    bool is_watching;
    TABLE(struct {
        int key; /* the watch */
        struct perf_map *map;
    }) watches;
};

struct watch_job {
    struct io_job job;
    struct perf_maps *maps;
};

struct perf_maps *perf_maps_new(struct shared_files *files, struct io_pool *pool,
                                void (*looked)(void *context), void *context) {
    struct perf_maps *maps = xnew(struct perf_maps, 1);
    *maps = (struct perf_maps){shared_files_ref(files),
                               inotify_init1(IN_CLOEXEC),
                               PTHREAD_MUTEX_INITIALIZER,
                               pool,
                               looked,
                               context};
    return maps;
}

static void unlock_or_destroy(struct perf_maps *maps) {
    bool is_used = maps->pool || maps->followed.users.len || maps->other_jobs.users.len;
    pthread_mutex_unlock(&maps->lock);
    if (is_used)
        return;
    shared_files_unref(maps->files);
    closep(&maps->inotify_fd);
    table_free(&maps->watches);
    user_shares_free(&maps->followed);
    user_shares_free(&maps->other_jobs);
    user_shares_free(&maps->memory_bytes);
    free(maps);
}

void perf_maps_free(struct perf_maps *maps) {
    pthread_mutex_lock(&maps->lock);
    maps->pool = NULL;
    vec_foreach(entry, &maps->watches)
        inotify_rm_watch(maps->inotify_fd, entry->key);
    table_clear(&maps->watches);
    unlock_or_destroy(maps);
}

static uint32_t user_of(const struct io_job *job) {
    return (uint32_t)job->resource.user;
}

static void submit_other(struct perf_maps *maps, struct io_job *job) {
    user_shares_add(&maps->other_jobs, user_of(job), 1);
    io_pool_submit(maps->pool, job);
}

bool perf_maps_submit_job(struct perf_maps *maps, struct io_job *job) {
    pthread_mutex_lock(&maps->lock);
    bool has_room = user_shares_load(&maps->other_jobs, user_of(job)) < MAX_OTHER_JOBS;
    if (has_room)
        submit_other(maps, job);
    pthread_mutex_unlock(&maps->lock);
    return has_room;
}

void perf_maps_end_job(struct perf_maps *maps, const struct io_job *job) {
    pthread_mutex_lock(&maps->lock);
    user_shares_add(&maps->other_jobs, user_of(job), -1);
    if (maps->pool)
        maps->looked(maps->context);
    unlock_or_destroy(maps);
}

static void ask(struct perf_map *map, int64_t time_ns) {
    map->wanted_ns = MAX(map->wanted_ns, time_ns);
    if (map->asked_ns || map->wanted_ns <= map->read_ns || !map->maps->pool ||
        (!map->ending && monotonic_ns() < map->retry_ns))
        return;
    map->asked_ns = monotonic_ns();
    map->refs++;
    io_pool_submit(map->maps->pool, &map->job);
}

/* A map's lines carry no times, so the sooner each is read, the fewer samples lie between the two
 * meanings of a reused address. The removal of the last watch is an event too, and ends the job. */
static void read_events(struct io_job *job) {
    struct perf_maps *maps = container_of(job, struct watch_job, job)->maps;
    /* The events of a watched file have no names, and so are all of one size. */
    _Alignas(struct inotify_event) char events[64 * KIB];
    for (bool is_watching = true; is_watching; poll(NULL, 0, INOTIFY_PAUSE_MS)) {
        ssize_t size_bytes = read(maps->inotify_fd, events, sizeof(events));
        pthread_mutex_lock(&maps->lock);
        for (ssize_t at = 0; at < size_bytes; at += sizeof(struct inotify_event)) {
            int watch = ((struct inotify_event *)(events + at))->wd;
            __auto_type entry = table_find(&maps->watches, &watch);
            if (entry)
                ask(entry->map, monotonic_ns());
        }
        is_watching = maps->is_watching = maps->watches.len > 0;
        pthread_mutex_unlock(&maps->lock);
    }
}

static void expire_watch_job(struct io_job *job) {
    struct perf_maps *maps = container_of(job, struct watch_job, job)->maps;
    pthread_mutex_lock(&maps->lock);
    maps->is_watching = false;
    pthread_mutex_unlock(&maps->lock);
}

static void release_watch_job(struct io_job *job) {
    AUTO_FREE struct watch_job *watch_job = container_of(job, struct watch_job, job);
    perf_maps_end_job(watch_job->maps, job);
}

/* After an exec, two programs have the same map for a moment. The watch is the later one's. */
static void unwatch(struct perf_maps *maps, struct perf_map *map) {
    __auto_type entry = table_find(&maps->watches, &map->watch);
    if (entry && entry->map == map) {
        inotify_rm_watch(maps->inotify_fd, map->watch);
        table_remove(&maps->watches, entry);
    }
    map->watch = 0;
}

/* Called with the lock, which it gives up. A map without a watch is still read when its process is
 * sampled, and more samples at its reused addresses go unnamed. */
static void watch(struct perf_maps *maps, struct perf_map *map) {
    unwatch(maps, map);
    pthread_mutex_unlock(&maps->lock);
    int number = inotify_add_watch(maps->inotify_fd, path_of_fd(map->tail.map_fd).text, IN_MODIFY);
    pthread_mutex_lock(&maps->lock);
    if (number < 0 || !maps->pool)
        return;
    map->watch = number;
    table_put(&maps->watches, &number, NULL)->map = map;
    ask(map, monotonic_ns()); /* for what was written meanwhile */
    if (TAKE(maps->is_watching, true))
        return;
    struct watch_job *job = xnew(struct watch_job, 1);
    *job = (struct watch_job){
        {read_events, expire_watch_job, release_watch_job, {IO_SERVICE, (uintptr_t)job}}, maps};
    submit_other(maps, &job->job);
}

/* Adds the map to what its user holds, or with a `sign` of -1, takes it off. */
static void charge(struct perf_map *map, int sign) {
    user_shares_add(&map->maps->followed, user_of(&map->job), sign);
    user_shares_add(&map->maps->memory_bytes, user_of(&map->job),
                    sign * (ptrdiff_t)map->memory_bytes);
}

/* Unlocks. The map is closed here only if no thread could be had for the last look. */
static void unref_locked(struct perf_map *map) {
    struct perf_maps *maps = map->maps;
    bool is_last = --map->refs == 0;
    if (is_last) {
        charge(map, -1);
        unwatch(maps, map);
    }
    unlock_or_destroy(maps);
    if (!is_last)
        return;
    perf_map_unref(map->parent);
    jit_tail_close(&map->tail);
    shared_file_unref(map->tail.log);
    vec_free(&map->turns);
    vec_free(&map->to_probe);
    free(map->announced.path);
    table_free(&map->noted);
    free(map);
}

void perf_map_unref(struct perf_map *map) {
    if (!map)
        return;
    pthread_mutex_lock(&map->maps->lock);
    unref_locked(map);
}

struct perf_map *perf_map_ref(struct perf_map *map) {
    if (map) {
        pthread_mutex_lock(&map->maps->lock);
        map->refs++;
        pthread_mutex_unlock(&map->maps->lock);
    }
    return map;
}

static void take_turns(struct perf_map *map, int64_t now_ns) {
    /* Dropped only when the list is full, as a busy map is looked at hundreds of times a second. */
    if (map->turns.len + map->tail.turns.len > map->turns.cap) {
        size_t kept = 0;
        vec_foreach(turn, &map->turns) {
            if (turn == vec_last(&map->turns) || turn[1] > now_ns - TURNS_KEPT_NS)
                map->turns.items[kept++] = *turn;
        }
        map->turns.len = kept;
        vec_reserve(&map->turns, 2 * kept);
    }
    vec_foreach(turn, &map->tail.turns) {
        if (map->turns.len == 0 || *turn > *vec_last(&map->turns))
            vec_push(&map->turns, *turn);
    }
    map->tail.turns.len = 0;
}

static void look(struct io_job *job) {
    struct perf_map *map = container_of(job, struct perf_map, job);
    struct perf_maps *maps = map->maps;
    struct jit_tail *tail = &map->tail;
    map->has_run = true;

    pthread_mutex_lock(&maps->lock);
    bool is_last = map->ending;
    int64_t now_ns = monotonic_ns(), ended_ns = map->ended_ns;
    vec_foreach(address, &map->to_probe)
        probes_add(&tail->probes, *address, *address + PROBE_BYTES);
    map->to_probe.len = 0;
    if (map->announced.path) {
        free(tail->announced.path);
        tail->announced = TAKE(map->announced, (struct jit_dump_name){});
    }
    tail->max_bytes = map->max_bytes;
    tail->user_memory_bytes = user_shares_own(&maps->memory_bytes, user_of(job));
    pthread_mutex_unlock(&maps->lock);
    bool is_read = jit_tail_look(tail, now_ns, ended_ns);
    map->is_probed = tail->is_probed;

    pthread_mutex_lock(&maps->lock);
    take_turns(map, now_ns);
    map->may_use_dump &= tail->served != SERVED_BY_MAP;
    if (TAKE(tail->opened, false) && !is_last)
        watch(maps, map);
    if (is_last) {
        unwatch(maps, map);
        pthread_mutex_unlock(&maps->lock);
        jit_tail_close(tail);
        pthread_mutex_lock(&maps->lock);
    }
    map->read_ns = is_last ? INT64_MAX : is_read ? now_ns : map->read_ns;
    map->retry_ns = is_read ? 0 : monotonic_ns() + RETRY_NS;
    pthread_mutex_unlock(&maps->lock);
}

static void release_look(struct io_job *job) {
    struct perf_map *map = container_of(job, struct perf_map, job);
    struct perf_maps *maps = map->maps;
    pthread_mutex_lock(&maps->lock);
    map->asked_ns = 0;
    if (TAKE(map->has_run, false)) {
        charge(map, -1);
        job->resource.user = map->tail.place.uid; /* the process may have changed it */
        map->memory_bytes = jit_tail_memory_bytes(&map->tail) + map->turns.cap * sizeof(int64_t);
        charge(map, 1);
        ask(map, 0);
    } else {
        map->retry_ns = monotonic_ns() + RETRY_NS;
    }
    if (maps->pool)
        maps->looked(maps->context);
    unref_locked(map);
}

bool perf_map_awaits(struct perf_map *map, int64_t time_ns, int64_t timeout_ns) {
    pthread_mutex_lock(&map->maps->lock);
    bool behind = map->read_ns < time_ns;
    if (behind) {
        int64_t now_ns = monotonic_ns();
        ask(map, MIN(time_ns, now_ns));
        behind = map->asked_ns && now_ns - map->asked_ns < timeout_ns;
    }
    pthread_mutex_unlock(&map->maps->lock);
    return behind;
}

void perf_map_note(struct perf_map *map, uint64_t address) {
    if (!map->is_probed || map->noted.len == MAX_PROBES)
        return;
    bool added;
    address -= address % PROBE_BYTES;
    table_put(&map->noted, &address, &added);
    if (!added)
        return;
    pthread_mutex_lock(&map->maps->lock);
    vec_push(&map->to_probe, address);
    ask(map, monotonic_ns());
    pthread_mutex_unlock(&map->maps->lock);
}

void perf_map_end(struct perf_map *map, int64_t ended_ns) {
    pthread_mutex_lock(&map->maps->lock);
    map->ending = true;
    map->ended_ns = MIN(map->ended_ns, ended_ns);
    ask(map, INT64_MAX);
    pthread_mutex_unlock(&map->maps->lock);
}

int64_t perf_map_epoch(struct perf_map *map, int64_t time_ns) {
    pthread_mutex_lock(&map->maps->lock);
    size_t count = map->turns.len;
    while (count && map->turns.items[count - 1] > time_ns)
        count--;
    int64_t epoch_ns = count ? map->turns.items[count - 1] : 0;
    if (time_ns > map->read_ns)
        epoch_ns = MAX(map->read_ns, time_ns - time_ns % BLIND_EPOCH_NS);
    if (map->may_use_dump)
        epoch_ns = MAX(epoch_ns, time_ns - time_ns % JIT_DUMP_STEP_NS);
    pthread_mutex_unlock(&map->maps->lock);
    return epoch_ns;
}

void perf_map_announce_dump(struct perf_map *map, const struct jit_dump_name *name) {
    pthread_mutex_lock(&map->maps->lock);
    free(map->announced.path);
    map->announced = (struct jit_dump_name){xstrdup(name->path), name->inode};
    map->may_use_dump = true;
    ask(map, monotonic_ns());
    pthread_mutex_unlock(&map->maps->lock);
}

int perf_maps_start(struct perf_maps *maps, const struct perf_map_process *process,
                    struct perf_map **ret) {
    uint32_t user = process_user(process->pid);
    pthread_mutex_lock(&maps->lock);
    bool has_room = user_shares_load(&maps->followed, user) < MAX_PERF_MAPS;
    user_shares_add(&maps->followed, user, has_room);
    pthread_mutex_unlock(&maps->lock);
    if (!has_room)
        return -EMFILE;

    struct perf_map *map = xnew(struct perf_map, 1);
    *map = (struct perf_map){
        .maps = maps,
        .parent = perf_map_ref(process->parent),
        .job = {look, NULL, release_look, {IO_JIT_MAPS, .user = user}, LOOKS_PER_USER},
        .tail = jit_tail_of(process->pid, process->alive_ns, process->exec_ns),
        .refs = 1,
        .max_bytes = process->max_bytes,
        .ended_ns = INT64_MAX,
    };
    AUTO_FREE char *key =
        xasprintf(JIT_KEY_PREFIX "%" PRId32 "-%" PRId64, process->pid, clock_ns(CLOCK_REALTIME));
    map->tail.log = shared_file_new_log(maps->files, key);
    map->tail.place.uid = user;
    map->tail.assume_reuse = process->parent;
    if (process->parent)
        jit_tail_log_text(&map->tail, JIT_PARENT, process->forked_ns, perf_map_key(map->parent));
    /* It stands until the first look ends, which it may never do. */
    map->tail.problem = "the map's file system has not answered";
    jit_tail_log_text(&map->tail, JIT_PROBLEM, process->alive_ns, map->tail.problem);
    if (process->dump.path)
        perf_map_announce_dump(map, &process->dump);
    perf_map_awaits(map, monotonic_ns(), 0);
    *ret = map;
    return 0;
}

struct shared_file *perf_map_file(const struct perf_map *map) {
    return map->tail.log;
}

struct perf_map *perf_map_parent(const struct perf_map *map) {
    return map->parent;
}

void perf_map_raise_limit(struct perf_map *map, uint64_t max_bytes) {
    pthread_mutex_lock(&map->maps->lock);
    map->max_bytes = MAX(map->max_bytes, max_bytes);
    pthread_mutex_unlock(&map->maps->lock);
}

const char *perf_map_key(const struct perf_map *map) {
    return shared_file_name(map->tail.log);
}

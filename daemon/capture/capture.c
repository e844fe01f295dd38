#include "capture/capture.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "base/pool.h"
#include "capture/stack_reader.h"
#include "kernel/features.h"

#define QUEUE_BYTES (32 * MIB)
#define QUEUE_BYTES_PER_CPU (512 * KIB)

/* Repairs take at most a tenth of a CPU, however often they are wanted. */
#define REPAIR_PAUSE_FACTOR 10
#define REPAIR_MIN_PAUSE_NS (100 * NS_PER_MSEC)

/* How often /proc is read for what nothing announces: everything, where the connector is silent;
 * moves, where samples do not show cgroups; and a user's process that stops being dumpable. */
#define RESCAN_NS (10 * NS_PER_SEC)

#define STUCK_NS (5 * NS_PER_SEC)

_Static_assert(MAX_LIVE_SESSIONS <= PUBSUB_SLOTS, "the bus names every slot");

struct capture {
    struct capture_options options;
    struct recorder *recorder;
    struct record_queue *queue;
    pthread_t repairer;
    sem_t repair_wanted;
    atomic_bool quitting;
    pthread_mutex_t scan_lock; /* held throughout a census, and taken before the reader's */

    struct reader reader;              /* whose lock guards the rest */
    bool is_repairing;                 /* or has been asked to */
    struct stack_reader *stack_reader; /* once a session has wanted wall time */
    session_mask taken; /* the slots of sessions that are starting, live or stopping */
    session_mask emptied;
    session_mask by_cgroup; /* those whose targets depend on cgroups */
    int64_t rescan_ns;
    uint64_t rescans;
};

static void lock(struct capture *capture) {
    reader_lock(&capture->reader);
}

static void unlock(struct capture *capture) {
    record_queue_send(capture->queue);
    pthread_mutex_unlock(&capture->reader.lock);
}

void warnings_free(struct warnings *warnings) {
    vec_foreach(warning, &warnings->all)
        free(*warning);
    vec_free(&warnings->all);
}

static void ask_for_repair(struct capture *capture) {
    const struct reader *reader = &capture->reader;
    if (reader->tasks.wanted && reader->live && !TAKE(capture->is_repairing, true))
        sem_post(&capture->repair_wanted);
}

static void on_drained(void *context) {
    struct capture *capture = context;
    struct reader *reader = &capture->reader;
    struct task_table *tasks = &reader->tasks;
    bool blind = reader->connector_fd < 0 || tasks->map.restricted ||
                 (capture->by_cgroup && !reader->samples_cgroups);
    if (reader->live && blind && reader->tick_ns > capture->rescan_ns) {
        capture->rescan_ns = reader->tick_ns + RESCAN_NS;
        task_table_want(tasks, REPAIR_THREADS);
    }
    if (reader->merge.wall.wanted.all.len)
        stack_reader_take(capture->stack_reader, &reader->merge.wall.wanted);
    ask_for_repair(capture);

    mask_foreach(slot, reader->live & ~capture->emptied & ~tasks->selecting) {
        if (tasks->map.population[slot] == 0 && !tasks->scan_ns) {
            capture->emptied |= SLOT_MASK(slot);
            capture->options.emptied(capture->options.context);
        }
    }
}

static void add_seeds(struct proc_scan *scan, const id_list *pids, session_mask whole,
                      session_mask partial, int64_t now_ns) {
    vec_foreach(pid, pids) {
        bool added;
        struct scan_seed *seed = table_put(&scan->seeds, pid, &added);
        seed->sessions |= whole;
        seed->partial |= partial;
        seed->known_ns = added ? now_ns : seed->known_ns;
    }
}

/* Needs both locks, and gives up the reader's meanwhile. Returns the time of its end. */
static int64_t take_scan(struct capture *capture, const struct capture_request *request,
                         session_mask newcomer, int *ret_error, int *ret_map_error) {
    struct reader *reader = &capture->reader;
    AUTO(proc_scan_free) struct proc_scan scan = {};
    int64_t now_ns = reader_drain(reader, false);
    capture->rescans += !newcomer && reader->tasks.wanted >= REPAIR_THREADS;
    task_table_begin_scan(&reader->tasks, &scan, now_ns);
    if (request) {
        add_seeds(&scan, &request->roots, newcomer, 0, now_ns);
        add_seeds(&scan, &request->tid_owners, 0, newcomer, now_ns);
    }

    unlock(capture);
    *ret_error = proc_scan_run(&scan);
    *ret_map_error = scan.map_error;
    lock(capture);
    now_ns = reader_drain(reader, false);
    task_table_end_scan(&reader->tasks, *ret_error < 0 ? NULL : &scan, reader->live | newcomer,
                        now_ns);
    return now_ns;
}

static void *repair(void *context) {
    struct capture *capture = context;
    struct reader *reader = &capture->reader;
    for (int64_t allowed_ns = 0;;) {
        struct timespec allowed = timespec_from_ns(allowed_ns);
        TEMP_FAILURE_RETRY(sem_wait(&capture->repair_wanted));
        if (!capture->quitting) /* only quitting cuts the pause short */
            sem_clockwait(&capture->repair_wanted, CLOCK_MONOTONIC, &allowed);
        if (capture->quitting)
            return NULL;

        pthread_mutex_lock(&capture->scan_lock);
        lock(capture);
        if (reader->tasks.wanted && reader->live) {
            int error, map_error;
            int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
            allowed_ns = take_scan(capture, NULL, 0, &error, &map_error) + REPAIR_MIN_PAUSE_NS;
            allowed_ns += (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) * REPAIR_PAUSE_FACTOR;
        }
        capture->is_repairing = false;
        ask_for_repair(capture);
        unlock(capture);
        pthread_mutex_unlock(&capture->scan_lock);
    }
}

int capture_new(const struct capture_options *options, struct capture **ret, struct error *err) {
    AUTO_FREE struct capture *capture = xnew(struct capture, 1);
    capture->options = *options;
    pthread_mutex_init(&capture->scan_lock, NULL);
    sem_init(&capture->repair_wanted, 0, 0);
    size_t queue_bytes = QUEUE_BYTES + QUEUE_BYTES_PER_CPU * (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    int r = recorder_new(options->writer, options->io_pool, queue_bytes, &capture->recorder, err);
    if (r < 0)
        return r;

    capture->queue = capture->reader.tasks.map.queue = recorder_queue(capture->recorder);
    capture->reader.connector_bytes = options->connector_bytes ?: CONNECTOR_BUFFER_BYTES;
    capture->reader.tasks.map.pubsub = options->pubsub;
    capture->reader.tasks.read_cpu_time = process_cpu_time;
    capture->reader.drained = on_drained;
    capture->reader.context = capture;
    r = reader_start(&capture->reader, err);
    if (r >= 0) {
        r = thread_start(&capture->repairer, "perfd-census", repair, capture);
        if (r < 0) {
            error_errno(err, r, "cannot start the thread that reads /proc");
            reader_stop(&capture->reader);
        }
    }
    if (r < 0)
        recorder_free(capture->recorder);
    else
        *ret = TAKE_PTR(capture);
    return r;
}

void capture_free(struct capture *capture) {
    capture->quitting = true;
    sem_post(&capture->repair_wanted);
    pthread_join(capture->repairer, NULL);
    if (capture->stack_reader)
        stack_reader_stop(capture->stack_reader);
    reader_stop(&capture->reader);
    recorder_free(capture->recorder);
    free(capture);
}

struct image_cache *capture_image_cache(struct capture *capture) {
    return recorder_image_cache(capture->recorder);
}

static void warn_of_limits(const struct reader *reader, session_mask sessions,
                           struct warnings *warnings) {
    if (reader->merge.streams.len && reader->connector_fd < 0)
        vec_push(&warnings->all,
                 xasprintf("%s; tasks are followed by the rings' records and by reading /proc",
                           reader->connector_failure.message));
    vec_foreach(entry, &reader->merge.streams) {
        const struct stream *stream = *entry;
        if (stream->users & sessions && stream->ring_bytes < stream->wanted_ring_bytes)
            vec_push(&warnings->all,
                     xasprintf("locked memory is short, so a ring has %zu KiB and not %zu, and may "
                               "overflow; give perfd CAP_IPC_LOCK",
                               stream->ring_bytes / KIB, stream->wanted_ring_bytes / KIB));
    }
}

static int open_streams(struct reader *reader, const struct capture_request *request,
                        session_mask session, struct error *err) {
    int r = 0;
    for (size_t i = 0; r >= 0 && i < request->event_count; i++)
        r = reader_use_stream(reader,
                              sampling_spec(&request->sampling, &request->events[i],
                                            reader->merge.idle_cpus & session),
                              &request->events[i], 1, session, &request->recorded[i].stream, err);
    for (size_t i = 0; r >= 0 && i < request->plan->places.len; i++) {
        const struct count_place *place = &request->plan->places.items[i];
        if (!place->supported)
            continue;
        const struct count_group *group = &request->plan->groups.items[place->group];
        request->counters[i].index = (uint32_t)place->index;
        r = reader_use_stream(reader, count_group_spec(group), group->events.all.items,
                              group->events.all.len, session, &request->counters[i].stream, err);
    }
    return r;
}

static int open_wall_streams(struct capture *capture, struct sampling sampling,
                             session_mask session, struct error *err) {
    struct reader *reader = &capture->reader;
    capture->stack_reader = capture->stack_reader ?: stack_reader_start(reader);
    if (!capture->stack_reader)
        return error_set(err, ERROR_LIMIT, "cannot start the thread that reads sleepers' stacks");
    uint32_t id;
    int r = reader_use_stream(reader, stream_switches_spec(), NULL, 0, session, &id, err);
    return r < 0 ? r
                 : reader_use_stream(reader, sampling_wait_spec(&sampling), NULL, 0, session, &id,
                                     err);
}

/* In a PID namespace the tasks outside it have the idle task's id too, so there it is left out. */
static void cover_idle_cpus(struct capture *capture, session_mask session,
                            struct warnings *warnings) {
    struct merge *merge = &capture->reader.merge;
    if (!kernel_in_initial_namespace(NAMESPACE_PID))
        return;
    if (!merge->interrupts.ranges.len) {
        struct interrupt_code code = {};
        struct error err;
        unlock(capture);
        AUTO_CLOSE int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
        if ((fd < 0 ? error_errno(&err, errno, "cannot open /proc/kallsyms")
                    : interrupt_code_read(fd, &code, &err)) < 0)
            vec_push(&warnings->all,
                     xasprintf("the interrupts of idle CPUs are not recorded: %s", err.message));
        lock(capture);
        merge->interrupts = code;
    }
    merge->idle_cpus |= merge->interrupts.ranges.len ? session : 0;
}

static int start_locked(struct capture *capture, const struct capture_request *request,
                        unsigned slot, struct warnings *warnings, struct error *err) {
    struct reader *reader = &capture->reader;
    struct task_table *tasks = &reader->tasks;
    session_mask session = SLOT_MASK(slot);
    if (target_is_everything(request->target))
        cover_idle_cpus(capture, session, warnings);
    task_table_add_target(tasks, slot, request->target);
    capture->by_cgroup |= target_uses_cgroups(request->target) ? session : 0;
    int r = open_streams(reader, request, session, err);
    if (r >= 0 && request->off_cpu)
        r = open_wall_streams(capture, request->sampling, session, err);
    if (r < 0)
        return r;

    /* With rules, a first census finds who matches, and a second reads their mappings. */
    int error, map_error;
    take_scan(capture, request, session, &error, &map_error);
    if (error >= 0 && tasks->wanted)
        take_scan(capture, NULL, session, &error, &map_error);
    if (error < 0)
        return error_errno(err, error, "cannot read /proc");
    int64_t now_ns = reader_drain(reader, true); /* what was counted so far is not the session's */
    task_table_admit(tasks, slot);
    if (tasks->map.population[slot] == 0 && !(tasks->selecting & session))
        return error_set(err, ERROR_NO_SUCH_PROCESS, "the process has exited");
    if (capture->by_cgroup & session && !reader->samples_cgroups)
        vec_push(&warnings->all, xstrdup("this kernel's samples do not show cgroups, so a task "
                                         "that moves is noticed up to ten seconds late"));
    if (map_error)
        vec_push(&warnings->all, xstrdup("perfd may not read some processes' mappings, so their "
                                         "code will have no names; it needs CAP_SYS_PTRACE"));
    warn_of_limits(reader, session, warnings);

    record_queue_message(capture->queue, &(struct message){.type = MESSAGE_START,
                                                           .sessions = session,
                                                           .time_ns = now_ns,
                                                           .start = request->recording});
    reader_admit(reader, session);
    if (request->off_cpu)
        wall_settle(&reader->merge.wall, reader->merge.wall.sessions | session, now_ns);
    reader_drain(reader, false); /* which sends the first tick, and has the sleepers' stacks read */
    return 0;
}

static void leave(struct capture *capture, unsigned slot, int64_t now_ns) {
    struct wall *wall = &capture->reader.merge.wall;
    if (wall->sessions & SLOT_MASK(slot))
        wall_settle(wall, wall->sessions & ~SLOT_MASK(slot), now_ns);
    reader_release(&capture->reader, SLOT_MASK(slot));
    task_table_remove_target(&capture->reader.tasks, slot, now_ns);
    capture->emptied &= ~SLOT_MASK(slot);
    capture->by_cgroup &= ~SLOT_MASK(slot);
}

int capture_start(struct capture *capture, const struct capture_request *request,
                  unsigned *ret_slot, struct warnings *warnings, struct error *err) {
    pthread_mutex_lock(&capture->scan_lock);
    lock(capture);
    int r;
    if (~capture->taken == 0) {
        r = error_set(err, ERROR_LIMIT, "%d sessions are recording, which is the most; stop one",
                      MAX_LIVE_SESSIONS);
    } else {
        unsigned slot = (unsigned)__builtin_ctzll(~capture->taken);
        capture->taken |= SLOT_MASK(slot);
        r = start_locked(capture, request, slot, warnings, err);
        if (r < 0) {
            leave(capture, slot, monotonic_ns());
            capture->taken &= ~SLOT_MASK(slot);
        } else {
            *ret_slot = slot;
        }
    }
    unlock(capture);
    pthread_mutex_unlock(&capture->scan_lock);
    return r;
}

static struct message send_barrier(struct capture *capture, enum message_type type, unsigned slot) {
    struct message barrier = {.type = type,
                              .sessions = SLOT_MASK(slot),
                              .time_ns = reader_drain(&capture->reader, true),
                              .serial = recorder_next_serial(capture->recorder)};
    record_queue_message(capture->queue, &barrier);
    return barrier;
}

void capture_stop(struct capture *capture, unsigned slot) {
    lock(capture);
    struct message stop = send_barrier(capture, MESSAGE_STOP, slot);
    leave(capture, slot, stop.time_ns);
    unlock(capture);
    recorder_wait(capture->recorder, stop.serial);
    lock(capture);
    capture->taken &= ~stop.sessions;
    unlock(capture);
}

bool capture_sync(struct capture *capture, unsigned slot, size_t *ret_waiting) {
    lock(capture);
    uint64_t serial = capture->reader.live & SLOT_MASK(slot)
                          ? send_barrier(capture, MESSAGE_SYNC, slot).serial
                          : 0;
    unlock(capture);
    if (serial)
        *ret_waiting = recorder_wait(capture->recorder, serial);
    return serial != 0;
}

session_mask capture_emptied(struct capture *capture) {
    lock(capture);
    session_mask emptied = capture->emptied;
    unlock(capture);
    return emptied;
}

static int compare_members(const void *a, const void *b, void *context) {
    const struct member *left = a, *right = b;
    return COMPARE(left->pid, right->pid) ?: COMPARE(left->tid, right->tid);
}

struct members capture_members(struct capture *capture, unsigned slot) {
    const struct thread_map *map = &capture->reader.tasks.map;
    struct members members = {};
    pthread_mutex_lock(&capture->scan_lock);
    lock(capture);
    reader_drain(&capture->reader, false);
    if (capture->by_cgroup & SLOT_MASK(slot)) { /* a task that sleeps can move unseen */
        int error, map_error;
        task_table_want(&capture->reader.tasks, REPAIR_THREADS);
        take_scan(capture, NULL, 0, &error, &map_error);
    }
    pthread_mutex_unlock(&capture->scan_lock);
    vec_foreach(thread, &map->threads) {
        if (!thread->dead &&
            thread_map_sessions(thread_map_process(map, thread->pid), thread) & SLOT_MASK(slot))
            memcpy(vec_push(&members.all, {thread->pid, thread->key})->comm, thread->traits.comm,
                   COMM_BYTES);
    }
    unlock(capture);
    vec_sort(&members.all, compare_members, NULL);
    return members;
}

id_list capture_roots(struct capture *capture, unsigned slot) {
    id_list roots = {};
    lock(capture);
    reader_drain(&capture->reader, false);
    process_foreach(process, &capture->reader.tasks.map) {
        if (process->live_threads && process->sessions & SLOT_MASK(slot))
            vec_push(&roots, process->pid);
    }
    unlock(capture);
    return roots;
}

int capture_check_connector(struct capture *capture, struct error *err) {
    const struct reader *reader = &capture->reader;
    lock(capture);
    int r = reader->merge.streams.len && reader->connector_fd < 0
                ? error_set(err, ERROR_UNSUPPORTED, "%s", reader->connector_failure.message)
                : 0;
    unlock(capture);
    return r;
}

bool capture_is_alive(struct capture *capture) {
    int64_t round_ns = capture->reader.round_ns;
    return round_ns == 0 || monotonic_ns() - round_ns < STUCK_NS;
}

static void count_members(const struct thread_map *map, struct capture_status *status) {
    process_foreach(process, map) {
        session_mask of_any = 0;
        for (int32_t tid = process->sessions || process->partial ? process->first_tid : 0; tid;) {
            const struct map_thread *thread = thread_map_thread(map, tid);
            session_mask sessions =
                thread->dead ? 0 : thread_map_sessions(process, thread) | process->dormant;
            status->threads += sessions != 0;
            mask_foreach(slot, sessions)
                status->of_slot[slot].threads++;
            of_any |= sessions;
            tid = thread->next_tid;
        }
        mask_foreach(slot, of_any)
            status->of_slot[slot].processes++;
    }
}

void capture_status(struct capture *capture, struct capture_status *ret,
                    struct warnings *warnings) {
    struct reader *reader = &capture->reader;
    lock(capture);
    reader_drain(reader, false);
    *ret = (struct capture_status){
        .watcher = !reader->merge.streams.len  ? WATCHER_IDLE
                   : reader->connector_fd >= 0 ? WATCHER_CONNECTOR
                                               : WATCHER_RESCAN,
        .cpus = (size_t)sysconf(_SC_NPROCESSORS_ONLN),
        .rescans = capture->rescans,
    };
    vec_foreach(stream, &reader->merge.streams) {
        vec_foreach(cpu_event, &(*stream)->cpu_events) {
            ret->rings += cpu_event->fd >= 0;
            ret->ring_bytes += cpu_event->ring.size_bytes;
        }
    }
    count_members(&reader->tasks.map, ret);
    if (warnings)
        warn_of_limits(reader, reader->live, warnings);
    unlock(capture);
}

#include "capture/capture.h"

#include <fcntl.h>

#include "capture/heap_source.h"
#include "capture/stack_reader.h"
#include "kernel/proc_connector.h"
#include "tasks/near_containers.h"

#define QUEUE_BYTES (32 * MIB)
#define QUEUE_BYTES_PER_CPU (512 * KIB)

/* Repairs take at most a tenth of a CPU, however often they are wanted. */
#define REPAIR_PAUSE_FACTOR 10
#define REPAIR_MIN_PAUSE_NS (100 * NS_PER_MSEC)

/* How often /proc is read for what nothing announces: everything, where netlink is silent;
 * moves, where samples do not show cgroups; and a user's process that stops being dumpable. */
#define RESCAN_NS (10 * NS_PER_SEC)

#define RESTRICTED_SLOTS UINT64_C(0xf0f0f0f0f0f0f0f0)

/* How many sizes of processes are read in a round, besides one for each CPU; and for a query. */
#define SIZE_READS 12
#define ASKED_SIZE_READS 64

/* How long a start waits for the probes of the heap to go on, and then to be measured. */
#define HEAP_WAIT_NS (3 * NS_PER_SEC)
#define HEAP_PAUSE_NS (10 * NS_PER_MSEC)

#define STUCK_NS (5 * NS_PER_SEC)

_Static_assert(MAX_LIVE_SESSIONS <= PUBSUB_SLOTS, "notifications can name every slot");

struct capture {
    struct capture_options options;
    struct recorder *recorder;
    struct record_queue *queue;
    struct priority priority;
    pthread_mutex_t scan_lock; /* held throughout a scan of /proc, and taken before the reader's */

    struct reader reader; /* whose lock guards the rest */
    struct task_table tasks;
    struct stack_reader *stack_reader;
    struct event_source *heap; /* NULL in a simulation */
    struct io_job repair;
    bool is_repairing; /* or about to be */
    pthread_cond_t repaired;
    int64_t repair_ns;  /* the earliest time for the next */
    session_mask taken; /* the slots of sessions that are starting, live or stopping */
    session_mask emptied;
    session_mask by_cgroup; /* those whose targets depend on cgroups */
    int64_t rescan_ns;
    uint64_t rescans;

    struct error without_bpf; /* its message is empty if BPF is in use */
    session_mask switching;   /* the sessions that cost each context switch something */
    int64_t other_switch_ns;  /* what they cost one between other tasks */
};

static void lock(struct capture *capture) {
    reader_lock(&capture->reader);
}

static void unlock(struct capture *capture) {
    reader_unlock(&capture->reader);
}

static bool wants_repair(const struct capture *capture) {
    return capture->tasks.wanted && capture->reader.context.live;
}

/* Such a session is asked by unit, so it must see services move into their cgroups. */
static bool covers_everything(const struct task_table *tasks) {
    bool any = false;
    mask_foreach(slot, tasks->selecting)
        any |= target_is_everything(tasks->targets[slot]);
    return any;
}

static void on_drained(struct reader *reader) {
    struct capture *capture = container_of(reader, struct capture, reader);
    struct source_context *context = &reader->context;
    struct task_table *tasks = &capture->tasks;
    int64_t now_ns = reader->merge.horizon_ns;
    task_table_take_names(tasks);
    bool blind = !tasks->map.hears_notices || tasks->map.restricted ||
                 (!context->samples_cgroups && (capture->by_cgroup || covers_everything(tasks)));
    if (context->live && blind && now_ns > capture->rescan_ns) {
        capture->rescan_ns = now_ns + RESCAN_NS;
        task_table_want(tasks, REPAIR_THREADS);
    }
    if (wants_repair(capture) && now_ns < capture->repair_ns)
        reader->drain_ns = MIN(reader->drain_ns, capture->repair_ns);
    else if (wants_repair(capture) && !TAKE(capture->is_repairing, true))
        io_pool_submit(capture->options.io_pool, &capture->repair);
    if (context->wall.requests.len)
        stack_reader_submit(capture->stack_reader);
    priority_review(&capture->priority);

    mask_foreach(slot, context->live & ~capture->emptied & ~tasks->selecting) {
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

/* Needs both locks, and gives up the reader's meanwhile. Of `scan`, which this frees, the caller
 * may set what it wants read besides the repairs. */
static struct scan_result take_scan(struct capture *capture, struct proc_scan scan,
                                    const struct capture_request *request, session_mask newcomer) {
    struct reader *reader = &capture->reader;
    int64_t now_ns = reader_drain(reader, false);
    capture->rescans += !newcomer && capture->tasks.wanted >= REPAIR_THREADS;
    task_table_begin_scan(&capture->tasks, &scan, now_ns);
    if (request) {
        scan.lists_all = true; /* to find the descendants */
        add_seeds(&scan, &request->roots, newcomer, 0, now_ns);
        add_seeds(&scan, &request->tid_owners, 0, newcomer, now_ns);
    }

    unlock(capture);
    proc_scan_run(&scan, capture->options.io_pool);
    lock(capture);
    now_ns = reader_drain(reader, false);
    task_table_end_scan(&capture->tasks, scan.result.error < 0 ? NULL : &scan,
                        reader->context.live | newcomer, now_ns);
    proc_scan_free(&scan);
    return scan.result;
}

/* It needs no deadline, since each of the scan's reads has one. */
static void repair(struct io_job *job) {
    struct capture *capture = container_of(job, struct capture, repair);
    pthread_mutex_lock(&capture->scan_lock);
    lock(capture);
    if (wants_repair(capture)) {
        int64_t cpu_ns = take_scan(capture, (struct proc_scan){}, NULL, 0).cpu_ns;
        capture->repair_ns = monotonic_ns() + cpu_ns * REPAIR_PAUSE_FACTOR;
    }
    unlock(capture);
    pthread_mutex_unlock(&capture->scan_lock);
}

static void after_repair(struct io_job *job) {
    struct capture *capture = container_of(job, struct capture, repair);
    lock(capture);
    capture->repair_ns = MAX(capture->repair_ns, monotonic_ns()) + REPAIR_MIN_PAUSE_NS;
    capture->is_repairing = false;
    pthread_cond_signal(&capture->repaired);
    if (wants_repair(capture))
        reader_wake(&capture->reader);
    unlock(capture);
}

static void make_sources(struct capture *capture, struct event_source **ret) {
    const struct capture_options *options = &capture->options;
    struct event_source *perf = perf_source_new();
    struct event_source *bpf =
        options->without_bpf ? NULL : bpf_source_new(perf, &capture->without_bpf);
    *ret++ = netlink_source_new(options->connector_bytes ?: CONNECTOR_BUFFER_BYTES);
    if (bpf) {
        capture->without_bpf.message[0] = '\0';
        *ret++ = bpf;
    }
    *ret++ = capture->heap = heap_source_new(bpf, capture->without_bpf.message, options->io_pool,
                                             recorder_image_cache(capture->recorder));
    *ret = perf;
}

const char *capture_without_bpf(const struct capture *capture) {
    return capture->without_bpf.message[0] ? capture->without_bpf.message : NULL;
}

int capture_new(const struct capture_options *options, struct capture **ret, struct error *err) {
    struct recorder *recorder;
    size_t cpus = options->cpus ?: (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    size_t queue_bytes = QUEUE_BYTES + QUEUE_BYTES_PER_CPU * cpus;
    int r = recorder_new(options->writer, options->io_pool, queue_bytes, &recorder, err);
    if (r < 0)
        return r;
    if (options->without_runtimes)
        recorder_ignore_runtimes(recorder);
    struct capture *capture = xnew(struct capture, 1);
    *capture = (struct capture){
        *options,
        recorder,
        recorder_queue(recorder),
        .scan_lock = PTHREAD_MUTEX_INITIALIZER,
        .tasks = {.map = {recorder_queue(recorder), options->pubsub, &capture->tasks.cgroups},
                  .read_cpu_time = process_cpu_time,
                  .containers = recorder_containers(recorder)},
        .repair = {repair, .release = after_repair, .resource = {IO_SERVICE, (uintptr_t)capture}},
        .repaired = PTHREAD_COND_INITIALIZER,
    };
    priority_init(&capture->priority);

    struct event_source *usual[5] = {};
    error_set(&capture->without_bpf, ERROR_UNSUPPORTED, "perfd.conf says \"bpf = no\"");
    if (!options->sources)
        make_sources(capture, usual);
    r = reader_init(&capture->reader, &capture->tasks, options->sources ?: usual, err);
    struct probe_installer installer = capture->reader.context.installer;
    if (installer.install) /* the recorder outlives the source */
        recorder_set_installer(
            recorder,
            (struct probe_installer){installer.install, fcntl(installer.fd, F_DUPFD_CLOEXEC, 0)});
    capture->stack_reader = stack_reader_new(&capture->reader, options->io_pool);
    capture->reader.drained = on_drained;
    capture->reader.cpus = cpus;
    if (r >= 0)
        r = reader_start(&capture->reader, err);
    if (r < 0) {
        capture_free(capture);
        return r;
    }
    priority_raise_reader(&capture->priority, capture->reader.thread);
    *ret = capture;
    return 0;
}

void capture_free(struct capture *capture) {
    lock(capture);
    while (capture->is_repairing)
        pthread_cond_wait(&capture->repaired, &capture->reader.lock);
    unlock(capture);
    stack_reader_free(capture->stack_reader);
    reader_free(&capture->reader);
    task_table_free(&capture->tasks);
    recorder_free(capture->recorder);
    priority_free(&capture->priority);
    free(capture);
}

struct priority *capture_priority(struct capture *capture) {
    return &capture->priority;
}

struct image_cache *capture_image_cache(struct capture *capture) {
    return recorder_image_cache(capture->recorder);
}

static struct source_status describe_sources(struct capture *capture, session_mask sessions,
                                             struct warnings *warnings) {
    struct source_status status = {};
    vec_foreach(source, &capture->reader.sources)
        (*source)->ops->status(*source, sessions, &status, warnings);
    return status;
}

/* Gives up the lock meanwhile. */
static struct switch_time time_switch(struct capture *capture, session_mask as_member) {
    vec_foreach(source, &capture->reader.sources) {
        if ((*source)->ops->enlist)
            (*source)->ops->enlist(*source, gettid(), as_member);
    }
    unlock(capture);
    struct switch_time time = switch_time_measure();
    lock(capture);
    return time;
}

/* The measurements are close together, and before the session gives the daemon any work. */
static int open_measuring(struct capture *capture, const struct capture_request *request,
                          session_mask session, struct error *err) {
    struct switch_time before = time_switch(capture, 0);
    int r = reader_open(&capture->reader, request, session, err);
    if (r < 0)
        return r;
    struct switch_time member = time_switch(capture, session), other = time_switch(capture, 0);
    int64_t earlier_ns = capture->switching ? capture->other_switch_ns : 0;
    capture->switching |= session;
    if (before.switch_ns > 0 && member.switch_ns > 0 && other.switch_ns > 0) {
        int64_t other_ns = MAX(switch_time_added_ns(before, other), earlier_ns);
        int64_t member_ns = switch_time_added_ns(before, member) + earlier_ns;
        capture->other_switch_ns = other_ns;
        *request->switch_cost =
            (struct switch_cost){MAX(member_ns, other_ns), other_ns, host_switch_rate()};
    }
    return 0;
}

/* So that the first samples have their languages' frames. Gives up the lock meanwhile. */
static void await_runtimes(struct capture *capture) {
    struct message barrier = {.type = MESSAGE_SYNC,
                              .time_ns = reader_drain(&capture->reader, false),
                              .serial = recorder_next_serial(capture->recorder)};
    record_queue_message(capture->queue, &barrier);
    unlock(capture);
    recorder_wait(capture->recorder, barrier.serial);
    lock(capture);
}

/* Gives up the lock meanwhile. */
static void await_containers(struct capture *capture) {
    unlock(capture);
    container_cache_wait(capture->tasks.containers);
    lock(capture);
    capture->tasks.rematch_ns = 0;
    task_table_take_names(&capture->tasks);
}

/* Gives up the lock meanwhile. The processes of a simulation do not exist. */
static void read_sizes(struct capture *capture, session_mask asked) {
    struct reader *reader = &capture->reader;
    struct thread_map *map = &capture->tasks.map;
    struct size_round round = {reader->context.live, asked,
                               reader->cpus + (asked ? ASKED_SIZE_READS : SIZE_READS)};
    if (round.live && !capture->options.sources)
        size_round_plan(&round, map, monotonic_ns());
    if (!round.reads.len)
        return;
    unlock(capture);
    size_round_read(&round);
    lock(capture);
    if (size_round_has_news(&round, map))
        reader_drain(reader, false);
    round.live &= reader->context.live;
    size_round_apply(&round, map, reader->merge.horizon_ns);
}

void capture_read_sizes(struct capture *capture) {
    lock(capture);
    read_sizes(capture, 0);
    unlock(capture);
}

struct session_memory capture_memory(struct capture *capture, unsigned slot) {
    lock(capture);
    struct session_memory memory = process_sizes_sum(&capture->tasks.map, slot);
    unlock(capture);
    return memory;
}

/* Gives up the lock meanwhile. */
static void await_heap(struct capture *capture, session_mask session,
                       bool (*is_pending)(struct event_source *source, session_mask session)) {
    int64_t deadline_ns = reader_drain(&capture->reader, true) + HEAP_WAIT_NS;
    reader_wake(&capture->reader);
    while (is_pending(capture->heap, session) && monotonic_ns() < deadline_ns) {
        unlock(capture);
        nanosleep(&(struct timespec){0, HEAP_PAUSE_NS}, NULL);
        lock(capture);
    }
}

static void measure_heap(struct capture *capture, session_mask session, struct heap_cost *ret,
                         struct warnings *warnings) {
    lock(capture);
    await_heap(capture, session, heap_source_is_measuring);
    *ret = heap_source_cost(capture->heap, session);
    capture->heap->ops->status(capture->heap, session, &(struct source_status){}, warnings);
    unlock(capture);
}

static int start_locked(struct capture *capture, const struct capture_request *request,
                        unsigned slot, struct warnings *warnings, struct error *err) {
    struct reader *reader = &capture->reader;
    struct task_table *tasks = &capture->tasks;
    session_mask session = SLOT_MASK(slot);
    task_table_add_target(tasks, slot, request->target);
    capture->by_cgroup |= target_uses_cgroups(request->target) ? session : 0;
    int r = request->switch_cost && (request->off_cpu || request->plan->groups.len)
                ? open_measuring(capture, request, session, err)
                : reader_open(reader, request, session, err);
    if (r < 0)
        return r;

    /* With selectors, a first scan finds who matches, and a second reads their mappings. */
    struct scan_result scanned = take_scan(capture, (struct proc_scan){}, request, session);
    if (tasks->by_container & session)
        await_containers(capture);
    if (scanned.error >= 0 && tasks->wanted)
        scanned = take_scan(capture, (struct proc_scan){}, NULL, session);
    if (scanned.error < 0)
        return error_errno(err, scanned.error, "cannot read /proc");
    await_runtimes(capture);
    task_table_admit(tasks, slot);
    if (request->heap && capture->heap)
        await_heap(capture, session, heap_source_is_searching);
    int64_t now_ns = reader_drain(reader, true); /* what was counted so far is not the session's */
    if (tasks->map.population[slot] == 0 && !(tasks->selecting & session))
        return error_set(err, ERROR_NO_SUCH_PROCESS, "the process has exited");
    if (capture->by_cgroup & session && !reader->context.samples_cgroups)
        vec_push(&warnings->all, xstrdup("this kernel's samples do not show cgroups, so a task "
                                         "that moves is noticed up to ten seconds late"));
    if (scanned.map_error == -ETIMEDOUT)
        vec_push(&warnings->all,
                 xstrdup("a process blocks the reading of its mappings, so its code "
                         "has no names until that ends"));
    else if (scanned.map_error)
        vec_push(&warnings->all, xstrdup("perfd may not read some processes' mappings, so their "
                                         "code will have no names; it needs CAP_SYS_PTRACE"));
    char *advice = near_containers_describe(tasks->containers, request->target);
    if (advice)
        vec_push(&warnings->all, advice);
    describe_sources(capture, session, warnings);

    record_queue_message(capture->queue, &(struct message){.type = MESSAGE_START,
                                                           .sessions = session,
                                                           .time_ns = now_ns,
                                                           .start = request->recording});
    reader_admit(reader, session);
    if (request->off_cpu)
        wall_settle(&reader->context.wall, reader->context.wall.sessions | session, now_ns);
    /* This sends the first tick, and has the sleepers' stacks read. */
    reader_drain(reader, request->off_cpu);
    read_sizes(capture, session);
    return 0;
}

static void leave(struct capture *capture, unsigned slot, int64_t now_ns) {
    struct wall *wall = &capture->reader.context.wall;
    if (wall->sessions & SLOT_MASK(slot))
        wall_settle(wall, wall->sessions & ~SLOT_MASK(slot), now_ns);
    reader_close(&capture->reader, SLOT_MASK(slot));
    task_table_remove_target(&capture->tasks, slot, now_ns);
    capture->emptied &= ~SLOT_MASK(slot);
    capture->by_cgroup &= ~SLOT_MASK(slot);
    capture->switching &= ~SLOT_MASK(slot);
}

/* The BPF programs know a session only by its slot modulo 8, and limit those of ordinary users. So
 * the two kinds keep to different remainders for as long as they can. */
static unsigned choose_slot(session_mask vacant, bool is_restricted) {
    session_mask own = vacant & (is_restricted ? RESTRICTED_SLOTS : ~RESTRICTED_SLOTS);
    return (unsigned)__builtin_ctzll(own ?: vacant);
}

int capture_start(struct capture *capture, const struct capture_request *request,
                  unsigned *ret_slot, struct warnings *warnings, struct error *err) {
    pthread_mutex_lock(&capture->scan_lock);
    vec_foreach(source, &capture->reader.sources) {
        if ((*source)->ops->prepare)
            (*source)->ops->prepare(*source, request, warnings);
    }
    lock(capture);
    int r;
    if (~capture->taken == 0) {
        r = error_set(err, ERROR_LIMIT, "%d sessions are recording, which is the most; stop one",
                      MAX_LIVE_SESSIONS);
    } else {
        unsigned slot = choose_slot(~capture->taken, request->target->restricted);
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
    if (r >= 0 && request->heap && request->heap_cost && capture->heap)
        measure_heap(capture, SLOT_MASK(*ret_slot), request->heap_cost, warnings);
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
    /* The waits that have not ended can be read only while their threads are in the session. */
    if (capture->reader.context.wall.sessions & SLOT_MASK(slot)) {
        reader_drain(&capture->reader, true);
        unlock(capture);
        stack_reader_wait(capture->stack_reader);
        lock(capture);
    }
    read_sizes(capture, SLOT_MASK(slot));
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
    read_sizes(capture, SLOT_MASK(slot));
    uint64_t serial = capture->reader.context.live & SLOT_MASK(slot)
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
    const struct thread_map *map = &capture->tasks.map;
    struct members members = {};
    pthread_mutex_lock(&capture->scan_lock);
    lock(capture);
    reader_drain(&capture->reader, false);
    /* A task that sleeps can move unseen. So can a cgroup be made, where samples do not show them.
     */
    if (capture->by_cgroup & SLOT_MASK(slot) && !capture->reader.context.samples_cgroups) {
        capture->tasks.walked_cgroups = 0;
        take_scan(capture, (struct proc_scan){}, NULL, 0);
    }
    if (capture->by_cgroup & SLOT_MASK(slot))
        take_scan(capture, task_table_cgroup_scan(&capture->tasks, slot), NULL, 0);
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
    process_foreach(process, &capture->tasks.map) {
        if (process->live_threads && process->sessions & SLOT_MASK(slot))
            vec_push(&roots, process->pid);
    }
    unlock(capture);
    return roots;
}

int capture_check_connector(struct capture *capture, struct error *err) {
    const struct source_context *context = &capture->reader.context;
    lock(capture);
    int r = context->open && !capture->tasks.map.hears_notices
                ? error_set(err, ERROR_UNSUPPORTED, "%s", context->netlink_failure.message)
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
    const struct source_context *context = &capture->reader.context;
    AUTO(warnings_free) struct warnings unwanted = {};
    warnings = warnings ?: &unwanted;
    size_t cpus = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    lock(capture);
    reader_drain(&capture->reader, false);
    struct source_status sources = describe_sources(capture, context->live, warnings);
    *ret = (struct capture_status){
        .watcher = !context->open                     ? WATCHER_IDLE
                   : capture->tasks.map.hears_notices ? WATCHER_CONNECTOR
                                                      : WATCHER_RESCAN,
        .cpus = cpus,
        .rings = sources.rings,
        .ring_bytes = sources.ring_bytes,
        .rescans = capture->rescans,
        .runtime_readers = recorder_readers_usage(capture->recorder),
    };
    count_members(&capture->tasks.map, ret);
    unlock(capture);
    if (capture->priority.is_demoted)
        vec_push(
            &warnings->all,
            xasprintf("perfd is using more than %g CPUs, so it runs at normal priority until it "
                      "uses less, and may lose samples if the host is overloaded",
                      capture->priority.share_cpus));
}

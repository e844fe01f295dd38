#include <fcntl.h>

#include "capture/capture_internal.h"
#include "capture/heap_source.h"
#include "kernel/proc_connector.h"

#define QUEUE_BYTES (32 * MIB)
#define QUEUE_BYTES_PER_CPU (512 * KIB)

/* Repairs take at most a tenth of a CPU, however often they are wanted. */
#define REPAIR_PAUSE_FACTOR 10
#define REPAIR_MIN_PAUSE_NS (100 * NS_PER_MSEC)

/* How often /proc is read for what nothing announces: everything, where netlink is silent;
 * moves, where samples do not show cgroups; and a user's process that stops being dumpable. */
#define RESCAN_NS (10 * NS_PER_SEC)

/* How many sizes of processes are read in a round, besides one for each CPU; and for a query. */
#define SIZE_READS 12
#define ASKED_SIZE_READS 64

_Static_assert(MAX_LIVE_SESSIONS <= PUBSUB_SLOTS, "notifications can name every slot");

static bool wants_repair(const struct capture *capture) {
    return capture->tasks.wanted && capture->reader.context.live;
}

static void on_drained(struct reader *reader) {
    struct capture *capture = container_of(reader, struct capture, reader);
    struct source_context *context = &reader->context;
    struct task_table *tasks = &capture->tasks;
    int64_t now_ns = reader->merge.horizon_ns;
    task_table_take_names(tasks);
    bool blind =
        !tasks->map.hears_notices || tasks->map.restricted ||
        (!context->samples_cgroups && (capture->by_cgroup || task_table_covers_everything(tasks)));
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

struct scan_result capture_scan(struct capture *capture, struct proc_scan scan,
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

    capture_unlock(capture);
    proc_scan_run(&scan, capture->options.io_pool);
    capture_lock(capture);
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
    capture_lock(capture);
    if (wants_repair(capture)) {
        int64_t cpu_ns = capture_scan(capture, (struct proc_scan){}, NULL, 0).cpu_ns;
        capture->repair_ns = monotonic_ns() + cpu_ns * REPAIR_PAUSE_FACTOR;
    }
    capture_unlock(capture);
    pthread_mutex_unlock(&capture->scan_lock);
}

static void after_repair(struct io_job *job) {
    struct capture *capture = container_of(job, struct capture, repair);
    capture_lock(capture);
    capture->repair_ns = MAX(capture->repair_ns, monotonic_ns()) + REPAIR_MIN_PAUSE_NS;
    capture->is_repairing = false;
    pthread_cond_signal(&capture->repaired);
    if (wants_repair(capture))
        reader_wake(&capture->reader);
    capture_unlock(capture);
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
    capture_lock(capture);
    while (capture->is_repairing)
        pthread_cond_wait(&capture->repaired, &capture->reader.lock);
    capture_unlock(capture);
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

/* The processes of a simulation do not exist. */
void capture_size_round(struct capture *capture, session_mask asked) {
    struct reader *reader = &capture->reader;
    struct thread_map *map = &capture->tasks.map;
    struct size_round round = {reader->context.live, asked,
                               reader->cpus + (asked ? ASKED_SIZE_READS : SIZE_READS)};
    if (round.live && !capture->options.sources)
        size_round_plan(&round, map, monotonic_ns());
    if (!round.reads.len)
        return;
    capture_unlock(capture);
    size_round_read(&round);
    capture_lock(capture);
    if (size_round_has_news(&round, map))
        reader_drain(reader, false);
    round.live &= reader->context.live;
    size_round_apply(&round, map, reader->merge.horizon_ns);
}

void capture_read_sizes(struct capture *capture) {
    capture_lock(capture);
    capture_size_round(capture, 0);
    capture_unlock(capture);
}

struct session_memory capture_memory(struct capture *capture, unsigned slot) {
    capture_lock(capture);
    struct session_memory memory = process_sizes_sum(&capture->tasks.map, slot);
    capture_unlock(capture);
    return memory;
}

void capture_leave(struct capture *capture, unsigned slot, int64_t now_ns) {
    struct wall *wall = &capture->reader.context.wall;
    if (wall->sessions & SLOT_MASK(slot))
        wall_settle(wall, wall->sessions & ~SLOT_MASK(slot), now_ns);
    reader_close(&capture->reader, SLOT_MASK(slot));
    task_table_remove_target(&capture->tasks, slot, now_ns);
    capture->emptied &= ~SLOT_MASK(slot);
    capture->by_cgroup &= ~SLOT_MASK(slot);
    capture->switching &= ~SLOT_MASK(slot);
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
    capture_lock(capture);
    /* The waits that have not ended can be read only while their threads are in the session. */
    if (capture->reader.context.wall.sessions & SLOT_MASK(slot)) {
        reader_drain(&capture->reader, true);
        capture_unlock(capture);
        stack_reader_wait(capture->stack_reader);
        capture_lock(capture);
    }
    capture_size_round(capture, SLOT_MASK(slot));
    struct message stop = send_barrier(capture, MESSAGE_STOP, slot);
    capture_leave(capture, slot, stop.time_ns);
    capture_unlock(capture);
    recorder_wait(capture->recorder, stop.serial);
    capture_lock(capture);
    capture->taken &= ~stop.sessions;
    capture_unlock(capture);
}

bool capture_sync(struct capture *capture, unsigned slot, size_t *ret_waiting) {
    capture_lock(capture);
    capture_size_round(capture, SLOT_MASK(slot));
    uint64_t serial = capture->reader.context.live & SLOT_MASK(slot)
                          ? send_barrier(capture, MESSAGE_SYNC, slot).serial
                          : 0;
    capture_unlock(capture);
    if (serial)
        *ret_waiting = recorder_wait(capture->recorder, serial);
    return serial != 0;
}

session_mask capture_emptied(struct capture *capture) {
    capture_lock(capture);
    session_mask emptied = capture->emptied;
    capture_unlock(capture);
    return emptied;
}

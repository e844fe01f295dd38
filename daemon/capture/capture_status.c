/* Tells which tasks the sessions have, and how the event sources are doing. */
#include "capture/capture_internal.h"

#define STUCK_NS (5 * NS_PER_SEC)

struct source_status capture_describe_sources(struct capture *capture, session_mask sessions,
                                              struct warnings *warnings) {
    struct source_status status = {};
    vec_foreach(source, &capture->reader.sources)
        (*source)->ops->status(*source, sessions, &status, warnings);
    return status;
}

static int compare_members(const void *a, const void *b, void *context) {
    const struct member *left = a, *right = b;
    return COMPARE(left->pid, right->pid) ?: COMPARE(left->tid, right->tid);
}

struct members capture_members(struct capture *capture, unsigned slot) {
    const struct thread_map *map = &capture->tasks.map;
    struct members members = {};
    pthread_mutex_lock(&capture->scan_lock);
    capture_lock(capture);
    reader_drain(&capture->reader, false);
    /* A task that sleeps can move unseen. So can a cgroup be made, where samples do not show them.
     */
    if (capture->by_cgroup & SLOT_MASK(slot) && !capture->reader.context.samples_cgroups) {
        capture->tasks.walked_cgroups = 0;
        capture_scan(capture, (struct proc_scan){}, NULL, 0);
    }
    if (capture->by_cgroup & SLOT_MASK(slot))
        capture_scan(capture, task_table_cgroup_scan(&capture->tasks, slot), NULL, 0);
    pthread_mutex_unlock(&capture->scan_lock);
    vec_foreach(thread, &map->threads) {
        if (!thread->dead &&
            thread_map_sessions(thread_map_process(map, thread->pid), thread) & SLOT_MASK(slot))
            memcpy(vec_push(&members.all, {thread->pid, thread->key})->comm, thread->traits.comm,
                   COMM_BYTES);
    }
    capture_unlock(capture);
    vec_sort(&members.all, compare_members, NULL);
    return members;
}

id_list capture_roots(struct capture *capture, unsigned slot) {
    id_list roots = {};
    capture_lock(capture);
    reader_drain(&capture->reader, false);
    process_foreach(process, &capture->tasks.map) {
        if (process->live_threads && process->sessions & SLOT_MASK(slot))
            vec_push(&roots, process->pid);
    }
    capture_unlock(capture);
    return roots;
}

int capture_check_connector(struct capture *capture, struct error *err) {
    const struct source_context *context = &capture->reader.context;
    capture_lock(capture);
    int r = context->open && !capture->tasks.map.hears_notices
                ? error_set(err, ERROR_UNSUPPORTED, "%s", context->netlink_failure.message)
                : 0;
    capture_unlock(capture);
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

void capture_status(struct capture *capture, struct capture_status *ret, session_mask sessions,
                    struct warnings *warnings) {
    const struct source_context *context = &capture->reader.context;
    AUTO(warnings_free) struct warnings unwanted = {};
    warnings = warnings ?: &unwanted;
    size_t cpus = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    capture_lock(capture);
    reader_drain(&capture->reader, false);
    struct source_status sources =
        capture_describe_sources(capture, context->live & sessions, warnings);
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
    capture_unlock(capture);
    if (capture->priority.is_demoted)
        vec_push(
            &warnings->all,
            xasprintf("perfd is using more than %g CPUs, so it runs at normal priority until it "
                      "uses less, and may lose samples if the host is overloaded",
                      capture->priority.share_cpus));
}

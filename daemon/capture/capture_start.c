/* Starts a session: opens its events, finds its tasks, and measures what it will cost them. */
#include "capture/capture_internal.h"
#include "capture/heap_source.h"
#include "tasks/near_containers.h"

#define RESTRICTED_SLOTS UINT64_C(0xf0f0f0f0f0f0f0f0)

/* How long a start waits for the probes of the heap to go on, and then to be measured. */
#define HEAP_WAIT_NS (3 * NS_PER_SEC)
#define HEAP_PAUSE_NS (10 * NS_PER_MSEC)

/* Gives up the lock meanwhile. */
static struct switch_time time_switch(struct capture *capture, session_mask as_member) {
    vec_foreach(source, &capture->reader.sources) {
        if ((*source)->ops->enlist)
            (*source)->ops->enlist(*source, gettid(), as_member);
    }
    capture_unlock(capture);
    struct switch_time time = switch_time_measure();
    capture_lock(capture);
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
    capture_unlock(capture);
    recorder_wait(capture->recorder, barrier.serial);
    capture_lock(capture);
}

/* Gives up the lock meanwhile. */
static void await_containers(struct capture *capture) {
    capture_unlock(capture);
    container_cache_wait(capture->tasks.containers);
    capture_lock(capture);
    capture->tasks.rematch_ns = 0;
    task_table_take_names(&capture->tasks);
}

/* Gives up the lock meanwhile. */
static void await_heap(struct capture *capture, session_mask session,
                       bool (*is_pending)(struct event_source *source, session_mask session)) {
    int64_t deadline_ns = reader_drain(&capture->reader, true) + HEAP_WAIT_NS;
    reader_wake(&capture->reader);
    while (is_pending(capture->heap, session) && monotonic_ns() < deadline_ns) {
        capture_unlock(capture);
        nanosleep(&(struct timespec){0, HEAP_PAUSE_NS}, NULL);
        capture_lock(capture);
    }
}

static void measure_heap(struct capture *capture, session_mask session, struct heap_cost *ret,
                         struct warnings *warnings) {
    capture_lock(capture);
    await_heap(capture, session, heap_source_is_measuring);
    *ret = heap_source_cost(capture->heap, session);
    capture->heap->ops->status(capture->heap, session, &(struct source_status){}, warnings);
    capture_unlock(capture);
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
    struct scan_result scanned = capture_scan(capture, (struct proc_scan){}, request, session);
    if (tasks->by_container & session)
        await_containers(capture);
    if (scanned.error >= 0 && tasks->wanted)
        scanned = capture_scan(capture, (struct proc_scan){}, NULL, session);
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
    capture_describe_sources(capture, session, warnings);

    record_queue_message(capture->queue, &(struct message){.type = MESSAGE_START,
                                                           .sessions = session,
                                                           .time_ns = now_ns,
                                                           .start = request->recording});
    reader_admit(reader, session);
    if (request->off_cpu)
        wall_settle(&reader->context.wall, reader->context.wall.sessions | session, now_ns);
    /* This sends the first tick, and has the sleepers' stacks read. */
    reader_drain(reader, request->off_cpu);
    capture_size_round(capture, session);
    return 0;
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
    capture_lock(capture);
    int r;
    if (~capture->taken == 0) {
        r = error_set(err, ERROR_LIMIT, "%d sessions are recording, which is the most; stop one",
                      MAX_LIVE_SESSIONS);
    } else {
        unsigned slot = choose_slot(~capture->taken, request->target->restricted);
        capture->taken |= SLOT_MASK(slot);
        r = start_locked(capture, request, slot, warnings, err);
        if (r < 0) {
            capture_leave(capture, slot, monotonic_ns());
            capture->taken &= ~SLOT_MASK(slot);
        } else {
            *ret_slot = slot;
        }
    }
    capture_unlock(capture);
    pthread_mutex_unlock(&capture->scan_lock);
    if (r >= 0 && request->heap && request->heap_cost && capture->heap)
        measure_heap(capture, SLOT_MASK(*ret_slot), request->heap_cost, warnings);
    return r;
}

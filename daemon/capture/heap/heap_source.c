#include "capture/heap/internal.h"
#include "capture/heap/sample_rate.h"

/* How often jobs are looked at. */
#define REVIEW_NS (10 * NS_PER_MSEC)

/* A first search that has taken this long no longer holds up others. */
#define SLOW_SEARCH_NS (5 * NS_PER_SEC)

/* For each user; see struct user_shares. */
#define MAX_ORDINARY_BLOCKS 65536

/* The first measurement of a process's slowdown, which a session's start waits for. */
#define MEASURING_NS (400 * NS_PER_MSEC)

/* Records */

static session_mask record_sessions(struct heap_listener *listener,
                                    const struct heap_record *record, bool is_allocation) {
    struct heap_source *heap = container_of(listener, struct heap_source, listener);
    struct source_context *context = heap->source.context;
    const struct heap_process *own = table_find(&heap->processes, &record->origin.pid);
    const struct process *process = thread_map_process(&context->tasks->map, record->origin.pid);
    if (!own || !own->slot || own->slot->serial != record->serial || !process ||
        process->exec_ns != own->exec_ns)
        return 0;
    /* Any thread may free what a member has allocated. */
    return followers(own) & context->live &
           (is_allocation ? task_table_sessions(context->tasks, &record->origin) : ~UINT64_C(0));
}

static void take_record(struct heap_listener *listener, session_mask sessions,
                        const struct heap_record *record) {
    struct task_table *tasks =
        container_of(listener, struct heap_source, listener)->source.context->tasks;
    struct sample_message *message = record->message;
    if (!message) {
        record_queue_holding(tasks->map.queue, sessions, record->origin.time_ns,
                             &(struct holding_message){HOLDING_RELEASE, HOLDING_HEAP,
                                                       record->origin.pid, record->address,
                                                       .size_bytes = UINT64_MAX});
        return;
    }
    message->sample.origin = record->origin;
    message->value =
        (struct sample_value){VALUE_HEAP, .amount = record->bytes, .address = record->address};
    task_table_annotate(tasks, sessions, message);
    record_queue_sample(tasks->map.queue, sessions, message);
}

/* All processes */

static session_mask sessions_of(const struct heap_source *heap, const struct process *process) {
    const struct thread_map *map = &heap->source.context->tasks->map;
    session_mask sessions = thread_map_sessions(process, NULL);
    for (int32_t tid = process->partial & heap->sessions ? process->first_tid : 0; tid;) {
        const struct map_thread *thread = thread_map_thread(map, tid);
        sessions |= thread->dead ? 0 : thread_map_sessions(process, thread);
        tid = thread->next_tid;
    }
    return process->live_threads && process->pid != getpid() ? sessions & heap->sessions : 0;
}

static void tell_of_leaving(const struct heap_source *heap, session_mask sessions, int64_t now_ns) {
    struct source_context *context = heap->source.context;
    if (sessions & context->live)
        record_queue_holding(
            context->tasks->map.queue, sessions & context->live, now_ns,
            &(struct holding_message){
                HOLDING_MISS, HOLDING_HEAP, .since_ns = now_ns,
                .cause = "a process left the session, and is shown as it was then"});
}

/* A process is barred from ordinary users for a moment whenever its credentials change. Its frees
 * are still followed meanwhile. */
static void follow(struct heap_source *heap, const struct process *process, int64_t now_ns) {
    struct heap_process *own = table_find(&heap->processes, &process->pid);
    if (own && (own->known_ns != process->known_ns || own->exec_ns != process->exec_ns)) {
        heap_process_forget(heap, own, now_ns);
        own = NULL;
    }
    const struct task_table *tasks = heap->source.context->tasks;
    session_mask sessions = sessions_of(heap, process);
    if (own && process->live_threads && (tasks->wanted || tasks->scan_ns))
        sessions |= own->sessions & process->barred;
    if (!sessions && own && process->live_threads)
        tell_of_leaving(heap, own->sessions, now_ns);
    if (!sessions)
        return;
    if (!own) {
        own = table_put(&heap->processes, &process->pid, NULL);
        *own = (struct heap_process){process->pid, .known_ns = process->known_ns, .seen_ns = now_ns,
                                     .exec_ns = process->exec_ns};
    }
    tell_of_leaving(heap, own->sessions & ~sessions, now_ns);
    own->sessions = sessions;
    own->review = heap->review;
    heap_process_advance(heap, own, process, now_ns);
}

/* Returns whether some work is under way. */
static bool review(struct heap_source *heap, int64_t now_ns) {
    struct source_context *context = heap->source.context;
    mask_foreach(slot, heap->sessions) {
        struct heap_session *session = &heap->of_slot[slot];
        session->searches = 0;
        if (!session->live_ns && context->live & SLOT_MASK(slot))
            session->live_ns = now_ns;
    }
    vec_foreach(own, &heap->processes) {
        if (own->probes && heap_process_is_searching(own) &&
            now_ns < own->searched_ns + SLOW_SEARCH_NS)
            mask_foreach(slot, followers(own))
                heap->of_slot[slot].searches++;
    }
    heap->review++;
    process_foreach(process, &context->tasks->map) {
        if ((process->sessions | process->partial) & heap->sessions)
            follow(heap, process, now_ns);
    }
    bool is_busy = false;
    heap->has_unprobed = false;
    for (size_t i = heap->processes.len; i-- > 0;) {
        struct heap_process *own = &heap->processes.items[i];
        heap->has_unprobed |= own->ended;
        if (own->review != heap->review)
            heap_process_forget(heap, own, now_ns);
        else
            is_busy |= (heap_process_is_searching(own) ||
                        heap_process_is_starting_go(own, context->live)) &&
                       now_ns < MAX(own->seen_ns, own->searched_ns) + SLOW_SEARCH_NS;
    }
    return is_busy;
}

static bool is_too_slow(struct heap_process *process, struct probe_usage usage, double limit) {
    process->slowdown = slowdown_between(process->guard.last, usage);
    bool exceeds = slowdown_exceeds(&process->guard, usage, limit);
    if (process->measured.time_ns ||
        (!exceeds && usage.time_ns < process->first.time_ns + MEASURING_NS))
        return exceeds;
    process->measured = usage;
    process->slowdown = slowdown_between(process->first, usage);
    return exceeds;
}

/* The last thread of a process that is exiting may outlast the one with the probes. */
static bool has_lost_thread(const struct heap_source *heap, struct heap_process *process,
                            int64_t now_ns) {
    const struct map_thread *thread =
        thread_map_thread(&heap->source.context->tasks->map, process->tid);
    bool is_gone = !thread || thread->dead || thread->pid != process->key;
    process->orphaned_ns = is_gone ? process->orphaned_ns ?: now_ns : 0;
    return is_gone && now_ns > process->orphaned_ns + THREAD_GRACE_NS;
}

static void regulate(struct heap_source *heap, int64_t now_ns) {
    AUTO(user_shares_free) struct user_shares blocks = {};
    mask_foreach(slot, heap->sessions)
        heap->of_slot[slot].busy_processes = 0;
    vec_foreach(process, &heap->processes) {
        const struct heap_slot *slot = process->slot;
        mask_foreach(session, slot && slot->samples != slot->samples_seen ? followers(process) : 0)
            heap->of_slot[session].busy_processes++;
        if (slot)
            user_shares_add(&blocks, heap_most_of(heap, followers(process)).user,
                            (ptrdiff_t)MIN(slot->blocks, HEAP_MAX_BLOCKS));
    }
    vec_foreach(process, &heap->processes) {
        struct heap_slot *slot = process->slot;
        if (!slot || now_ns < process->guard.last.time_ns + REVIEW_NS)
            continue;
        struct heap_session most = heap_most_of(heap, followers(process));
        uint64_t samples = slot->samples;
        slot->shift =
            sample_rate_next_shift(slot->shift, samples - slot->samples_seen,
                                   now_ns - process->guard.last.time_ns, most.busy_processes);
        slot->samples_seen = samples;
        slot->stack = most.stack;
        slot->is_full = most.user && user_shares_load(&blocks, most.user) >= MAX_ORDINARY_BLOCKS;
        if (is_too_slow(process, heap_process_usage(process, now_ns), most.max_slowdown)) {
            heap_process_count_excess(heap, process);
            heap_process_end_probes(process, TOO_SLOW);
        } else if (has_lost_thread(heap, process, now_ns)) {
            heap_process_end_probes(process,
                                    "the probes ended with the thread that carried them; attach "
                                    "again to put them on another");
        }
    }
}

/* The source */

static void heap_prepare(struct event_source *source, const struct capture_request *request,
                         struct warnings *warnings) {
    struct heap_source *heap = heap_of(source);
    struct heap_program *program;
    struct error err;
    if (!request->heap || !request->may_probe || heap->program || !heap->bpf)
        return;
    if (heap_program_load(heap->bpf, &heap->listener, &program, &err) < 0) {
        vec_push(&warnings->all, xstrdup(err.message));
        return;
    }
    prober_set_program(heap->prober, program);
    heap->program = program;
}

static int heap_open(struct event_source *source, const struct capture_request *request,
                     session_mask session, struct error *err) {
    struct heap_source *heap = heap_of(source);
    if (!request->heap)
        return 0;
    heap->sessions |= session;
    heap->of_slot[__builtin_ctzll(session)] =
        (struct heap_session){request->max_slowdown,
                              heap_stack_limits(request),
                              request->target->restricted ? request->target->owner.uid : 0,
                              request->earlier_ns,
                              request->may_probe,
                              request->target->childless || request->target->tids.len};
    return heap->program && request->may_probe
               ? MIN(heap_program_open(heap->program, session, err), 0)
               : 0;
}

static void heap_close(struct event_source *source, session_mask sessions) {
    struct heap_source *heap = heap_of(source);
    heap->sessions &= ~sessions;
    for (size_t i = heap->processes.len; i-- > 0;) {
        struct heap_process *process = &heap->processes.items[i];
        heap_process_leave_go(heap, process, sessions);
        process->sessions &= ~sessions;
        process->ended &= ~sessions;
        if (!process->sessions)
            heap_process_forget(heap, process, monotonic_ns());
    }
}

static void heap_add_cursors(struct event_source *source, struct merge *merge) {
}

static void heap_settle(struct event_source *source, struct drain *drain) {
    struct heap_source *heap = heap_of(source);
    if (!heap->sessions)
        return;
    bool is_due = drain->is_tick || drain->ends_interval;
    if (!is_due && drain->now_ns < heap->review_ns + REVIEW_NS) {
        if (source->context->tasks->busy || heap->is_busy)
            drain->next_ns = MIN(drain->next_ns, heap->review_ns + REVIEW_NS);
        return;
    }
    int64_t since_ns = TAKE(heap->review_ns, drain->now_ns);
    heap->is_busy = review(heap, drain->now_ns);
    if (heap->is_busy)
        drain->next_ns = MIN(drain->next_ns, drain->now_ns + REVIEW_NS);
    if (drain->is_tick)
        regulate(heap, drain->now_ns);
    heap_note_gaps(heap, since_ns, drain->now_ns);
    if (drain->ends_interval)
        heap_send_gaps(heap);
}

static void heap_free(struct event_source *source) {
    struct heap_source *heap = heap_of(source);
    table_free(&heap->processes);
    user_shares_free(&heap->go_shares);
    runtime_opener_free(heap->opener);
    prober_free(heap->prober);
    free(heap);
}

/* The next drain finds it. */
static void ignore_opening(void *context) {
}

struct event_source *heap_source_new(struct event_source *bpf, const char *without_bpf,
                                     struct io_pool *pool, struct image_cache *images) {
    static const struct event_source_ops ops = {.prepare = heap_prepare,
                                                .open = heap_open,
                                                .close = heap_close,
                                                .add_cursors = heap_add_cursors,
                                                .settle = heap_settle,
                                                .status = heap_status,
                                                .free = heap_free};
    struct heap_source *heap = xnew(struct heap_source, 1);
    heap->source.ops = &ops;
    heap->bpf = bpf;
    heap->pool = pool;
    heap->prober = prober_new(pool, images);
    heap->opener = runtime_opener_new(pool, ignore_opening, NULL);
    heap->listener = (struct heap_listener){record_sessions, take_record};
    if (!bpf)
        error_set(&heap->without_program, ERROR_UNSUPPORTED, "%s", without_bpf);
    return &heap->source;
}

bool heap_source_is_searching(struct event_source *source, session_mask session) {
    bool any = false;
    vec_foreach(process, &heap_of(source)->processes)
        any |= heap_process_is_searching(process) && followers(process) & session;
    return any;
}

bool heap_source_is_measuring(struct event_source *source, session_mask session) {
    bool any = false;
    vec_foreach(process, &heap_of(source)->processes)
        any |= heap_process_is_starting_go(process, session) ||
               (process->slot && !process->measured.time_ns && followers(process) & session);
    return any;
}

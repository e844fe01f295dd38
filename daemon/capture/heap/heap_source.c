#include "capture/heap_source.h"

#include "base/human.h"
#include "capture/heap/go_poller.h"
#include "capture/heap/process_probes.h"
#include "capture/heap/sample_rate.h"
#include "heap/slowdown.h"

/* Most processes that exit or call exec soon do so within this time, and a loader is done by then.
 */
#define YOUNG_NS (20 * NS_PER_MSEC)

/* How often jobs are looked at, and how often a process is searched again, or its forks swept. */
#define REVIEW_NS (10 * NS_PER_MSEC)
#define LEAST_RETRY_NS (20 * NS_PER_MSEC)
#define MOST_RETRY_NS NS_PER_SEC

/* First searches at once in a session. One that has taken this long no longer counts. */
#define MAX_SEARCHES 4
#define SLOW_SEARCH_NS (5 * NS_PER_SEC)

/* The first measurement of a process's slowdown, which a session's start waits for. */
#define MEASURING_NS (400 * NS_PER_MSEC)

/* Processes that live briefly would each be slowed for a while. So a session probes no new ones
 * after so many have been over its limit, each for at least so long. */
#define MAX_EXCESSES 8
#define LEAST_EXCESS_NS (10 * NS_PER_MSEC)

/* For each user; see struct user_shares. */
#define MAX_GO_PROCESSES 64
#define MAX_ORDINARY_BLOCKS 65536

#define MAX_WARNINGS 8

/* A greater one is the difference of two nearly equal times. */
#define SLOWDOWN_TOLD 5.0

#define TOO_SLOW                                                                                   \
    "the probes came off a process that they slowed by more than --max-slowdown, so it is shown "  \
    "as it was then"
#define STARTING "a process had no probes yet, as when it has just started"
#define NO_ROOM "there was no room for some sampled allocations"

static const char *const problems[] = {
    [PROBES_NO_ALLOCATOR] = "a process has no allocator that perfd knows, or is linked statically "
                            "and stripped",
    [PROBES_NO_PROGRAM] = "only Go programs can be followed without uprobes and BPF, and perfd "
                          "cannot use those here",
    [PROBES_TOO_MANY] = "a process was left out, since perfd follows only so many for each user",
    [PROBES_32BIT] = "perfd does not probe 32-bit processes",
    [PROBES_REFUSED] = "a process's allocator could not be probed; perfd's log may say why",
};

struct heap_session {
    double max_slowdown;
    struct stack_limits stack;
    uint32_t user;  /* 0 for an administrator's */
    bool continues; /* as in its request */
    size_t excesses;
    int64_t told_ns;                 /* up to when its gaps have been sent */
    int64_t live_ns;                 /* 0 until then */
    size_t searches, busy_processes; /* as counted for the present review */
};

struct go_member {
    unsigned slot;
    struct go_poller *poller;
};

/* A process, from a fork or an exec to the next exec. */
struct heap_process {
    int32_t key;               /* pid */
    int32_t tid;               /* that carries the probes */
    int64_t known_ns, exec_ns; /* as in struct process */
    int64_t seen_ns;           /* as a member */
    uint32_t mappings, forks;  /* as in struct process, when each was last acted on */
    uint64_t review;           /* the last that found it */
    session_mask sessions;
    session_mask ended; /* the sessions whose probes have come off it for good */
    const char *cause;  /* why */

    struct process_probes *probes;
    enum probes_state state; /* as it last was between jobs; PROBES_BUSY at first */
    int64_t searched_ns, retry_ns, orphaned_ns;
    VEC(struct go_member) go_members;

    struct heap_slot *slot; /* while the probes are on */
    struct slowdown_guard guard;
    struct probe_usage first, measured; /* the second is all zeroes until it has been */
    uint64_t skipped;
    double slowdown; /* at which they came off */
};

struct heap_source {
    struct event_source source;
    struct event_source *bpf;
    struct io_pool *pool;
    struct prober *prober;
    struct runtime_opener *opener;
    struct heap_listener listener;

    /* Only `prepare` changes these. */
    _Atomic(struct heap_program *) program;
    struct error without_program;

    session_mask sessions;
    struct heap_session of_slot[MAX_LIVE_SESSIONS];
    TABLE(struct heap_process) processes;
    struct user_shares go_shares;
    uint64_t review;
    int64_t review_ns;
    bool is_busy; /* that found work under way */
};

static struct heap_source *heap_of(struct event_source *source) {
    return container_of(source, struct heap_source, source);
}

static session_mask followers(const struct heap_process *process) {
    return process->sessions & ~process->ended;
}

/* Of the sessions that follow a process, the one that allows the most decides. */
static struct heap_session most_of(const struct heap_source *heap, session_mask sessions) {
    struct heap_session most = {.user = UNKNOWN_USER};
    mask_foreach(slot, sessions) {
        const struct heap_session *own = &heap->of_slot[slot];
        most.max_slowdown = MAX(most.max_slowdown, own->max_slowdown);
        most.stack.bounded_bytes = MAX(most.stack.bounded_bytes, own->stack.bounded_bytes);
        most.stack.unbounded_bytes = MAX(most.stack.unbounded_bytes, own->stack.unbounded_bytes);
        most.user = MIN(most.user, own->user);
        most.busy_processes = MAX(most.busy_processes, own->busy_processes);
    }
    return most;
}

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

/* One process */

static struct probe_usage usage_of(const struct heap_process *process, int64_t now_ns) {
    uint64_t cpu_ns = (uint64_t)process->guard.last.cpu_ns;
    process_cpu_time(process->key, &cpu_ns);
    return (struct probe_usage){now_ns, (int64_t)cpu_ns, (int64_t)process->slot->probe_ns,
                                process->slot->calls, (int64_t)process->slot->queued_ns};
}

static void take_probes_off(struct heap_process *process, const char *cause) {
    process_probes_free(TAKE_PTR(process->probes));
    process->slot = NULL;
    process->state = PROBES_BUSY;
    process->ended |= process->sessions;
    process->cause = cause;
}

static void count_excess(struct heap_source *heap, const struct heap_process *process) {
    mask_foreach(slot, followers(process))
        heap->of_slot[slot].excesses++;
}

static void leave_go(struct heap_source *heap, struct heap_process *process,
                     session_mask sessions) {
    for (size_t i = process->go_members.len; i-- > 0;) {
        struct go_member *member = &process->go_members.items[i];
        if (!(sessions & SLOT_MASK(member->slot)))
            continue;
        go_poller_free(member->poller);
        user_shares_add(&heap->go_shares, heap->of_slot[member->slot].user, -1);
        *member = process->go_members.items[--process->go_members.len];
    }
}

static void forget(struct heap_source *heap, struct heap_process *process, int64_t now_ns) {
    struct probe_usage usage = process->slot ? usage_of(process, now_ns) : (struct probe_usage){};
    if (usage.probe_ns > LEAST_EXCESS_NS &&
        slowdown_between(process->first, usage) > most_of(heap, followers(process)).max_slowdown)
        count_excess(heap, process);
    process_probes_free(process->probes);
    leave_go(heap, process, ~(session_mask)0);
    vec_free(&process->go_members);
    table_remove(&heap->processes, process);
}

static const struct go_poller *poller_of(const struct heap_process *process, unsigned slot) {
    vec_foreach(member, &process->go_members) {
        if (member->slot == slot)
            return member->poller;
    }
    return NULL;
}

/* A process can come to match a selector long after it has started. */
static enum initial_heap initial_of(const struct heap_process *process,
                                    const struct heap_session *session) {
    if (process->seen_ns <= session->live_ns)
        return session->continues ? INITIAL_KNOWN : INITIAL_FOUND;
    return process->seen_ns > MAX(process->known_ns, process->exec_ns) + NS_PER_SEC ? INITIAL_FOUND
                                                                                    : INITIAL_TAKEN;
}

static void advance_go(struct heap_source *heap, struct heap_process *process, int64_t now_ns) {
    struct source_context *context = heap->source.context;
    leave_go(heap, process, ~process->sessions);
    mask_foreach(slot, followers(process) & context->live) {
        const struct heap_session *session = &heap->of_slot[slot];
        if (poller_of(process, (unsigned)slot))
            continue;
        if (user_shares_load(&heap->go_shares, session->user) >= MAX_GO_PROCESSES) {
            process->ended |= SLOT_MASK(slot);
            process->cause = problems[PROBES_TOO_MANY];
            continue;
        }
        struct go_poller_options options = {heap->pool, heap->opener, context->tasks,
                                            (unsigned)slot, initial_of(process, session)};
        options.file = process_probes_program(process->probes, &options.offset);
        vec_push(&process->go_members, {options.slot, go_poller_new(&options)});
        user_shares_add(&heap->go_shares, session->user, 1);
    }
    vec_foreach(member, &process->go_members)
        go_poller_advance(member->poller, now_ns);
}

/* The first thread, if it lives, since the probes end with the thread that carries them. */
static int32_t choose_thread(const struct thread_map *map, const struct process *process) {
    const struct map_thread *chosen = NULL;
    for (int32_t tid = process->first_tid; tid;) {
        const struct map_thread *thread = thread_map_thread(map, tid);
        if (!thread->dead && tid == process->pid)
            return tid;
        chosen = !thread->dead && (!chosen || tid < chosen->key) ? thread : chosen;
        tid = thread->next_tid;
    }
    return chosen ? chosen->key : process->pid;
}

static void search(struct heap_process *own, const struct process *process, int64_t now_ns) {
    own->mappings = process->mappings;
    own->searched_ns = now_ns;
    own->retry_ns = CLAMP(2 * own->retry_ns, LEAST_RETRY_NS, MOST_RETRY_NS);
    process_probes_search(own->probes, TAKE(own->forks, process->forks) != process->forks);
}

static void begin(struct heap_source *heap, struct heap_process *own, const struct process *process,
                  int64_t now_ns) {
    bool has_room = false;
    mask_foreach(slot, followers(own)) {
        struct heap_session *session = &heap->of_slot[slot];
        if (session->excesses >= MAX_EXCESSES) {
            own->ended |= SLOT_MASK(slot);
            own->cause = "new processes got no probes, since several before them had been slowed "
                         "by more than --max-slowdown";
        } else if (session->searches < MAX_SEARCHES &&
                   (!session->live_ns || now_ns >= own->seen_ns + YOUNG_NS)) {
            session->searches++;
            has_room = true;
        }
    }
    if (!has_room)
        return;
    own->tid = choose_thread(&heap->source.context->tasks->map, process);
    own->probes =
        process_probes_new(heap->prober, own->key, own->tid, most_of(heap, followers(own)).user);
    search(own, process, now_ns);
}

static void switch_on(struct heap_source *heap, struct heap_process *own, int64_t now_ns) {
    own->slot = process_probes_slot(own->probes);
    own->slot->shift = HEAP_LEAST_SHIFT;
    own->slot->stack = most_of(heap, followers(own)).stack;
    own->first = own->guard.last = usage_of(own, now_ns);
    own->measured = (struct probe_usage){};
    own->guard.excess_ns = 0;
    own->skipped = 0;
    __atomic_store_n(&own->slot->pid, own->key, __ATOMIC_RELEASE);
}

static void advance(struct heap_source *heap, struct heap_process *own,
                    const struct process *process, int64_t now_ns) {
    if (own->state == PROBES_GO) {
        advance_go(heap, own, now_ns);
        return;
    }
    if (own->probes && !followers(own))
        take_probes_off(own, own->cause);
    if (!own->probes) {
        begin(heap, own, process, now_ns);
        return;
    }
    enum probes_state state = process_probes_poll(own->probes);
    if (state == PROBES_BUSY)
        return;
    own->state = state;
    if (state == PROBES_ON && !own->slot)
        switch_on(heap, own, now_ns);
    if (state > PROBES_NO_MEMORY)
        take_probes_off(own, problems[state]);
    if (!own->probes || state == PROBES_GO || now_ns < own->searched_ns + own->retry_ns)
        return;
    if (own->mappings != process->mappings || (own->forks != process->forks && own->slot))
        search(own, process, now_ns);
}

static bool is_searching(const struct heap_process *process) {
    return process->state == PROBES_BUSY && followers(process);
}

static bool is_starting_go(const struct heap_process *process, session_mask sessions) {
    bool any = false;
    mask_foreach(slot, process->state == PROBES_GO ? followers(process) & sessions : 0) {
        const struct go_poller *poller = poller_of(process, (unsigned)slot);
        any |= !poller || go_poller_is_starting(poller);
    }
    return any;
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

/* A process is barred from ordinary users for a moment whenever its credentials change. Its frees
 * are still followed meanwhile. */
static void follow(struct heap_source *heap, const struct process *process, int64_t now_ns) {
    struct heap_process *own = table_find(&heap->processes, &process->pid);
    if (own && (own->known_ns != process->known_ns || own->exec_ns != process->exec_ns)) {
        forget(heap, own, now_ns);
        own = NULL;
    }
    const struct task_table *tasks = heap->source.context->tasks;
    session_mask sessions = sessions_of(heap, process);
    if (own && process->live_threads && (tasks->wanted || tasks->scan_ns))
        sessions |= own->sessions & process->barred;
    if (!sessions)
        return;
    if (!own) {
        own = table_put(&heap->processes, &process->pid, NULL);
        *own = (struct heap_process){process->pid, .known_ns = process->known_ns, .seen_ns = now_ns,
                                     .exec_ns = process->exec_ns};
    }
    own->sessions = sessions;
    own->review = heap->review;
    advance(heap, own, process, now_ns);
}

/* Returns whether some work is under way. */
static bool review(struct heap_source *heap, int64_t now_ns) {
    struct source_context *context = heap->source.context;
    mask_foreach(slot, heap->sessions) {
        struct heap_session *session = &heap->of_slot[slot];
        session->searches = 0;
        if (!session->live_ns && context->live & SLOT_MASK(slot))
            session->live_ns = session->told_ns = now_ns;
    }
    vec_foreach(own, &heap->processes) {
        if (own->probes && is_searching(own) && now_ns < own->searched_ns + SLOW_SEARCH_NS)
            mask_foreach(slot, followers(own))
                heap->of_slot[slot].searches++;
    }
    heap->review++;
    process_foreach(process, &context->tasks->map) {
        if ((process->sessions | process->partial) & heap->sessions)
            follow(heap, process, now_ns);
    }
    bool is_busy = false;
    for (size_t i = heap->processes.len; i-- > 0;) {
        struct heap_process *own = &heap->processes.items[i];
        if (own->review != heap->review)
            forget(heap, own, now_ns);
        else
            is_busy |= (is_searching(own) || is_starting_go(own, context->live)) &&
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
            user_shares_add(&blocks, most_of(heap, followers(process)).user,
                            (ptrdiff_t)MIN(slot->blocks, HEAP_MAX_BLOCKS));
    }
    vec_foreach(process, &heap->processes) {
        struct heap_slot *slot = process->slot;
        if (!slot || now_ns < process->guard.last.time_ns + REVIEW_NS)
            continue;
        struct heap_session most = most_of(heap, followers(process));
        uint64_t samples = slot->samples;
        slot->shift =
            sample_rate_next_shift(slot->shift, samples - slot->samples_seen,
                                   now_ns - process->guard.last.time_ns, most.busy_processes);
        slot->samples_seen = samples;
        slot->stack = most.stack;
        slot->is_full = most.user && user_shares_load(&blocks, most.user) >= MAX_ORDINARY_BLOCKS;
        if (is_too_slow(process, usage_of(process, now_ns), most.max_slowdown)) {
            count_excess(heap, process);
            take_probes_off(process, TOO_SLOW);
        } else if (has_lost_thread(heap, process, now_ns)) {
            take_probes_off(process, "the probes ended with the thread that carried them; attach "
                                     "again to put them on another");
        }
    }
}

static const char *problem_of(const struct heap_process *process, unsigned slot) {
    const struct go_poller *poller = poller_of(process, slot);
    if (process->ended & SLOT_MASK(slot))
        return process->cause;
    if (poller)
        return go_poller_problem(poller);
    return process->state == PROBES_BUSY ? STARTING : problems[process->state];
}

/* An answer gives one cause for any one time, so the least telling must not hide another. */
static void send_gaps(struct heap_source *heap, int64_t now_ns) {
    struct source_context *context = heap->source.context;
    mask_foreach(slot, heap->sessions & context->live) {
        struct holding_message gap = {HOLDING_MISS, HOLDING_HEAP,
                                      .since_ns = TAKE(heap->of_slot[slot].told_ns, now_ns)};
        vec_foreach(process, &heap->processes) {
            if (!(process->sessions & SLOT_MASK(slot)) ||
                (gap.cause && !streq(gap.cause, STARTING)))
                continue;
            bool has_skipped = process->slot && process->slot->skipped != process->skipped;
            gap.cause = has_skipped ? NO_ROOM : problem_of(process, (unsigned)slot) ?: gap.cause;
        }
        if (gap.cause)
            record_queue_holding(context->tasks->map.queue, SLOT_MASK(slot), now_ns, &gap);
    }
    vec_foreach(process, &heap->processes)
        process->skipped = process->slot ? process->slot->skipped : 0;
}

/* The source */

static void heap_prepare(struct event_source *source, const struct capture_request *request,
                         struct warnings *warnings) {
    struct heap_source *heap = heap_of(source);
    struct heap_program *program;
    struct error err;
    if (!request->heap || heap->program || !heap->bpf)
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
    heap->of_slot[__builtin_ctzll(session)] = (struct heap_session){
        request->max_slowdown, heap_stack_limits(request),
        request->target->restricted ? request->target->owner.uid : 0, request->continues};
    return heap->program ? MIN(heap_program_open(heap->program, session, err), 0) : 0;
}

static void heap_close(struct event_source *source, session_mask sessions) {
    struct heap_source *heap = heap_of(source);
    heap->sessions &= ~sessions;
    for (size_t i = heap->processes.len; i-- > 0;) {
        struct heap_process *process = &heap->processes.items[i];
        leave_go(heap, process, sessions);
        process->sessions &= ~sessions;
        process->ended &= ~sessions;
        if (!process->sessions)
            forget(heap, process, monotonic_ns());
    }
}

static void heap_add_cursors(struct event_source *source, struct merge *merge) {
}

static void heap_settle(struct event_source *source, struct drain *drain) {
    struct heap_source *heap = heap_of(source);
    if (!heap->sessions)
        return;
    bool is_due = drain->is_tick || drain->is_awaited;
    if (!is_due && drain->now_ns < heap->review_ns + REVIEW_NS) {
        if (source->context->tasks->busy || heap->is_busy)
            drain->next_ns = MIN(drain->next_ns, heap->review_ns + REVIEW_NS);
        return;
    }
    heap->review_ns = drain->now_ns;
    heap->is_busy = review(heap, drain->now_ns);
    if (heap->is_busy)
        drain->next_ns = MIN(drain->next_ns, drain->now_ns + REVIEW_NS);
    if (drain->is_tick)
        regulate(heap, drain->now_ns);
    if (is_due)
        send_gaps(heap, drain->now_ns);
}

static char *describe(const struct heap_source *heap, const struct heap_process *process,
                      const char *problem) {
    const struct map_thread *thread =
        thread_map_thread(&heap->source.context->tasks->map, process->key);
    AUTO_FREE char *who =
        xasprintf("PID %d (%s)", process->key, thread ? thread->traits.comm : "?");
    if (problem == problems[PROBES_NO_PROGRAM] && heap->without_program.message[0])
        return xasprintf("the heap of %s is not recorded: that takes BPF, and %s", who,
                         heap->without_program.message);
    if (streq(problem, STARTING))
        return xasprintf("the heap of %s is recorded once its files have been read", who);
    if (!streq(problem, TOO_SLOW))
        return xasprintf("the heap of %s: %s", who, problem);
    return xasprintf("the probes came off %s, which they slowed by %s %.0f%%; allow more with "
                     "--max-slowdown, or use --memory, which costs little",
                     who, process->slowdown < SLOWDOWN_TOLD ? "about" : "over",
                     100 * MIN(process->slowdown, SLOWDOWN_TOLD));
}

static void heap_status(struct event_source *source, session_mask sessions,
                        struct source_status *status, struct warnings *warnings) {
    const struct heap_source *heap = heap_of(source);
    size_t count = 0;
    vec_foreach(process, &heap->processes) {
        const char *problem = NULL;
        mask_foreach(slot, process->sessions & sessions & source->context->live)
            problem = problem ?: problem_of(process, (unsigned)slot);
        bool is_brief =
            problem && streq(problem, STARTING) && heap->review_ns < process->seen_ns + NS_PER_SEC;
        if (problem && !is_brief && count++ < MAX_WARNINGS)
            vec_push(&warnings->all, describe(heap, process, problem));
    }
    if (count > MAX_WARNINGS)
        vec_push(&warnings->all, xasprintf("the heap is not wholly recorded for %s more",
                                           human_count((int64_t)(count - MAX_WARNINGS)).text));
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
        any |= is_searching(process) && followers(process) & session;
    return any;
}

bool heap_source_is_measuring(struct event_source *source, session_mask session) {
    bool any = false;
    vec_foreach(process, &heap_of(source)->processes)
        any |= is_starting_go(process, session) ||
               (process->slot && !process->measured.time_ns && followers(process) & session);
    return any;
}

struct heap_cost heap_source_cost(struct event_source *source, session_mask session) {
    struct heap_cost cost = {};
    vec_foreach(process, &heap_of(source)->processes) {
        const struct go_poller *poller = poller_of(process, (unsigned)__builtin_ctzll(session));
        cost.go_processes += poller && go_poller_is_reading(poller);
        if (!process->measured.time_ns || !(process->sessions & session))
            continue;
        struct probe_usage first = process->first, last = process->measured;
        cost.probed_processes++;
        cost.calls_per_sec += (double)(last.calls - first.calls) * NS_PER_SEC /
                              (double)(last.time_ns - first.time_ns);
        cost.slowdown = MAX(cost.slowdown, slowdown_between(first, last));
    }
    return cost;
}

/* What the source does for one process: its probes, or the pollers of its Go profile. */
#include "capture/heap/internal.h"

/* Most processes that exit or call exec soon do so within this time, and a loader is done by then.
 */
#define YOUNG_NS (20 * NS_PER_MSEC)

/* Between two searches of a process. */
#define LEAST_RETRY_NS (20 * NS_PER_MSEC)
#define MOST_RETRY_NS NS_PER_SEC

/* First searches at once in a session. */
#define MAX_SEARCHES 4

/* Processes that live briefly would each be slowed for a while. So a session probes no new ones
 * after so many have been over its limit, each for at least so long. */
#define MAX_EXCESSES 8
#define LEAST_EXCESS_NS (10 * NS_PER_MSEC)

/* For each user; see struct user_shares. */
#define MAX_GO_PROCESSES 64

/* Of the sessions that follow a process, the one that allows the most decides. */
struct heap_session heap_most_of(const struct heap_source *heap, session_mask sessions) {
    struct heap_session most = {.user = UNKNOWN_USER};
    mask_foreach(slot, sessions) {
        const struct heap_session *own = &heap->of_slot[slot];
        most.max_slowdown = MAX(most.max_slowdown, own->max_slowdown);
        most.stack.bounded_bytes = MAX(most.stack.bounded_bytes, own->stack.bounded_bytes);
        most.stack.unbounded_bytes = MAX(most.stack.unbounded_bytes, own->stack.unbounded_bytes);
        most.may_probe |= own->may_probe;
        most.leaves_children |= own->leaves_children;
        most.user = MIN(most.user, own->user);
        most.busy_processes = MAX(most.busy_processes, own->busy_processes);
    }
    return most;
}

struct probe_usage heap_process_usage(const struct heap_process *process, int64_t now_ns) {
    uint64_t cpu_ns = (uint64_t)process->guard.last.cpu_ns;
    process_cpu_time(process->key, &cpu_ns);
    return (struct probe_usage){now_ns, (int64_t)cpu_ns, (int64_t)process->slot->probe_ns,
                                process->slot->calls, (int64_t)process->slot->queued_ns};
}

void heap_process_end_probes(struct heap_process *process, const char *cause) {
    process_probes_free(TAKE_PTR(process->probes));
    process->slot = NULL;
    process->state = PROBES_BUSY;
    process->ended |= process->sessions;
    process->cause = cause;
}

void heap_process_count_excess(struct heap_source *heap, const struct heap_process *process) {
    mask_foreach(slot, followers(process))
        heap->of_slot[slot].excesses++;
}

void heap_process_leave_go(struct heap_source *heap, struct heap_process *process,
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

void heap_process_forget(struct heap_source *heap, struct heap_process *process, int64_t now_ns) {
    struct probe_usage usage =
        process->slot ? heap_process_usage(process, now_ns) : (struct probe_usage){};
    if (usage.probe_ns > LEAST_EXCESS_NS && slowdown_between(process->first, usage) >
                                                heap_most_of(heap, followers(process)).max_slowdown)
        heap_process_count_excess(heap, process);
    process_probes_free(process->probes);
    heap_process_leave_go(heap, process, ~(session_mask)0);
    vec_free(&process->go_members);
    table_remove(&heap->processes, process);
}

const struct go_poller *heap_process_poller(const struct heap_process *process, unsigned slot) {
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
        return session->earlier_ns &&
                       process_probes_started_ns(process->probes) <= session->earlier_ns
                   ? INITIAL_KNOWN
                   : INITIAL_FOUND;
    return process->seen_ns > MAX(process->known_ns, process->exec_ns) + NS_PER_SEC ? INITIAL_FOUND
                                                                                    : INITIAL_TAKEN;
}

static void advance_go(struct heap_source *heap, struct heap_process *process, int64_t now_ns) {
    struct source_context *context = heap->source.context;
    heap_process_leave_go(heap, process, ~process->sessions);
    mask_foreach(slot, followers(process) & context->live) {
        const struct heap_session *session = &heap->of_slot[slot];
        if (heap_process_poller(process, (unsigned)slot))
            continue;
        if (user_shares_load(&heap->go_shares, session->user) >= MAX_GO_PROCESSES) {
            process->ended |= SLOT_MASK(slot);
            process->cause = heap_problem(PROBES_TOO_MANY);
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

static void search(struct heap_process *own, const struct process *process, bool sweeps,
                   bool is_charged, int64_t now_ns) {
    own->mappings = process->mappings;
    own->searched_ns = now_ns;
    own->retry_ns = CLAMP(2 * own->retry_ns, LEAST_RETRY_NS, MOST_RETRY_NS);
    own->forks = sweeps ? process->forks : own->forks;
    process_probes_search(own->probes, sweeps, is_charged);
}

static void begin(struct heap_source *heap, struct heap_process *own, const struct process *process,
                  int64_t now_ns) {
    bool has_room = false, is_charged = true;
    mask_foreach(slot, followers(own)) {
        struct heap_session *session = &heap->of_slot[slot];
        bool is_initial = !session->live_ns || own->seen_ns <= session->live_ns;
        if (session->excesses >= MAX_EXCESSES) {
            own->ended |= SLOT_MASK(slot);
            own->cause = "new processes got no probes, since several before them had been slowed "
                         "by more than --max-slowdown";
        } else if (session->searches < MAX_SEARCHES &&
                   (is_initial || (now_ns >= own->seen_ns + YOUNG_NS &&
                                   prober_may_attach(heap->prober, now_ns)))) {
            is_charged &= !is_initial;
            session->searches++;
            has_room = true;
        }
    }
    if (!has_room)
        return;
    own->tid = choose_thread(&heap->source.context->tasks->map, process);
    struct heap_session most = heap_most_of(heap, followers(own));
    own->probes = process_probes_new(heap->prober, own->key, own->tid, most.user, most.may_probe);
    own->forks = process->forks;
    search(own, process, false, is_charged, now_ns);
}

static void switch_on(struct heap_source *heap, struct heap_process *own, int64_t now_ns) {
    own->slot = process_probes_slot(own->probes);
    own->slot->shift = HEAP_LEAST_SHIFT;
    own->slot->stack = heap_most_of(heap, followers(own)).stack;
    own->first = own->guard.last = heap_process_usage(own, now_ns);
    own->measured = (struct probe_usage){};
    own->guard.excess_ns = 0;
    own->skipped = 0;
    __atomic_store_n(&own->slot->pid, own->key, __ATOMIC_RELEASE);
}

void heap_process_advance(struct heap_source *heap, struct heap_process *own,
                          const struct process *process, int64_t now_ns) {
    if (own->state == PROBES_GO) {
        advance_go(heap, own, now_ns);
        return;
    }
    if (own->probes && !followers(own))
        heap_process_end_probes(own, own->cause);
    if (own->slot && !heap_most_of(heap, followers(own)).may_probe)
        heap_process_end_probes(own, heap_problem(PROBES_DENIED));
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
        heap_process_end_probes(own, heap_problem(state));
    if (!own->probes || state == PROBES_GO || now_ns < own->searched_ns + own->retry_ns)
        return;
    /* A child that gets probes of its own loses all breakpoints with those. */
    bool sweeps = own->slot && own->forks != process->forks &&
                  (heap->has_unprobed || heap_most_of(heap, followers(own)).leaves_children) &&
                  prober_may_attach(heap->prober, now_ns);
    if (sweeps || own->mappings != process->mappings)
        search(own, process, sweeps, true, now_ns);
}

bool heap_process_is_searching(const struct heap_process *process) {
    return process->state == PROBES_BUSY && followers(process);
}

bool heap_process_is_starting_go(const struct heap_process *process, session_mask sessions) {
    bool any = false;
    mask_foreach(slot, process->state == PROBES_GO ? followers(process) & sessions : 0) {
        const struct go_poller *poller = heap_process_poller(process, (unsigned)slot);
        any |= !poller || go_poller_is_starting(poller);
    }
    return any;
}

/* A record of a thread's times has its latest wait, and the sums of all before. The same wait can
 * be told of several times, as it goes on, so each thread notes how many of its edges it has taken.
 * The time between the waits that are told of is known from the sums alone. */
#include "capture/bpf/bpf_source.h"

#define ALL_EDGES (PHASES + 1)

void waits_prepare(struct bpf_source *bpf, struct warnings *warnings) {
    static const enum code_kind kinds[] = {
        [WORK_INTERRUPT] = CODE_INTERRUPT, [WORK_SOFTIRQ] = CODE_SOFTIRQ, [WORK_TIMER] = CODE_TIMER,
        [WORK_DISK] = CODE_DISK,           [WORK_NETWORK] = CODE_NETWORK,
    };
    struct error err;
    if (perf_read_interrupts(bpf->perf, &err) < 0)
        vec_push(&warnings->all, xasprintf("wakers are not recorded: %s", err.message));
    __auto_type ranges = &bpf->perf->interrupts.ranges;
    for (size_t i = bpf->settings->range_count; i < MIN(ranges->len, MAX_CODE_RANGES); i++) {
        const struct code_range *range = &ranges->items[i];
        bpf->settings->ranges[i] =
            (struct kernel_range){range->start, range->end, kinds[range->work]};
        bpf->settings->range_count++;
    }
}

void waits_update(struct bpf_source *bpf) {
    struct stack_limits most[LANES] = {};
    mask_foreach(slot, bpf->wall) {
        struct stack_limits own = stack_limits_of(&bpf->wall_sampling[slot]);
        struct stack_limits *lane = &most[slot % LANES];
        lane->bounded_bytes = MAX(lane->bounded_bytes, own.bounded_bytes);
        lane->unbounded_bytes = MAX(lane->unbounded_bytes, own.unbounded_bytes);
    }
    memcpy(bpf->settings->wall_stacks, most, sizeof(most));
    bpf->settings->wall = lanes_of(bpf->wall);
}

enum stack_mode waits_stack_mode(const struct bpf_source *bpf, session_mask sessions) {
    enum stack_mode most = STACKS_NONE;
    mask_foreach(slot, sessions)
        most = MIN(most, bpf->wall_sampling[slot].stacks);
    return most;
}

static struct wait_totals totals_of(const struct wait_times *times) {
    struct wait_totals totals;
    for (size_t kind = 0; kind < WAIT_KINDS; kind++)
        totals.ns[kind] = (int64_t)times->totals_ns[kind / 2][kind % 2];
    return totals;
}

static int64_t length_of(const struct wait_times *times, enum wait_phase phase) {
    return MAX((int64_t)(times->edges_ns[phase + 1] - times->edges_ns[phase]), 0);
}

static void add_phase(struct wait_totals *totals, const struct wait_times *times,
                      enum wait_phase phase) {
    totals->ns[2 * phase + (times->has_cause[phase] != 0)] += length_of(times, phase);
}

/* A phase that was kept with a chance of one in N stands for N - 1 others of its length. */
static int64_t weight_of(const struct wait_times *times, enum wait_phase phase) {
    int64_t waited_ns = (int64_t)(times->edges_ns[phase + 1] - times->edges_ns[0]);
    return waited_ns > 0 && waited_ns < times->period_ns
               ? length_of(times, phase) * (times->period_ns - waited_ns) / waited_ns
               : 0;
}

/* A thread's time counts from its birth if all of that is known, and otherwise from its latest
 * change, though never from before the interval. */
static void begin(const struct wall *wall, struct wall_thread *thread,
                  const struct wait_times *times) {
    bool is_new = (int64_t)times->born_ns >= wall->settled_ns && !thread->born_ns;
    bool has_resumed = !is_new && times->edges_ns[PHASES];
    int64_t since_ns =
        (int64_t)(is_new ? times->born_ns : times->edges_ns[has_resumed ? PHASES : 0]);
    struct state_times *own = &thread->times;
    if (!thread->born_ns)
        own->stretch_ns = own->booked_ns = own->entered_ns = MAX(since_ns, wall->settled_ns);
    own->booked = is_new ? (struct wait_totals){} : totals_of(times);
    for (enum wait_phase phase = 0; has_resumed && phase < PHASES; phase++)
        add_phase(&own->booked, times, phase);
    thread->born_ns = (int64_t)times->born_ns;
    thread->switches = times->switches;
    thread->edges = has_resumed ? ALL_EDGES : 0;
    thread->kept = is_new ? 0 : times->kept + (has_resumed && times->is_kept[PHASE_RUNNABLE]);
}

static void enter_phase(struct wall *wall, struct wall_thread *thread,
                        const struct wait_times *times, enum wait_phase phase) {
    int64_t time_ns = (int64_t)times->edges_ns[phase];
    if (!thread->wait_stack)
        thread->unfilled = shared_stack_ref(thread->wait_stack = shared_stack_new(time_ns));
    state_times_enter(&thread->times, phase == PHASE_BLOCKED ? WALL_BLOCKED : WALL_RUNNABLE,
                      shared_stack_ref(thread->wait_stack), time_ns, WALL_SINK(wall, thread));
}

static void leave_phase(struct wall *wall, struct wall_thread *thread,
                        const struct wait_times *times, enum wait_phase phase) {
    struct state_times_entry *present = &thread->times.present;
    present->weight_ns = weight_of(times, phase);
    if (phase == PHASE_BLOCKED && thread->waker_switches == times->switches)
        shared_stack_replace(&present->waker, TAKE_PTR(thread->waker));
    state_times_enter(&thread->times, WALL_RUNNING, NULL, (int64_t)times->edges_ns[phase + 1],
                      WALL_SINK(wall, thread));
}

static void take_edges(struct wall *wall, struct wall_thread *thread,
                       const struct wait_times *times) {
    struct wait_totals totals = totals_of(times);
    for (enum wait_phase phase = 0; phase <= PHASES && times->edges_ns[phase]; phase++) {
        bool is_new = phase >= thread->edges, is_last = phase == PHASES;
        bool has_ended = !is_last && times->edges_ns[phase + 1];
        if (is_new) {
            /* If a wait that was kept has gone missing, those that came are no fair sample. */
            bool are_sampled = phase || TAKE(thread->kept, times->kept) == times->kept;
            state_times_skip(&thread->times, &totals, are_sampled, (int64_t)times->edges_ns[phase],
                             WALL_SINK(wall, thread));
            thread->edges = phase + 1;
            thread->kept += is_last && times->is_kept[PHASE_RUNNABLE];
        }
        if (is_last)
            break;
        if (is_new && (!has_ended || (times->is_kept[phase] && length_of(times, phase))))
            enter_phase(wall, thread, times, phase);
        bool is_present =
            thread->edges == phase + 1U && thread->times.present.state != WALL_RUNNING;
        if (is_present && times->has_cause[phase])
            state_times_set_cause(&thread->times);
        if (is_present && has_ended)
            leave_phase(wall, thread, times, phase);
        if (has_ended)
            add_phase(&totals, times, phase);
    }
}

static struct shared_stack *take_times(struct wall *wall, const struct record_head *head) {
    const struct wait_times *times = &head->times;
    bool is_exit = head->kind == BPF_RECORD_EXIT;
    struct wall_thread *thread =
        times->born_ns ? wall_find(wall, head->tid, true, (int64_t)head->time_ns) : NULL;
    if (!thread)
        return NULL;
    thread->heard_ns = (int64_t)head->time_ns;
    thread->cpu = head->cpu;
    bool is_other = thread->born_ns != (int64_t)times->born_ns;
    if (is_other || times->switches > thread->switches) {
        shared_stack_abandon(TAKE_PTR(thread->unfilled));
        shared_stack_replace(&thread->wait_stack, NULL);
        thread->switches = times->switches;
        thread->edges = 0;
    }
    if (is_other)
        begin(wall, thread, times);
    if (times->switches != thread->switches)
        return NULL; /* it was read before a record that has overtaken it */
    take_edges(wall, thread, times);

    if (is_exit) {
        state_times_settle(&thread->times, 0, WALL_SINK(wall, thread));
        wall_drop(wall, thread);
        return NULL;
    }
    if (head->has_stack)
        return TAKE_PTR(thread->unfilled);
    if (thread->unfilled)
        wall_want_search(wall, (int64_t)head->time_ns);
    return NULL;
}

static struct shared_stack *take_waker(struct wall *wall, const struct record_head *head) {
    static const enum waker_kind kinds[] = {
        [CODE_TASK] = WAKER_THREAD,         [CODE_TIMER] = WAKER_TIMER,
        [CODE_DISK] = WAKER_DISK,           [CODE_NETWORK] = WAKER_NETWORK,
        [CODE_INTERRUPT] = WAKER_INTERRUPT,
    };
    int64_t time_ns = (int64_t)head->time_ns;
    struct wall_thread *woken = wall_find(wall, head->waker.woken_tid, true, time_ns);
    if (!woken || head->waker.code_kind >= ARRAY_LEN(kinds))
        return NULL;
    struct shared_stack *stack = shared_stack_new(time_ns);
    shared_stack_replace(&woken->waker, stack);
    woken->waker_switches = head->waker.switches;
    stack->waker = (struct waker){kinds[head->waker.code_kind], head->pid, head->tid};
    memcpy(stack->waker.thread.comm, head->waker.comm, COMM_BYTES - 1);

    struct record_origin origin = {time_ns, 0, head->pid, head->tid};
    if (head->has_stack)
        stack->waker.sessions = task_table_sessions(wall->tasks, &origin) & woken->sessions;
    const struct map_thread *known = thread_map_thread(&wall->tasks->map, head->tid);
    stack->waker.thread.since_ns = known ? known->named_ns : 0;
    stack->abandoned = !stack->waker.sessions;
    return stack->waker.sessions ? shared_stack_ref(stack) : NULL;
}

struct shared_stack *waits_take(struct bpf_source *bpf, const struct record_head *head) {
    return (head->kind == BPF_RECORD_WAKER ? take_waker : take_times)(&bpf->source.context->wall,
                                                                      head);
}

/* Those that wait for the next drain are replaced, since sums say all that earlier ones did. */
void waits_list(struct bpf_source *bpf) {
    AUTO(buffer_free) struct buffer bytes = {};
    bpf->source.context->wall.listed_ns = monotonic_ns();
    iterator_read(bpf_link__fd(bpf->listing), &bytes);
    bpf->listed_taken = bpf->listed.len = 0;
    vec_resize(&bpf->listed, bytes.len / sizeof(struct record_head));
    if (bpf->listed.len)
        memcpy(bpf->listed.items, bytes.data, bpf->listed.len * sizeof(struct record_head));
}

static bool look(struct bpf_source *bpf, int64_t horizon_ns) {
    if (bpf->listed_taken == bpf->listed.len)
        return false;
    bpf->cursor.time_ns = (int64_t)bpf->listed.items[bpf->listed_taken].time_ns;
    return bpf->cursor.time_ns <= horizon_ns;
}

static bool take_listed(struct record_cursor *cursor, int64_t horizon_ns) {
    struct bpf_source *bpf = container_of(cursor, struct bpf_source, cursor);
    struct source_context *context = bpf->source.context;
    const struct record_head *head = &bpf->listed.items[bpf->listed_taken++];
    if (context->samples_cgroups)
        task_table_place(context->tasks, head->tid, head->cgroup);
    take_times(&context->wall, head);
    return look(bpf, horizon_ns);
}

void waits_add_cursor(struct bpf_source *bpf, struct merge *merge) {
    bpf->cursor.take = take_listed;
    if (look(bpf, merge->horizon_ns))
        merge_add(merge, &bpf->cursor, RANK_SAMPLES);
}

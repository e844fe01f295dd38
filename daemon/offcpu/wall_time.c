#include "offcpu/wall_time.h"

#define READ_STACK_AFTER_NS (50 * NS_PER_MSEC)

/* Copying a stack takes a few microseconds, which a wait this long does not notice. */
#define DESERVING_WAIT_NS (100 * NS_PER_USEC)
#define STARVED_NS (2 * NS_PER_MSEC)

/* A running thread is sampled at least once a second. Without that, a record has gone missing. */
#define SILENCE_NS (1500 * NS_PER_MSEC)

struct sender {
    struct wall *wall;
    const struct wall_thread *thread;
};

static session_mask sessions_of(const struct wall *wall, const struct map_thread *thread) {
    const struct process *process = thread_map_process(&wall->tasks->map, thread->pid);
    return thread_map_sessions(process, thread) & wall->sessions;
}

static void send_span(void *context, struct span_message *span) {
    const struct sender *sender = context;
    const struct wall_thread *thread = sender->thread;
    struct task_table *tasks = sender->wall->tasks;
    const struct map_thread *known = thread_map_thread(&tasks->map, thread->key);
    session_mask sessions = thread->sessions & sender->wall->sessions;
    span->interval_ns = sender->wall->settled_ns;
    span->pid = thread->pid;
    span->tid = thread->key;
    span->cpu = thread->cpu;
    span->cgroup = "";
    if (known && known->pid == thread->pid) {
        sessions &= ~thread_map_process(&tasks->map, known->pid)->barred;
        memcpy(span->thread.comm, known->traits.comm, COMM_BYTES);
        span->thread.since_ns = known->named_ns;
        span->cgroup = cgroups_path(&tasks->cgroups, known->traits.cgroup);
    }
    record_queue_span(tasks->map.queue, sessions, span);
}

#define SINK(wall, thread) (&(struct span_sink){send_span, &(struct sender){wall, thread}})

static void want_search(struct wall *wall, int64_t time_ns) {
    wall->search_ns = wall->search_ns ? MIN(wall->search_ns, time_ns) : time_ns;
}

static void enter(struct wall *wall, struct wall_thread *thread, enum wall_state state,
                  struct shared_stack *stack, int64_t time_ns) {
    const struct state_times *times = &thread->times;
    int64_t length_ns = time_ns - times->entered_ns;
    if (times->state == WALL_BLOCKED && !times->stack && length_ns >= DESERVING_WAIT_NS)
        thread->missed_ns += length_ns;
    if (thread->missed_ns >= STARVED_NS) {
        thread->missed_ns = 0;
        vec_push(&wall->starved, thread->key);
    }
    state_times_enter(&thread->times, state, stack, time_ns, SINK(wall, thread));
    thread->is_presumed = false;
    thread->heard_ns = time_ns;
    thread->losses = wall->losses;
    if (state == WALL_BLOCKED && (!stack || !thread->is_counted))
        want_search(wall, time_ns + READ_STACK_AFTER_NS);
}

static void presume(struct wall *wall, struct wall_thread *thread, int64_t time_ns) {
    enter(wall, thread, WALL_BLOCKED, NULL, time_ns);
    thread->is_presumed = true;
    want_search(wall, time_ns);
}

/* The thread has shown that it is on a CPU. If it was only presumed not to be, it was all along. */
static void see_running(struct wall *wall, struct wall_thread *thread, int64_t time_ns) {
    if (TAKE(thread->is_presumed, false)) {
        thread->times.state = WALL_RUNNING;
        shared_stack_replace(&thread->times.stack, NULL);
    } else if (thread->times.state != WALL_RUNNING) {
        enter(wall, thread, WALL_RUNNING, NULL, time_ns);
    }
    thread->heard_ns = time_ns;
}

static void drop(struct wall *wall, struct wall_thread *thread) {
    state_times_free(&thread->times);
    shared_stack_unref(thread->leaving);
    table_remove(&wall->threads, thread);
}

/* A thread that was born in this interval has been waiting for its first run. */
static struct wall_thread *add(struct wall *wall, const struct map_thread *known, int64_t time_ns) {
    session_mask sessions = known && !known->dead ? sessions_of(wall, known) : 0;
    if (!sessions)
        return NULL;
    bool is_new = known->known_ns > wall->settled_ns && known->scan != wall->tasks->scan;
    struct wall_thread *thread = table_put(&wall->threads, &known->key, NULL);
    thread->pid = known->pid;
    thread->sessions = sessions;
    thread->is_counted = is_new;
    thread->losses = wall->losses;
    thread->heard_ns = time_ns;
    thread->times =
        state_times_open(WALL_RUNNABLE, is_new ? MIN(known->known_ns, time_ns) : time_ns);
    if (!is_new)
        presume(wall, thread, time_ns);
    return thread;
}

static struct wall_thread *find(struct wall *wall, int32_t tid, int64_t time_ns) {
    if (tid <= 0)
        return NULL;
    return table_find(&wall->threads, &tid)
               ?: add(wall, thread_map_thread(&wall->tasks->map, tid), time_ns);
}

void wall_free(struct wall *wall) {
    while (wall->threads.len)
        drop(wall, vec_last(&wall->threads));
    table_free(&wall->threads);
    vec_foreach(request, &wall->requests)
        shared_stack_abandon(request->stack);
    vec_free(&wall->requests);
    vec_free(&wall->starved);
}

static void update_threads(struct wall *wall, int64_t time_ns) {
    const struct thread_map *map = &wall->tasks->map;
    for (size_t i = wall->threads.len; i-- > 0;) {
        struct wall_thread *thread = &wall->threads.items[i];
        const struct map_thread *known = thread_map_thread(map, thread->key);
        bool lives = known && !known->dead && known->pid == thread->pid;
        thread->sessions = lives ? sessions_of(wall, known) : 0;
        if (!thread->sessions)
            drop(wall, thread);
        else if (thread->times.state != WALL_BLOCKED && !thread->times.stack &&
                 time_ns - thread->heard_ns > SILENCE_NS)
            presume(wall, thread, time_ns);
    }
    vec_foreach(known, &map->threads)
        find(wall, known->key, time_ns);
}

void wall_settle(struct wall *wall, session_mask sessions, int64_t time_ns) {
    vec_foreach(known, &wall->tasks->map.threads) {
        if (wall->sessions && known->known_ns > wall->settled_ns)
            find(wall, known->key, time_ns);
    }
    vec_foreach(thread, &wall->threads)
        state_times_settle(&thread->times, time_ns, SINK(wall, thread));
    wall->settled_ns = time_ns;
    wall->sessions = sessions;
    if (sessions)
        update_threads(wall, time_ns);
    else
        wall_free(wall);
}

/* Each switch has two records, and each names both threads, so either can stand in for the other.
 * Only the first says whether the thread that left could have gone on. */
void wall_switch(struct wall *wall, const struct sideband_record *sideband, uint32_t cpu) {
    bool is_first = sideband->switched.out;
    int32_t other_tid = sideband->switched.other_tid;
    struct wall_thread *thread =
        find(wall, is_first ? sideband->tid : other_tid, sideband->time_ns);
    if (thread && is_first) {
        see_running(wall, thread, sideband->time_ns);
        thread->switches++;
    }
    if (thread && thread->times.state == WALL_RUNNING && (is_first || thread->cpu == cpu)) {
        thread->cpu = cpu;
        enter(wall, thread, sideband->switched.preempted ? WALL_RUNNABLE : WALL_BLOCKED,
              TAKE_PTR(thread->leaving), sideband->time_ns);
    }

    thread = find(wall, is_first ? other_tid : sideband->tid, sideband->time_ns);
    if (thread && thread->times.state != WALL_RUNNING)
        enter(wall, thread, WALL_RUNNING, NULL, sideband->time_ns);
    if (thread)
        thread->cpu = cpu;
}

void wall_exit(struct wall *wall, const struct sideband_record *sideband) {
    struct wall_thread *thread =
        wall->sessions ? find(wall, sideband->tid, sideband->time_ns) : NULL;
    if (!thread)
        return;
    state_times_settle(&thread->times, sideband->time_ns, SINK(wall, thread));
    drop(wall, thread);
}

void wall_rename(struct wall *wall, const struct sideband_record *sideband) {
    struct wall_thread *thread =
        wall->sessions ? find(wall, sideband->tid, sideband->time_ns) : NULL;
    if (thread)
        state_times_settle(&thread->times, sideband->time_ns, SINK(wall, thread));
}

/* A thread that runs on another CPU will be seen to leave it. */
void wall_lost(struct wall *wall, uint32_t cpu, int64_t time_ns) {
    wall->losses++;
    want_search(wall, time_ns);
    vec_foreach(thread, &wall->threads) {
        if (thread->times.state == WALL_RUNNING && thread->cpu == cpu) {
            shared_stack_replace(&thread->leaving, NULL);
            presume(wall, thread, time_ns);
        }
    }
}

struct shared_stack *wall_sample(struct wall *wall, const struct sample *sample, bool is_leaving) {
    int64_t time_ns = sample->origin.time_ns;
    struct wall_thread *thread = find(wall, sample->origin.tid, time_ns);
    /* Of two sessions' samples of one switch, that with a copy of the stack is the better. */
    if (!thread || (is_leaving && thread->leaving && !sample->stack_bytes))
        return NULL;
    see_running(wall, thread, time_ns);
    if (!is_leaving)
        thread->cpu = sample->origin.cpu;
    struct shared_stack *stack = shared_stack_new(time_ns);
    if (is_leaving)
        shared_stack_replace(&thread->leaving, stack);
    else
        state_times_add_sample(&thread->times, stack);
    return shared_stack_ref(stack);
}

void wall_search(struct wall *wall, int64_t time_ns) {
    if (!wall->search_ns || time_ns < wall->search_ns)
        return;
    wall->search_ns = 0;
    vec_foreach(thread, &wall->threads) {
        struct state_times *times = &thread->times;
        bool is_blocked = times->state == WALL_BLOCKED, is_doubted = thread->losses != wall->losses;
        if (times->state == WALL_RUNNING ||
            (!is_doubted && (!is_blocked || (times->stack && thread->is_counted))))
            continue;
        if (thread->is_requested || !(is_doubted || thread->is_presumed ||
                                      time_ns - times->entered_ns >= READ_STACK_AFTER_NS)) {
            want_search(wall, time_ns + READ_STACK_AFTER_NS);
            continue;
        }
        struct shared_stack *stack = is_blocked && !times->stack ? shared_stack_new(time_ns) : NULL;
        times->stack = times->stack ?: stack;
        thread->is_requested = true;
        vec_push(&wall->requests,
                 {thread->pid, thread->key, times->entered_ns, shared_stack_ref(stack),
                  is_doubted || !thread->is_counted, wall->losses});
    }
}

bool wall_answer(struct wall *wall, const struct stack_request *request,
                 const struct thread_reading *reading, int64_t time_ns) {
    struct wall_thread *thread = table_find(&wall->threads, &request->tid);
    if (!thread)
        return false;
    thread->is_requested = false;
    if (thread->times.state == WALL_RUNNING || thread->times.entered_ns != request->entered_ns)
        return false;
    if (request->wants_switches) {
        bool has_run = !reading->has_switches || reading->switches != thread->switches ||
                       (reading->is_running && thread->times.state == WALL_BLOCKED);
        thread->switches = MAX(thread->switches, reading->switches);
        thread->is_counted = true;
        if (TAKE(thread->losses, request->losses) != request->losses && has_run) {
            presume(wall, thread, time_ns);
            return false;
        }
    }
    if (reading->is_running && thread->is_presumed)
        see_running(wall, thread, time_ns);
    thread->is_presumed = false;
    return request->stack && request->stack == thread->times.stack && !reading->is_running;
}

#include "offcpu/wall_time.h"

#include "offcpu/switches.h"

/* A wait that the programs follow brings its stack when it ends, so there is less hurry. */
#define READ_STACK_AFTER_NS (50 * NS_PER_MSEC)
#define READ_SUMMED_STACK_AFTER_NS NS_PER_SEC

static session_mask sessions_of(const struct wall *wall, const struct map_thread *thread) {
    const struct process *process = thread_map_process(&wall->tasks->map, thread->pid);
    return thread_map_sessions(process, thread) & wall->sessions;
}

void wall_send_span(void *context, struct span_message *span) {
    const struct wall_sender *sender = context;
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
        span->uid = known->traits.effective_uid;
        span->has_uid = span->uid != NO_UID;
        span->cgroup = cgroups_path(&tasks->cgroups, known->traits.cgroup);
    }
    record_queue_span(tasks->map.queue, sessions, span);
}

void wall_drop(struct wall *wall, struct wall_thread *thread) {
    state_times_free(&thread->times);
    shared_stack_abandon(thread->unfilled);
    shared_stack_unref(thread->leaving);
    shared_stack_unref(thread->wait_stack);
    shared_stack_unref(thread->waker);
    table_remove(&wall->threads, thread);
}

struct wall_thread *wall_find(struct wall *wall, int32_t tid, bool even_dead, int64_t time_ns) {
    if (tid <= 0 || !wall->sessions)
        return NULL;
    struct wall_thread *thread = table_find(&wall->threads, &tid);
    const struct map_thread *known = thread ? NULL : thread_map_thread(&wall->tasks->map, tid);
    session_mask sessions = known && (!known->dead || even_dead) ? sessions_of(wall, known) : 0;
    if (!sessions)
        return thread;
    thread = table_put(&wall->threads, &tid, NULL);
    thread->pid = known->pid;
    thread->sessions = sessions;
    thread->heard_ns = time_ns;
    thread->times = state_times_open(WALL_RUNNING, time_ns);
    if (!wall->is_summed)
        switches_begin(wall, thread, known, time_ns);
    return thread;
}

void wall_free(struct wall *wall) {
    while (wall->threads.len)
        wall_drop(wall, vec_last(&wall->threads));
    table_free(&wall->threads);
    vec_free(&wall->requests);
}

static void update_threads(struct wall *wall, int64_t time_ns) {
    const struct thread_map *map = &wall->tasks->map;
    for (size_t i = wall->threads.len; i-- > 0;) {
        struct wall_thread *thread = &wall->threads.items[i];
        const struct map_thread *known = thread_map_thread(map, thread->key);
        bool lives = known && !known->dead && known->pid == thread->pid;
        thread->sessions = lives ? sessions_of(wall, known) : 0;
        if (!thread->sessions)
            wall_drop(wall, thread);
        else if (!wall->is_summed)
            switches_review(wall, thread, time_ns);
    }
    vec_foreach(known, &map->threads) {
        if (!wall->is_summed)
            wall_find(wall, known->key, false, time_ns);
    }
}

void wall_settle(struct wall *wall, session_mask sessions, int64_t time_ns) {
    vec_foreach(known, &wall->tasks->map.threads) {
        if (!wall->is_summed && known->known_ns > wall->settled_ns)
            wall_find(wall, known->key, false, time_ns);
    }
    /* Of a thread that the programs did not list, nothing is known since its last record. */
    vec_foreach(thread, &wall->threads) {
        bool is_known =
            !wall->is_summed || (thread->born_ns && thread->heard_ns >= wall->listed_ns);
        state_times_settle(&thread->times, is_known ? time_ns : 0, WALL_SINK(wall, thread));
    }
    wall->settled_ns = time_ns;
    wall->sessions = sessions;
    if (sessions)
        update_threads(wall, time_ns);
    else
        wall_free(wall);
}

/* The programs send a thread's last sums themselves. */
void wall_exit(struct wall *wall, const struct sideband_record *sideband) {
    struct wall_thread *thread =
        wall->is_summed ? NULL : wall_find(wall, sideband->tid, false, sideband->time_ns);
    if (!thread)
        return;
    state_times_settle(&thread->times, sideband->time_ns, WALL_SINK(wall, thread));
    wall_drop(wall, thread);
}

/* And they have just sent its present ones. */
void wall_rename(struct wall *wall, const struct sideband_record *sideband) {
    struct wall_thread *thread = wall_find(wall, sideband->tid, false, sideband->time_ns);
    if (thread && (thread->born_ns || !wall->is_summed))
        state_times_settle(&thread->times, wall->is_summed ? thread->heard_ns : sideband->time_ns,
                           WALL_SINK(wall, thread));
}

struct shared_stack *wall_sample(struct wall *wall, const struct sample *sample, bool is_leaving) {
    int64_t time_ns = sample->origin.time_ns;
    struct wall_thread *thread = wall_find(wall, sample->origin.tid, false, time_ns);
    /* Of two sessions' samples of one switch, that with a copy of the stack is the better. */
    if (!thread || (is_leaving && thread->leaving && !sample->stack_bytes))
        return NULL;
    if (!wall->is_summed)
        switches_see_running(wall, thread, time_ns);
    if (!is_leaving)
        thread->cpu = sample->origin.cpu;
    struct shared_stack *stack = shared_stack_new(time_ns);
    if (is_leaving)
        shared_stack_replace(&thread->leaving, stack);
    else
        state_times_add_sample(&thread->times, stack);
    return shared_stack_ref(stack);
}

void wall_search(struct wall *wall, bool awaits, int64_t time_ns) {
    if (!wall->search_ns || (time_ns < wall->search_ns && !awaits))
        return;
    wall->search_ns = 0;
    int64_t delay_ns = wall->is_summed ? READ_SUMMED_STACK_AFTER_NS : READ_STACK_AFTER_NS;
    vec_foreach(thread, &wall->threads) {
        struct state_times_entry *wait = &thread->times.present;
        bool is_blocked = !wall->is_summed && wait->state == WALL_BLOCKED;
        bool is_doubted = wait->state != WALL_RUNNING && thread->losses != wall->losses;
        if (!thread->unfilled && !is_doubted &&
            (!is_blocked || (wait->stack && thread->is_counted)))
            continue;
        if (thread->is_requested || !(awaits || is_doubted || thread->is_presumed ||
                                      time_ns - thread->times.entered_ns >= delay_ns)) {
            wall_want_search(wall, time_ns + READ_STACK_AFTER_NS);
            continue;
        }
        if (is_blocked && !wait->stack)
            thread->unfilled = shared_stack_ref(wait->stack = shared_stack_new(time_ns));
        thread->is_requested = true;
        vec_push(&wall->requests,
                 {thread->pid, thread->key, thread->times.entered_ns, thread->switches,
                  thread->unfilled != NULL, is_doubted || (is_blocked && !thread->is_counted),
                  wall->losses});
    }
}

struct shared_stack *wall_answer(struct wall *wall, const struct stack_request *request,
                                 const struct thread_reading *reading, int64_t time_ns) {
    struct wall_thread *thread = table_find(&wall->threads, &request->tid);
    if (!thread)
        return NULL;
    thread->is_requested = false;
    if (wall->is_summed ? thread->switches != request->switches
                        : !switches_confirm(wall, thread, request, reading, time_ns))
        return NULL;
    if (reading->has_stack)
        return TAKE_PTR(thread->unfilled);
    /* If it has just run, the record of its wait is about to bring the stack. */
    if (wall->is_summed && reading->is_running)
        wall_want_search(wall, time_ns + READ_STACK_AFTER_NS);
    else
        shared_stack_abandon(TAKE_PTR(thread->unfilled));
    return NULL;
}

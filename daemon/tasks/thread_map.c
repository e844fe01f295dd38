#include "tasks/thread_map.h"

#include "tasks/announce.h"
#include "tasks/process_sizes.h"

/* A large process may free its memory between the ring's record of its exit and the notice. */
#define NOTICE_TIMEOUT_NS (5 * NS_PER_SEC)

void thread_map_free(struct thread_map *map) {
    process_foreach(process, map)
        record_queue_forget(map->queue, process);
    table_free(&map->processes);
    table_free(&map->threads);
    vec_free(&map->dead_threads);
    vec_free(&map->forked);
    table_free(&map->former);
}

struct process *thread_map_join(struct thread_map *map, int32_t pid, session_mask sessions,
                                int64_t time_ns) {
    struct process_entry *entry = table_put(&map->processes, &pid, NULL);
    if (!entry->process) {
        entry->process = xnew(struct process, 1);
        entry->process->pid = pid;
        entry->process->known_ns = time_ns;
        entry->process->barred = map->restricted;
    }
    struct process *process = entry->process;
    mask_foreach(slot, sessions & ~process->sessions)
        map->population[slot]++;
    process->sessions |= sessions;
    return process;
}

struct map_thread *thread_map_add_thread(struct thread_map *map, int32_t pid, int32_t tid,
                                         int64_t time_ns) {
    struct map_thread *thread = thread_map_thread(map, tid);
    if (thread && thread->pid != pid)
        thread_map_remove_thread(map, tid, time_ns);

    bool added;
    struct process *process = thread_map_process(map, pid);
    thread = table_put(&map->threads, &tid, &added);
    if (added) {
        thread->pid = pid;
        thread->traits.uid = thread->traits.effective_uid = NO_UID;
        thread->next_tid = TAKE(process->first_tid, tid);
        if (thread->next_tid)
            thread_map_thread(map, thread->next_tid)->previous_tid = tid;
        process->threads++;
    }
    if (added || thread->dead) {
        if (process->live_threads++ == 0)
            process->sampled = 0;
        thread->sampled = 0;
        thread->dead = false;
        thread->known_ns = time_ns;
    }
    return thread;
}

void thread_map_list(struct thread_map *map, struct map_thread *thread, session_mask sessions) {
    mask_foreach(slot, sessions & ~thread->listed)
        map->population[slot]++;
    thread->listed |= sessions;
    map->has_changed = true;
    thread_map_process(map, thread->pid)->partial |= sessions;
}

static void send_exit(struct thread_map *map, struct process *process, int32_t tid,
                      session_mask sessions, int64_t time_ns) {
    record_queue_message(map->queue, &(struct message){.type = MESSAGE_EXIT,
                                                       .sessions = sessions,
                                                       .time_ns = time_ns,
                                                       .task = {process, tid}});
}

/* A thread's last samples come after its exit, and may be its first. */
void thread_map_note_sample(struct thread_map *map, struct process *process,
                            struct map_thread *thread, session_mask sessions, int64_t time_ns) {
    if (thread && thread->dead && sessions & ~thread->sampled)
        send_exit(map, process, thread->key, sessions & ~thread->sampled, thread->died_ns);
    if (!process->live_threads && sessions & ~process->sampled)
        send_exit(map, process, 0, sessions & ~process->sampled,
                  thread ? thread->died_ns : time_ns);
    if (thread)
        thread->sampled |= sessions;
    process->sampled |= sessions;
    process->size.sampled_ns = time_ns;
}

struct former_thread *thread_map_remember(struct thread_map *map, const struct map_thread *thread) {
    if (!map->remembering)
        return NULL;
    const struct process *process = thread_map_process(map, thread->pid);
    session_mask sessions = thread_map_sessions(process, thread) & map->remembering;
    if (!sessions && !(process->dormant & map->remembering))
        return NULL;
    struct former_thread *former = table_put(&map->former, &thread->key, NULL);
    former->sessions |= sessions;
    former->uid = thread->traits.effective_uid;
    former->cgroup = thread->traits.cgroup;
    former->state.since_ns = thread->named_ns;
    memcpy(former->state.comm, thread->traits.comm, COMM_BYTES);
    return former;
}

void thread_map_exit(struct thread_map *map, struct map_thread *thread, int64_t time_ns) {
    if (TAKE(thread->dead, true))
        return;
    thread->died_ns = thread->heard_ns = time_ns;
    vec_push(&map->dead_threads, {thread->key, time_ns + THREAD_GRACE_NS});

    struct process *process = thread_map_process(map, thread->pid);
    if (thread->sampled)
        send_exit(map, process, thread->key, thread->sampled, time_ns);
    if (--process->live_threads == 0) {
        process->last_tid = thread->key;
        map->departed |= process->sessions | process->partial;
        process_sizes_end(map, process, time_ns);
        if (process->is_sent)
            send_exit(map, process, 0, process->sampled, time_ns);
    }
}

void thread_map_remove_thread(struct thread_map *map, int32_t tid, int64_t time_ns) {
    struct map_thread *thread = thread_map_thread(map, tid);
    if (!thread)
        return;
    thread_map_exit(map, thread, time_ns);
    announce_expiry(map, thread);
    thread_map_remember(map, thread);
    struct process *process = thread_map_process(map, thread->pid);
    struct former_thread *former = table_find(&map->former, &tid);
    if (former)
        former->sessions &= ~process->barred;
    if (thread->previous_tid)
        thread_map_thread(map, thread->previous_tid)->next_tid = thread->next_tid;
    else
        process->first_tid = thread->next_tid;
    if (thread->next_tid)
        thread_map_thread(map, thread->next_tid)->previous_tid = thread->previous_tid;
    mask_foreach(slot, thread->listed)
        map->population[slot]--;
    table_remove(&map->threads, thread);
    if (--process->threads > 0)
        return;
    mask_foreach(slot, process->sessions)
        map->population[slot]--;
    table_remove(&map->processes, table_find(&map->processes, &process->pid));
    record_queue_forget(map->queue, process);
}

void thread_map_remove_process(struct thread_map *map, int32_t pid, int64_t time_ns) {
    for (const struct process *process; (process = thread_map_process(map, pid));)
        thread_map_remove_thread(map, process->first_tid, time_ns);
}

void thread_map_expire(struct thread_map *map, int64_t time_ns) {
    size_t kept = 0;
    for (size_t i = 0; i < map->dead_threads.len; i++) {
        struct dead_thread dead = map->dead_threads.items[i];
        if (dead.due_ns <= time_ns) {
            const struct map_thread *thread = thread_map_thread(map, dead.tid);
            if (!thread || !thread->dead)
                continue;
            dead.due_ns = thread->heard_ns + THREAD_GRACE_NS;
            if (thread->exits_ahead && announce_awaits(map, thread) &&
                time_ns < thread->died_ns + NOTICE_TIMEOUT_NS)
                dead.due_ns = time_ns + THREAD_GRACE_NS;
        }
        if (dead.due_ns <= time_ns)
            thread_map_remove_thread(map, dead.tid, time_ns);
        else
            map->dead_threads.items[kept++] = dead;
    }
    map->dead_threads.len = kept;
}

void thread_map_leave(struct thread_map *map, session_mask sessions, bool keep_all,
                      int64_t time_ns) {
    vec_foreach(thread, &map->threads) {
        thread->listed &= ~sessions;
        thread->sampled &= ~sessions;
        thread->selecting &= ~sessions;
    }
    /* Backwards, since removing moves the last entry into the hole. */
    for (size_t i = map->processes.len; i-- > 0;) {
        struct process *process = map->processes.items[i].process;
        process->sessions &= ~sessions;
        process->dormant &= ~sessions;
        process->partial &= ~sessions;
        process->barred &= ~sessions;
        process->sampled &= ~sessions;
        process->size.told &= ~sessions;
        if (process->sessions || process->partial || keep_all)
            continue;
        /* They are only let go, so the recorder must not be told of an exit. */
        for (int32_t tid = process->first_tid; tid; tid = thread_map_thread(map, tid)->next_tid)
            thread_map_thread(map, tid)->dead = true;
        thread_map_remove_process(map, process->pid, time_ns);
    }
    mask_foreach(slot, sessions)
        map->population[slot] = 0;
}

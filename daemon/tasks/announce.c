#include "tasks/announce.h"

#include <sys/wait.h>

static void publish(struct thread_map *map, const struct process *process,
                    enum notification_kind kind, int64_t time_ns,
                    struct notification_process details) {
    if (!(process->sessions | process->partial) || !pubsub_wants(map->pubsub, kind))
        return;
    session_mask sessions = 0;
    for (const struct map_thread *thread = thread_map_thread(map, process->first_tid); thread;
         thread = thread->next_tid ? thread_map_thread(map, thread->next_tid) : NULL) {
        sessions |= thread_map_sessions(process, thread);
        if (thread->key == process->pid || !details.comm[0])
            memcpy(details.comm, thread->traits.comm, sizeof(details.comm));
    }
    details.pid = process->pid;
    pubsub_publish_to_slots(
        map->pubsub, sessions,
        (struct notification){
            .kind = kind,
            .time_usec = (time_ns + clock_offset_ns(CLOCK_REALTIME)) / NS_PER_USEC,
            .process = details,
        });
}

void announce_sideband(struct thread_map *map, const struct sideband_record *sideband) {
    bool is_fork = sideband->kind == SIDEBAND_FORK;
    publish(map, thread_map_process(map, sideband->pid), is_fork ? NOTIFY_START : NOTIFY_EXEC,
            sideband->time_ns,
            (struct notification_process){.parent_pid = is_fork ? sideband->fork.parent_pid : 0});
}

static bool is_untold_end(const struct process *process, const struct map_thread *thread) {
    return process->live_threads == 0 && process->last_tid == thread->key;
}

static void send_death(struct thread_map *map, const struct process *process,
                       const struct map_thread *last, int32_t status) {
    const struct map_thread *first = last;
    session_mask sessions = 0;
    for (int32_t tid = process->first_tid; tid;) {
        const struct map_thread *thread = thread_map_thread(map, tid);
        sessions |= thread_map_sessions(process, thread);
        first = tid == process->pid ? thread : first;
        tid = thread->next_tid;
    }
    if (!sessions)
        return;
    struct death_message death = {
        .pid = process->pid,
        .status = status,
        .lived_ns = last->died_ns - process->known_ns,
        .thread.since_ns = first->named_ns,
        .has_uid = first->traits.effective_uid != NO_UID,
        .uid = first->traits.effective_uid,
        .cgroup = cgroups_path(map->cgroups, first->traits.cgroup),
    };
    memcpy(death.thread.comm, first->traits.comm, COMM_BYTES);
    record_queue_death(map->queue, sessions, last->died_ns, &death);
}

/* The signal that killed the others stands, even if the last thread was leaving of itself. */
static void tell_exit(struct thread_map *map, struct process *process,
                      const struct map_thread *last, int32_t status) {
    process->last_tid = 0;
    status = process->fatal_status ?: status;
    if (status && status != STATUS_UNKNOWN && map->cgroups)
        send_death(map, process, last, status);
    publish(map, process,
            status != STATUS_UNKNOWN && WIFSIGNALED(status) ? NOTIFY_KILL : NOTIFY_EXIT,
            last->died_ns, (struct notification_process){.status = status});
}

void announce_exit_notice(struct thread_map *map, const struct sideband_record *notice) {
    const struct map_thread *thread = thread_map_thread(map, notice->tid);
    if (!thread || thread->pid != notice->pid)
        return;
    struct process *process = thread_map_process(map, thread->pid);
    if (WIFSIGNALED(notice->exit_status))
        process->fatal_status = notice->exit_status;
    if (is_untold_end(process, thread))
        tell_exit(map, process, thread, notice->exit_status);
}

void announce_expiry(struct thread_map *map, const struct map_thread *thread) {
    struct process *process = thread_map_process(map, thread->pid);
    if (is_untold_end(process, thread))
        tell_exit(map, process, thread, STATUS_UNKNOWN);
}

bool announce_awaits(const struct thread_map *map, const struct map_thread *thread) {
    const struct process *process = thread_map_process(map, thread->pid);
    return map->hears_notices && is_untold_end(process, thread) &&
           thread_map_sessions(process, thread);
}

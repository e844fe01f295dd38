#include "tasks/task_table.h"

#include <stdio.h>

#include "tasks/announce.h"

#define LOG_MAX_BYTES (16 * MIB)

/* The end of a cgroup is not announced, so the list is made afresh once it has grown by this. */
#define CGROUP_GROWTH 4096

#define MAPPING_GROWTH 4096
#define REMATCH_PAUSE_FACTOR 10

void task_table_free(struct task_table *tasks) {
    thread_map_free(&tasks->map);
    cgroups_free(&tasks->cgroups);
    vec_free(&tasks->log);
    arena_free(&tasks->log_text);
}

void task_table_rename(struct map_thread *thread, const char *comm, int64_t time_ns) {
    snprintf(thread->traits.comm, sizeof(thread->traits.comm), "%s", comm);
    thread->named_ns = time_ns;
}

/* The name of its container is asked for now, so that the thread's samples can wait for it. */
void task_table_set_cgroup(struct task_table *tasks, struct map_thread *thread,
                           cgroup_number cgroup) {
    if (TAKE(thread->traits.cgroup, cgroup) != cgroup)
        container_cache_find(tasks->containers, cgroups_path(&tasks->cgroups, cgroup), NULL);
}

struct traits task_table_cgroup_traits(const struct task_table *tasks, cgroup_number cgroup,
                                       struct container_names *names) {
    const char *path = cgroups_path(&tasks->cgroups, cgroup);
    container_cache_find(tasks->by_container ? tasks->containers : NULL, path, names);
    return (struct traits){NO_UID, NO_UID, "", "", path, names->container.text, names->pod.text};
}

void task_table_take_names(struct task_table *tasks) {
    if (!tasks->by_container)
        return;
    uint64_t generation = container_cache_generation(tasks->containers);
    if (generation == tasks->matched_generation || monotonic_ns() < tasks->rematch_ns)
        return;
    int64_t began_ns = monotonic_ns();
    tasks->matched_generation = generation;
    vec_foreach(thread, &tasks->map.threads)
        task_table_match(tasks, thread);
    tasks->rematch_ns = began_ns + REMATCH_PAUSE_FACTOR * (monotonic_ns() - began_ns);
}

void task_table_match(struct task_table *tasks, struct map_thread *thread) {
    if (!tasks->selecting)
        return;
    struct process *process = thread_map_process(&tasks->map, thread->pid);
    const struct map_thread *leader = thread_map_thread(&tasks->map, thread->pid);
    struct container_names names;
    struct traits traits = task_table_cgroup_traits(tasks, thread->traits.cgroup, &names);
    traits.uid = thread->traits.uid;
    traits.effective_uid = thread->traits.effective_uid;
    traits.comm = thread->traits.comm;
    traits.process_comm = (leader ?: thread)->traits.comm;
    session_mask selecting = 0;
    mask_foreach(slot, tasks->selecting)
        selecting |= target_matches(tasks->targets[slot], &traits) ? SLOT_MASK(slot) : 0;
    if (thread->selecting & ~selecting)
        thread_map_remember(&tasks->map, thread);
    thread->selecting = selecting;
    process->partial |= thread->selecting;
    tasks->matched |= thread->selecting & ~process->barred;
    if (thread->selecting && !process->described)
        task_table_want(tasks, REPAIR_DESCRIPTIONS);
}

/* A main thread's name is its whole process's. */
static void match_renamed(struct task_table *tasks, struct map_thread *thread) {
    if (thread->key != thread->pid || !tasks->selecting) {
        task_table_match(tasks, thread);
        return;
    }
    for (int32_t tid = thread_map_process(&tasks->map, thread->pid)->first_tid; tid;
         tid = thread->next_tid) {
        thread = thread_map_thread(&tasks->map, tid);
        task_table_match(tasks, thread);
    }
}

/* Whether the map has the very task that a fork began, and not an earlier one with its id. */
static bool knows_child(const struct task_table *tasks, const struct sideband_record *fork,
                        bool again) {
    const struct process *process = thread_map_process(&tasks->map, fork->pid);
    const struct map_thread *old = thread_map_thread(&tasks->map, fork->tid);
    bool is_thread = fork->pid != fork->tid;
    if (again && !is_thread && process && process->scan == tasks->scan && process->live_threads)
        return true;
    if (!old || old->pid != fork->pid)
        return false;
    if (again && old->scan == tasks->scan && (is_thread || !old->dead))
        return true;
    return old->dead ? again && old->died_ns > fork->time_ns
                     : old->known_ns >= fork->time_ns - THREAD_GRACE_NS;
}

/* What the scan saw of the child itself stands, since its parent may have changed between the
 * fork and the look. */
static void apply_fork(struct task_table *tasks, const struct sideband_record *sideband,
                       bool again) {
    struct thread_map *map = &tasks->map;
    struct process *parent = thread_map_process(map, sideband->fork.parent_pid);
    const struct map_thread *creator = thread_map_thread(map, sideband->fork.parent_tid);
    /* Only the table's part may be read here, and the parent may go when the child takes its id. */
    struct process inherited = {.barred = map->restricted};
    if (parent)
        memcpy(&inherited, parent, offsetof(struct process, is_sent));
    struct map_thread model =
        creator ? *creator : (struct map_thread){.traits = {"", NO_UID, NO_UID}};
    bool is_process = sideband->pid == sideband->tid;
    if (is_process)
        inherited.sessions &= ~tasks->childless;
    /* A process that enters our PID namespace has no parent in it. Its samples will show its
     * cgroup, and an exec its name; only its user has to wait for a scan. */
    bool is_parentless = !parent && is_process && tasks->selecting && !again;
    bool wanted =
        is_parentless || (parent && (inherited.sessions || !is_process || tasks->selecting));
    if (is_parentless && !tasks->scan_ns)
        task_table_want(tasks, REPAIR_THREADS);

    if (parent && is_process && !again)
        parent->forks++;
    if (map->is_copied && !again)
        vec_push(&map->forked, sideband->tid);
    bool known = knows_child(tasks, sideband, again);
    if (!known && is_process)
        thread_map_remove_process(map, sideband->pid, sideband->time_ns);
    if (!known)
        thread_map_remove_thread(map, sideband->tid, sideband->time_ns);
    if (!wanted)
        return;

    struct process *process =
        thread_map_join(map, sideband->pid, inherited.sessions, sideband->time_ns);
    bool described = again && is_process && process->scan == tasks->scan;
    if (is_process && !described)
        process->scan = inherited.scan;
    bool tell = !again || !known || process->scan == tasks->scan;
    if (is_process && tell)
        process->described |= inherited.described;
    if (is_process && !again)
        process->dormant |= inherited.dormant;
    if (is_process && !known) {
        process->barred = inherited.barred;
        process->size.inherited_bytes =
            inherited.size.anonymous_bytes + inherited.size.swapped_bytes
                ?: inherited.size.inherited_bytes;
    }
    struct map_thread *thread = thread_map_thread(map, sideband->tid);
    if (!thread || !thread->dead || thread->died_ns <= sideband->time_ns)
        thread = thread_map_add_thread(map, sideband->pid, sideband->tid, sideband->time_ns);

    bool listed = again && thread->scan == tasks->scan;
    thread->doubtful |= again && !listed &&
                        (!known || !thread->traits.comm[0] ||
                         (tasks->listed_all && !streq(thread->traits.comm, model.traits.comm)));
    if (!listed && (tell || tasks->listed_all) && model.traits.comm[0]) {
        thread->traits = model.traits;
        thread->named_ns = sideband->time_ns;
    }
    task_table_match(tasks, thread);
    if (is_process && !known && !again)
        announce_sideband(map, sideband);
    if (!is_process || !tell || described)
        return;
    struct process *origin = thread_map_process(map, sideband->fork.parent_pid);
    process->mappings = inherited.mappings;
    process->listed_mappings = inherited.listed_mappings;
    record_queue_sideband(
        map->queue, process->sessions | process->partial,
        &(struct sideband_message){*sideband, process, origin != process ? origin : NULL});
}

/* A change that is told late, or again, must not end a later task that has the same id. */
static void apply_exit(struct thread_map *map, struct map_thread *thread,
                       const struct sideband_record *sideband) {
    if (thread && thread->pid == sideband->pid && thread->known_ns <= sideband->time_ns)
        thread_map_exit(map, thread, sideband->time_ns);
}

/* Whichever thread called exec is now the only one, and has the process's id. It may even have been
 * announced as exited, as happens when a program gains privileges. */
static void apply_exec(struct thread_map *map, const struct sideband_record *sideband) {
    const struct map_thread *leader = thread_map_thread(map, sideband->tid);
    if (!leader || !leader->dead || leader->died_ns <= sideband->time_ns)
        thread_map_add_thread(map, sideband->pid, sideband->tid, sideband->time_ns);
    for (int32_t tid = thread_map_process(map, sideband->pid)->first_tid; tid;) {
        struct map_thread *thread = thread_map_thread(map, tid);
        if (tid != sideband->tid)
            apply_exit(map, thread, sideband);
        tid = thread->next_tid;
    }
}

/* A process whose credentials have changed is hidden from ordinary users until a scan has seen
 * what they are now. */
static void doubt_owner(struct task_table *tasks, struct process *process) {
    if ((process->sessions | process->partial) & tasks->map.restricted)
        task_table_want(tasks, REPAIR_THREADS);
    process->barred = tasks->map.restricted;
}

static void wake_dormant(struct thread_map *map, struct process *process, int64_t time_ns) {
    const struct map_thread *leader = thread_map_thread(map, process->pid);
    struct former_thread *former =
        process->dormant && leader ? thread_map_remember(map, leader) : NULL;
    if (former) {
        former->dormant = process->dormant;
        former->exec_ns = time_ns;
    }
    process->dormant = 0;
}

bool task_table_covers_everything(const struct task_table *tasks) {
    bool any = false;
    mask_foreach(slot, tasks->selecting)
        any |= target_is_everything(tasks->targets[slot]);
    return any;
}

static void apply_cgroup(struct task_table *tasks, const struct sideband_record *sideband) {
    cgroups_add_announced(&tasks->cgroups, sideband->cgroup_id, sideband->text);
    /* A runtime makes the cgroup well before it starts the program, whose name is then known.
     * containerd deletes the name as soon as the container exits. */
    cgroup_number cgroup = cgroups_find(&tasks->cgroups, sideband->cgroup_id);
    container_cache_find(
        tasks->by_container || task_table_covers_everything(tasks) ? tasks->containers : NULL,
        cgroups_path(&tasks->cgroups, cgroup), NULL);
    if (tasks->cgroups.by_id.len > 2 * tasks->walked_cgroups + CGROUP_GROWTH) {
        tasks->walked_cgroups = 0;
        task_table_want(tasks, REPAIR_DESCRIPTIONS);
    }
}

/* The kernel does not report munmap(), so a process that keeps mapping code at new addresses would
 * make its address space grow here without end. Once that has doubled, it is read afresh. */
static void send_mapping(struct task_table *tasks, struct process *process,
                         const struct sideband_record *sideband) {
    session_mask sessions = process->sessions | process->partial;
    struct sideband_message message = {*sideband, process};
    if (!sessions && !process->described)
        return;
    if (++process->mappings > 2 * process->listed_mappings + MAPPING_GROWTH && process->described) {
        process->described = false;
        if (sessions)
            task_table_want(tasks, REPAIR_DESCRIPTIONS);
        else
            message.record.kind = SIDEBAND_FORK; /* which, without a parent, drops them all */
    }
    record_queue_sideband(tasks->map.queue, sessions, &message);
}

/* `again` is for the log. The sample processor then hears only of the processes that the scan
 * described, since it knows the others better than a second telling would leave it. */
void task_table_apply(struct task_table *tasks, const struct sideband_record *sideband,
                      bool again) {
    struct thread_map *map = &tasks->map;
    if (sideband->kind == SIDEBAND_CGROUP) {
        apply_cgroup(tasks, sideband);
        return;
    }
    if (sideband->kind == SIDEBAND_FORK) {
        apply_fork(tasks, sideband, again);
        return;
    }
    struct process *process = thread_map_process(map, sideband->pid);
    if (!process)
        return;
    bool tell = !again || process->scan == tasks->scan;
    if (sideband->kind == SIDEBAND_USER) {
        struct map_thread *thread = thread_map_thread(map, sideband->tid);
        if (thread) {
            thread->traits.uid = sideband->user.uid;
            thread->traits.effective_uid = sideband->user.effective_uid;
            task_table_match(tasks, thread);
        }
        doubt_owner(tasks, process);
        return;
    }
    if (sideband->kind == SIDEBAND_EXIT) {
        apply_exit(map, thread_map_thread(map, sideband->tid), sideband);
        return;
    }
    if (sideband->kind == SIDEBAND_EXEC) {
        /* The kernel announces an exit just before an exec that gains privileges. */
        const struct map_thread *leader = thread_map_thread(map, sideband->pid);
        if (!leader || leader->dead)
            doubt_owner(tasks, process);
        apply_exec(map, sideband);
        if (!sideband->text[0])
            return; /* netlink's, which comes after the new program's first mappings */
        process->size.inherited_bytes = process->size.quiet_reads = 0;
        wake_dormant(map, process, sideband->time_ns);
        process->described |= tell;
        process->awaited &= !tell;
    }

    if (sideband->kind == SIDEBAND_RENAME || sideband->kind == SIDEBAND_EXEC) {
        struct map_thread *thread = thread_map_thread(map, sideband->tid);
        if (!thread)
            return;
        task_table_rename(thread, sideband->text, sideband->time_ns);
        match_renamed(tasks, thread);
        if (sideband->kind == SIDEBAND_EXEC && !again)
            announce_sideband(map, sideband);
    }
    session_mask sessions = process->sessions | process->partial;
    if (tell && sideband->kind == SIDEBAND_MAP)
        send_mapping(tasks, process, sideband);
    if (tell && sideband->kind == SIDEBAND_EXEC) {
        process->exec_ns = sideband->time_ns;
        process->mappings = process->listed_mappings = 0;
        record_queue_sideband(map->queue, sessions, &(struct sideband_message){*sideband, process});
    }
    tasks->busy |= sessions && (sideband->kind == SIDEBAND_EXEC || sideband->kind == SIDEBAND_MAP);
}

static void take(struct task_table *tasks, const struct sideband_record *sideband) {
    if ((sideband->pid <= 0 || sideband->tid <= 0) && sideband->kind != SIDEBAND_CGROUP)
        return; /* outside our PID namespace */
    task_table_apply(tasks, sideband, false);
    if (!tasks->scan_ns)
        return;
    if (tasks->log.len * sizeof(*sideband) + tasks->log_text.total_bytes > LOG_MAX_BYTES)
        task_table_want(tasks, REPAIR_MAPPINGS);
    else
        vec_push(&tasks->log, *sideband)->text =
            arena_copy_text(&tasks->log_text, sideband->text, strlen(sideband->text));
}

void task_table_take(struct task_table *tasks, const struct sideband_record *sideband) {
    struct map_thread *thread =
        sideband->kind == SIDEBAND_EXIT ? thread_map_thread(&tasks->map, sideband->tid) : NULL;
    if (thread)
        thread->exits_ahead++;
    take(tasks, sideband);
}

void task_table_notice(struct task_table *tasks, const struct sideband_record *notice) {
    /* The notice of an exit comes so late that an exec may have given the id to another thread. */
    struct map_thread *thread =
        notice->kind == SIDEBAND_EXIT ? thread_map_thread(&tasks->map, notice->tid) : NULL;
    if (thread && thread->exits_ahead)
        thread->exits_ahead--;
    else
        take(tasks, notice);
    if (notice->kind == SIDEBAND_EXIT)
        announce_exit_notice(&tasks->map, notice);
}

/* That another user's task matches a selector is not for the session's owner to know. */
static void note_withheld(struct task_table *tasks, const struct process *process,
                          const struct map_thread *thread) {
    session_mask covering = (process->sessions & ~process->dormant) | (thread ? thread->listed : 0);
    mask_foreach(slot, thread ? thread->selecting & process->barred : 0)
        covering |= thread->traits.uid == tasks->targets[slot]->owner.uid ? SLOT_MASK(slot) : 0;
    tasks->withheld |= covering & process->barred;
}

session_mask task_table_sessions(struct task_table *tasks, const struct record_origin *origin) {
    struct thread_map *map = &tasks->map;
    struct process *process = thread_map_process(map, origin->pid);
    if (!process) {
        if (tasks->selecting && origin->pid > 0 && !tasks->scan_ns)
            task_table_want(tasks, REPAIR_THREADS); /* every task should be known */
        return 0;
    }
    struct map_thread *thread = thread_map_thread(map, origin->tid);
    if (thread && thread->dead)
        thread->heard_ns = origin->time_ns;
    /* A listing of /proc can skip a thread while others exit, and so make it seem dead. */
    bool doubtful = thread ? thread->dead && origin->time_ns > thread->died_ns + THREAD_GRACE_NS
                           : origin->tid > 0;
    if (doubtful && !tasks->scan_ns)
        task_table_want(tasks, REPAIR_THREADS);

    /* Nothing announces that a process has made itself undumpable, so its records are given to an
     * ordinary user only after a look that is later than they are. */
    if (thread_map_sessions(process, thread) & map->restricted &&
        origin->time_ns > process->dumpable_ns) {
        process->dumpable_ns = monotonic_ns();
        if (procfs_is_undumpable(origin->tid))
            doubt_owner(tasks, process);
    }
    if (unlikely(process->barred))
        note_withheld(tasks, process, thread);
    return thread_map_sessions(process, thread);
}

void task_table_place(struct task_table *tasks, int32_t tid, uint64_t cgroup_id) {
    struct map_thread *thread = thread_map_thread(&tasks->map, tid);
    if (!thread)
        return;
    task_table_take_names(tasks);
    bool unknown;
    cgroup_number cgroup = table_put(&tasks->cgroups.by_id, &cgroup_id, &unknown)->number;
    if (unknown) {
        tasks->walked_cgroups = 0;
        task_table_want(tasks, REPAIR_DESCRIPTIONS);
    } else if (cgroup && cgroup != thread->traits.cgroup) {
        task_table_set_cgroup(tasks, thread, cgroup);
        task_table_match(tasks, thread);
    }
}

void task_table_annotate(struct task_table *tasks, session_mask sessions,
                         struct sample_message *message) {
    const struct record_origin *origin = &message->sample.origin;
    struct process *process = thread_map_process(&tasks->map, origin->pid);
    struct map_thread *thread = thread_map_thread(&tasks->map, origin->tid);
    thread_map_note_sample(&tasks->map, process, thread, sessions, origin->time_ns);
    message->process = process;
    message->comm = thread ? thread->traits.comm : NULL;
    message->has_uid = thread && thread->traits.effective_uid != NO_UID;
    message->uid = message->has_uid ? thread->traits.effective_uid : 0;
    message->named_ns = thread ? thread->named_ns : 0;
    message->cgroup = cgroups_path(&tasks->cgroups,
                                   thread ? thread->traits.cgroup
                                          : cgroups_find(&tasks->cgroups, message->sample.cgroup));
    message->undescribed = !process->described;
    if (message->undescribed) {
        process->awaited = true;
        task_table_want(tasks, REPAIR_DESCRIPTIONS);
    }
}

void task_table_annotate_counts(const struct task_table *tasks, struct counts_message *counts) {
    const struct map_thread *thread = thread_map_thread(&tasks->map, counts->tid);
    const struct former_thread *former = table_find(&tasks->map.former, &counts->tid);
    thread = thread && thread->pid == counts->pid ? thread : NULL;
    if (counts->owner != OWNER_TASK || (!thread && !former))
        return;
    counts->uid = thread ? thread->traits.effective_uid : former->uid;
    counts->has_uid = counts->uid != NO_UID;
    counts->cgroup = cgroups_path(&tasks->cgroups, thread ? thread->traits.cgroup : former->cgroup);
}

void task_table_add_target(struct task_table *tasks, unsigned slot, const struct target *target) {
    tasks->targets[slot] = target;
    tasks->by_container |= target_uses_containers(target) ? SLOT_MASK(slot) : 0;
    tasks->childless |= target->childless ? SLOT_MASK(slot) : 0;
    if (target->restricted) {
        tasks->map.queue->restricted = tasks->map.restricted |= SLOT_MASK(slot);
        process_foreach(process, &tasks->map)
            process->barred |= SLOT_MASK(slot);
        task_table_want(tasks, REPAIR_THREADS);
    }
    if (target->selectors.len) {
        tasks->selecting |= SLOT_MASK(slot);
        task_table_want(tasks, REPAIR_THREADS);
    }
}

void task_table_admit(struct task_table *tasks, unsigned slot) {
    const struct target *target = tasks->targets[slot];
    vec_foreach(tid, &target->tids) {
        struct map_thread *thread = thread_map_thread(&tasks->map, *tid);
        if (thread && !thread->dead)
            thread_map_list(&tasks->map, thread, SLOT_MASK(slot));
    }
    if (target->from_exec)
        process_foreach(process, &tasks->map)
            process->dormant |= process->sessions & SLOT_MASK(slot);
}

void task_table_remove_target(struct task_table *tasks, unsigned slot, int64_t time_ns) {
    tasks->targets[slot] = NULL;
    tasks->selecting &= ~SLOT_MASK(slot);
    tasks->map.queue->restricted = tasks->map.restricted &= ~SLOT_MASK(slot);
    tasks->by_container &= ~SLOT_MASK(slot);
    tasks->childless &= ~SLOT_MASK(slot);
    thread_map_leave(&tasks->map, SLOT_MASK(slot), tasks->selecting != 0, time_ns);
    if (tasks->map.processes.len == 0)
        tasks->walked_cgroups = 0; /* new ones will go unseen once the rings are closed */
}

#include "tasks/task_table.h"

#include <stdio.h>

#include "tasks/announce.h"

#define LOG_MAX_BYTES (16 * MIB)

/* The end of a cgroup is not announced, so the list is made afresh once it has grown by this. */
#define CGROUP_GROWTH 4096

void tracker_free(struct tracker *tracker) {
    thread_map_free(&tracker->map);
    cgroups_free(&tracker->cgroups);
    vec_free(&tracker->log);
    arena_free(&tracker->log_text);
}

void tracker_rename(struct map_thread *thread, const char *comm, int64_t time_ns) {
    snprintf(thread->traits.comm, sizeof(thread->traits.comm), "%s", comm);
    thread->named_ns = time_ns;
}

void tracker_judge(struct tracker *tracker, struct map_thread *thread) {
    if (!tracker->ruled)
        return;
    struct map_process *process = thread_map_process(&tracker->map, thread->pid);
    const struct map_thread *leader = thread_map_thread(&tracker->map, thread->pid);
    struct traits traits = {
        .uid = thread->traits.uid,
        .effective_uid = thread->traits.effective_uid,
        .comm = thread->traits.comm,
        .process_comm = (leader ?: thread)->traits.comm,
        .cgroup = cgroups_path(&tracker->cgroups, thread->traits.cgroup),
    };
    thread->ruled = 0;
    mask_foreach(slot, tracker->ruled)
        thread->ruled |= target_matches(tracker->targets[slot], &traits) ? SLOT_MASK(slot) : 0;
    process->partial |= thread->ruled;
    tracker->matched |= thread->ruled & ~process->barred;
    if (thread->ruled && !process->described)
        tracker_want(tracker, REPAIR_DESCRIPTIONS);
}

/* A main thread's name is its whole process's. */
static void judge_renamed(struct tracker *tracker, struct map_thread *thread) {
    if (thread->key != thread->pid || !tracker->ruled) {
        tracker_judge(tracker, thread);
        return;
    }
    for (int32_t tid = thread_map_process(&tracker->map, thread->pid)->first_tid; tid;
         tid = thread->next_tid) {
        thread = thread_map_thread(&tracker->map, tid);
        tracker_judge(tracker, thread);
    }
}

/* Whether the map has the very task that a fork began, and not an earlier one with its id. */
static bool knows_child(const struct tracker *tracker, const struct change *fork, bool again) {
    const struct map_process *process = thread_map_process(&tracker->map, fork->pid);
    const struct map_thread *old = thread_map_thread(&tracker->map, fork->tid);
    bool is_thread = fork->pid != fork->tid;
    if (again && !is_thread && process && process->census == tracker->census &&
        process->live_threads)
        return true;
    if (!old || old->pid != fork->pid)
        return false;
    if (again && old->census == tracker->census && (is_thread || !old->dead))
        return true;
    return old->dead ? again && old->died_ns > fork->time_ns
                     : old->known_ns >= fork->time_ns - THREAD_GRACE_NS;
}

/* What the census saw of the child itself stands, since its parent may have changed between the
 * fork and the look. */
static void apply_fork(struct tracker *tracker, const struct change *change, bool again) {
    struct thread_map *map = &tracker->map;
    const struct map_process *parent = thread_map_process(map, change->fork.parent_pid);
    const struct map_thread *creator = thread_map_thread(map, change->fork.parent_tid);
    struct map_process inherited = parent ? *parent : (struct map_process){};
    struct map_thread model =
        creator ? *creator : (struct map_thread){.traits = {"", NO_UID, NO_UID}};
    bool is_process = change->pid == change->tid;
    if (is_process)
        inherited.sessions &= ~tracker->childless;
    bool wanted = parent && (inherited.sessions || !is_process || tracker->ruled);

    bool known = knows_child(tracker, change, again);
    if (!known && is_process)
        thread_map_remove_process(map, change->pid, change->time_ns);
    if (!known)
        thread_map_remove_thread(map, change->tid, change->time_ns);
    if (!wanted)
        return;

    struct map_process *process =
        thread_map_join(map, change->pid, inherited.sessions, change->time_ns);
    bool described = again && is_process && process->census == tracker->census;
    if (is_process && !described)
        process->census = inherited.census;
    bool tell = !again || !known || process->census == tracker->census;
    if (is_process && tell)
        process->described |= inherited.described;
    if (is_process && !again)
        process->dormant |= inherited.dormant;
    if (is_process && !known)
        process->barred = inherited.barred;
    struct map_thread *thread = thread_map_thread(map, change->tid);
    if (!thread || !thread->dead || thread->died_ns <= change->time_ns)
        thread = thread_map_add_thread(map, change->pid, change->tid, change->time_ns);

    bool listed = again && thread->census == tracker->census;
    thread->doubtful |= again && !listed &&
                        (!known || !thread->traits.comm[0] ||
                         (tracker->listed_all && !streq(thread->traits.comm, model.traits.comm)));
    if (!listed && (tell || tracker->listed_all) && model.traits.comm[0]) {
        thread->traits = model.traits;
        thread->named_ns = change->time_ns;
    }
    tracker_judge(tracker, thread);
    if (is_process && !known && !again)
        announce_change(map, change);
    session_mask sessions = process->sessions | process->partial;
    if (tell && !described)
        feed_change(map->feed, sessions, change, false);
    if (again)
        feed_change(map->feed, sessions,
                    &(struct change){.kind = CHANGE_RENAME,
                                     .pid = change->pid,
                                     .tid = change->tid,
                                     .time_ns = change->time_ns,
                                     .text = thread->traits.comm},
                    false);
}

/* A change that is told late, or again, must not end a later task that has the same id. */
static void apply_exit(struct thread_map *map, struct map_thread *thread,
                       const struct change *change) {
    if (thread && thread->pid == change->pid && thread->known_ns <= change->time_ns)
        thread_map_exit(map, thread, change->time_ns);
}

/* Whichever thread called exec is now the only one, and has the process's id. It may even have been
 * announced as exited, as happens when a program gains privileges. */
static void apply_exec(struct thread_map *map, const struct change *change) {
    const struct map_thread *leader = thread_map_thread(map, change->tid);
    if (!leader || !leader->dead || leader->died_ns <= change->time_ns)
        thread_map_add_thread(map, change->pid, change->tid, change->time_ns);
    for (int32_t tid = thread_map_process(map, change->pid)->first_tid; tid;) {
        struct map_thread *thread = thread_map_thread(map, tid);
        if (tid != change->tid)
            apply_exit(map, thread, change);
        tid = thread->next_tid;
    }
}

/* A process whose credentials have changed is hidden from ordinary users until a census has seen
 * what they are now. */
static void doubt_owner(struct tracker *tracker, struct map_process *process) {
    if ((process->sessions | process->partial) & tracker->map.restricted)
        tracker_want(tracker, REPAIR_THREADS);
    process->barred = tracker->map.restricted;
}

static void apply_cgroup(struct tracker *tracker, const struct change *change) {
    cgroups_add_announced(&tracker->cgroups, change->cgroup_id, change->text);
    if (tracker->cgroups.by_id.len > 2 * tracker->walked_cgroups + CGROUP_GROWTH) {
        tracker->walked_cgroups = 0;
        tracker_want(tracker, REPAIR_DESCRIPTIONS);
    }
}

/* `again` is for the log. The recorder then hears only of the processes that the census described,
 * since it knows the others better than a second telling would leave it; but for their names, where
 * the census may have brought back an old one. */
void tracker_apply(struct tracker *tracker, const struct change *change, bool again) {
    struct thread_map *map = &tracker->map;
    if (change->kind == CHANGE_CGROUP) {
        apply_cgroup(tracker, change);
        return;
    }
    if (change->kind == CHANGE_FORK) {
        apply_fork(tracker, change, again);
        return;
    }
    struct map_process *process = thread_map_process(map, change->pid);
    if (!process)
        return;
    bool tell = !again || process->census == tracker->census;
    if (change->kind == CHANGE_USER) {
        struct map_thread *thread = thread_map_thread(map, change->tid);
        if (thread) {
            thread->traits.uid = change->user.uid;
            thread->traits.effective_uid = change->user.effective_uid;
            tracker_judge(tracker, thread);
        }
        doubt_owner(tracker, process);
        return;
    }
    if (change->kind == CHANGE_EXIT) {
        apply_exit(map, thread_map_thread(map, change->tid), change);
        return;
    }
    if (change->kind == CHANGE_EXEC) {
        /* The kernel announces an exit just before an exec that gains privileges. */
        const struct map_thread *leader = thread_map_thread(map, change->pid);
        if (!leader || leader->dead)
            doubt_owner(tracker, process);
        apply_exec(map, change);
        if (!change->text[0])
            return; /* the connector's, which comes after the new program's first mappings */
        process = thread_map_process(map, change->pid);
        process->dormant = 0;
        process->described |= tell;
        process->awaited &= !tell;
    }

    struct change told = *change;
    if (change->kind == CHANGE_RENAME || change->kind == CHANGE_EXEC) {
        struct map_thread *thread = thread_map_thread(map, change->tid);
        if (!thread)
            return;
        if (!tell && !streq(thread->traits.comm, change->text)) {
            told.kind = CHANGE_RENAME;
            tell = true;
        }
        tracker_rename(thread, change->text, change->time_ns);
        judge_renamed(tracker, thread);
        if (change->kind == CHANGE_EXEC && !again)
            announce_change(map, change);
    }
    session_mask sessions = process->sessions | process->partial;
    if (tell)
        feed_change(map->feed, sessions, &told, false);
    tracker->busy |= sessions && (change->kind == CHANGE_EXEC || change->kind == CHANGE_MAP);
}

static void take(struct tracker *tracker, const struct change *change) {
    if ((change->pid <= 0 || change->tid <= 0) && change->kind != CHANGE_CGROUP)
        return; /* outside our PID namespace */
    tracker_apply(tracker, change, false);
    if (!tracker->census_ns)
        return;
    if (tracker->log.len * sizeof(*change) + tracker->log_text.total_bytes > LOG_MAX_BYTES)
        tracker_want(tracker, REPAIR_MAPPINGS);
    else
        vec_push(&tracker->log, *change)->text =
            arena_copy_text(&tracker->log_text, change->text, strlen(change->text));
}

void tracker_change(struct tracker *tracker, const struct change *change) {
    struct map_thread *thread =
        change->kind == CHANGE_EXIT ? thread_map_thread(&tracker->map, change->tid) : NULL;
    if (thread)
        thread->exits_ahead++;
    take(tracker, change);
}

void tracker_notice(struct tracker *tracker, const struct change *notice) {
    /* The notice of an exit comes so late that an exec may have given the id to another thread. */
    struct map_thread *thread =
        notice->kind == CHANGE_EXIT ? thread_map_thread(&tracker->map, notice->tid) : NULL;
    if (thread && thread->exits_ahead)
        thread->exits_ahead--;
    else
        take(tracker, notice);
    if (notice->kind == CHANGE_EXIT)
        announce_exit_notice(&tracker->map, notice);
}

session_mask tracker_sessions(struct tracker *tracker, const struct record_origin *origin) {
    struct thread_map *map = &tracker->map;
    struct map_process *process = thread_map_process(map, origin->pid);
    if (!process) {
        if (tracker->ruled && origin->pid > 0 && !tracker->census_ns)
            tracker_want(tracker, REPAIR_THREADS); /* every task should be known */
        return 0;
    }
    struct map_thread *thread = thread_map_thread(map, origin->tid);
    if (thread && thread->dead)
        thread->heard_ns = origin->time_ns;
    /* A listing of /proc can skip a thread while others exit, and so make it seem dead. */
    bool doubtful = thread ? thread->dead && origin->time_ns > thread->died_ns + THREAD_GRACE_NS
                           : origin->tid > 0;
    if (doubtful && !tracker->census_ns)
        tracker_want(tracker, REPAIR_THREADS);

    /* Nothing announces that a process has made itself undumpable, so its records are given to an
     * ordinary user only after a look that is later than they are. */
    if (thread_map_sessions(process, thread) & map->restricted &&
        origin->time_ns > process->dumpable_ns) {
        process->dumpable_ns = monotonic_ns();
        if (procfs_is_undumpable(origin->tid))
            doubt_owner(tracker, process);
    }
    return thread_map_sessions(process, thread);
}

void tracker_place(struct tracker *tracker, int32_t tid, uint64_t cgroup_id) {
    struct map_thread *thread = thread_map_thread(&tracker->map, tid);
    if (!thread)
        return;
    bool unknown;
    cgroup_number cgroup = table_put(&tracker->cgroups.by_id, &cgroup_id, &unknown)->number;
    if (unknown) {
        tracker->walked_cgroups = 0;
        tracker_want(tracker, REPAIR_DESCRIPTIONS);
    } else if (cgroup && cgroup != thread->traits.cgroup) {
        thread->traits.cgroup = cgroup;
        tracker_judge(tracker, thread);
    }
}

void tracker_annotate(struct tracker *tracker, struct sample_message *message) {
    const struct record_origin *origin = &message->sample.origin;
    struct map_process *process = thread_map_process(&tracker->map, origin->pid);
    const struct map_thread *thread = thread_map_thread(&tracker->map, origin->tid);
    message->cgroup = cgroups_path(
        &tracker->cgroups,
        thread ? thread->traits.cgroup : cgroups_find(&tracker->cgroups, message->sample.cgroup));
    message->undescribed = !process->described;
    if (message->undescribed) {
        process->awaited = true;
        tracker_want(tracker, REPAIR_DESCRIPTIONS);
    }
}

void tracker_add_target(struct tracker *tracker, unsigned slot, const struct target *target) {
    tracker->targets[slot] = target;
    tracker->childless |= target->childless ? SLOT_MASK(slot) : 0;
    if (target->restricted) {
        tracker->map.restricted |= SLOT_MASK(slot);
        vec_foreach(process, &tracker->map.processes)
            process->barred |= SLOT_MASK(slot);
        tracker_want(tracker, REPAIR_THREADS);
    }
    if (target->rules.len) {
        tracker->ruled |= SLOT_MASK(slot);
        tracker_want(tracker, REPAIR_THREADS);
    }
}

void tracker_admit(struct tracker *tracker, unsigned slot) {
    const struct target *target = tracker->targets[slot];
    vec_foreach(tid, &target->tids) {
        struct map_thread *thread = thread_map_thread(&tracker->map, *tid);
        if (thread && !thread->dead)
            thread_map_list(&tracker->map, thread, SLOT_MASK(slot));
    }
    if (target->from_exec)
        vec_foreach(process, &tracker->map.processes)
            process->dormant |= process->sessions & SLOT_MASK(slot);
}

void tracker_remove_target(struct tracker *tracker, unsigned slot, int64_t time_ns) {
    tracker->targets[slot] = NULL;
    tracker->ruled &= ~SLOT_MASK(slot);
    tracker->map.restricted &= ~SLOT_MASK(slot);
    tracker->childless &= ~SLOT_MASK(slot);
    thread_map_leave(&tracker->map, SLOT_MASK(slot), tracker->ruled != 0, time_ns);
    if (tracker->map.processes.len == 0)
        tracker->walked_cgroups = 0; /* new ones will go unseen once the rings are closed */
}

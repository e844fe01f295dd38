#include "watch/tracker.h"

#include <stdio.h>

#define LOG_MAX_BYTES (16 * MIB)

void tracker_free(struct tracker *tracker) {
    thread_map_free(&tracker->map);
    vec_free(&tracker->log);
    arena_free(&tracker->log_text);
}

static void set_comm(struct map_thread *thread, const char *comm) {
    snprintf(thread->comm, sizeof(thread->comm), "%s", comm);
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
    struct map_thread model = creator ? *creator : (struct map_thread){};

    bool is_process = change->pid == change->tid, known = knows_child(tracker, change, again);
    if (!known && is_process)
        thread_map_remove_process(map, change->pid, change->time_ns);
    if (!known)
        thread_map_remove_thread(map, change->tid, change->time_ns);
    if (!inherited.sessions)
        return;

    struct map_process *process =
        thread_map_join(map, change->pid, inherited.sessions, change->time_ns);
    bool described = again && is_process && process->census == tracker->census;
    if (is_process && !described)
        process->census = inherited.census;
    bool tell = !again || !known || process->census == tracker->census;
    session_mask sessions = process->sessions;
    struct map_thread *thread = thread_map_thread(map, change->tid);
    if (!thread || !thread->dead || thread->died_ns <= change->time_ns)
        thread = thread_map_add_thread(map, change->pid, change->tid, change->time_ns);

    bool listed = again && thread->census == tracker->census;
    thread->doubtful |=
        again && !listed &&
        (!known || !thread->comm[0] || (tracker->listed_all && !streq(thread->comm, model.comm)));
    if (!listed && (tell || tracker->listed_all) && model.comm[0])
        set_comm(thread, model.comm);
    if (tell && !described)
        feed_change(map->feed, sessions, change, false);
    if (again)
        feed_change(map->feed, sessions,
                    &(struct change){.kind = CHANGE_RENAME,
                                     .pid = change->pid,
                                     .tid = change->tid,
                                     .time_ns = change->time_ns,
                                     .text = thread->comm},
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

/* `again` is for the log. The recorder then hears only of the processes that the census described,
 * since it knows the others better than a second telling would leave it; but for their names, where
 * the census may have brought back an old one. */
static void apply(struct tracker *tracker, const struct change *change, bool again) {
    struct thread_map *map = &tracker->map;
    if (change->kind == CHANGE_FORK) {
        apply_fork(tracker, change, again);
        return;
    }
    const struct map_process *process = thread_map_process(map, change->pid);
    if (!process)
        return;
    bool tell = !again || process->census == tracker->census;
    session_mask sessions = process->sessions;
    if (change->kind == CHANGE_EXIT) {
        apply_exit(map, thread_map_thread(map, change->tid), change);
        return;
    }
    if (change->kind == CHANGE_EXEC) {
        apply_exec(map, change);
        if (!change->text[0])
            return; /* the connector's, which comes after the new program's first mappings */
    }

    struct change told = *change;
    if (change->kind == CHANGE_RENAME || change->kind == CHANGE_EXEC) {
        struct map_thread *thread = thread_map_thread(map, change->tid);
        if (!thread)
            return;
        if (!tell && !streq(thread->comm, change->text)) {
            told.kind = CHANGE_RENAME;
            tell = true;
        }
        set_comm(thread, change->text);
    }
    if (tell)
        feed_change(map->feed, sessions, &told, false);
    tracker->busy |= change->kind == CHANGE_EXEC || change->kind == CHANGE_MAP;
}

static void take(struct tracker *tracker, const struct change *change) {
    if (change->pid <= 0 || change->tid <= 0)
        return; /* outside our PID namespace */
    apply(tracker, change, false);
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
}

session_mask tracker_sessions(struct tracker *tracker, const struct record_origin *origin) {
    struct thread_map *map = &tracker->map;
    const struct map_process *process = thread_map_process(map, origin->pid);
    if (!process)
        return 0;
    session_mask sessions = process->sessions;
    struct map_thread *thread = thread_map_thread(map, origin->tid);
    if (thread && thread->dead)
        thread->heard_ns = origin->time_ns;
    /* A listing of /proc can skip a thread while others exit, and so make it seem dead. */
    bool doubtful = thread ? thread->dead && origin->time_ns > thread->died_ns + THREAD_GRACE_NS
                           : origin->tid > 0;
    if (doubtful && !tracker->census_ns)
        tracker_want(tracker, REPAIR_THREADS);
    return sessions;
}

void tracker_begin_census(struct tracker *tracker, struct census *census, int64_t time_ns) {
    enum repair repair = TAKE(tracker->wanted, REPAIR_NONE);
    tracker->census++;
    tracker->census_ns = time_ns;
    census->threads_of_all = tracker->listed_all = repair != REPAIR_NONE;
    vec_foreach(process, &tracker->map.processes) {
        *table_put(&census->seeds, &process->key, NULL) = (struct census_seed){
            process->key, process->sessions, process->known_ns, repair != REPAIR_MAPPINGS};
    }
}

static void adopt(struct tracker *tracker, const struct census *census,
                  const struct census_process *found, session_mask sessions, int64_t time_ns) {
    struct thread_map *map = &tracker->map;
    const struct map_process *known = thread_map_process(map, found->key);
    bool describe = found->described && found->first_change < found->end_change;
    bool forgotten = !known && !describe; /* taken for dead, and its mappings are gone */
    if (!known && found->first_change == found->end_change) {
        /* It has gone, but may have forked since it was listed. It stands in until the log ends. */
        if (!thread_map_thread(map, found->key)) {
            thread_map_join(map, found->key, sessions, time_ns);
            thread_map_exit(map,
                            thread_map_add_thread(map, found->key, found->key, tracker->census_ns),
                            tracker->census_ns);
        }
        return;
    }
    struct map_process *process = thread_map_join(map, found->key, sessions, time_ns);
    sessions = process->sessions;
    if (describe) {
        struct change fork = {.kind = CHANGE_FORK,
                              .pid = found->key,
                              .tid = found->key,
                              .time_ns = tracker->census_ns,
                              .text = "",
                              .fork.described = true};
        process->census = tracker->census;
        feed_change(map->feed, sessions, &fork, true);
    }

    for (size_t i = found->first_change; i < found->end_change; i++) {
        struct change change = census->changes.items[i];
        bool tell = describe;
        if (change.kind == CHANGE_RENAME) {
            struct map_thread *thread = thread_map_thread(map, change.tid);
            if (thread && thread->pid == change.pid && thread->dead &&
                thread->died_ns > tracker->census_ns)
                continue;
            thread = thread_map_add_thread(map, change.pid, change.tid, tracker->census_ns);
            thread->census = tracker->census;
            thread->doubtful = forgotten;
            tell |= !streq(thread->comm, change.text);
            if (tell)
                set_comm(thread, change.text);
            change.time_ns = tracker->census_ns;
        }
        if (tell)
            feed_change(map->feed, 0, &change, true);
    }
}

static void apply_census(struct tracker *tracker, const struct census *census,
                         session_mask sessions, int64_t time_ns) {
    struct thread_map *map = &tracker->map;
    vec_foreach(found, &census->processes) {
        const struct map_process *known = thread_map_process(map, found->key);
        if (found->reused && known && known->known_ns <= tracker->census_ns)
            thread_map_remove_process(map, found->key, time_ns);
        if (found->sessions & sessions)
            adopt(tracker, census, found, found->sessions & sessions, time_ns);
    }
    if (census->threads_of_all)
        vec_foreach(thread, &map->threads) {
            if (thread->census == tracker->census || thread->known_ns > tracker->census_ns ||
                thread->dead)
                continue;
            /* Dated before the log, where an exec may give its id to another thread. */
            thread_map_exit(map, thread, tracker->census_ns);
            thread->heard_ns = time_ns;
        }
    vec_foreach(change, &tracker->log)
        apply(tracker, change, true);
    vec_foreach(found, &census->processes) {
        const struct map_process *process = thread_map_process(map, found->key);
        if (process && !process->live_threads && process->known_ns == time_ns)
            thread_map_remove_process(map, found->key, time_ns);
    }
    vec_foreach(thread, &map->threads) {
        if (TAKE(thread->doubtful, false) && !thread->dead)
            tracker_want(tracker, REPAIR_MAPPINGS);
    }
}

void tracker_end_census(struct tracker *tracker, const struct census *census, session_mask sessions,
                        int64_t time_ns) {
    if (census)
        apply_census(tracker, census, sessions, time_ns);
    else
        tracker_want(tracker, REPAIR_MAPPINGS);
    tracker->census_ns = 0;
    vec_free(&tracker->log);
    arena_free(&tracker->log_text);
}

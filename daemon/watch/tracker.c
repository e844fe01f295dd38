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

static struct map_process *apply_fork(struct tracker *tracker, const struct change *change,
                                      bool again) {
    struct thread_map *map = &tracker->map;
    const struct map_process *parent = thread_map_process(map, change->fork.parent_pid);
    const struct map_thread *creator = thread_map_thread(map, change->fork.parent_tid);
    struct map_process inherited = parent ? *parent : (struct map_process){};
    struct map_thread model = creator ? *creator : (struct map_thread){};

    /* An entry that is older than the fork, or dead, is of an earlier task with the same id. */
    const struct map_thread *old = thread_map_thread(map, change->tid);
    bool same = old && old->pid == change->pid &&
                (again ? old->known_ns >= tracker->census_ns
                       : !old->dead && old->known_ns >= change->time_ns - THREAD_GRACE_NS);
    if (!same && change->pid == change->tid)
        thread_map_remove_process(map, change->pid, change->time_ns);
    if (!same)
        thread_map_remove_thread(map, change->tid, change->time_ns);
    if (!inherited.sessions)
        return NULL;

    struct map_process *process =
        thread_map_join(map, change->pid, inherited.sessions, change->time_ns);
    if (change->pid == change->tid)
        process->census = inherited.census;
    if (!same || !again)
        set_comm(thread_map_add_thread(map, change->pid, change->tid, change->time_ns), model.comm);
    return thread_map_process(map, change->pid);
}

/* Whichever thread called exec is now the only one, and has the process's id. It may even have been
 * announced as exited, as happens when a program gains privileges. */
static void apply_exec(struct thread_map *map, const struct change *change) {
    set_comm(thread_map_add_thread(map, change->pid, change->tid, change->time_ns), change->text);
    for (int32_t tid = thread_map_process(map, change->pid)->first_tid; tid;) {
        struct map_thread *thread = thread_map_thread(map, tid);
        if (tid != change->tid)
            thread_map_exit(map, thread, change->time_ns);
        tid = thread->next_tid;
    }
}

/* `again` is for the log. The recorder then hears only of the processes that the census described,
 * since it knows the others better than a second telling would leave it. */
static void apply(struct tracker *tracker, const struct change *change, bool again) {
    struct thread_map *map = &tracker->map;
    struct map_process *process = change->kind == CHANGE_FORK
                                      ? apply_fork(tracker, change, again)
                                      : thread_map_process(map, change->pid);
    if (!process)
        return;
    bool tell = !again || process->census == tracker->census;
    session_mask sessions = process->sessions;
    struct map_thread *thread = thread_map_thread(map, change->tid);
    if (change->kind == CHANGE_EXIT) {
        if (thread)
            thread_map_exit(map, thread, change->time_ns);
        return;
    }
    if (change->kind == CHANGE_EXEC && tell)
        apply_exec(map, change);
    if (change->kind == CHANGE_RENAME && thread)
        set_comm(thread, change->text);
    if (tell && (thread || change->kind != CHANGE_RENAME))
        feed_change(map->feed, sessions, change, false);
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
    else if (!thread && origin->tid > 0 && !tracker->census_ns)
        tracker_want(tracker, REPAIR_THREADS);
    return sessions;
}

void tracker_begin_census(struct tracker *tracker, struct census *census, int64_t time_ns) {
    enum repair repair = TAKE(tracker->wanted, REPAIR_NONE);
    tracker->census++;
    tracker->census_ns = time_ns;
    census->threads_of_all = repair != REPAIR_NONE;
    vec_foreach(process, &tracker->map.processes) {
        *table_put(&census->seeds, &process->key, NULL) = (struct census_seed){
            process->key, process->sessions, process->known_ns, repair != REPAIR_MAPPINGS};
    }
}

static void adopt(struct tracker *tracker, const struct census *census,
                  const struct census_process *found, session_mask sessions, int64_t time_ns) {
    struct thread_map *map = &tracker->map;
    const struct map_process *known = thread_map_process(map, found->key);
    /* One that was born during the census is known from its own records. */
    bool describe = found->described && (!known || known->known_ns <= tracker->census_ns);
    if (!known && (found->first_change == found->end_change || !found->described))
        return;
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
            if (thread && thread->dead && thread->heard_ns > tracker->census_ns)
                continue;
            thread = thread_map_add_thread(map, change.pid, change.tid, tracker->census_ns);
            thread->census = tracker->census;
            tell |= !streq(thread->comm, change.text) && thread->known_ns <= tracker->census_ns;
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
            if (thread->census != tracker->census && thread->known_ns <= tracker->census_ns)
                thread_map_exit(map, thread, time_ns);
        }
    vec_foreach(change, &tracker->log)
        apply(tracker, change, true);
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

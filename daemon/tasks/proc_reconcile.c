/* The tracker's side of a census: what to ask for, and how to lay the answer over the thread map.
 */
#include "tasks/task_table.h"

void tracker_begin_census(struct tracker *tracker, struct census *census, int64_t time_ns) {
    enum repair repair = TAKE(tracker->wanted, REPAIR_NONE);
    tracker->census++;
    tracker->census_ns = time_ns;
    census->threads_of_all = tracker->listed_all = repair >= REPAIR_THREADS;
    census->everyone = tracker->ruled != 0;
    census->childless = tracker->childless;
    census->wants_cgroups = tracker->walked_cgroups == 0 || repair == REPAIR_MAPPINGS;
    vec_foreach(process, &tracker->map.processes) {
        if (repair == REPAIR_MAPPINGS && !process->sessions && !process->partial)
            process->described = false;
        *table_put(&census->seeds, &process->key, NULL) =
            (struct census_seed){process->key, process->sessions, process->known_ns,
                                 process->described && repair != REPAIR_MAPPINGS, process->partial};
    }
}

static void adopt(struct tracker *tracker, const struct census *census,
                  const struct census_process *found, session_mask sessions, int64_t time_ns) {
    struct thread_map *map = &tracker->map;
    const struct map_process *known = thread_map_process(map, found->key);
    bool describe = found->described && found->first_change < found->end_change;
    bool forgotten =
        !known && !describe &&
        (found->sessions || found->partial); /* taken for dead, and its mappings are gone */
    if (!known && found->first_change == found->end_change) {
        /* It has gone, but may have forked since it was listed. It stands in until the log ends. */
        if (found->sessions & sessions && !thread_map_thread(map, found->key)) {
            thread_map_join(map, found->key, found->sessions & sessions, time_ns);
            thread_map_exit(map,
                            thread_map_add_thread(map, found->key, found->key, tracker->census_ns),
                            tracker->census_ns);
        }
        return;
    }
    struct map_process *process =
        thread_map_join(map, found->key, found->sessions & sessions, time_ns);
    process->partial |= found->partial & sessions;
    mask_foreach(slot, found->cgroup ? map->restricted : 0) {
        bool visible = target_may_see(tracker->targets[slot], &found->status.owner);
        process->barred = (process->barred & ~SLOT_MASK(slot)) | (visible ? 0 : SLOT_MASK(slot));
    }
    sessions = process->sessions | process->partial;
    if (describe) {
        struct change fork = {.kind = CHANGE_FORK,
                              .pid = found->key,
                              .tid = found->key,
                              .time_ns = tracker->census_ns,
                              .text = "",
                              .fork.described = true};
        process->census = tracker->census;
        process->described = true;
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
            tell |= !streq(thread->traits.comm, change.text);
            if (tell)
                tracker_rename(thread, change.text, tracker->census_ns);
            if (found->cgroup) {
                thread->traits.uid = found->status.uid;
                thread->traits.effective_uid = found->status.effective_uid;
                thread->traits.cgroup = cgroups_number(&tracker->cgroups, found->cgroup);
            }
            change.time_ns = tracker->census_ns;
        }
        if (tell)
            feed_change(map->feed, 0, &change, true);
    }
}

static void take_cgroups(struct tracker *tracker, struct cgroups *walked) {
    vec_foreach(thread, &tracker->map.threads)
        thread->traits.cgroup =
            cgroups_number(walked, cgroups_path(&tracker->cgroups, thread->traits.cgroup));
    /* An id that no walk finds must not ask for another each time that it is met. */
    vec_foreach(entry, &tracker->cgroups.by_id) {
        if (entry->number == 0)
            table_put(&walked->by_id, &entry->key, NULL);
    }
    cgroups_free(&tracker->cgroups);
    tracker->cgroups = TAKE(*walked, (struct cgroups){});
    tracker->walked_cgroups = tracker->cgroups.by_id.len + 1;
}

static void apply_census(struct tracker *tracker, struct census *census, session_mask sessions,
                         int64_t time_ns) {
    struct thread_map *map = &tracker->map;
    if (census->wants_cgroups)
        take_cgroups(tracker, &census->cgroups);
    vec_foreach(found, &census->processes) {
        const struct map_process *known = thread_map_process(map, found->key);
        if (found->reused && known && known->known_ns <= tracker->census_ns)
            thread_map_remove_process(map, found->key, time_ns);
        if ((found->sessions | found->partial) & sessions || tracker->ruled)
            adopt(tracker, census, found, sessions, time_ns);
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
        tracker_apply(tracker, change, true);

    vec_foreach(thread, &map->threads)
        tracker_judge(tracker, thread);
    vec_foreach(process, &map->processes) {
        if (process->described && TAKE(process->awaited, false))
            feed_message(map->feed,
                         &(struct message){.type = MESSAGE_DESCRIBED, .task.pid = process->key});
    }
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

void tracker_end_census(struct tracker *tracker, struct census *census, session_mask sessions,
                        int64_t time_ns) {
    if (census)
        apply_census(tracker, census, sessions, time_ns);
    else
        tracker_want(tracker, REPAIR_MAPPINGS);
    tracker->census_ns = 0;
    vec_free(&tracker->log);
    arena_free(&tracker->log_text);
}

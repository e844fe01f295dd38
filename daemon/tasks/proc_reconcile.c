/* The task table's side of a scan: what to ask for, and how to lay the answer over the thread map.
 */
#include "tasks/task_table.h"

void task_table_begin_scan(struct task_table *tasks, struct proc_scan *scan, int64_t time_ns) {
    enum repair repair = TAKE(tasks->wanted, REPAIR_NONE);
    tasks->scan++;
    tasks->scan_ns = time_ns;
    scan->lists_all = scan->threads_of_all = tasks->listed_all = repair >= REPAIR_THREADS;
    scan->everyone = tasks->selecting != 0;
    scan->childless = tasks->childless;
    scan->wants_cgroups = tasks->walked_cgroups == 0 || repair == REPAIR_MAPPINGS;
    process_foreach(process, &tasks->map) {
        if (repair == REPAIR_MAPPINGS && !process->sessions && !process->partial)
            process->described = false;
        *table_put(&scan->seeds, &process->pid, NULL) =
            (struct scan_seed){process->pid, process->sessions, process->known_ns,
                               process->described && repair != REPAIR_MAPPINGS, process->partial};
    }
}

struct proc_scan task_table_cgroup_scan(const struct task_table *tasks, unsigned slot) {
    struct proc_scan scan = {};
    process_foreach(process, &tasks->map) {
        if (process->partial & SLOT_MASK(slot))
            table_put(&scan.reread, &process->pid, NULL);
    }
    for (cgroup_number number = 1; number <= tasks->cgroups.paths.all.len; number++) {
        struct container_names names;
        struct traits traits = task_table_cgroup_traits(tasks, number, &names);
        const char *path = traits.cgroup;
        if (target_matches(tasks->targets[slot], &traits))
            vec_push(&scan.reread_cgroups, arena_copy_text(&scan.text, path, strlen(path)));
    }
    return scan;
}

static void reconcile(struct task_table *tasks, const struct proc_scan *scan,
                      const struct scanned_process *found, session_mask sessions, int64_t time_ns) {
    struct thread_map *map = &tasks->map;
    const struct process *known = thread_map_process(map, found->key);
    bool describe = found->described && found->first_sideband < found->end_sideband;
    bool forgotten =
        !known && !describe && !found->is_blocked &&
        (found->sessions || found->partial); /* taken for dead, and its mappings are gone */
    if (!known && found->first_sideband == found->end_sideband) {
        /* Unless it is blocked it has gone, but may have forked since it was listed. It then stands
         * in until the log ends. */
        if (found->sessions & sessions && !thread_map_thread(map, found->key)) {
            thread_map_join(map, found->key, found->sessions & sessions, time_ns);
            struct map_thread *leader =
                thread_map_add_thread(map, found->key, found->key, tasks->scan_ns);
            if (!found->is_blocked)
                thread_map_exit(map, leader, tasks->scan_ns);
        }
        return;
    }
    struct process *process = thread_map_join(map, found->key, found->sessions & sessions, time_ns);
    process->partial |= found->partial & sessions;
    mask_foreach(slot, found->cgroup ? map->restricted : 0) {
        bool visible = target_may_see(tasks->targets[slot], &found->status.owner);
        process->barred = (process->barred & ~SLOT_MASK(slot)) | (visible ? 0 : SLOT_MASK(slot));
    }
    sessions = process->sessions | process->partial;
    if (describe) {
        struct sideband_record fork = {.kind = SIDEBAND_FORK,
                                       .pid = found->key,
                                       .tid = found->key,
                                       .time_ns = tasks->scan_ns,
                                       .text = "",
                                       .fork.described = true};
        process->scan = tasks->scan;
        process->described = true;
        process->mappings = process->listed_mappings = 0;
        record_queue_sideband(map->queue, sessions,
                              &(struct sideband_message){fork, process, .from_proc = true});
    }

    for (size_t i = found->first_sideband; i < found->end_sideband; i++) {
        struct sideband_record sideband = scan->sidebands.items[i];
        if (sideband.kind == SIDEBAND_RENAME) {
            struct map_thread *thread = thread_map_thread(map, sideband.tid);
            if (thread && thread->pid == sideband.pid && thread->dead &&
                thread->died_ns > tasks->scan_ns)
                continue;
            thread = thread_map_add_thread(map, sideband.pid, sideband.tid, tasks->scan_ns);
            thread->scan = tasks->scan;
            thread->doubtful = forgotten;
            if (describe || !streq(thread->traits.comm, sideband.text))
                task_table_rename(thread, sideband.text, tasks->scan_ns);
            if (found->cgroup) {
                thread->traits.uid = found->status.uid;
                thread->traits.effective_uid = found->status.effective_uid;
                task_table_set_cgroup(tasks, thread,
                                      cgroups_number(&tasks->cgroups, found->cgroup));
            }
        } else if (describe) {
            process->listed_mappings = ++process->mappings;
            record_queue_sideband(map->queue, sessions,
                                  &(struct sideband_message){sideband, process, .from_proc = true});
        }
    }
}

#define MAX_UNFOUND_CGROUPS 4096

static void take_cgroups(struct task_table *tasks, struct cgroups *walked) {
    vec_foreach(thread, &tasks->map.threads)
        thread->traits.cgroup =
            cgroups_number(walked, cgroups_path(&tasks->cgroups, thread->traits.cgroup));
    vec_foreach(former, &tasks->map.former)
        former->cgroup = cgroups_number(walked, cgroups_path(&tasks->cgroups, former->cgroup));
    /* An id that no walk finds must not ask for another each time that it is met. */
    size_t unfound = 0;
    vec_foreach(entry, &tasks->cgroups.by_id)
        unfound += entry->number == 0;
    vec_foreach(entry, &tasks->cgroups.by_id) {
        if (entry->number == 0 && unfound-- <= MAX_UNFOUND_CGROUPS)
            table_put(&walked->by_id, &entry->key, NULL);
    }
    cgroups_free(&tasks->cgroups);
    tasks->cgroups = TAKE(*walked, (struct cgroups){});
    tasks->walked_cgroups = tasks->cgroups.by_id.len + 1;
}

static bool is_blocked(const struct proc_scan *scan, int32_t pid) {
    const struct scanned_process *found = table_find(&scan->processes, &pid);
    return found && found->is_blocked;
}

static void apply_scan(struct task_table *tasks, struct proc_scan *scan, session_mask sessions,
                       int64_t time_ns) {
    struct thread_map *map = &tasks->map;
    if (scan->wants_cgroups)
        take_cgroups(tasks, &scan->cgroups);
    vec_foreach(found, &scan->processes) {
        const struct process *known = thread_map_process(map, found->key);
        if (found->reused && known && known->known_ns <= tasks->scan_ns)
            thread_map_remove_process(map, found->key, time_ns);
        if ((found->sessions | found->partial) & sessions || tasks->selecting)
            reconcile(tasks, scan, found, sessions, time_ns);
    }
    if (scan->threads_of_all)
        vec_foreach(thread, &map->threads) {
            if (thread->scan == tasks->scan || thread->known_ns > tasks->scan_ns || thread->dead ||
                is_blocked(scan, thread->pid))
                continue;
            /* Dated before the log, where an exec may give its id to another thread. */
            thread_map_exit(map, thread, tasks->scan_ns);
            thread->heard_ns = time_ns;
        }
    vec_foreach(sideband, &tasks->log)
        task_table_apply(tasks, sideband, true);

    vec_foreach(thread, &map->threads)
        task_table_match(tasks, thread);
    process_foreach(process, map) {
        /* The samples of a blocked process go without names. Its next asks for another try. */
        bool gives_up = process->awaited && !process->described && is_blocked(scan, process->pid);
        if (gives_up)
            record_queue_loss(
                map->queue, process->sessions | process->partial, time_ns, LOSS_RECORDS, 1,
                "a process blocked the reading of its mappings, so its code has no names");
        if ((process->described || gives_up) && TAKE(process->awaited, false))
            record_queue_message(
                map->queue, &(struct message){.type = MESSAGE_DESCRIBED, .task.process = process});
    }
    vec_foreach(found, &scan->processes) {
        const struct process *process = thread_map_process(map, found->key);
        if (process && !process->live_threads && process->known_ns == time_ns)
            thread_map_remove_process(map, found->key, time_ns);
    }
    vec_foreach(thread, &map->threads) {
        if (TAKE(thread->doubtful, false) && !thread->dead)
            task_table_want(tasks, REPAIR_MAPPINGS);
    }
}

void task_table_end_scan(struct task_table *tasks, struct proc_scan *scan, session_mask sessions,
                         int64_t time_ns) {
    if (scan)
        apply_scan(tasks, scan, sessions, time_ns);
    else
        task_table_want(tasks, REPAIR_MAPPINGS);
    tasks->scan_ns = 0;
    tasks->map.has_changed = true;
    vec_free(&tasks->log);
    arena_free(&tasks->log_text);
}

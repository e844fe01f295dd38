#include "tasks/proc_scan.h"

#include "base/clock.h"

void census_free(struct census *census) {
    table_free(&census->seeds);
    table_free(&census->processes);
    vec_free(&census->changes);
    cgroups_free(&census->cgroups);
    arena_free(&census->text);
}

static void add_change(void *context, const struct change *change) {
    struct census *census = context;
    vec_push(&census->changes, *change)->text =
        arena_copy_text(&census->text, change->text, strlen(change->text));
}

static int list_processes(struct census *census, struct buffer *scratch) {
    AUTO(vec_free) struct proc_ids pids = {};
    int r = procfs_processes(&pids);
    int64_t suspended_ns = clock_offset_ns(CLOCK_BOOTTIME);
    vec_foreach(pid, &pids.all) {
        struct proc_stat stat;
        int found = procfs_stat(*pid, *pid, scratch, &stat);
        if (found < 0 && found != -ENOENT && found != -ESRCH && found != -EPERM && found != -EACCES)
            return found; /* an incomplete list would read as exits */
        if (found < 0)
            continue;
        struct census_process *process = table_put(&census->processes, pid, NULL);
        const struct census_seed *seed = table_find(&census->seeds, pid);
        process->parent_pid = stat.parent_pid;
        process->reused = seed && stat.started_ns - suspended_ns > seed->known_ns + NS_PER_MSEC;
        process->sessions = seed && !process->reused ? seed->sessions : 0;
        process->partial = seed && !process->reused ? seed->partial : 0;
        process->described = !seed || process->reused || !seed->described;
    }
    return r;
}

/* Each process is visited once: a walk up stops at the first ancestor that is done. */
static void inherit(struct census *census) {
    AUTO_FREE bool *done = xnew(bool, census->processes.len);
    AUTO(vec_free) VEC(struct census_process *) lineage = {};
    vec_foreach(process, &census->processes) {
        struct census_process *at = process;
        for (; at && !done[at - census->processes.items];
             at = table_find(&census->processes, &at->parent_pid)) {
            done[at - census->processes.items] = true;
            vec_push(&lineage, at);
        }
        for (session_mask sessions = at ? at->sessions : 0; lineage.len;)
            sessions = lineage.items[--lineage.len]->sessions |= sessions & ~census->childless;
    }
}

static void describe(struct census *census, struct census_process *process, struct proc_ids *tids,
                     struct buffer *scratch) {
    procfs_threads(process->key, tids);
    size_t live = 0;
    vec_foreach(tid, &tids->all) {
        struct proc_stat stat;
        if (procfs_stat(process->key, *tid, scratch, &stat) < 0 || stat.dead)
            continue;
        struct change change = {
            .kind = CHANGE_RENAME, .pid = process->key, .tid = *tid, .text = stat.comm};
        add_change(census, &change);
        tids->all.items[live++] = *tid;
    }

    if (live == 0)
        return;
    if (procfs_status(tids->all.items[0], scratch, &process->status) < 0)
        process->status =
            (struct proc_status){process->key, UINT32_MAX, UINT32_MAX, {UINT32_MAX, UINT32_MAX}};
    const char *cgroup = procfs_cgroup(process->key, tids->all.items[0], scratch);
    process->cgroup = arena_copy_text(&census->text, cgroup, strlen(cgroup));

    /* A thread that exits meanwhile shows no mappings, so the next is asked. */
    size_t before = census->changes.len;
    for (size_t i = 0; process->described && i < live && census->changes.len == before; i++) {
        int r = procfs_mappings(process->key, tids->all.items[i], scratch, add_change, census);
        if (r < 0 && r != -ENOENT && r != -ESRCH) {
            census->map_error = r;
            break;
        }
    }
}

int census_take(struct census *census) {
    AUTO(buffer_free) struct buffer scratch = {};
    AUTO(vec_free) struct proc_ids tids = {};
    int r = list_processes(census, &scratch);
    if (r < 0)
        return r;
    inherit(census);
    if (census->wants_cgroups)
        cgroups_walk(&census->cgroups);
    vec_foreach(process, &census->processes) {
        process->first_change = census->changes.len;
        bool member = process->sessions || process->partial;
        process->described &= member;
        if (process->described || (census->threads_of_all && (member || census->everyone)))
            describe(census, process, &tids, &scratch);
        process->end_change = census->changes.len;
    }
    return 0;
}

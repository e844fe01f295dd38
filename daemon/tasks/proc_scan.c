#include "tasks/proc_scan.h"

#include "base/clock.h"

void proc_scan_free(struct proc_scan *scan) {
    table_free(&scan->seeds);
    table_free(&scan->processes);
    vec_free(&scan->sidebands);
    cgroups_free(&scan->cgroups);
    arena_free(&scan->text);
}

static void add_sideband(void *context, const struct sideband_record *sideband) {
    struct proc_scan *scan = context;
    vec_push(&scan->sidebands, *sideband)->text =
        arena_copy_text(&scan->text, sideband->text, strlen(sideband->text));
}

static int list_processes(struct proc_scan *scan, struct buffer *scratch) {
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
        struct scanned_process *process = table_put(&scan->processes, pid, NULL);
        const struct scan_seed *seed = table_find(&scan->seeds, pid);
        process->parent_pid = stat.parent_pid;
        process->reused = seed && stat.started_ns - suspended_ns > seed->known_ns + NS_PER_MSEC;
        process->sessions = seed && !process->reused ? seed->sessions : 0;
        process->partial = seed && !process->reused ? seed->partial : 0;
        process->described = !seed || process->reused || !seed->described;
    }
    return r;
}

/* Each process is visited once: a walk up stops at the first ancestor that is done. */
static void inherit(struct proc_scan *scan) {
    AUTO_FREE bool *done = xnew(bool, scan->processes.len);
    AUTO(vec_free) VEC(struct scanned_process *) lineage = {};
    vec_foreach(process, &scan->processes) {
        struct scanned_process *at = process;
        for (; at && !done[at - scan->processes.items];
             at = table_find(&scan->processes, &at->parent_pid)) {
            done[at - scan->processes.items] = true;
            vec_push(&lineage, at);
        }
        for (session_mask sessions = at ? at->sessions : 0; lineage.len;)
            sessions = lineage.items[--lineage.len]->sessions |= sessions & ~scan->childless;
    }
}

static void describe(struct proc_scan *scan, struct scanned_process *process, struct proc_ids *tids,
                     struct buffer *scratch) {
    procfs_threads(process->key, tids);
    size_t live = 0;
    vec_foreach(tid, &tids->all) {
        struct proc_stat stat;
        if (procfs_stat(process->key, *tid, scratch, &stat) < 0 || stat.dead)
            continue;
        struct sideband_record sideband = {
            .kind = SIDEBAND_RENAME, .pid = process->key, .tid = *tid, .text = stat.comm};
        add_sideband(scan, &sideband);
        tids->all.items[live++] = *tid;
    }

    if (live == 0)
        return;
    if (procfs_status(tids->all.items[0], scratch, &process->status) < 0)
        process->status =
            (struct proc_status){process->key, UINT32_MAX, UINT32_MAX, {UINT32_MAX, UINT32_MAX}};
    const char *cgroup = procfs_cgroup(process->key, tids->all.items[0], scratch);
    process->cgroup = arena_copy_text(&scan->text, cgroup, strlen(cgroup));

    /* A thread that exits meanwhile shows no mappings, so the next is asked. */
    size_t before = scan->sidebands.len;
    for (size_t i = 0; process->described && i < live && scan->sidebands.len == before; i++) {
        int r = procfs_mappings(process->key, tids->all.items[i], scratch, add_sideband, scan);
        if (r < 0 && r != -ENOENT && r != -ESRCH) {
            scan->map_error = r;
            break;
        }
    }
}

int proc_scan_run(struct proc_scan *scan) {
    AUTO(buffer_free) struct buffer scratch = {};
    AUTO(vec_free) struct proc_ids tids = {};
    int r = list_processes(scan, &scratch);
    if (r < 0)
        return r;
    inherit(scan);
    if (scan->wants_cgroups)
        cgroups_walk(&scan->cgroups);
    vec_foreach(process, &scan->processes) {
        process->first_sideband = scan->sidebands.len;
        bool member = process->sessions || process->partial;
        process->described &= member;
        if (process->described || (scan->threads_of_all && (member || scan->everyone)))
            describe(scan, process, &tids, &scratch);
        process->end_sideband = scan->sidebands.len;
    }
    return 0;
}

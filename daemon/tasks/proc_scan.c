#include "tasks/proc_scan.h"

#define READ_TIMEOUT_NS (3 * NS_PER_SEC)
#define READS_AT_ONCE 4

/* What a scan shares with its jobs, which may outlive it. */
struct scan_jobs {
    struct io_pool *pool;
    pthread_mutex_t lock; /* of the rest, and of the scan */
    pthread_cond_t answered;
    struct proc_scan *scan; /* NULL once it has ended */
    size_t refs, unanswered;
};

struct read_job {
    struct io_job job;
    struct scan_jobs *jobs;
    int32_t pid;
    enum process_part part;
    bool is_answered;
};

struct findings {
    int error;
    int64_t cpu_ns;
    struct proc_stat stat;
    struct proc_status status;
    const char *cgroup;
    VEC(struct sideband_record) sidebands;
    struct arena text;
    struct buffer scratch;
};

void proc_scan_free(struct proc_scan *scan) {
    table_free(&scan->seeds);
    table_free(&scan->reread);
    vec_free(&scan->reread_cgroups);
    table_free(&scan->processes);
    vec_free(&scan->sidebands);
    cgroups_free(&scan->cgroups);
    arena_free(&scan->text);
}

static void findings_free(struct findings *findings) {
    vec_free(&findings->sidebands);
    arena_free(&findings->text);
    buffer_free(&findings->scratch);
}

static const char *copy_text(struct arena *arena, const char *text) {
    return arena_copy_text(arena, text, strlen(text));
}

static void add_sideband(void *context, const struct sideband_record *sideband) {
    struct findings *findings = context;
    vec_push(&findings->sidebands, *sideband)->text = copy_text(&findings->text, sideband->text);
}

static bool has_exited(int error) {
    return error == -ENOENT || error == -ESRCH;
}

static void read_threads(int32_t pid, struct findings *findings) {
    AUTO(vec_free) struct proc_ids tids = {};
    procfs_threads(pid, &tids);
    vec_foreach(tid, &tids.all) {
        struct proc_stat stat;
        if (procfs_stat(pid, *tid, &findings->scratch, &stat) >= 0 && !stat.dead)
            add_sideband(findings,
                         &(struct sideband_record){
                             .kind = SIDEBAND_RENAME, .pid = pid, .tid = *tid, .text = stat.comm});
    }
    if (!findings->sidebands.len)
        return;
    int32_t tid = findings->sidebands.items[0].tid;
    if (procfs_status(tid, &findings->scratch, &findings->status) < 0)
        findings->status =
            (struct proc_status){pid, UINT32_MAX, UINT32_MAX, {UINT32_MAX, UINT32_MAX}};
    findings->cgroup = procfs_cgroup(pid, tid, &findings->scratch);
}

/* A thread that has exited shows no mappings, so the next is asked. */
static void read_maps(int32_t pid, struct findings *findings) {
    AUTO(vec_free) struct proc_ids tids = {};
    procfs_threads(pid, &tids);
    for (size_t i = 0; i < tids.all.len && !findings->sidebands.len && !findings->error; i++) {
        int r = procfs_mappings(pid, tids.all.items[i], &findings->scratch, add_sideband, findings);
        findings->error = has_exited(r) ? 0 : r;
    }
}

static void take_stat(struct proc_scan *scan, int32_t pid, const struct findings *findings) {
    int r = findings->error;
    if (r < 0 && !has_exited(r) && r != -EPERM && r != -EACCES)
        scan->result.error = r; /* an incomplete list would read as exits */
    if (r < 0)
        return;
    struct scanned_process *process = table_put(&scan->processes, &pid, NULL);
    const struct scan_seed *seed = table_find(&scan->seeds, &pid);
    process->parent_pid = findings->stat.parent_pid;
    process->reused = seed && findings->stat.started_ns - clock_offset_ns(CLOCK_BOOTTIME) >
                                  seed->known_ns + NS_PER_MSEC;
    process->sessions = seed && !process->reused ? seed->sessions : 0;
    process->partial = seed && !process->reused ? seed->partial : 0;
    process->described = !seed || process->reused || !seed->described;
}

static void take_records(struct proc_scan *scan, int32_t pid, const struct findings *findings) {
    struct scanned_process *process = table_find(&scan->processes, &pid);
    scan->result.map_error = findings->error ?: scan->result.map_error;
    if (findings->error == -ETIMEDOUT) {
        process->is_blocked = true;
        process->described = false;
    }
    if (findings->cgroup) {
        process->status = findings->status;
        process->cgroup = copy_text(&scan->text, findings->cgroup);
    }
    /* Its threads are copied, so that its mappings follow them. */
    for (size_t i = TAKE(process->first_sideband, scan->sidebands.len); i < process->end_sideband;
         i++)
        vec_push(&scan->sidebands, scan->sidebands.items[i]);
    vec_foreach(sideband, &findings->sidebands)
        vec_push(&scan->sidebands, *sideband)->text = copy_text(&scan->text, sideband->text);
    process->end_sideband = scan->sidebands.len;
}

/* Only the first answer counts, whether it is the job's own or that of its deadline. */
static void answer(struct read_job *self, const struct findings *findings) {
    struct scan_jobs *jobs = self->jobs;
    pthread_mutex_lock(&jobs->lock);
    if (!TAKE(self->is_answered, true) && jobs->scan) {
        (self->part == PART_STAT ? take_stat : take_records)(jobs->scan, self->pid, findings);
        jobs->scan->result.cpu_ns += findings->cpu_ns;
        jobs->unanswered--;
        pthread_cond_signal(&jobs->answered);
    }
    pthread_mutex_unlock(&jobs->lock);
}

static void run(struct io_job *job) {
    struct read_job *self = container_of(job, struct read_job, job);
    AUTO(findings_free) struct findings findings = {.cpu_ns = -clock_ns(CLOCK_THREAD_CPUTIME_ID)};
    if (self->part == PART_STAT)
        findings.error = procfs_stat(self->pid, self->pid, &findings.scratch, &findings.stat);
    else
        (self->part == PART_THREADS ? read_threads : read_maps)(self->pid, &findings);
    findings.cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID);
    answer(self, &findings);
}

/* What is left of a process's stat without the start time. This cannot block. */
static void read_parent(int32_t pid, struct findings *findings) {
    findings->error = procfs_status(pid, &findings->scratch, &findings->status);
    findings->stat.parent_pid = findings->status.parent_pid;
}

static void expire(struct io_job *job) {
    struct read_job *self = container_of(job, struct read_job, job);
    AUTO(findings_free) struct findings findings = {.error = -ETIMEDOUT};
    if (self->part == PART_STAT)
        read_parent(self->pid, &findings);
    answer(self, &findings);
}

static void unlock_and_unref(struct scan_jobs *jobs) {
    bool is_last = --jobs->refs == 0;
    pthread_mutex_unlock(&jobs->lock);
    if (is_last)
        free(jobs);
}

static void release(struct io_job *job) {
    AUTO_FREE struct read_job *self = container_of(job, struct read_job, job);
    pthread_mutex_lock(&self->jobs->lock);
    unlock_and_unref(self->jobs);
}

/* Fails the scan if the pool does not even start its jobs. It waits in several steps, so that a
 * pause of the whole daemon does not look like that. */
static bool await_answers(struct scan_jobs *jobs, size_t most_left) {
    for (int timeouts = 0; jobs->unanswered > most_left && !jobs->scan->result.error;) {
        struct timespec until = timespec_from_ns(monotonic_ns() + READ_TIMEOUT_NS);
        if (pthread_cond_clockwait(&jobs->answered, &jobs->lock, CLOCK_MONOTONIC, &until) == 0)
            timeouts = 0;
        else if (++timeouts == 3)
            jobs->scan->result.error = -ETIMEDOUT;
    }
    return !jobs->scan->result.error;
}

static void submit(struct scan_jobs *jobs, int32_t pid, enum process_part part) {
    if (!await_answers(jobs, READS_AT_ONCE - 1))
        return;
    struct read_job *self = xnew(struct read_job, 1);
    *self = (struct read_job){
        {run, expire, release, process_resource(pid, part), .timeout_ns = READ_TIMEOUT_NS},
        jobs,
        pid,
        part};
    jobs->refs++;
    jobs->unanswered++;
    io_pool_submit(jobs->pool, &self->job);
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

static int choose_processes(struct proc_scan *scan, struct proc_ids *pids) {
    vec_foreach(path, &scan->reread_cgroups)
        cgroups_list_processes(*path, pids);
    while (pids->all.len)
        table_put(&scan->reread, &pids->all.items[--pids->all.len], NULL);
    if (scan->lists_all)
        return procfs_processes(pids);
    vec_foreach(seed, &scan->seeds) {
        if ((seed->sessions || seed->partial) && !seed->described)
            table_put(&scan->reread, &seed->key, NULL);
    }
    vec_foreach(entry, &scan->reread)
        vec_push(&pids->all, entry->key);
    return 0;
}

static void read_processes(struct scan_jobs *jobs, const struct proc_ids *pids) {
    struct proc_scan *scan = jobs->scan;
    AUTO(findings_free) struct findings findings = {};
    vec_foreach(pid, &pids->all) {
        if (table_find(&scan->seeds, pid)) {
            submit(jobs, *pid, PART_STAT); /* its start time tells whether it is the same process */
        } else {
            read_parent(*pid, &findings);
            take_stat(scan, *pid, &findings);
        }
    }
    if (!await_answers(jobs, 0))
        return;
    inherit(scan);
    vec_foreach(process, &scan->processes) {
        bool member = process->sessions || process->partial;
        process->described &= member;
        if (process->described || (scan->threads_of_all && (member || scan->everyone)) ||
            table_find(&scan->reread, &process->key))
            submit(jobs, process->key, PART_THREADS);
    }
    await_answers(jobs, 0);
    vec_foreach(process, &scan->processes) {
        if (process->described && process->first_sideband < process->end_sideband)
            submit(jobs, process->key, PART_MAPS);
    }
    await_answers(jobs, 0);
}

void proc_scan_run(struct proc_scan *scan, struct io_pool *pool) {
    AUTO(vec_free) struct proc_ids pids = {};
    scan->result.cpu_ns = -clock_ns(CLOCK_THREAD_CPUTIME_ID);
    scan->result.error = choose_processes(scan, &pids);

    struct scan_jobs *jobs = xnew(struct scan_jobs, 1);
    *jobs = (struct scan_jobs){pool, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, scan, 1};
    pthread_mutex_lock(&jobs->lock);
    read_processes(jobs, &pids);
    jobs->scan = NULL;
    unlock_and_unref(jobs);

    if (scan->wants_cgroups)
        cgroups_walk(&scan->cgroups);
    scan->result.cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

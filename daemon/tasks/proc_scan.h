/* One look through /proc: which processes belong to which sessions, and their threads and mappings.
 * It shares nothing, so it runs while the rings go on being read. Of a process that is in no
 * session it reads only the parent, and for selectors its names, user and
 * cgroup.
 *
 * A process can block the reading of its files, so each read is a job of the I/O pool with a
 * deadline, and the scan goes on without those that miss it. */
#pragma once

#include "base/arena.h"
#include "io/io_pool.h"
#include "proc/procfs.h"
#include "record/record_queue.h"
#include "tasks/cgroups.h"

/* A process that is in some sessions, if it is still the one that was running at `known_ns`. */
struct scan_seed {
    int32_t key; /* pid */
    session_mask sessions;
    int64_t known_ns;
    bool described;       /* its threads and mappings are not wanted */
    session_mask partial; /* as `sessions`, but its descendants do not inherit them */
};

struct scanned_process {
    int32_t key; /* pid */
    int32_t parent_pid;
    session_mask sessions;
    bool reused;     /* it has the pid of a seed, and is another process */
    bool described;  /* it is no seed's, or that wanted a description: see the records */
    bool is_blocked; /* its threads or mappings could not be read in time */
    size_t first_sideband, end_sideband;
    session_mask partial;
    struct proc_status status; /* these two only if it has records */
    const char *cgroup;
};

struct scan_result {
    int error;
    int map_error;  /* why some mappings could not be read, or 0 */
    int64_t cpu_ns; /* that the scan took */
};

struct proc_scan {
    /* The question. */
    TABLE(struct scan_seed) seeds;
    bool lists_all; /* and not only the seeds that want a description, and the next two */
    TABLE(struct {
        int32_t key;
    }) reread;                        /* the pids whose threads and cgroups are wanted anyway */
    VEC(const char *) reread_cgroups; /* and the paths of those whose processes are as well */
    bool threads_of_all;              /* list the threads of described seeds too */
    bool everyone;                    /* and of the processes that are in no session */
    bool wants_cgroups;
    session_mask childless; /* the sessions that descendants do not inherit */

    /* The answer. A process's records are a SIDEBAND_RENAME for each live thread, then its
     * mappings. */
    TABLE(struct scanned_process) processes;
    VEC(struct sideband_record) sidebands;
    struct scan_result result;
    struct cgroups cgroups;
    struct arena text;
};

void proc_scan_run(struct proc_scan *scan, struct io_pool *pool);
void proc_scan_free(struct proc_scan *scan);

/* One look through /proc: which processes belong to which sessions, and their threads and mappings.
 * It blocks, and shares nothing, so it runs while the rings go on being read. Of a process that is
 * in no session it reads only the parent and the start time, and for rules its names, user and
 * cgroup. */
#pragma once

#include "base/arena.h"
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
    bool reused;    /* it has the pid of a seed, and is another process */
    bool described; /* it is no seed's, or that wanted a description: see the changes */
    size_t first_sideband, end_sideband;
    session_mask partial;
    struct proc_status status; /* these two only if it has changes */
    const char *cgroup;
};

struct proc_scan {
    /* The question. */
    TABLE(struct scan_seed) seeds;
    bool threads_of_all; /* list the threads of described seeds too */
    bool everyone;       /* and of the processes that are in no session */
    bool wants_cgroups;
    session_mask childless; /* the sessions that descendants do not inherit */

    /* The answer. A process's changes are a SIDEBAND_RENAME for each live thread, then its
     * mappings.
     */
    TABLE(struct scanned_process) processes;
    VEC(struct sideband_record) sidebands;
    int map_error; /* why some mappings could not be read, or 0 */
    struct cgroups cgroups;
    struct arena text;
};

int proc_scan_run(struct proc_scan *scan);
void proc_scan_free(struct proc_scan *scan);

/* Keeps the thread map true, from three sources that each may miss things: the ring's task records,
 * netlink's notices, and scans of /proc. It has no thread or clock of its own.
 *
 * The ring and netlink tell of the same forks and exits, and either alone is enough. A scan
 * takes time, during which tasks come and go; so the changes since its beginning are logged, and
 * applied again on top of what it found. */
#pragma once

#include "containers/container_cache.h"
#include "tasks/proc_scan.h"
#include "tasks/selector.h"
#include "tasks/thread_map.h"

enum repair {
    REPAIR_NONE,
    REPAIR_DESCRIPTIONS, /* of processes that have come to match a selector */
    REPAIR_THREADS,
    REPAIR_MAPPINGS, /* and threads */
};

/* Set `map.queue`; the rest starts as zeroes. */
struct task_table {
    struct thread_map map;
    const struct target *targets[MAX_LIVE_SESSIONS];
    session_mask selecting, childless; /* whose targets have selectors, or leave out children */
    session_mask matched;  /* whose selectors have matched a thread since that was last asked */
    session_mask withheld; /* that were denied a record of their target, for the reader to report */
    int (*read_cpu_time)(int32_t pid, uint64_t *ret_ns); /* may be NULL */
    struct container_cache *containers;                  /* may be NULL */
    session_mask by_container;                           /* whose targets need their names */
    uint64_t matched_generation; /* of those names, when all threads were last matched */
    int64_t rematch_ns;          /* the earliest time to do that again */
    struct cgroups cgroups;
    size_t walked_cgroups; /* how many there were when last listed; 0 if they should be again */
    enum repair wanted;
    bool busy; /* set when a member has changed, for the owner to reset */

    uint64_t scan;   /* how many have begun */
    int64_t scan_ns; /* when the one that is running began; 0 if none is */
    bool listed_all; /* it lists the threads of every member */
    VEC(struct sideband_record) log;
    struct arena log_text;
};

void task_table_free(struct task_table *tasks);

/* A target's tasks are found by the next scan; task_table_admit() then adds its tids. */
void task_table_add_target(struct task_table *tasks, unsigned slot, const struct target *target);
void task_table_admit(struct task_table *tasks, unsigned slot);
void task_table_remove_target(struct task_table *tasks, unsigned slot, int64_t time_ns);

/* Changes come in order of time. Those of other tasks are dropped. */
void task_table_take(struct task_table *tasks, const struct sideband_record *sideband);
void task_table_notice(struct task_table *tasks, const struct sideband_record *notice);

/* Fetches what a sample will need once those of the other CPUs have had their turn. */
static inline void task_table_prefetch(const struct task_table *tasks,
                                       const struct record_origin *origin) {
    const struct process *process = thread_map_process(&tasks->map, origin->pid);
    if (!process)
        return;
    __builtin_prefetch(process);
    __builtin_prefetch(&process->described);
    __builtin_prefetch(stack_bounds_root(&tasks->map.queue->bounds, origin->tid));
    table_prefetch(&tasks->map.threads, &origin->tid, 0, 1);
}

/* The sessions of a sample's task. */
session_mask task_table_sessions(struct task_table *tasks, const struct record_origin *origin);

/* The sessions that have had no task since the last call. */
session_mask task_table_take_vacant(struct task_table *tasks);

/* No less than the CPU time that each session's tasks have used. */
struct cpu_usage {
    uint64_t ns[MAX_LIVE_SESSIONS];
    session_mask unknown;
};

/* Since the last call. */
struct cpu_usage task_table_take_cpu_usage(struct task_table *tasks);

/* From the process's own clock. */
int process_cpu_time(int32_t pid, uint64_t *ret_ns);

/* The dead stay while a scan runs, since their children may yet inherit sessions from them. */
static inline void task_table_expire(struct task_table *tasks, int64_t time_ns) {
    if (!tasks->scan_ns)
        thread_map_expire(&tasks->map, time_ns);
}

/* A sample has shown which cgroup its thread is in. The kernel tells of a move in no other way. */
void task_table_place(struct task_table *tasks, int32_t tid, uint64_t cgroup_id);

/* Adds what the sample processor needs to know of a sample that `sessions` are to get. */
void task_table_annotate(struct task_table *tasks, session_mask sessions,
                         struct sample_message *message);

/* Adds the user and the cgroup of the thread that the counts are of. */
void task_table_annotate_counts(const struct task_table *tasks, struct counts_message *counts);

/* Matches every thread again if containers' names have been read since that was last done. Anyone
 * can make containers, so this takes at most a tenth of the time. */
void task_table_take_names(struct task_table *tasks);

/* The traits that every task of a cgroup has. They point into `names`. */
struct traits task_table_cgroup_traits(const struct task_table *tasks, cgroup_number cgroup,
                                       struct container_names *names);

static inline void task_table_want(struct task_table *tasks, enum repair repair) {
    tasks->wanted = MAX(tasks->wanted, repair);
}

/* Seeds a scan with the members, and with whatever repair is wanted. Every change
 * up to `time_ns` must have been applied, and no other scan may be running. */
void task_table_begin_scan(struct task_table *tasks, struct proc_scan *scan, int64_t time_ns);

/* The question that finds which tasks have moved into or out of the cgroups of a session. */
struct proc_scan task_table_cgroup_scan(const struct task_table *tasks, unsigned slot);

/* `scan` is NULL if it failed. Only `sessions` still exist. */
void task_table_end_scan(struct task_table *tasks, struct proc_scan *scan, session_mask sessions,
                         int64_t time_ns);

/* Shared by task_table.c, which takes changes as they come, and proc_reconcile.c, which takes
 * scans. */
void task_table_apply(struct task_table *tasks, const struct sideband_record *sideband, bool again);
void task_table_match(struct task_table *tasks, struct map_thread *thread);
void task_table_set_cgroup(struct task_table *tasks, struct map_thread *thread,
                           cgroup_number cgroup);
void task_table_rename(struct map_thread *thread, const char *comm, int64_t time_ns);

/* Such a session is asked by unit and by container, so it must see tasks move into their cgroups.
 */
bool task_table_covers_everything(const struct task_table *tasks);

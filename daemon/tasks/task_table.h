/* Keeps the thread map true, from three sources that each may miss things: the ring's task records,
 * the connector's notices, and censuses of /proc. It has no thread or clock of its own.
 *
 * The ring and the connector tell of the same forks and exits, and either alone is enough. A census
 * takes time, during which tasks come and go; so the changes since its beginning are logged, and
 * applied again on top of what it found. */
#pragma once

#include "tasks/proc_scan.h"
#include "tasks/selector.h"
#include "tasks/thread_map.h"

enum repair {
    REPAIR_NONE,
    REPAIR_DESCRIPTIONS, /* of processes that have come to match a rule */
    REPAIR_THREADS,
    REPAIR_MAPPINGS, /* and threads */
};

/* Set `map.feed`; the rest starts as zeroes. */
struct tracker {
    struct thread_map map;
    const struct target *targets[MAX_LIVE_SESSIONS];
    session_mask ruled, childless; /* whose targets have rules, or leave out children */
    session_mask matched;          /* whose rules have matched a thread since that was last asked */
    int (*read_cpu_time)(int32_t pid, uint64_t *ret_ns); /* may be NULL */
    struct cgroups cgroups;
    size_t walked_cgroups; /* how many there were when last listed; 0 if they should be again */
    enum repair wanted;
    bool busy; /* set when a member has changed, for the owner to reset */

    uint64_t census;   /* how many have begun */
    int64_t census_ns; /* when the one that is running began; 0 if none is */
    bool listed_all;   /* it lists the threads of every member */
    VEC(struct change) log;
    struct arena log_text;
};

void tracker_free(struct tracker *tracker);

/* A target's tasks are found by the next census; tracker_admit() then adds its tids. */
void tracker_add_target(struct tracker *tracker, unsigned slot, const struct target *target);
void tracker_admit(struct tracker *tracker, unsigned slot);
void tracker_remove_target(struct tracker *tracker, unsigned slot, int64_t time_ns);

/* Changes come in order of time. Those of other tasks are dropped. */
void tracker_change(struct tracker *tracker, const struct change *change);
void tracker_notice(struct tracker *tracker, const struct change *notice);

/* The sessions of a sample's task. */
session_mask tracker_sessions(struct tracker *tracker, const struct record_origin *origin);

/* The sessions that have had no task since the last call. */
session_mask tracker_take_vacant(struct tracker *tracker);

/* No less than the CPU time that each session's tasks have used. */
struct cpu_usage {
    uint64_t ns[MAX_LIVE_SESSIONS];
    session_mask unknown;
};

/* Since the last call. */
struct cpu_usage tracker_take_cpu_usage(struct tracker *tracker);

/* From the process's own clock. */
int process_cpu_time(int32_t pid, uint64_t *ret_ns);

/* The dead stay while a census runs, since their children may yet inherit sessions from them. */
static inline void tracker_bury(struct tracker *tracker, int64_t time_ns) {
    if (!tracker->census_ns)
        thread_map_bury(&tracker->map, time_ns);
}

/* A sample has shown which cgroup its thread is in. The kernel tells of a move in no other way. */
void tracker_place(struct tracker *tracker, int32_t tid, uint64_t cgroup_id);

/* Adds what the recorder needs to know of a member's sample. */
void tracker_annotate(struct tracker *tracker, struct sample_message *message);

static inline void tracker_want(struct tracker *tracker, enum repair repair) {
    tracker->wanted = MAX(tracker->wanted, repair);
}

/* Seeds a census of all zeroes with the members, and with whatever repair is wanted. Every change
 * up to `time_ns` must have been applied, and no other census may be running. */
void tracker_begin_census(struct tracker *tracker, struct census *census, int64_t time_ns);

/* `census` is NULL if it failed. Only `sessions` still exist. */
void tracker_end_census(struct tracker *tracker, struct census *census, session_mask sessions,
                        int64_t time_ns);

/* Shared by tracker.c, which takes changes as they come, and adopt.c, which takes censuses. */
void tracker_apply(struct tracker *tracker, const struct change *change, bool again);
void tracker_judge(struct tracker *tracker, struct map_thread *thread);
void tracker_rename(struct map_thread *thread, const char *comm, int64_t time_ns);

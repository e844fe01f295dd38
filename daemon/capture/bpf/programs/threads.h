/* What the scheduler's programs keep for each thread, and for each CPU. */
#pragma once

#include "members.h"

struct thread {
    struct selection selection;
    __u64 counted[TASK_COUNTERS]; /* the task's own counters, as far as they have been added */

    __u32 sequence;     /* odd while `times` is being changed for the next wait */
    __u32 threshold_ns; /* the latest wait is kept if it gets longer than this */
    struct wait_times times;
    __u64 left_clock_ns;       /* its CPU time, when that wait began */
    __u64 early_waking_ns;     /* of the last wake-up that came before it had left its CPU */
    __u64 queue, throttled_ns; /* the run queue that it waits in, and that one's time throttled */
    bool is_followed;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread);
} threads SEC(".maps");

struct cpu {
    __u64 adjusted_ns;
    __u32 period_ns;   /* for the waits that begin here; see choose_threshold() */
    __s32 resumed_tid; /* whose stack the next interrupt is to take, or 0 */
    __u64 unattributed_ns, unattributed_lanes;
    struct {
        __s32 tid; /* that has run since they were read, or 0 */
        struct bank_counts last;
    } banks[MAX_BANKS];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu);
} cpus SEC(".maps");

static __always_inline struct cpu *this_cpu(void) {
    __u32 zero = 0;
    return bpf_map_lookup_elem(&cpus, &zero);
}

static __always_inline bool may_be_watched(struct task_struct *task) {
    return (listed_lanes(task) | settings.selecting) & watched_lanes();
}

static __always_inline struct thread *thread_of(struct task_struct *task) {
    return bpf_task_storage_get(&threads, task, NULL, 0);
}

/* Not under a lock of the scheduler's: allocating memory can wake a task. */
static __always_inline struct thread *thread_new(struct task_struct *task) {
    return bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

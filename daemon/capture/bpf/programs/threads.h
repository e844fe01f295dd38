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

/* Finding a task's storage takes several calls, which would be a quarter of what a member's switch
 * costs. So a thread's state is in this array instead, if the place for its id was free. */
#define THREAD_SLOTS 8192

struct thread_slot {
    __u64 task; /* its address */
    __u64 tid;  /* 0 if the slot is free */
    struct thread thread;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, THREAD_SLOTS);
    __type(key, __u32);
    __type(value, struct thread_slot);
} thread_slots SEC(".maps");

#define CACHED_CELLS 64

struct cpu {
    __u64 adjusted_ns;
    __u32 period_ns;     /* for the waits that begin here; see choose_threshold() */
    __s32 resumed_tid;   /* whose stack the next interrupt is to take, or 0 */
    __u64 due_ns[LANES]; /* see restricted.h */
    __u64 restricted_cells;
    __u64 epoch, unattributed_ns, unattributed_lanes;
    __u32 may_keep_cells, has_kept_cells; /* see end_interval() */
    struct cached_cell {
        struct count_key key; /* with no lanes if it is empty */
        struct count_cell cell;
    } cells[CACHED_CELLS];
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

static __always_inline struct cpu *cpu_numbered(__u32 number) {
    __u32 zero = 0;
    return bpf_map_lookup_percpu_elem(&cpus, &zero, number);
}

static __always_inline bool may_be_watched(struct task_struct *task) {
    return (listed_lanes(task) | settings.selecting) & watched_lanes();
}

static __always_inline struct thread_slot *slot_of(__u32 tid) {
    __u32 index = tid % THREAD_SLOTS;
    return bpf_map_lookup_elem(&thread_slots, &index);
}

static __always_inline struct thread *thread_of(struct task_struct *task) {
    struct thread_slot *slot = slot_of(task->pid);
    if (slot && slot->task == (__u64)task && slot->tid == (__u32)task->pid)
        return &slot->thread;
    return bpf_task_storage_get(&threads, task, NULL, 0);
}

static __always_inline struct thread *watched_thread_of(struct task_struct *task) {
    return task->pid && may_be_watched(task) ? thread_of(task) : NULL;
}

static __always_inline void free_slot(struct task_struct *task, __u32 tid) {
    struct thread_slot *slot = slot_of(tid);
    if (slot && slot->task == (__u64)task) {
        slot->task = 0;
        COMPILER_BARRIER();
        slot->tid = 0;
    }
}

/* Not under a lock of the scheduler's: allocating memory can wake a task. A slot that has the
 * task's id is that of an earlier task, whose end went unseen. */
static __always_inline struct thread *thread_new(struct task_struct *task) {
    __u64 tid = (__u32)task->pid;
    struct thread_slot *slot = slot_of((__u32)tid);
    if (!slot || (slot->tid != tid && __sync_val_compare_and_swap(&slot->tid, 0, tid) != 0))
        return bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    slot->thread = (struct thread){};
    COMPILER_BARRIER();
    slot->task = (__u64)task;
    return &slot->thread;
}

static __always_inline void thread_free(struct task_struct *task) {
    free_slot(task, task->pid);
    bpf_task_storage_delete(&threads, task);
}

/* A thread that calls exec takes the id of its process. */
static __always_inline void thread_move(struct task_struct *task, __u32 old_tid) {
    const struct thread_slot *old = slot_of(old_tid);
    if (old_tid == (__u32)task->pid || !old || old->task != (__u64)task)
        return;
    struct thread *thread = thread_new(task);
    if (thread && thread != &old->thread) {
        *thread = old->thread;
        free_slot(task, old_tid);
    }
}

/* The little of the kernel that the programs use. libbpf finds each member's real place as it loads
 * them, so they are built without the kernel's headers. */
#pragma once

#include <stdbool.h>

/* The names are the kernel's. */
// NOLINTBEGIN(bugprone-reserved-identifier)
typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "abi.h"

enum {
    BPF_MAP_TYPE_HASH = 1,
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_PERF_EVENT_ARRAY = 4,
    BPF_MAP_TYPE_PERCPU_ARRAY = 6,
    BPF_MAP_TYPE_RINGBUF = 27,
    BPF_MAP_TYPE_TASK_STORAGE = 29,
};

#define BPF_F_NO_PREALLOC 1
#define BPF_F_MMAPABLE 1024
#define BPF_F_USER_STACK 256
#define BPF_NOEXIST 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_LOCAL_STORAGE_GET_F_CREATE 1

#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define PF_KTHREAD 0x200000

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define READ_ONCE(x) (*(volatile __typeof__(x) *)&(x))

/* The verifier follows a bound only on the very register that was compared. */
#define OPAQUE(variable) __asm__ volatile("" : "+r"(variable))
#define COMPILER_BARRIER() __asm__ volatile("" ::: "memory")

struct bpf_perf_event_data {
    __u64 registers[PT_REGS_WORDS];
    __u64 sample_period, address;
};

struct bpf_perf_event_value {
    __u64 counter, enabled, running;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
    const char *name;
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

typedef struct {
    __u32 val;
} kuid_t;

struct cred {
    kuid_t uid, euid;
};

struct mm_struct {
    unsigned long start_stack, arg_start, arg_end, env_end;
};

struct vm_unmapped_area_info {
    unsigned long length;
};

struct cfs_rq {
    int throttle_count;
    __u64 throttled_clock_pelt_time;
};

struct sched_entity {
    __u64 sum_exec_runtime, nr_migrations;
    struct cfs_rq *cfs_rq;
};

struct thread_struct {
#ifdef __TARGET_ARCH_x86
    unsigned long fsbase;
#else
    struct {
        unsigned long tp_value;
    } uw;
#endif
};

struct sched_info {
    __u64 run_delay;
};

struct return_instance {
    unsigned long stack, orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    struct return_instance *return_instances;
};

struct thread_info {
    __u32 cpu;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state, flags;
    int on_cpu; /* its size differs between kernels */
    struct sched_entity se;
    bool throttled;
    unsigned int in_iowait : 1;
    struct sched_info sched_info; /* its member only with CONFIG_SCHED_INFO */
    struct mm_struct *mm;
    int pid, tgid;
    struct task_struct *group_leader;
    unsigned long nvcsw, nivcsw, min_flt, maj_flt;
    __u64 self_exec_id, start_time;
    const struct cred *real_cred;
    char comm[16];
    struct css_set *cgroups;
    struct uprobe_task *utask; /* only with CONFIG_UPROBES */
    int pagefault_disabled;
    struct thread_struct thread;
};

#pragma clang attribute pop
// NOLINTEND(bugprone-reserved-identifier)

struct program_settings settings;

/* The number of CPUs that there can be, by which the maps of perf events are indexed. */
const volatile __u32 cpu_count = 1;
const volatile __u32 page_shift = 12;

static __always_inline __u64 mix(__u64 hash, __u64 word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

static __always_inline __u64 switches_of(struct task_struct *task) {
    return task->nvcsw + task->nivcsw;
}

static __always_inline __u64 cgroup_of(struct task_struct *task) {
    return task->cgroups->dfl_cgrp->kn->id;
}

/* The macro covers every size that a member can have, which the analyzer does not know. */
// NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign)
static __always_inline bool is_on_cpu(struct task_struct *task) {
    return BPF_CORE_READ_BITFIELD(task, on_cpu);
}

static __always_inline bool waits_for_disk(struct task_struct *task) {
    return BPF_CORE_READ_BITFIELD(task, in_iowait);
}
// NOLINTEND(clang-analyzer-core.uninitialized.Assign)

static __always_inline bool is_awake(struct task_struct *task) {
    return !(task->__state & ~TASK_WAKING);
}

/* Runs the probe of the running task's process, which copies the frames of its language. */
#pragma once

#include "kernel.h"

#define PROBE_OUTPUT_ROOM (STACK_PART_BYTES - PROBE_COPY_BYTES - 8)
#define PROBE_READ(scratch, out, size_bytes, address)                                              \
    bpf_probe_read_user(out, size_bytes, (const void *)(address))
#define PROBE_WAS_SEEN(scratch, key) was_seen(key)
#define PROBE_SAVED_REGISTER(registers, place) saved_register(registers, place)
#define PROBE_BOUNDED OPAQUE

#define SEEN_SLOTS 65536

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, SEEN_SLOTS);
    __type(key, __u32);
    __type(value, __u64);
} seen SEC(".maps");

/* With each exec it is another process. */
static __always_inline bool was_seen(__u64 key) {
    struct task_struct *task = bpf_get_current_task_btf();
    key = mix(mix(key, task->tgid), task->group_leader->start_time + task->self_exec_id);
    __u32 slot = key % SEEN_SLOTS;
    __u64 *entry = bpf_map_lookup_elem(&seen, &slot);
    if (!entry || *entry == key)
        return true;
    *entry = key;
    return false;
}

static __always_inline __u64 saved_register(const __u64 *registers, __u64 place) {
    OPAQUE(place);
    return place < PT_REGS_WORDS ? registers[place] : 0;
}

#include "runtime/probe_machine.h"

/* Of each process's first thread. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct probe);
} probes SEC(".maps");

static __always_inline struct probe *probe_of(struct task_struct *task) {
    return bpf_task_storage_get(&probes, task->group_leader, NULL, 0);
}

static __always_inline void inherit_probe(struct task_struct *parent, struct task_struct *child) {
    struct probe *probe = child->pid == child->tgid ? probe_of(parent) : NULL;
    if (probe)
        bpf_task_storage_get(&probes, child, probe, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

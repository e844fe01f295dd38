/* Which sessions a task is in. Those that cover it by its id or its descent are in a table that the
 * daemon writes and forks inherit. Selectors are tried here, so that a task which comes to match
 * one is covered before the daemon has heard of it. */
#pragma once

#include "kernel.h"

#define MAX_CGROUP_DEPTH 32

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, MEMBER_PAGES);
    __type(key, __u32);
    __type(value, lane_mask[MEMBERS_PER_PAGE]);
} members SEC(".maps");

static __always_inline lane_mask *member_entry(__u32 tid) {
    __u32 page = tid / MEMBERS_PER_PAGE;
    lane_mask *entries = bpf_map_lookup_elem(&members, &page);
    return entries ? entries + tid % MEMBERS_PER_PAGE : NULL;
}

static __always_inline lane_mask listed_lanes(struct task_struct *task) {
    const lane_mask *entry = member_entry(task->pid);
    return entry ? *entry : 0;
}

/* Every fork writes its entry, so nothing has to clear that of a task that has exited. */
static __always_inline lane_mask inherit_lanes(struct task_struct *parent,
                                               struct task_struct *child) {
    lane_mask lanes = listed_lanes(parent) & ~(child->pid == child->tgid ? settings.childless : 0);
    lane_mask *entry = member_entry(child->pid);
    if (entry)
        *entry = lanes;
    return lanes;
}

struct matching {
    __u64 name[RULE_WORDS];
    struct cgroup *cgroup;
    __u32 uid, effective_uid;
    __u32 kind; /* of the rules that are tried on the name */
    __u32 wanted, lanes;
    __u32 has_cgroup_rules;
};

static long try_rule(__u32 index, struct matching *matching) {
    const struct rule *rule = &settings.rules[index % MAX_RULES];
    if (!(rule->lanes & matching->wanted) || (rule->uid != ANY_UID && rule->uid != matching->uid &&
                                              rule->uid != matching->effective_uid))
        return 0;
    matching->has_cgroup_rules |= rule->kind == RULE_CGROUP;
    __u64 difference = 0;
    for (int i = 0; i < RULE_WORDS; i++)
        difference |= (matching->name[i] ^ rule->text[i]) & rule->mask[i];
    if (!difference && (rule->kind == RULE_ANY || rule->kind == matching->kind))
        matching->lanes |= rule->lanes;
    return 0;
}

static __always_inline void try_name(struct matching *matching, const char *name) {
    bpf_probe_read_kernel_str(matching->name, sizeof(matching->name), name);
    bpf_loop(settings.rule_count, try_rule, matching, 0);
}

static long try_cgroup(__u32 depth, struct matching *matching) {
    struct cgroup *cgroup = matching->cgroup;
    if (!cgroup)
        return 1;
    try_name(matching, BPF_CORE_READ(cgroup, kn, name));
    matching->cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    return 0;
}

/* Global, so that it is verified once. It may not take a pointer to a task, so that is a number. */
__attribute__((noinline)) int match_rules(__u64 address, __u32 wanted) {
    struct task_struct *task = (struct task_struct *)address;
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    struct matching matching = {
        .cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp),
        .uid = BPF_CORE_READ(task, real_cred, uid.val),
        .effective_uid = BPF_CORE_READ(task, real_cred, euid.val),
        .kind = RULE_COMM,
        .wanted = wanted,
    };
    try_name(&matching, task->comm);
    try_name(&matching, leader->comm);
    matching.kind = RULE_CGROUP;
    if (matching.has_cgroup_rules)
        bpf_loop(MAX_CGROUP_DEPTH, try_cgroup, &matching, 0);
    return (int)(matching.lanes & wanted);
}

static __always_inline lane_mask selected_lanes(struct task_struct *task, lane_mask wanted) {
    __u64 address = 0;
    if (!(wanted & settings.selecting))
        return 0;
    bpf_probe_read_kernel(&address, sizeof(address), &task);
    return (lane_mask)match_rules(address, wanted);
}

static __always_inline lane_mask member_lanes(struct task_struct *task, lane_mask wanted) {
    return task->pid ? (listed_lanes(task) & wanted) | selected_lanes(task, wanted) : 0;
}

/* Spares a context switch the rules, for as long as nothing that they look at changes. */
struct selection {
    __u64 traits;
    lane_mask lanes;
};

static __always_inline __u64 mix_name(__u64 hash, struct task_struct *task) {
    const __u64 *words = (const __u64 *)task->comm;
    return mix(mix(hash, words[0]), words[1]);
}

static __always_inline lane_mask watched_lanes(void) {
    return settings.wall | settings.counting;
}

static __always_inline lane_mask scheduled_lanes(struct task_struct *task,
                                                 struct selection *selection) {
    lane_mask lanes = listed_lanes(task) & watched_lanes();
    if (!(settings.selecting & watched_lanes()))
        return lanes;
    const struct cred *credentials = task->real_cred;
    __u64 traits = mix(mix(settings.rules_serial, cgroup_of(task) << 32),
                       (__u64)credentials->uid.val << 32 | credentials->euid.val);
    traits = mix_name(mix_name(traits, task), task->group_leader);
    if (selection->traits != traits)
        *selection = (struct selection){traits, selected_lanes(task, watched_lanes())};
    return lanes | selection->lanes;
}

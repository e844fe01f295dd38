/* Finds who first touches the pages of a process, for --memory. docs/memory.md gives the design.
 *
 * The event of a minor fault comes after the kernel has handled it, and does not say what that
 * took. So another program notes each allocation of a new anonymous page, with its size. A fault
 * without one has mapped a file, copied a page after a fork, or changed a page's protection, and
 * has not made the process larger. */
#pragma once

#include "kernel/chosen_pages.h"
#include "restricted.h"
#include "stacks.h"

/* These have had their values since before Linux 6.1. Small pages are allocated zeroed, and only
 * transparent huge pages refuse the reserves. */
#define GFP_MOVABLE 0x8
#define GFP_ZERO 0x100
#define GFP_NOMEMALLOC 0x80000

#define ALLOCATION_SLOTS 1024
#define HUGE_PAGE_BYTES (2 * 1024 * 1024)

#ifdef __TARGET_ARCH_x86
#define MREMAP_NUMBER 25
#define PT_REGS_CALL 15
#define PT_REGS_ARGUMENT(n) (14 - (n))
#else
#define MREMAP_NUMBER 216
#define PT_REGS_CALL 8
#define PT_REGS_ARGUMENT(n) (n)
#endif

/* By thread, since one can change its CPU while a huge page is cleared. Each fills a cache line. */
struct allocation {
    __u64 faults; /* that the thread had taken before */
    __u32 tid, order;
    __u64 padding[6];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, ALLOCATION_SLOTS);
    __type(key, __u32);
    __type(value, struct allocation);
} allocations SEC(".maps");

static __always_inline struct allocation *allocation_of(struct task_struct *task) {
    __u32 slot = (__u32)task->pid % ALLOCATION_SLOTS;
    return bpf_map_lookup_elem(&allocations, &slot);
}

SEC("tp_btf/mm_page_alloc")
int on_page_alloc(__u64 *context) {
    __u32 order = (__u32)context[1], flags = (__u32)context[2];
    if (!(flags & GFP_MOVABLE) || !(flags & (order ? GFP_NOMEMALLOC : GFP_ZERO)))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct allocation *allocation = allocation_of(task);
    if (allocation) {
        allocation->faults = task->min_flt;
        allocation->tid = (__u32)task->pid;
        allocation->order = order;
    }
    return 0;
}

/* The lanes that are to hear of the running task's memory now. */
static __always_inline lane_mask memory_lanes(struct task_struct *task, __u64 now_ns) {
    lane_mask lanes = member_lanes(task, settings.outputs[OUTPUT_FAULTS].lanes);
    return lanes && may_write(this_cpu(), lanes, now_ns) ? lanes : 0;
}

SEC("perf_event")
int on_fault(struct bpf_perf_event_data *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct allocation *allocation = allocation_of(task);
    if (!allocation || allocation->tid != (__u32)task->pid ||
        allocation->faults + 1 != task->min_flt)
        return 0;
    __u32 order = allocation->order;
    __u64 first = context->address >> page_shift >> order << order, pages = 1ULL << order;
    if (pages < PAGES_PER_GROUP && chosen_page(first / PAGES_PER_GROUP) - first >= pages)
        return 0;

    __u64 now_ns = bpf_ktime_get_ns();
    lane_mask lanes = memory_lanes(task, now_ns);
    struct scratch *scratch = scratch_for(SCRATCH_SAMPLE);
    if (!lanes || !scratch)
        return 0;
    fill_head(&scratch->record.head, BPF_RECORD_FAULT, task, now_ns);
    scratch->record.head.memory.address = first << page_shift;
    scratch->record.head.memory.size_bytes = pages << page_shift;
    scratch->kernel_bytes = 0;
    send_with_stack(context, scratch, OUTPUT_FAULTS,
                    limits_for(lanes, settings.outputs[OUTPUT_FAULTS].stack));
    /* Less than for a wait, since the process has paid for a whole group of pages. */
    charge_stack(this_cpu(), lanes, (scratch->next - scratch->start) / 8);
    return 0;
}

/* Nothing announces that mremap moves pages, and a program on system calls would slow them all. But
 * it looks for a place first, and that has a tracepoint, in which the call's arguments can be read.
 */
SEC("tp_btf/vm_unmapped_area")
int on_placement(__u64 *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 *saved = (const __u64 *)bpf_task_pt_regs(task);
    __u64 target = context[0], call = 0, old_bytes = 0, new_bytes = 0;
    bpf_probe_read_kernel(&call, sizeof(call), saved + PT_REGS_CALL);
    if (call != MREMAP_NUMBER || (__s64)target < 0)
        return 0;
    struct record_head head = {};
    fill_head(&head, BPF_RECORD_MOVE, task, bpf_ktime_get_ns());
    lane_mask lanes = memory_lanes(task, head.time_ns);
    if (!lanes)
        return 0;
    bpf_probe_read_kernel(&head.memory.address, sizeof(__u64), saved + PT_REGS_ARGUMENT(0));
    bpf_probe_read_kernel(&old_bytes, sizeof(__u64), saved + PT_REGS_ARGUMENT(1));
    bpf_probe_read_kernel(&new_bytes, sizeof(__u64), saved + PT_REGS_ARGUMENT(2));
    /* The kernel has asked for room to align the place for huge pages. */
    if (((struct vm_unmapped_area_info *)context[1])->length >= new_bytes + HUGE_PAGE_BYTES)
        target = (target + HUGE_PAGE_BYTES) & -(__u64)HUGE_PAGE_BYTES;
    head.memory.size_bytes = MIN(old_bytes, new_bytes);
    head.memory.target = target;
    send(context, OUTPUT_FAULTS, &head, sizeof(head));
    /* A group that moves costs the daemon about as much as a byte of a stack is charged. */
    charge_stack(this_cpu(), lanes, (head.memory.size_bytes >> page_shift) / PAGES_PER_GROUP);
    return 0;
}

/* Finds who first touches the pages of a process, for --memory. docs/memory.md gives the design.
 *
 * A fault has an address, but does not say what handling it takes. An allocation of a new anonymous
 * page has a size, but no address. So whichever comes first leaves a note for the other. A fault
 * without such an allocation maps a file, copies a page after a fork, or changes a page's
 * protection, and does not make the process larger.
 *
 * x86 has tracepoints where a fault begins. Elsewhere there is only a perf event where it ends,
 * which costs more. */
#pragma once

#include "kernel/chosen_pages.h"
#include "restricted.h"
#include "stacks.h"

/* These have had their values since before Linux 6.1. Small pages are allocated zeroed, and only
 * transparent huge pages refuse the reserves. */
#define GFP_MOVABLE 0x8
#define GFP_ZERO 0x100
#define GFP_NORETRY 0x10000
#define GFP_NOMEMALLOC 0x80000
#define GFP_THISNODE 0x200000

#define FAULT_NOTES 1024
#define HUGE_PAGE_BYTES (1ULL << (2 * page_shift - 3))

#ifdef __TARGET_ARCH_x86
#define MREMAP_NUMBER 25
#define PT_REGS_CALL 15
#define PT_REGS_ARGUMENT(n) (14 - (n))
#else
#define MREMAP_NUMBER 216
#define PT_REGS_CALL 8
#define PT_REGS_ARGUMENT(n) (n)
#endif

/* By thread, since one can change its CPU during a fault. Each fills a cache line. */
struct fault_note {
    __u64 faults; /* that the thread had taken before */
    __u64 address;
    __u32 tid, order;
    __u64 padding[5];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, FAULT_NOTES);
    __type(key, __u32);
    __type(value, struct fault_note);
} fault_notes SEC(".maps");

static __always_inline struct fault_note *fault_note_of(struct task_struct *task) {
    __u32 slot = (__u32)task->pid % FAULT_NOTES;
    return bpf_map_lookup_elem(&fault_notes, &slot);
}

static __always_inline void leave_note(struct task_struct *task, __u64 address, __u32 order) {
    struct fault_note *note = fault_note_of(task);
    if (!note)
        return;
    note->faults = task->min_flt + task->maj_flt;
    note->address = address;
    note->tid = (__u32)task->pid;
    note->order = order;
}

/* That of the thread's latest fault, which has been counted if it has ended. */
static __always_inline const struct fault_note *find_note(struct task_struct *task,
                                                          bool has_ended) {
    const struct fault_note *note = fault_note_of(task);
    bool is_own = note && note->tid == (__u32)task->pid;
    return is_own && note->faults + has_ended == task->min_flt + task->maj_flt ? note : NULL;
}

/* The lanes that are to hear of the running task's memory now. */
static __always_inline lane_mask memory_lanes(struct task_struct *task, __u64 now_ns) {
    lane_mask lanes = member_lanes(task, settings.outputs[OUTPUT_FAULTS].lanes);
    return lanes && may_write(this_cpu(), lanes, now_ns) ? lanes : 0;
}

static __always_inline void send_if_chosen(void *context, struct task_struct *task, __u64 address,
                                           __u32 order) {
    __u64 first = address >> page_shift >> order << order, pages = 1ULL << order;
    if (pages < PAGES_PER_GROUP && chosen_page(first / PAGES_PER_GROUP) - first >= pages)
        return;

    __u64 now_ns = bpf_ktime_get_ns();
    lane_mask lanes = memory_lanes(task, now_ns);
    struct scratch *scratch = scratch_for(SCRATCH_FAULT);
    if (!lanes || !scratch)
        return;
    fill_head(&scratch->record.head, BPF_RECORD_FAULT, task, now_ns);
    scratch->record.head.memory.address = first << page_shift;
    scratch->record.head.memory.size_bytes = pages << page_shift;
    scratch->kernel_bytes = 0;
    send_with_stack(context, scratch, OUTPUT_FAULTS,
                    limits_for(lanes, settings.outputs[OUTPUT_FAULTS].stack));
    /* Less than for a wait, since the process has paid for a whole group of pages. */
    charge_stack(this_cpu(), lanes, (scratch->next - scratch->start) / 8);
}

SEC("tp_btf/mm_page_alloc")
int on_page_alloc(__u64 *context) {
    __u32 order = (__u32)context[1], flags = (__u32)context[2];
    if (!context[0] || !(flags & GFP_MOVABLE) || !(flags & (order ? GFP_NOMEMALLOC : GFP_ZERO)))
        return 0;
    /* NUMA balancing moves a huge page. A new one that wants this node does not retry. */
    if (order && (flags & (GFP_THISNODE | GFP_NORETRY)) == GFP_THISNODE)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
#if FAULTS_HAVE_TRACEPOINTS
    const struct fault_note *note = find_note(task, false);
    if (note)
        send_if_chosen(context, task, note->address, order);
#else
    leave_note(task, 0, order);
#endif
    return 0;
}

#if FAULTS_HAVE_TRACEPOINTS
SEC("tp_btf/page_fault_user")
int on_user_fault(__u64 *context) {
    leave_note(bpf_get_current_task_btf(), context[0], 0);
    return 0;
}

/* One that may not be handled, as when a stack is copied, can come in the midst of another. */
SEC("tp_btf/page_fault_kernel")
int on_kernel_fault(__u64 *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    if (!task->pagefault_disabled)
        leave_note(task, context[0], 0);
    return 0;
}
#else
SEC("perf_event")
int on_fault(struct bpf_perf_event_data *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct fault_note *note = find_note(task, true);
    if (note)
        send_if_chosen(context, task, context->address, note->order);
    return 0;
}
#endif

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

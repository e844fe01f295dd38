/* The programs that serve membership, counts and wall time together. The others are in the headers
 * of their subjects. All are one object, since loading one means reading the kernel's BTF. */
#include "counts.h"
#include "faults.h"
#include "samples.h"
#include "waits.h"

/* The kernel lends the functions that read memory only to programs that may be used under the GPL.
 */
char program_license[] SEC("license") = "Dual MIT/GPL";

#define READ_ATTEMPTS 4

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *context) {
    struct task_struct *child = (struct task_struct *)context[1];
    lane_mask lanes = inherit_lanes((struct task_struct *)context[0], child);
    if (lanes | settings.selecting)
        inherit_probe((struct task_struct *)context[0], child);
    free_slot(child, child->pid);
    struct thread *thread =
        (lanes | settings.selecting) & watched_lanes() ? thread_new(child) : NULL;
    if (thread && scheduled_lanes(child, &thread->selection) & settings.wall) {
        __u64 now_ns = bpf_ktime_get_ns();
        add_unseen_waits(child, thread, now_ns);
        begin_wait(this_cpu(), child, thread, false, now_ns);
    }
    return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *context) {
    struct task_struct *previous = (struct task_struct *)context[1];
    struct task_struct *next = (struct task_struct *)context[2];
    struct cpu *cpu = may_be_watched(previous) || may_be_watched(next) ? this_cpu() : NULL;
    if (!cpu)
        return 0;

    struct thread *leaving = watched_thread_of(previous), *coming = watched_thread_of(next);
    lane_mask lanes = leaving ? scheduled_lanes(previous, &leaving->selection) : 0;
    lane_mask next_lanes = coming ? scheduled_lanes(next, &coming->selection) : 0;
    struct turn turn = {.time_ns = lanes | next_lanes ? bpf_ktime_get_ns() : 0,
                        .next_tid = next->pid,
                        .next_lanes = next_lanes};
    if (leaving)
        count_task(cpu, previous, leaving, lanes, &turn);
    count_events(&turn);
    if (leaving && lanes & settings.wall)
        leave_cpu(context, cpu, previous, leaving, lanes & settings.wall, (__u8)context[0],
                  turn.time_ns);
    if (previous->__state & TASK_DEAD)
        free_slot(previous, previous->pid);
    if (coming && next_lanes & settings.wall)
        take_cpu(context, cpu, next, coming, next_lanes & settings.wall, turn.time_ns);
    return 0;
}

/* Reads a thread that may be changing state on another CPU. A wait that it finds is kept whatever
 * its length, since the daemon will store its beginning. */
static __always_inline void read_times(struct thread *thread, struct wait_times *ret) {
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        __u32 sequence = READ_ONCE(thread->sequence);
        if (!thread->times.edges_ns[EDGE_RESUMED])
            thread->threshold_ns = thread->times.period_ns = 0;
        bpf_probe_read_kernel(ret, sizeof(*ret), &thread->times);
        if (sequence % 2 == 0 && sequence == READ_ONCE(thread->sequence))
            return;
    }
    ret->born_ns = 0;
}

/* So that its time so far goes by its old name. */
SEC("tp_btf/task_rename")
int on_rename(__u64 *context) {
    struct task_struct *task = (struct task_struct *)context[0];
    struct thread *thread = watched_thread_of(task);
    lane_mask lanes = thread ? scheduled_lanes(task, &thread->selection) & settings.wall : 0;
    if (!thread || !lanes || !may_write(this_cpu(), lanes, bpf_ktime_get_ns()))
        return 0;
    struct record_head head = {};
    read_times(thread, &head.times);
    fill_head(&head, BPF_RECORD_TIMES, task, bpf_ktime_get_ns());
    send(context, OUTPUT_SCHEDULER, &head, sizeof(head));
    return 0;
}

/* Makes the times agree with the task, if they are new or have missed a switch. One that is being
 * switched meanwhile only seems to have, and is left to the program that does so. */
static __always_inline void catch_up(struct task_struct *task, struct thread *thread) {
    __u64 now_ns = bpf_ktime_get_ns();
    __u32 sequence = READ_ONCE(thread->sequence);
    COMPILER_BARRIER();
    __u64 missed = switches_of(task) - thread->times.switches;
    __u64 resumed_ns = thread->times.edges_ns[EDGE_RESUMED];
    COMPILER_BARRIER();
    bool runs = is_on_cpu(task);
    /* It was first seen as it left its CPU, after the tracepoint. */
    bool has_left = resumed_ns && resumed_ns + LONG_PHASE_NS < now_ns && !runs;
    COMPILER_BARRIER();
    if (sequence % 2 || sequence != READ_ONCE(thread->sequence))
        return;
    if (!thread->is_followed || missed > runs || has_left) {
        add_unseen_waits(task, thread, now_ns);
        begin_wait(this_cpu(), task, thread, !runs && !is_awake(task), now_ns);
        if (runs)
            thread->times.edges_ns[EDGE_RESUMED] = now_ns;
    } else if (is_waiting(task, thread) && task->se.sum_exec_runtime > thread->left_clock_ns) {
        end_unseen_wait(task, thread, now_ns);
    }
}

/* A program may come to match a selector here, and may well end before it ever waits. */
SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *context) {
    struct task_struct *task = (struct task_struct *)context[0];
    bpf_task_storage_delete(&probes, task);
    thread_move(task, (__u32)context[1]);
    struct thread *thread = watched_thread_of(task);
    if (!thread)
        return 0;
    lane_mask lanes = scheduled_lanes(task, &thread->selection);
    begin_counting(task->pid, lanes);
    if (lanes & settings.wall) {
        catch_up(task, thread);
        send_times(context, BPF_RECORD_TIMES, task, thread, bpf_ktime_get_ns());
    }
    return 0;
}

/* Gives a state to the threads that lack one, takes it from those that are no longer watched, and
 * lists the times of those whose wall time is recorded. */
SEC("iter/task")
int list_threads(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    if (!task)
        return 0;
    struct thread *thread = thread_of(task);
    if (!may_be_watched(task)) {
        if (thread)
            thread_free(task);
        return 0;
    }
    if (task->__state & TASK_DEAD)
        return 0;
    if (!thread && (thread = thread_new(task)))
        read_task_counters(task, thread->counted);
    if (!thread)
        return 0;

    bool is_member = scheduled_lanes(task, &thread->selection) & settings.wall;
    if (!is_member && !thread->is_followed)
        return 0;
    struct record_head head = {};
    if (is_member) {
        catch_up(task, thread);
        read_times(thread, &head.times);
    }
    fill_head(&head, BPF_RECORD_TIMES, task, bpf_ktime_get_ns());
    head.is_member = is_member;
    /* If there is no room, it is called again. */
    if (bpf_seq_write(context->meta->seq, &head, sizeof(head)) == 0 && !is_member)
        thread->is_followed = false;
    return 0;
}

/* For one thread. Its record is followed by the kernel's call chain, and any probe. An iterator can
 * be preempted, so it cannot use a CPU's scratch space, and the chain is as long as fits on its
 * stack. */
SEC("iter/task")
int read_sleeper(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    if (!task)
        return 0;
    union {
        struct sleeper sleeper;
        __u64 chain[SLEEPER_CHAIN_FRAMES];
    } out = {};
    struct sleeper *sleeper = &out.sleeper;
    sleeper->switches = switches_of(task);
    sleeper->is_on_cpu = is_on_cpu(task);
    if (read_registers(task, sleeper->registers)) {
        sleeper->stack_end = thread_stack_end(task, sleeper->registers[PT_REGS_SP]);
        sleeper->thread_pointer = task->THREAD_POINTER;
        sleeper->title_address = task->mm->arg_start;
        sleeper->title_bytes = title_bytes(task->mm);
        sleeper->argument_bytes = argument_bytes(task->mm);
    }
    bpf_seq_write(context->meta->seq, sleeper, sizeof(*sleeper));
    bpf_get_task_stack(task, out.chain, sizeof(out.chain), 0);
    bpf_seq_write(context->meta->seq, out.chain, sizeof(out.chain));
    struct probe *probe = probe_of(task);
    if (probe)
        bpf_seq_write(context->meta->seq, probe, sizeof(*probe));
    return 0;
}

/* Wall time: sums each member's waits, and keeps some of them with their stacks and wakers.
 *
 * Whether a wait is worth its stack is known only when it ends. The stack is still the same then,
 * but the scheduler's tracepoint runs before the thread's memory is mapped. So it has the CPU
 * interrupt itself. That is delivered as soon as the scheduler allows interrupts again, which is in
 * the thread, and before it can return to its own code. */
#pragma once

#include "restricted.h"
#include "stacks.h"

/* A CPU keeps about one short wait in this time. */
#define SHORT_WAIT_INTERVAL_NS 4000000
#define PERIOD_STEPS 32
#define PERIOD_STEPS_TO_HALVE 22
#define LEAST_PERIOD_NS 1024

/* No more than this passes between a wake-up and the switch that it was too late to prevent. */
#define EARLY_WAKING_NS 100000

enum {
    EDGE_LEFT,
    EDGE_WOKEN,
    EDGE_RESUMED
};

/* A wait is kept with a chance in proportion to its length, up to the period. That grows with each
 * short wait that is kept, and shrinks with time, so it settles where the budget is just spent. */
static __always_inline void choose_threshold(struct cpu *cpu, struct thread *thread, __u64 now_ns) {
    if (!cpu)
        return;
    if (now_ns >= cpu->adjusted_ns + SHORT_WAIT_INTERVAL_NS) {
        __u64 steps = (now_ns - cpu->adjusted_ns) / SHORT_WAIT_INTERVAL_NS;
        __u64 period_ns = cpu->period_ns;
        period_ns >>= MIN(steps / PERIOD_STEPS_TO_HALVE, 32);
        period_ns -= period_ns * (steps % PERIOD_STEPS_TO_HALVE) / (PERIOD_STEPS + 1);
        cpu->period_ns = (__u32)MAX(period_ns, LEAST_PERIOD_NS);
        cpu->adjusted_ns += steps * SHORT_WAIT_INTERVAL_NS;
    }
    thread->times.period_ns = cpu->period_ns;
    thread->threshold_ns = (__u32)((mix(now_ns, now_ns >> 7) >> 32) * cpu->period_ns >> 32);
}

static __always_inline void send_wall_stack(void *context, struct scratch *scratch,
                                            lane_mask lanes) {
    struct stack_limits most = {};
    for (int lane = 0; lane < LANES; lane++) {
        __u32 wanted = -(__u32)(lanes >> lane & 1);
        most.bounded_bytes |= settings.wall_stacks[lane].bounded_bytes & wanted;
        most.unbounded_bytes |= settings.wall_stacks[lane].unbounded_bytes & wanted;
    }
    scratch->start = scratch->next = 0;
    send_with_stack(context, scratch, OUTPUT_SCHEDULER, limits_for(lanes, most));
    charge_stack(this_cpu(), lanes, scratch->next - scratch->start);
}

static __always_inline bool has_bandwidth_control(void) {
    return bpf_core_field_exists(struct cfs_rq, throttled_clock_pelt_time) &&
           bpf_core_field_exists(struct sched_entity, cfs_rq);
}

/* Newer kernels throttle a task; older ones its cgroup's run queue, with all who are in it. */
static __always_inline void begin_runnable(struct task_struct *task, struct thread *thread,
                                           __u64 now_ns) {
    if (bpf_core_field_exists(task->throttled)) {
        thread->times.has_cause[PHASE_RUNNABLE] = task->throttled;
    } else if (has_bandwidth_control()) {
        struct cfs_rq *queue = task->se.cfs_rq;
        thread->times.has_cause[PHASE_RUNNABLE] = queue->throttle_count > 0;
        thread->queue = (__u64)queue;
        thread->throttled_ns = queue->throttled_clock_pelt_time;
    }
    thread->times.edges_ns[EDGE_WOKEN] = now_ns;
}

/* Returns whether the wait is kept. */
static __always_inline bool end_wait(struct task_struct *task, struct thread *thread,
                                     __u64 now_ns) {
    struct wait_times *times = &thread->times;
    __u64 left_ns = times->edges_ns[EDGE_LEFT], woken_ns = READ_ONCE(times->edges_ns[EDGE_WOKEN]);
    now_ns = MAX(now_ns, woken_ns ?: left_ns); /* another CPU may have read the clock later */
    if (!woken_ns) {
        bool was_early = thread->early_waking_ns + EARLY_WAKING_NS > left_ns;
        times->is_kept[PHASE_BLOCKED] = !was_early && now_ns - left_ns > thread->threshold_ns;
        times->edges_ns[EDGE_WOKEN] = was_early ? left_ns : now_ns;
    } else if (!bpf_core_field_exists(task->throttled) && has_bandwidth_control()) {
        struct cfs_rq *queue = task->se.cfs_rq;
        __u64 throttled_ns = queue->throttled_clock_pelt_time - thread->throttled_ns;
        if (thread->queue == (__u64)queue && 2 * throttled_ns > now_ns - woken_ns)
            times->has_cause[PHASE_RUNNABLE] = true;
    }
    times->is_kept[PHASE_RUNNABLE] = now_ns - left_ns >= thread->threshold_ns;
    COMPILER_BARRIER();
    times->edges_ns[EDGE_RESUMED] = now_ns;
    return times->is_kept[PHASE_RUNNABLE];
}

/* For a thread that has run although its switch was not seen. Its clock tells for how long. */
static __always_inline bool end_unseen_wait(struct task_struct *task, struct thread *thread,
                                            __u64 now_ns) {
    __u64 ran_ns = task->se.sum_exec_runtime - thread->left_clock_ns;
    return end_wait(task, thread, now_ns - MIN(ran_ns, now_ns));
}

static __always_inline void add_to_totals(struct wait_times *times) {
    for (int phase = 0; phase < PHASES; phase++)
        times->totals_ns[phase][times->has_cause[phase] & 1] +=
            times->edges_ns[phase + 1] - times->edges_ns[phase];
    times->kept += times->is_kept[PHASE_RUNNABLE];
}

/* The latest wait is one whose end and successors went unseen, or the thread has had none. */
static __always_inline void add_unseen_waits(struct task_struct *task, struct thread *thread,
                                             __u64 now_ns) {
    struct wait_times *times = &thread->times;
    __u64 ran_ns = task->se.sum_exec_runtime - thread->left_clock_ns;
    __u64 passed_ns = now_ns - MIN(times->edges_ns[EDGE_LEFT], now_ns);
    if (!thread->is_followed) {
        *times = (struct wait_times){.born_ns = now_ns};
        thread->is_followed = true;
        return;
    }
    times->totals_ns[PHASE_BLOCKED][0] += passed_ns - MIN(ran_ns, passed_ns);
    times->kept += 2;
}

static __always_inline void begin_wait(struct cpu *cpu, struct task_struct *task,
                                       struct thread *thread, bool is_blocked, __u64 now_ns) {
    struct wait_times *times = &thread->times;
    times->switches = switches_of(task);
    times->edges_ns[EDGE_LEFT] = now_ns;
    times->edges_ns[EDGE_WOKEN] = times->edges_ns[EDGE_RESUMED] = 0;
    times->is_kept[PHASE_BLOCKED] = times->is_kept[PHASE_RUNNABLE] = false;
    times->has_cause[PHASE_BLOCKED] = is_blocked && waits_for_disk(task);
    times->has_cause[PHASE_RUNNABLE] = false;
    thread->left_clock_ns = task->se.sum_exec_runtime;
    choose_threshold(cpu, thread, now_ns);
    if (!is_blocked)
        begin_runnable(task, thread, now_ns);
}

static __always_inline void send_times(void *context, enum bpf_record_kind kind,
                                       struct task_struct *task, const struct thread *thread,
                                       __u64 now_ns) {
    struct record_head head = {};
    fill_head(&head, kind, task, now_ns);
    head.times = thread->times;
    send(context, OUTPUT_SCHEDULER, &head, sizeof(head));
}

static __always_inline void leave_cpu(void *context, struct cpu *cpu, struct task_struct *task,
                                      struct thread *thread, lane_mask lanes, bool is_preempted,
                                      __u64 now_ns) {
    bool is_next = thread->is_followed && thread->times.switches + 1 == switches_of(task);
    if (is_next && !thread->times.edges_ns[EDGE_RESUMED] && end_unseen_wait(task, thread, now_ns) &&
        may_write(cpu, lanes, now_ns))
        send_times(context, BPF_RECORD_TIMES, task, thread, now_ns);
    thread->sequence++;
    COMPILER_BARRIER();
    if (is_next)
        add_to_totals(&thread->times);
    else
        add_unseen_waits(task, thread, now_ns);
    begin_wait(cpu, task, thread, !is_preempted && !is_awake(task), now_ns);
    COMPILER_BARRIER();
    thread->sequence++;
    if (task->__state & TASK_DEAD)
        send_times(context, BPF_RECORD_EXIT, task, thread, now_ns);
}

static __always_inline bool is_waiting(struct task_struct *task, const struct thread *thread) {
    return thread->is_followed && thread->times.switches == switches_of(task) &&
           !thread->times.edges_ns[EDGE_RESUMED];
}

/* A wait that is kept and not written is missed by the daemon as one that a full ring has lost. */
static __always_inline void take_cpu(void *context, struct cpu *cpu, struct task_struct *task,
                                     struct thread *thread, lane_mask lanes, __u64 now_ns) {
    if (!is_waiting(task, thread) || !end_wait(task, thread, now_ns))
        return;
    if (now_ns - thread->times.edges_ns[EDGE_LEFT] < LONG_PHASE_NS)
        cpu->period_ns = MIN(cpu->period_ns + cpu->period_ns / PERIOD_STEPS, LONG_PHASE_NS);
    struct scratch *scratch = scratch_for(SCRATCH_WAIT);
    if (!scratch || !may_write(cpu, lanes, now_ns))
        return;
    fill_head(&scratch->record.head, BPF_RECORD_TIMES, task, now_ns);
    scratch->record.head.times = thread->times;
    scratch->kernel_bytes =
        chain_bytes(bpf_get_task_stack(task, scratch->kernel_chain, CHAIN_BYTES, 0));
    cpu->resumed_tid = task->pid;
    __u32 nothing = 0;
    send(context, OUTPUT_INTERRUPT, &nothing, sizeof(nothing));
}

#ifdef __TARGET_ARCH_x86
SEC("raw_tp/irq_work_entry")
#else
SEC("raw_tp/ipi_entry")
#endif
int on_interrupt(void *context) {
    struct cpu *cpu = this_cpu();
    if (!cpu || !cpu->resumed_tid)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct scratch *scratch = scratch_for(SCRATCH_WAIT);
    __s32 tid = cpu->resumed_tid;
    cpu->resumed_tid = 0;
    if (!scratch)
        return 0;
    struct record_head *head = &scratch->record.head;
    if (tid == task->pid && head->times.switches == switches_of(task))
        send_wall_stack(context, scratch, member_lanes(task, settings.wall));
    else
        send(context, OUTPUT_SCHEDULER, head, sizeof(*head));
    return 0;
}

/* Wakers */

struct classifying {
    const struct scratch *scratch;
    __u64 causes; /* a bit for each kind of the innermost frame that has any */
    __u32 in_softirq, in_interrupt;
};

static long classify_frame(__u32 index, struct classifying *state) {
    __u64 frame = index, kinds = 0;
    OPAQUE(frame);
    if (frame >= CHAIN_FRAMES)
        return 1;
    __u64 address = state->scratch->kernel_chain[frame];
    /* Without branches, which the verifier would have to try in every combination. */
    for (int i = 0; i < MAX_CODE_RANGES; i++) {
        const struct kernel_range *range = &settings.ranges[i];
        __u64 signs = ~(address - range->start) & (address - range->end);
        OPAQUE(signs);
        kinds |= signs >> 63 << range->kind % 8;
    }
    state->in_interrupt |= kinds & 1 << CODE_INTERRUPT;
    state->in_softirq |= kinds & 1 << CODE_SOFTIRQ;
    /* Nor may it branch on its own state; see "Linux 6.1" in docs/bpf.md. */
    __s64 has_none = (__s64)state->causes - 1;
    OPAQUE(has_none);
    state->causes |=
        kinds & has_none >> 63 & (1 << CODE_TIMER | 1 << CODE_DISK | 1 << CODE_NETWORK);
    return state->in_interrupt != 0;
}

/* An interrupt runs as whichever task it meets, which has nothing to do with the wake-up. But a
 * softirq that a program raises itself, as by sending to a local socket, is that program's work. */
static __always_inline enum code_kind classify_waker(struct task_struct *task,
                                                     const struct scratch *scratch) {
    struct classifying state = {scratch};
    if (!settings.range_count || !scratch->kernel_bytes)
        return CODE_UNKNOWN;
    bpf_loop(scratch->kernel_bytes / sizeof(__u64), classify_frame, &state, 0);
    enum code_kind cause = state.causes & 1 << CODE_TIMER     ? CODE_TIMER
                           : state.causes & 1 << CODE_DISK    ? CODE_DISK
                           : state.causes & 1 << CODE_NETWORK ? CODE_NETWORK
                                                              : CODE_TASK;
    bool is_own = !(task->flags & PF_KTHREAD) && (!cause || cause == CODE_NETWORK);
    if (state.in_interrupt || !task->pid || (state.in_softirq && !is_own))
        return cause ?: CODE_INTERRUPT;
    return CODE_TASK;
}

/* Of a waker that shares no session with the thread, only its name and id leave the kernel. */
static __always_inline void send_waker(void *context, struct task_struct *woken,
                                       const struct thread *thread, lane_mask lanes, __u64 now_ns) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct scratch *scratch = scratch_for(SCRATCH_WAKER);
    if (!scratch)
        return;
    struct record_head *head = &scratch->record.head;
    scratch->kernel_bytes =
        chain_bytes(bpf_get_stack(context, scratch->kernel_chain, CHAIN_BYTES, 0));
    enum code_kind kind = classify_waker(task, scratch);
    *head = (struct record_head){BPF_RECORD_WAKER, .time_ns = now_ns};
    head->waker.switches = thread->times.switches;
    head->waker.woken_tid = woken->pid;
    head->waker.code_kind = kind;
    lanes = kind == CODE_TASK ? member_lanes(task, lanes) : 0;
    if (lanes) {
        fill_head(head, BPF_RECORD_WAKER, task, now_ns);
        bpf_get_current_comm(head->waker.comm, sizeof(head->waker.comm));
        send_wall_stack(context, scratch, lanes);
        return;
    }
    if (kind == CODE_TASK) {
        head->pid = task->tgid;
        bpf_get_current_comm(head->waker.comm, sizeof(head->waker.comm));
    }
    send(context, OUTPUT_SCHEDULER, head, sizeof(*head));
}

SEC("tp_btf/sched_waking")
int on_waking(__u64 *context) {
    struct task_struct *task = (struct task_struct *)context[0];
    struct thread *thread =
        (listed_lanes(task) | settings.selecting) & settings.wall ? thread_of(task) : NULL;
    if (!thread || !thread->is_followed)
        return 0;
    struct wait_times *times = &thread->times;
    __u64 now_ns = bpf_ktime_get_ns(), left_ns = times->edges_ns[EDGE_LEFT];
    if (!is_waiting(task, thread) || times->edges_ns[EDGE_WOKEN] || now_ns < left_ns) {
        thread->early_waking_ns = now_ns;
        return 0;
    }
    times->is_kept[PHASE_BLOCKED] = now_ns - left_ns >= thread->threshold_ns;
    COMPILER_BARRIER();
    begin_runnable(task, thread, now_ns);
    lane_mask lanes = times->is_kept[PHASE_BLOCKED] ? member_lanes(task, settings.wall) : 0;
    if (lanes && may_write(this_cpu(), lanes, now_ns))
        send_waker(context, task, thread, lanes, now_ns);
    return 0;
}

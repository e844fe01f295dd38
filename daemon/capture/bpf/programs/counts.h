/* Sums each member's counts by CPU, in a map that the daemon empties at the end of an interval.
 *
 * The usual software events are the task's own counters, which need no perf event and miss nothing.
 * Any other is a per-CPU perf event, read as a member comes and as it goes. */
#pragma once

#include "threads.h"

struct count_map {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, struct count_key);
    __type(value, struct count_cell);
} even_counts SEC(".maps"), odd_counts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __type(key, __u32);
    __type(value, __u32);
} counters SEC(".maps");

static const struct count_cell empty_cell;

/* A thread's turn on this CPU, or as much of it as has passed. */
struct turn {
    struct count_key key; /* with no lanes if the thread is in no session that counts */
    __u64 time_ns, cgroup, length_ns;
    __u32 epoch;
    __s32 next_tid; /* whose turn follows, */
    __u32 next_lanes;
};

static __always_inline struct count_cell *cell_in(void *map, const struct count_key *key) {
    struct count_cell *cell = bpf_map_lookup_elem(map, key);
    if (cell)
        return cell;
    bpf_map_update_elem(map, key, &empty_cell, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, key);
}

static __always_inline void lose_turn(const struct turn *turn, __u32 bank) {
    struct cpu *cpu = this_cpu();
    if (!cpu)
        return;
    cpu->unattributed_ns += turn->length_ns;
    cpu->unattributed_lanes |= turn->key.lanes & settings.banks[bank % MAX_BANKS].lanes;
}

/* Only this CPU adds to its cells. */
static __always_inline struct bank_counts *sum_of(struct turn *turn, __u32 bank) {
    turn->key.bank = (__u8)bank;
    struct count_cell *cell =
        turn->epoch % 2 ? cell_in(&odd_counts, &turn->key) : cell_in(&even_counts, &turn->key);
    if (!cell) {
        lose_turn(turn, bank);
        return NULL;
    }
    cell->time_ns = turn->time_ns;
    cell->cgroup = turn->cgroup;
    return &cell->sum;
}

static __always_inline void read_task_counters(struct task_struct *task, __u64 *ret) {
    ret[TASK_CLOCK] = task->se.sum_exec_runtime;
    ret[TASK_SWITCHES] = switches_of(task);
    ret[TASK_MIGRATIONS] = task->se.nr_migrations;
    ret[TASK_MINOR_FAULTS] = task->min_flt;
    ret[TASK_MAJOR_FAULTS] = task->maj_flt;
    ret[TASK_FAULTS] = ret[TASK_MINOR_FAULTS] + ret[TASK_MAJOR_FAULTS];
}

/* For every thread that has a state, so that one which comes to match a selector starts from then.
 */
static __always_inline void count_task(struct task_struct *task, struct thread *thread,
                                       lane_mask lanes, struct turn *turn) {
    __u64 now[TASK_COUNTERS];
    read_task_counters(task, now);
    turn->length_ns = now[TASK_CLOCK] - thread->counted[TASK_CLOCK];
    lanes &= settings.counting;
    if (lanes) {
        turn->key = (struct count_key){task->tgid, task->pid, bpf_get_smp_processor_id(),
                                       .lanes = lanes, .execs = (__u16)task->self_exec_id};
        turn->cgroup = cgroup_of(task);
    }
    struct bank_counts *sum = lanes & settings.banks[0].lanes ? sum_of(turn, 0) : NULL;
    if (sum) {
        sum->running_ns = sum->enabled_ns += turn->length_ns;
        for (int i = 0; i < TASK_COUNTERS; i++)
            sum->values[i] += now[i] - thread->counted[i];
    }
    __builtin_memcpy(thread->counted, now, sizeof(now));
}

struct bank_reading {
    struct bank_counts *last, *sum; /* the second may be NULL */
    __u32 bank;
};

/* An event cannot be read on a CPU of a kind that does not have it. */
static long read_counter(__u32 index, struct bank_reading *reading) {
    struct bpf_perf_event_value value;
    struct bank_counts *last = reading->last, *sum = reading->sum;
    __u64 i = index % BANK_COUNTERS;
    __u64 place = (reading->bank * BANK_COUNTERS + i) * cpu_count + bpf_get_smp_processor_id();
    if (bpf_perf_event_read_value(&counters, place, &value, sizeof(value)))
        return 1;
    if (sum && i == 0) {
        sum->enabled_ns += value.enabled - last->enabled_ns;
        sum->running_ns += value.running - last->running_ns;
    }
    if (sum)
        sum->values[i] += value.counter - last->values[i];
    if (i == 0) {
        last->enabled_ns = value.enabled;
        last->running_ns = value.running;
    }
    last->values[i] = value.counter;
    return 0;
}

static long read_bank(__u32 index, struct turn *turn) {
    __u64 bank = (index + 1) % MAX_BANKS;
    struct bank wanted = settings.banks[bank];
    struct cpu *cpu = this_cpu();
    if (!cpu)
        return 1;
    bool ends = turn->key.lanes & wanted.lanes, begins = turn->next_lanes & wanted.lanes;
    struct bank_reading reading = {&cpu->banks[bank].last, NULL, (__u32)bank};
    if (ends && cpu->banks[bank].tid == turn->key.tid)
        reading.sum = sum_of(turn, (__u32)bank);
    else if (ends)
        lose_turn(turn, (__u32)bank);
    if (ends || begins)
        bpf_loop(wanted.counters, read_counter, &reading, 0);
    cpu->banks[bank].tid = begins ? turn->next_tid : 0;
    return 0;
}

static __always_inline void count_events(struct turn *turn) {
    __u32 count = settings.bank_count;
    if (count > 1)
        bpf_loop(count - 1, read_bank, turn, 0);
}

static long begin_bank(__u32 index, struct turn *turn) {
    const struct cpu *cpu = this_cpu();
    return cpu && cpu->banks[(index + 1) % MAX_BANKS].tid != turn->next_tid ? read_bank(index, turn)
                                                                            : 0;
}

/* For the running thread, which may have joined a session since it came. */
static __always_inline void begin_counting(__s32 tid, lane_mask lanes) {
    struct turn turn = {.next_tid = tid, .next_lanes = lanes};
    __u32 count = settings.bank_count;
    if (count > 1)
        bpf_loop(count - 1, begin_bank, &turn, 0);
}

/* The daemon runs this on each CPU once it has changed the epoch. That adds the running thread's
 * turn so far to the interval that has ended, and shows that nothing else still adds to that.
 */
SEC("raw_tp")
int end_interval(void *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = thread_of(task);
    struct turn turn = {.time_ns = bpf_ktime_get_ns(), .epoch = settings.count_epoch + 1};
    if (thread) {
        count_task(task, thread, scheduled_lanes(task, &thread->selection), &turn);
        turn.next_tid = task->pid;
        turn.next_lanes = turn.key.lanes;
        count_events(&turn);
    }
    struct cpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    __u64 usec = MIN(cpu->unattributed_ns / 1000, MAX_UNATTRIBUTED_USEC);
    __u64 result = usec << LANES | cpu->unattributed_lanes;
    cpu->unattributed_ns = cpu->unattributed_lanes = 0;
    return (int)result;
}

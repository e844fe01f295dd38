/* Sums each member's counts by CPU, in a map that the daemon empties at the end of an interval.
 *
 * The usual software events are the task's own counters, which need no perf event and miss nothing.
 * Any other is a per-CPU perf event, read as a member comes and as it goes. */
#pragma once

#include "restricted.h"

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
    __s32 next_tid; /* whose turn follows, */
    __u32 next_lanes;
};

static __always_inline struct count_cell *cell_in(void *map, struct cpu *cpu,
                                                  const struct count_key *key) {
    struct count_cell *cell = bpf_map_lookup_elem(map, key);
    if (cell || (is_restricted(key->lanes) && cpu->restricted_cells++ >= RESTRICTED_CELLS))
        return cell;
    bpf_map_update_elem(map, key, &empty_cell, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, key);
}

static __always_inline void lose_counts(struct cpu *cpu, const struct count_key *key,
                                        __u64 length_ns) {
    cpu->unattributed_ns += length_ns;
    cpu->unattributed_lanes |= key->lanes & settings.banks[key->bank % MAX_BANKS].lanes;
}

/* Moves a cell from a CPU's cache to the map. Only that CPU adds to its cells there, unless it is
 * offline. */
__attribute__((noinline)) int write_back(__u32 number, __u32 index) {
    struct cpu *cpu = cpu_numbered(number);
    if (!cpu)
        return 0;
    struct cached_cell *cached = &cpu->cells[index % CACHED_CELLS];
    if (!cached->key.lanes)
        return 0;
    struct count_cell *cell = cpu->epoch % 2 ? cell_in(&odd_counts, cpu, &cached->key)
                                             : cell_in(&even_counts, cpu, &cached->key);
    if (cell) {
        cell->time_ns = cached->cell.time_ns;
        cell->cgroup = cached->cell.cgroup;
        cell->sum.enabled_ns += cached->cell.sum.enabled_ns;
        cell->sum.running_ns += cached->cell.sum.running_ns;
        for (int i = 0; i < BANK_COUNTERS; i++)
            cell->sum.values[i] += cached->cell.sum.values[i];
    } else if (cpu->may_keep_cells) {
        cpu->has_kept_cells = true;
        return 0;
    } else {
        lose_counts(cpu, &cached->key, cached->cell.sum.enabled_ns);
    }
    *cached = (struct cached_cell){};
    return 0;
}

/* The same few threads mostly take turns on a CPU, and the cache spares them the map. */
static __always_inline struct bank_counts *sum_of(struct cpu *cpu, struct turn *turn, __u32 bank) {
    __u64 index = (turn->key.tid + bank * (CACHED_CELLS / 4 + 1)) % CACHED_CELLS;
    struct cached_cell *cached = &cpu->cells[index];
    turn->key.bank = (__u8)bank;
    const __u64 *wanted = (const __u64 *)&turn->key, *found = (const __u64 *)&cached->key;
    if ((wanted[0] ^ found[0]) | (wanted[1] ^ found[1])) {
        write_back(bpf_get_smp_processor_id(), (__u32)index);
        cached->key = turn->key;
    }
    cached->cell.time_ns = turn->time_ns;
    cached->cell.cgroup = turn->cgroup;
    return &cached->cell.sum;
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
static __always_inline void count_task(struct cpu *cpu, struct task_struct *task,
                                       struct thread *thread, lane_mask lanes, struct turn *turn) {
    __u64 now[TASK_COUNTERS];
    read_task_counters(task, now);
    turn->length_ns = now[TASK_CLOCK] - thread->counted[TASK_CLOCK];
    lanes &= settings.counting;
    if (lanes) {
        turn->key = (struct count_key){task->tgid, task->pid, task->thread_info.cpu, .lanes = lanes,
                                       .execs = (__u16)task->self_exec_id};
        turn->cgroup = cgroup_of(task);
    }
    struct bank_counts *sum = lanes & settings.banks[0].lanes ? sum_of(cpu, turn, 0) : NULL;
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
    if (i == 0 && value.enabled < last->enabled_ns) /* it is new, as its CPU has been offline */
        *last = (struct bank_counts){};
    if (sum && i == 0) {
        sum->enabled_ns += value.enabled - last->enabled_ns;
        sum->running_ns += value.running - last->running_ns;
    }
    if (sum)
        sum->values[i] += value.counter - MIN(last->values[i], value.counter);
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
    turn->key.bank = (__u8)bank;
    if (ends && cpu->banks[bank].tid == turn->key.tid)
        reading.sum = sum_of(cpu, turn, (__u32)bank);
    else if (ends)
        lose_counts(cpu, &turn->key, turn->length_ns);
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

static long write_back_cell(__u32 index, const __u32 *number) {
    write_back(*number, index);
    return 0;
}

/* The daemon runs this on each CPU, or for one that is offline on another. It adds the running
 * thread's turn so far, and from then on the CPU uses the other map.
 *
 * The kernel keeps only a few dozen free entries for a CPU, and adds more once interrupts are
 * enabled again. So if the second argument allows it, cells that find no entry stay in the cache,
 * and the interval goes on until the next run. */
SEC("raw_tp")
int end_interval(const __u64 *context) {
    __u32 number = (__u32)context[0];
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = number == bpf_get_smp_processor_id() ? watched_thread_of(task) : NULL;
    struct cpu *cpu = cpu_numbered(number);
    struct turn turn = {.time_ns = bpf_ktime_get_ns()};
    if (!cpu)
        return 0;
    if (thread) {
        count_task(cpu, task, thread, scheduled_lanes(task, &thread->selection), &turn);
        turn.next_tid = task->pid;
        turn.next_lanes = turn.key.lanes;
        count_events(&turn);
    }
    cpu->epoch = settings.count_epoch + 1; /* even if it has been offline */
    cpu->may_keep_cells = (__u32)context[1];
    cpu->has_kept_cells = false;
    bpf_loop(CACHED_CELLS, write_back_cell, &number, 0);
    cpu->may_keep_cells = false;
    if (cpu->has_kept_cells)
        return INTERVAL_UNFINISHED;
    cpu->epoch = settings.count_epoch;
    __u64 usec = MIN(cpu->unattributed_ns / 1000, MAX_UNATTRIBUTED_USEC);
    __u64 result = cpu->unattributed_lanes ? usec << LANES | cpu->unattributed_lanes : 0;
    cpu->unattributed_ns = cpu->unattributed_lanes = cpu->restricted_cells = 0;
    return (int)result;
}

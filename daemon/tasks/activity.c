/* What the task table can say of a session as a whole: whether it has tasks, and how much they ran.
 */
#include "tasks/task_table.h"

/* Reading a process's clock takes a system call, and a walk of its threads. */
#define MAX_MEASURED_THREADS 2048

session_mask task_table_take_vacant(struct task_table *tasks) {
    const struct thread_map *map = &tasks->map;
    session_mask vacant = tasks->selecting & ~TAKE(tasks->matched, 0);
    for (size_t i = 0; vacant && i < map->processes.len; i++) {
        const struct process *process = map->processes.items[i].process;
        for (int32_t tid = process->first_tid;
             tid && (process->sessions | process->partial) & vacant;) {
            const struct map_thread *thread = thread_map_thread(map, tid);
            vacant &= ~thread_map_sessions(process, thread);
            tid = thread->next_tid;
        }
    }
    return vacant;
}

int process_cpu_time(int32_t pid, uint64_t *ret_ns) {
    /* The id that clock_getcpuclockid(3) gives, without its system call. */
    clockid_t clock = (clockid_t)(~(uint32_t)pid << 3 | 2);
    struct timespec used;
    if (clock_gettime(clock, &used) < 0)
        return -errno;
    *ret_ns = (uint64_t)(used.tv_sec * NS_PER_SEC + used.tv_nsec);
    return 0;
}

struct cpu_usage task_table_take_cpu_usage(struct task_table *tasks) {
    struct cpu_usage usage = {.unknown = TAKE(tasks->map.departed, 0)};
    if (!tasks->read_cpu_time || tasks->wanted == REPAIR_MAPPINGS)
        usage.unknown = ~(session_mask)0; /* tasks may have come and gone unseen */
    session_mask skipped = tasks->read_cpu_time ? 0 : ~(session_mask)0;
    mask_foreach(slot, tasks->selecting)
        skipped |= target_is_everything(tasks->targets[slot]) ? SLOT_MASK(slot) : 0;
    usage.unknown |= skipped;

    size_t threads = 0;
    process_foreach(process, &tasks->map) {
        session_mask sessions = (process->sessions | process->partial) & ~skipped;
        uint64_t cpu_ns = 0;
        if (!sessions || !process->live_threads)
            continue;
        if (threads + process->live_threads > MAX_MEASURED_THREADS ||
            tasks->read_cpu_time(process->pid, &cpu_ns) < 0 || cpu_ns < process->cpu_ns) {
            usage.unknown |= sessions;
            continue;
        }
        threads += process->live_threads;
        uint64_t used_ns = cpu_ns - TAKE(process->cpu_ns, cpu_ns);
        mask_foreach(slot, sessions)
            usage.ns[slot] += used_ns;
    }
    return usage;
}

#include "tasks/process_sizes.h"

#include <sys/sysinfo.h>

/* The pause between two reads of a process starts with this, and doubles while it does not move. */
#define LEAST_PAUSE_NS (800 * NS_PER_MSEC)
#define MAX_QUIET_READS 10
/* Up to this, if it has had a sample meanwhile; else if it is large; else. */
#define BUSY_PAUSE_NS (4 * LEAST_PAUSE_NS)
#define LARGE_PAUSE_NS (60 * NS_PER_SEC)
#define IDLE_PAUSE_NS (SIZE_MAX_AGE_USEC * NS_PER_USEC - 2 * LARGE_PAUSE_NS)
#define LARGE_BYTES (64 * MIB)
/* One that is read is sent at least so often. */
#define REPEAT_NS (30 * NS_PER_SEC)
/* Most processes are commands that end sooner. */
#define LEAST_AGE_NS NS_PER_SEC
/* Of a round's reads, those that busy processes cannot have. */
#define OTHER_READS 3

/* Those that cover its first thread. */
static session_mask sessions_of(const struct thread_map *map, const struct process *process) {
    return thread_map_sessions(process, thread_map_thread(map, process->pid));
}

static bool is_busy(const struct size_state *size) {
    return size->sampled_ns > size->read_ns;
}

static bool is_due(const struct process *process, int64_t now_ns) {
    const struct size_state *size = &process->size;
    int64_t longest_ns = is_busy(size)                          ? BUSY_PAUSE_NS
                         : size->anonymous_bytes >= LARGE_BYTES ? LARGE_PAUSE_NS
                                                                : IDLE_PAUSE_NS;
    return now_ns - process->known_ns >= LEAST_AGE_NS &&
           (!size->read_ns ||
            now_ns - size->read_ns >= MIN(LEAST_PAUSE_NS << size->quiet_reads, longest_ns));
}

static int32_t live_thread_of(const struct thread_map *map, const struct process *process) {
    const struct map_thread *thread = thread_map_thread(map, process->pid);
    if (!thread || thread->dead)
        for (thread = thread_map_thread(map, process->first_tid); thread->dead && thread->next_tid;)
            thread = thread_map_thread(map, thread->next_tid);
    return thread->key;
}

/* Those that move or run come first, but leave room for a few others. Each round starts where the
 * last had to stop. */
void size_round_plan(struct size_round *round, struct thread_map *map, int64_t now_ns) {
    AUTO(vec_free) VEC(const struct process *) chosen = {}, others = {};
    size_t count = map->processes.len, first = map->next_size;
    for (size_t i = 0; i < count; i++) {
        const struct process *process = map->processes.items[(first + i) % count].process;
        const struct size_state *size = &process->size;
        session_mask covering = (process->sessions | process->partial) & round->live;
        bool is_urgent = is_busy(size) || (size->read_ns && !size->quiet_reads);
        bool is_full = chosen.len + OTHER_READS >= round->max_reads;
        if (!is_full)
            map->next_size = (first + i + 1) % count;
        if (!covering || !process->live_threads ||
            (is_urgent ? is_full : others.len == round->max_reads) ||
            !(round->asked ? covering & round->asked : is_due(process, now_ns)) ||
            !(sessions_of(map, process) & round->live))
            continue;
        if (is_urgent)
            vec_push(&chosen, process);
        else
            vec_push(&others, process);
    }
    for (size_t i = 0; i < others.len && chosen.len < round->max_reads; i++)
        vec_push(&chosen, others.items[i]);
    vec_foreach(entry, &chosen) {
        const struct size_state *size = &(*entry)->size;
        vec_push(&round->reads,
                 {(*entry)->pid,
                  live_thread_of(map, *entry),
                  (*entry)->known_ns,
                  {size->told ? size->anonymous_bytes : UINT64_MAX, 0, size->swapped_bytes}});
    }
}

/* Memory can have gone to swap only if there is less of it than before. */
void size_round_read(struct size_round *round) {
    AUTO(buffer_free) struct buffer scratch = {};
    struct sysinfo host;
    bool uses_swap = sysinfo(&host) < 0 || host.freeswap < host.totalswap;
    vec_foreach(read, &round->reads) {
        struct proc_memory before = read->memory;
        bool needs_swap =
            before.swapped_bytes || (uses_swap && before.anonymous_bytes == UINT64_MAX);
        if (!needs_swap)
            read->result = procfs_resident(read->tid, &read->memory);
        if (needs_swap || (uses_swap && read->memory.anonymous_bytes < before.anonymous_bytes))
            read->result = procfs_memory(read->tid, &scratch, &read->memory);
    }
}

static struct process *process_of(const struct thread_map *map, const struct size_read *read) {
    struct process *process = thread_map_process(map, read->pid);
    return process && process->known_ns == read->known_ns && process->live_threads ? process : NULL;
}

static uint64_t distance(uint64_t one, uint64_t other) {
    return MAX(one, other) - MIN(one, other);
}

static bool has_moved(const struct size_state *size, const struct size_read *read) {
    const struct proc_memory *memory = &read->memory;
    return read->result >= 0 && size->told &&
           distance(memory->anonymous_bytes, size->anonymous_bytes) +
                   distance(memory->file_bytes, size->file_bytes) +
                   distance(memory->swapped_bytes, size->swapped_bytes) >
               MAX((size->anonymous_bytes + size->file_bytes) / 256, 256 * KIB);
}

bool size_round_has_news(const struct size_round *round, const struct thread_map *map) {
    bool any = false;
    vec_foreach(read, &round->reads) {
        const struct process *process = process_of(map, read);
        any |= process && has_moved(&process->size, read);
    }
    return any;
}

static void send(struct thread_map *map, const struct process *process, session_mask sessions,
                 int64_t time_ns) {
    const struct map_thread *first =
        thread_map_thread(map, process->pid) ?: thread_map_thread(map, process->first_tid);
    if (!first)
        return;
    const struct size_state *size = &process->size;
    struct size_message message = {
        .pid = process->pid,
        .size = {0, size->anonymous_bytes, size->file_bytes, size->swapped_bytes,
                 size->inherited_bytes, .has_ended = !process->live_threads},
        .thread.since_ns = first->named_ns,
        .has_uid = first->traits.effective_uid != NO_UID,
        .uid = first->traits.effective_uid,
        .cgroup = cgroups_path(map->cgroups, first->traits.cgroup),
    };
    memcpy(message.thread.comm, first->traits.comm, COMM_BYTES);
    record_queue_size(map->queue, sessions, time_ns, &message);
}

static void apply_read(const struct size_round *round, struct thread_map *map,
                       struct process *process, const struct size_read *read, int64_t time_ns) {
    struct size_state *size = &process->size;
    session_mask sessions = sessions_of(map, process) & round->live;
    bool moved = has_moved(size, read),
         is_asleep = !size->read_ns && !is_busy(size) && !round->asked;
    size->quiet_reads = moved                           ? 0
                        : is_asleep || read->result < 0 ? MAX_QUIET_READS
                        : round->asked                  ? size->quiet_reads
                                       : MIN(size->quiet_reads + 1, MAX_QUIET_READS);
    size->read_ns = time_ns;
    if (read->result < 0 || !sessions ||
        !(moved || sessions & (round->asked | ~size->told) || time_ns - size->told_ns >= REPEAT_NS))
        return;
    const struct proc_memory *memory = &read->memory;
    mask_foreach(slot, sessions & size->told)
        map->grown_bytes[slot] += (int64_t)(memory->anonymous_bytes + memory->swapped_bytes -
                                            size->anonymous_bytes - size->swapped_bytes);
    size->anonymous_bytes = memory->anonymous_bytes;
    size->file_bytes = memory->file_bytes;
    size->swapped_bytes = memory->swapped_bytes;
    size->told = sessions;
    size->told_ns = time_ns;
    send(map, process, sessions, time_ns);
}

void size_round_apply(struct size_round *round, struct thread_map *map, int64_t time_ns) {
    vec_foreach(read, &round->reads) {
        struct process *process = process_of(map, read);
        if (process)
            apply_read(round, map, process, read, time_ns);
    }
    vec_free(&round->reads);
}

void process_sizes_end(struct thread_map *map, struct process *process, int64_t time_ns) {
    session_mask sessions = TAKE(process->size.told, 0) & ~process->barred;
    if (sessions)
        send(map, process, sessions, time_ns);
}

struct session_memory process_sizes_sum(const struct thread_map *map, unsigned slot) {
    struct session_memory sum = {.grown_bytes = map->grown_bytes[slot]};
    process_foreach(process, map) {
        if (process->size.told & sessions_of(map, process) & SLOT_MASK(slot))
            sum.bytes += process->size.anonymous_bytes + process->size.swapped_bytes;
    }
    return sum;
}

/* Keeps track of the memory of every recorded process, at a cost that does not grow with their
 * number. A round reads a few of them: those that move every second, those that have run every few
 * seconds, and the rest rarely. A size is sent to the record queue when it has moved, and now and
 * then when it has not.
 *
 * A round is planned and applied under the reader's lock, and read without it. */
#pragma once

#include "proc/procfs.h"
#include "tasks/thread_map.h"

struct size_read {
    int32_t pid, tid;
    int64_t known_ns; /* tells the process from a later one with its id */
    struct proc_memory memory;
    int result;
};

struct size_round {
    /* Set these. The processes of `asked` are read and sent, however lately that was done. */
    session_mask live, asked;
    size_t max_reads;

    VEC(struct size_read) reads;
};

void size_round_plan(struct size_round *round, struct thread_map *map, int64_t now_ns);
void size_round_read(struct size_round *round);

/* Whether any process has moved, so that the instant of its size matters. */
bool size_round_has_news(const struct size_round *round, const struct thread_map *map);

/* Frees the round. */
void size_round_apply(struct size_round *round, struct thread_map *map, int64_t time_ns);

/* Tells the sessions that know a process's size that it has exited. */
void process_sizes_end(struct thread_map *map, struct process *process, int64_t time_ns);

/* The anonymous and swapped memory of a session's processes, as last sent. */
struct session_memory {
    uint64_t bytes;
    int64_t grown_bytes; /* the sum of all changes, without the first size of each, or its end */
};

struct session_memory process_sizes_sum(const struct thread_map *map, unsigned slot);

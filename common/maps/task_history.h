/* What each thread was called and what each process had mapped, over time.
 *
 * Changes go in in order of time. An id has one history however often it is reused, since a fork
 * starts it afresh. Once the histories are built, many threads may read them. */
#pragma once

#include "base/table.h"
#include "kernel/record.h"
#include "maps/moved_code.h"

/* The kernel's limit is 15 bytes, but /proc and perf give kernel threads longer names. */
#define COMM_BYTES 64

/* The process whose space is the kernel's. */
#define TASK_HISTORY_KERNEL (-1)

struct thread_state {
    int64_t since_ns;
    char comm[COMM_BYTES]; /* empty if it is not known */
};

struct process_state {
    int64_t since_ns;
    uint64_t layout_id; /* unique to this set of mappings, and never 0 */
    struct space *space;
};

struct thread_history {
    int32_t key; /* tid */
    VEC(struct thread_state) states;
};

struct process_history {
    int32_t key; /* pid */
    VEC(struct process_state) states;
};

/* All zeroes is empty. */
struct task_history {
    uint64_t last_layout_id;
    TABLE(struct thread_history) threads;
    TABLE(struct process_history) processes;
};

void task_history_free(struct task_history *task_history);

/* Applies a fork, rename or exec, and ignores anything else. An exit changes nothing, since a
 * thread's last samples come after it. */
void task_history_apply(struct task_history *task_history, const struct sideband_record *sideband);

void task_history_map(struct task_history *task_history, int32_t pid, int64_t time_ns,
                      const struct mapping *mapping);
void task_history_unmap(struct task_history *task_history, int32_t pid, int64_t time_ns,
                        uint64_t start, uint64_t end);

void task_history_map_code(struct task_history *task_history, int32_t pid, int64_t time_ns,
                           struct mapping mapping, const struct mapping_source *source);

/* The state at `time_ns`, valid until the next change; NULL if nothing is known by then. */
const struct thread_state *task_history_thread(const struct task_history *task_history, int32_t tid,
                                               int64_t time_ns);
const struct process_state *task_history_process(const struct task_history *task_history,
                                                 int32_t pid, int64_t time_ns);

/* A thread and its process as they are at one instant, and for how long both stay so. */
struct task_view {
    const struct thread_state *thread;   /* may be NULL */
    const struct process_state *process; /* may be NULL */
    int64_t since_ns, until_ns;
};

struct task_view task_history_view(const struct task_history *task_history, int32_t pid,
                                   int32_t tid, int64_t time_ns);

/* The name to show, as perf would: "swapper" for the idle task and ":TID" for one without a name.
 * `thread` may be NULL, and `spare` is room that the result may point to. */
const char *task_history_comm(const struct thread_state *thread, int32_t tid,
                              char spare[COMM_BYTES]);

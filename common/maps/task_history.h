/* What each thread was called and what each process had mapped, over time.
 *
 * Changes go in in order of time. An id has one history however often it is reused, since a fork
 * starts it afresh. A report keeps the histories and, once they are built, reads them from many
 * threads; the daemon, which meets samples in order too, keeps only the present. */
#pragma once

#include "base/table.h"
#include "kernel/record.h"
#include "maps/address_space.h"

/* The kernel's limit is 15 bytes, but /proc and perf give kernel threads longer names. */
#define COMM_BYTES 64

/* The process whose space is the kernel's. */
#define TIMELINE_KERNEL (-1)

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

/* All zeroes is an empty timeline that keeps only the present. */
struct timeline {
    bool keeps_history;
    uint64_t last_layout_id;
    TABLE(struct thread_history) threads;
    TABLE(struct process_history) processes;
};

void timeline_free(struct timeline *timeline);

/* Applies a fork, rename or exec, and ignores anything else. An exit changes nothing, since a
 * thread's last samples come after it. */
void timeline_apply(struct timeline *timeline, const struct change *change);

void timeline_map(struct timeline *timeline, int32_t pid, int64_t time_ns,
                  const struct mapping *mapping);
void timeline_unmap(struct timeline *timeline, int32_t pid, int64_t time_ns, uint64_t start,
                    uint64_t end);

void timeline_forget_thread(struct timeline *timeline, int32_t tid);
void timeline_forget_process(struct timeline *timeline, int32_t pid);

/* The state at `time_ns`, valid until the next change; NULL if nothing is known by then. */
const struct thread_state *timeline_thread(const struct timeline *timeline, int32_t tid,
                                           int64_t time_ns);
const struct process_state *timeline_process(const struct timeline *timeline, int32_t pid,
                                             int64_t time_ns);

/* A thread and its process as they are at one instant, and for how long both stay so. */
struct task_view {
    const struct thread_state *thread;   /* may be NULL */
    const struct process_state *process; /* may be NULL */
    int64_t since_ns, until_ns;
};

struct task_view timeline_view(const struct timeline *timeline, int32_t pid, int32_t tid,
                               int64_t time_ns);

/* The name to show, as perf would: "swapper" for the idle task and ":TID" for one without a name.
 * `thread` may be NULL, and `spare` is room that the result may point to. */
const char *timeline_comm(const struct thread_state *thread, int32_t tid, char spare[COMM_BYTES]);

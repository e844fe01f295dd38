/* Wall time: keeps the state times of each thread of the sessions that ask for it, and sends the
 * spans to the record queue. It has no thread or clock of its own.
 *
 * The states come either from a record of every context switch (switches.h), or from the sums and
 * sampled waits that the BPF programs keep (capture/bpf/waits.c). */
#pragma once

#include "offcpu/state_times.h"
#include "tasks/task_table.h"

struct wall_thread {
    int32_t key; /* tid */
    int32_t pid;
    session_mask sessions;
    uint32_t cpu;      /* that it last ran on */
    bool is_requested; /* it is being read */
    int64_t heard_ns;
    uint64_t switches;             /* never more than the kernel's count */
    struct shared_stack *unfilled; /* of the present wait, while no sample has been sent for it */
    struct state_times times;

    /* For switch records. */
    bool is_presumed; /* to be blocked, as nothing has been heard of it */
    bool is_counted;  /* `switches` has started from the kernel's, or that was tried */
    uint64_t losses;  /* those of the wall's that cannot have affected its present wait */
    struct shared_stack *leaving; /* sampled at a switch whose record is about to come */

    /* For the programs' sums. Its latest wait is the one that `switches` names. */
    int64_t born_ns; /* 0 until the first has come */
    uint64_t kept;
    unsigned edges; /* of the latest wait, how many have been taken */
    struct shared_stack *wait_stack, *waker;
    uint64_t waker_switches;
};

/* A waiting thread that is to be read from outside. Each must be given to wall_answer(). */
struct stack_request {
    int32_t pid, tid;
    int64_t entered_ns; /* its wait */
    uint64_t switches;
    bool wants_stack, wants_switches;
    uint64_t losses;
};

struct thread_reading {
    bool is_running; /* or runnable */
    bool has_stack, has_switches;
    uint64_t switches; /* read before the stack */
};

/* Set the first two members; the rest starts as zeroes. */
struct wall {
    struct task_table *tasks;
    bool is_summed; /* by the BPF programs */
    session_mask sessions;
    int64_t settled_ns;
    int64_t listed_ns; /* when the programs last began to list every thread's sums */
    TABLE(struct wall_thread) threads;
    int64_t search_ns; /* when next to look for waits without a stack; 0 if there are none */
    uint64_t losses;
    VEC(struct stack_request) requests;
};

void wall_free(struct wall *wall);

/* Ends an interval: sends everybody's time, and brings the list of threads up to date. From then on
 * the sessions are `sessions`. */
void wall_settle(struct wall *wall, session_mask sessions, int64_t time_ns);

/* Each comes before the task table hears of it, so that the time so far goes by the old name. */
void wall_exit(struct wall *wall, const struct sideband_record *sideband);
void wall_rename(struct wall *wall, const struct sideband_record *sideband);

/* A member's sample, taken as it ran or as it left its CPU. Returns a reference to the stack to
 * fill from it, or NULL if there is no use for one. */
struct shared_stack *wall_sample(struct wall *wall, const struct sample *sample, bool is_leaving);

/* Adds to `requests` the threads that are to be checked, and those that have waited without a stack
 * for a while; or if somebody `awaits` their time, for any time at all. */
void wall_search(struct wall *wall, bool awaits, int64_t time_ns);

/* After all records up to the end of the reading. If the thread has waited throughout, returns a
 * reference to the stack to fill with what was read. */
struct shared_stack *wall_answer(struct wall *wall, const struct stack_request *request,
                                 const struct thread_reading *reading, int64_t time_ns);

/* The rest is for the two ways of following states. */

struct wall_sender {
    struct wall *wall;
    const struct wall_thread *thread;
};

void wall_send_span(void *context, struct span_message *span);

#define WALL_SINK(wall, thread)                                                                    \
    (&(struct span_sink){wall_send_span, &(struct wall_sender){wall, thread}})

/* Adds the thread if it is a member. This may move the others. */
struct wall_thread *wall_find(struct wall *wall, int32_t tid, bool even_dead, int64_t time_ns);
void wall_drop(struct wall *wall, struct wall_thread *thread);

static inline void wall_want_search(struct wall *wall, int64_t time_ns) {
    wall->search_ns = wall->search_ns ? MIN(wall->search_ns, time_ns) : time_ns;
}

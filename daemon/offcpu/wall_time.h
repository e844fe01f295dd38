/* Wall time: keeps the state times of each thread of the sessions that ask for it, from the
 * kernel's switch records, and sends the spans to the record queue. It has no thread or clock of
 * its own.
 *
 * While switches are lost, any waiting thread may have run unseen. So each thread's switches are
 * counted, and after a loss its wait keeps its stack if the kernel's own count is still the same.
 */
#pragma once

#include "offcpu/state_times.h"
#include "tasks/task_table.h"

struct wall_thread {
    int32_t key; /* tid */
    int32_t pid;
    session_mask sessions;
    uint32_t cpu;      /* that it last ran on */
    bool is_presumed;  /* to be blocked, as nothing has been heard of it */
    bool is_requested; /* it is being read */
    bool is_counted;   /* `switches` has started from the kernel's count, or that was tried */
    uint64_t switches; /* never more than the kernel's count */
    uint64_t losses;   /* those of the wall's that cannot have affected its present wait */
    int64_t heard_ns;
    int64_t missed_ns;    /* of waits that deserved a stack and had none, since it last asked */
    int64_t own_event_ns; /* when it was given an event of its own, or 0 */
    struct shared_stack *leaving; /* sampled at a switch whose record is about to come */
    struct state_times times;
};

/* A waiting thread that is to be read from /proc. Each must be given to wall_answer(). */
struct stack_request {
    int32_t pid, tid;
    int64_t entered_ns;         /* its wait */
    struct shared_stack *stack; /* a reference to the one to fill, or NULL if none is wanted */
    bool wants_switches;
    uint64_t losses;
};

struct thread_reading {
    bool is_running; /* or runnable */
    bool has_switches;
    uint64_t switches; /* read before the stack */
};

/* Set `tasks`; the rest starts as zeroes. */
struct wall {
    struct task_table *tasks;
    session_mask sessions;
    int64_t settled_ns;
    TABLE(struct wall_thread) threads;
    int64_t search_ns; /* when next to look for waits without a stack; 0 if there are none */
    uint64_t losses;
    VEC(struct stack_request) requests;
    VEC(int32_t) starved; /* threads that ask for an event of their own, for the owner to empty */
};

void wall_free(struct wall *wall);

/* Ends an interval: sends everybody's time, and brings the list of threads up to date. From then on
 * the sessions are `sessions`. */
void wall_settle(struct wall *wall, session_mask sessions, int64_t time_ns);

/* These take records in order of time. An exit must come before the task table hears of it. */
void wall_switch(struct wall *wall, const struct sideband_record *sideband, uint32_t cpu);
void wall_exit(struct wall *wall, const struct sideband_record *sideband);
/* Before the task table hears of it, so that the time so far goes by the old name. */
void wall_rename(struct wall *wall, const struct sideband_record *sideband);
/* Switches of that CPU are missing. */
void wall_lost(struct wall *wall, uint32_t cpu, int64_t time_ns);

/* A member's sample, taken as it ran or as it left its CPU. Returns a reference to the stack to
 * fill from it, or NULL if there is no use for one. */
struct shared_stack *wall_sample(struct wall *wall, const struct sample *sample, bool is_leaving);

/* Adds to `requests` the threads that have slept for a while without a stack, or are to be checked.
 */
void wall_search(struct wall *wall, int64_t time_ns);

/* After all records up to the end of the reading. Returns whether the thread has slept throughout,
 * so that what was read is its stack. */
bool wall_answer(struct wall *wall, const struct stack_request *request,
                 const struct thread_reading *reading, int64_t time_ns);

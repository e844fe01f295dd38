/* Wall time: keeps a ledger for each thread of the sessions that ask for it, from the kernel's
 * switch records, and sends the spans to the feed. It has no thread or clock of its own. */
#pragma once

#include "offcpu/state_times.h"
#include "tasks/task_table.h"

struct wall_thread {
    int32_t key; /* tid */
    int32_t pid;
    session_mask sessions;
    uint32_t cpu;     /* that it last ran on */
    bool is_presumed; /* to be blocked, as nothing has been heard of it */
    int64_t heard_ns;
    int64_t missed_ns;    /* of waits that deserved a stack and had none, since it last asked */
    int64_t own_event_ns; /* when it was given an event of its own, or 0 */
    struct shared_stack *leaving; /* sampled at a switch whose record is about to come */
    struct state_times times;
};

/* A sleeping thread whose stack is to be read from /proc. It holds a reference. */
struct stack_request {
    int32_t pid, tid;
    struct shared_stack *stack;
};

struct stack_requests {
    VEC(struct stack_request) all;
};

/* Set `tracker`; the rest starts as zeroes. */
struct wall {
    struct task_table *tasks;
    session_mask sessions;
    int64_t settled_ns;
    TABLE(struct wall_thread) threads;
    int64_t search_ns; /* when next to look for waits without a stack; 0 if there are none */
    struct stack_requests wanted;
    VEC(int32_t) starved; /* threads that ask for an event of their own, for the owner to empty */
};

void wall_free(struct wall *wall);

/* Ends an interval: sends everybody's time, and brings the list of threads up to date. From then on
 * the sessions are `sessions`. */
void wall_settle(struct wall *wall, session_mask sessions, int64_t time_ns);

/* These take records in order of time. An exit must come before the tracker hears of it. */
void wall_switch(struct wall *wall, const struct sideband_record *sideband, uint32_t cpu);
void wall_exit(struct wall *wall, const struct sideband_record *sideband);
/* Before the tracker hears of it, so that the time so far goes by the old name. */
void wall_rename(struct wall *wall, const struct sideband_record *sideband);
void wall_lost(struct wall *wall, int64_t time_ns);

/* A member's sample, taken as it ran or as it left its CPU. Returns a reference to the stack to
 * fill from it, or NULL if there is no use for one. */
struct shared_stack *wall_sample(struct wall *wall, const struct sample *sample, bool is_leaving);

/* Adds to `wanted` the threads that have slept for a while without a stack. */
void wall_search(struct wall *wall, int64_t time_ns);

/* After a peek, and after all records up to its end: whether the thread has slept throughout, so
 * that what was read is its stack. */
bool wall_stack_read(struct wall *wall, const struct stack_request *wanted_stack, bool was_running,
                     int64_t time_ns);

/* One thread's wall time, from its changes of state to spans under stacks. docs/wall-time.md gives
 * the rules and their reasons. It has no clock, and knows nothing of sessions.
 *
 * A long wait becomes a span of its own, with exact edges. All that happens between two of them is
 * one stretch or several, whose time is summed by state and stack. */
#pragma once

#include "base/clock.h"
#include "base/vec.h"
#include "record/record_queue.h"

#define LONG_WAIT_NS (100 * NS_PER_MSEC)

/* Gets the span's times, state and stacks, and references to those. */
typedef void (*span_fn)(void *context, struct span_message *span);

struct span_sink {
    span_fn take;
    void *context;
};

/* Blocked, on a disk, runnable, and throttled. */
#define WAIT_KINDS 4

struct wait_totals {
    int64_t ns[WAIT_KINDS];
};

struct state_times_entry {
    enum wall_state state;
    enum wait_cause cause;
    struct shared_stack *stack, *waker; /* references, or NULL */
    int64_t total_ns;
    int64_t weight_ns; /* of the skipped waits, how much it is expected to stand for */
    bool borrowed;
};

struct state_times {
    struct state_times_entry present; /* whose waker and weight the owner may set */
    int64_t entered_ns;
    bool is_split; /* a piece of the present wait has been sent */
    bool borrows;  /* for the owner to set: a wait without a stack takes that of a similar one */

    int64_t stretch_ns, booked_ns; /* the open stretch runs from one to the other */
    struct wait_totals booked;     /* ever; the owner may set it */
    int64_t running_ns;
    VEC(struct state_times_entry) waits;
    VEC(struct shared_stack *) samples;
    struct shared_stack *last_sample;

    /* NULL until they are needed. */
    struct shared_stack **examples;    /* of waits by state and length */
    struct state_times_entry *skipped; /* by kind: the stretch's total, and the last sampled wait */
};

struct state_times state_times_open(enum wall_state state, int64_t time_ns);
void state_times_free(struct state_times *times);

/* Both take over the reference to `stack`. That of a wait may be NULL. */
void state_times_enter(struct state_times *times, enum wall_state state, struct shared_stack *stack,
                       int64_t time_ns, const struct span_sink *sink);
void state_times_add_sample(struct state_times *times, struct shared_stack *stack);

/* The present wait is of its state's special kind. */
void state_times_set_cause(struct state_times *times);

/* Moves on to `time_ns`, by which the thread has waited for `totals` in all, and runs. The waits
 * that were not entered are shared among those that have a weight; or unless they `are_sampled`,
 * get no stack. */
void state_times_skip(struct state_times *times, const struct wait_totals *totals, bool are_sampled,
                      int64_t time_ns, const struct span_sink *sink);

/* Sends all of the thread's time up to `time_ns`. Its state goes on. */
void state_times_settle(struct state_times *times, int64_t time_ns, const struct span_sink *sink);

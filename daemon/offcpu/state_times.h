/* One thread's wall time, from its changes of state to spans under stacks. docs/wall-time.md gives
 * the rules and their reasons. It has no clock, and knows nothing of sessions.
 *
 * A long wait becomes a span of its own, with exact edges. All that happens between two of them is
 * a stretch, whose time is summed by state and stack. */
#pragma once

#include "base/clock.h"
#include "base/vec.h"
#include "record/record_queue.h"

#define LONG_WAIT_NS (100 * NS_PER_MSEC)

/* Gets the span's times, state and stack, and a reference to that. */
typedef void (*span_fn)(void *context, struct span_message *span);

struct span_sink {
    span_fn take;
    void *context;
};

struct state_times_entry {
    struct shared_stack *stack;
    int64_t total_ns;
    enum wall_state state;
    bool borrowed;
};

struct state_times {
    enum wall_state state;
    int64_t entered_ns;         /* that state */
    struct shared_stack *stack; /* of the present wait, or NULL */

    int64_t stretch_ns, booked_ns; /* the open stretch runs from one to the other */
    int64_t running_ns;
    VEC(struct state_times_entry) waits;
    VEC(struct shared_stack *) samples;
    struct shared_stack *last_sample;
    struct shared_stack **examples; /* of waits by state and length; NULL until one is needed */
};

struct state_times state_times_open(enum wall_state state, int64_t time_ns);
void state_times_free(struct state_times *times);

/* Both take over the reference to `stack`. That of a wait may be NULL. */
void state_times_enter(struct state_times *times, enum wall_state state, struct shared_stack *stack,
                       int64_t time_ns, const struct span_sink *sink);
void state_times_add_sample(struct state_times *times, struct shared_stack *stack);

/* Sends all of the thread's time up to `time_ns`. Its state goes on. */
void state_times_settle(struct state_times *times, int64_t time_ns, const struct span_sink *sink);

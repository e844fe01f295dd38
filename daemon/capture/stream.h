/* One kernel event, or one group of counters, opened for all tasks on every online CPU, with a ring
 * on each. Sessions whose settings agree share a stream. */
#pragma once

#include "base/error.h"
#include "capture/counter_attribution.h"
#include "capture/period_levels.h"
#include "capture/rate_limit.h"
#include "capture/ring.h"

struct stream;

struct cpu_event {
    struct stream *stream;
    uint32_t cpu;
    int fd; /* -1 while the CPU is offline */
    struct ring ring;
    /* The kernel tells of losses in the ring once there is room, and at any time when asked. */
    uint64_t lost_announced, lost_polled, lost_reported;
    uint64_t enabled_ns;
    bool dead; /* its CPU has been offline, which ends an event for good and without a word */
    VEC(int) member_fds;
    struct counter_attribution attribution;
    struct record_origin running; /* who had the CPU at the last poll, if the meter did not know */
    struct period_levels levels;
    struct rate_limit rate_limit;
    int32_t tid;       /* the one thread that it follows over all CPUs, or 0 */
    int64_t opened_ns; /* for that thread */
};

struct stream {
    uint32_t id;
    struct stream_spec spec; /* as asked for, so that equal requests can be recognised */
    struct events events;    /* none for the records of tasks and switches */
    struct record_layout layout;
    uint32_t max_chain;
    size_t ring_bytes, wanted_ring_bytes;
    size_t wake_bytes;     /* 0 for a quarter of the ring */
    session_mask users;    /* who keeps it open */
    session_mask sessions; /* who gets its samples */
    VEC(struct cpu_event) cpu_events;

    /* Since losses were last shared out among the sessions. */
    uint64_t lost_samples, taken_samples[MAX_LIVE_SESSIONS];
    int64_t first_lost_ns;
};

/* The event that carries task records, and no samples. */
struct stream_spec stream_tracking_spec(void);

/* The event that carries a record of each context switch. */
struct stream_spec stream_switches_spec(void);

/* A stream without lanes. The size of its rings is rounded up to a power of two. */
struct stream *stream_new(const struct stream_spec *spec);

static inline bool stream_is_clock(const struct stream *stream) {
    return stream->spec.periods.count && !stream->spec.periods.budget;
}

bool stream_same(const struct stream *a, const struct stream *b);

/* The rings of a clock fill at a known rate at most, and this is a third of the time that takes.
 * One timer then serves for all of them, where each would wake the reader by itself, and do so
 * however lately it was drained. 0 for a stream whose rings must be polled. */
int64_t stream_drain_interval_ns(const struct stream *stream);

/* Opens every lane, with smaller rings if locked memory is short. */
int stream_open(struct stream *stream, const struct cpu_list *cpus, struct error *err);

void stream_free(struct stream *stream);

/* Asks the kernel for an open lane's losses and counts, and whether it is dead. */
void cpu_event_poll(struct cpu_event *cpu_event);

/* Renews the budgets of an open lane's levels, if it has any. */
void cpu_event_refill(struct cpu_event *cpu_event);

/* Opens a lane for one thread. */
int stream_add_thread(struct stream *stream, int32_t tid, int64_t time_ns);

/* Moves the last lane into its place. */
void stream_remove_cpu_event(struct stream *stream, struct cpu_event *cpu_event);

/* For ROLE_WAIT_STACKS: keeps an open lane within a budget. */
void cpu_event_limit_rate(struct cpu_event *cpu_event, uint64_t stacks_per_sec, int64_t time_ns);

/* Closes the dead lanes, which must have been drained, and opens those that are missing for `cpus`.
 * Returns how many it opened. */
size_t stream_reopen(struct stream *stream, const struct cpu_list *cpus);

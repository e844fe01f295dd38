/* One kernel event, or one group of counters, opened for all tasks on every online CPU, with a ring
 * on each. Sessions whose settings agree share a stream. */
#pragma once

#include "capture/perf/counter_attribution.h"
#include "capture/perf/period_levels.h"
#include "capture/perf/rate_limit.h"
#include "capture/perf/ring.h"
#include "capture/sample_losses.h"
#include "kernel/cpus.h"

/* What a drain looks at comes first. */
struct cpu_event {
    struct ring ring;
    struct stream *stream;
    uint32_t cpu;
    int fd; /* -1 while the CPU is offline, and in a simulation */
    struct record_cursor cursor;
    struct record_origin origin; /* of the next record, if that is a sample */
    bool has_origin;
    struct ring_fill { /* of the present drain */
        uint64_t full_position, lost_before;
        int64_t full_ns; /* of the record that went past that position */
        bool was_full;
    } fill;
    /* The kernel tells of losses in the ring once there is room, and at any time when asked. */
    uint64_t lost_announced, lost_polled, lost_reported;
    uint64_t enabled_ns;
    bool dead; /* its CPU has been offline, which ends an event for good and without a word */
    VEC(int) member_fds;
    struct counter_attribution attribution;
    struct record_origin running; /* who had the CPU at the last poll, if no switch has shown it */
    struct period_levels levels;
    struct rate_limit rate_limit;
    void *attachment; /* its program's */
};

struct stream {
    struct perf_source *perf;
    uint32_t id;
    struct stream_spec spec; /* as asked for, so that equal requests can be recognised */
    struct events events;    /* none for the records of tasks and switches */
    struct record_layout layout;
    uint32_t max_chain;
    size_t ring_bytes, wanted_ring_bytes;
    size_t max_record_bytes;
    int64_t drain_interval_ns; /* 0 if the reader is woken as they fill */
    session_mask users;        /* who keeps it open */
    session_mask sessions;     /* who gets its samples */
    VEC(struct cpu_event) cpu_events;
    struct sample_losses losses;
};

/* The size that is asked for, rounded up to a power of two. */
size_t stream_ring_bytes(struct stream_spec spec);

/* A stream that is not open yet. */
struct stream *stream_new(struct perf_source *perf, const struct stream_spec *spec);

static inline bool stream_is_clock(const struct stream *stream) {
    return stream->spec.periods.count && !stream->spec.periods.budget;
}

bool stream_same(const struct stream *a, const struct stream *b);

/* Opens it on every CPU, with smaller rings if locked memory is short. */
int stream_open(struct stream *stream, struct error *err);

void stream_free(struct stream *stream);

/* Asks the kernel for an event's losses and counts, and whether it is dead. */
void cpu_event_poll(struct cpu_event *cpu_event);

/* Renews the budgets of an event's levels, if it has any. */
void cpu_event_refill(struct cpu_event *cpu_event);

/* For ROLE_WAIT_STACKS: keeps an event within its budget. */
void cpu_event_limit_rate(struct cpu_event *cpu_event, int64_t time_ns);

/* Closes the dead events, which must have been drained, and opens those that online CPUs lack.
 * Returns how many it opened. */
size_t stream_reopen(struct stream *stream);

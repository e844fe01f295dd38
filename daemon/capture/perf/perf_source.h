/* The event source for perf events: one stream for the records of tasks, and one for each event or
 * group of counters that a session asks for. */
#pragma once

#include "capture/perf/interrupt_code.h"
#include "capture/perf/stream.h"

struct perf_source {
    struct event_source source;
    VEC(struct stream *) streams; /* the first, if there are any, carries the records of tasks */
    uint32_t last_stream_id;
    struct cpu_list cpus;
    int64_t checked_ns[2];  /* when the CPUs were last checked, and the time before */
    session_mask idle_cpus; /* the sessions that get the interrupts of idle CPUs */
    struct interrupt_code interrupts;
    int64_t last_data_ns[MAX_LIVE_SESSIONS]; /* see losses_settle() */
    struct buffer scratch;

    bool is_simulated;
    size_t simulated_ring_bytes;
};

/* A source that opens no event. Its rings are plain memory, for the caller to write as the kernel
 * would; their size is `ring_bytes`, a power of two, or the usual one if that is 0. */
struct perf_source *perf_source_new_simulated(uint32_t cpus, size_t ring_bytes);

/* In records.c. */
void records_add_cursors(struct event_source *source, struct merge *merge);

/* Reports what is new in a count of the records that an event has lost in all. */
void records_note_lost(struct cpu_event *cpu_event, uint64_t total, int64_t time_ns);

/* In thread_events.c. While other tasks' switches use up the CPUs' budget for the stacks of waits,
 * threads get an event of their own. That costs a descriptor and a ring, so there are few, each for
 * a limited time. This opens and closes them, and keeps all of a stream within its budget. */
void thread_events_review(struct stream *stream, struct wall *wall, const struct drain *drain);

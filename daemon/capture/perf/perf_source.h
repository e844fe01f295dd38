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

/* Finds or opens the stream for these events on behalf of `session`, and returns its id. */
int perf_use_stream(struct perf_source *perf, struct stream_spec spec, const struct event *events,
                    size_t event_count, session_mask session, struct error *err);

/* For `prepare`: fills `interrupts`, unless that has been done. */
int perf_read_interrupts(struct perf_source *perf, struct error *err);

static inline bool perf_samples_idle_cpus(const struct perf_source *perf,
                                          const struct target *target) {
    return target_is_everything(target) && perf->interrupts.ranges.len;
}

/* The rest is in records.c. */
void records_add_cursors(struct event_source *source, struct merge *merge);

/* Reports what is new in a count of the records that an event has lost in all. */
void records_note_lost(struct cpu_event *cpu_event, uint64_t total, int64_t time_ns);

/* The first `size_bytes` of a ring's next record, until the next call. */
const void *records_peek(const struct cpu_event *cpu_event, size_t size_bytes);

/* Those of the stream's sessions that are to get the next record, which is a sample. */
session_mask records_sessions(const struct cpu_event *cpu_event);

/* Sends it. The caller has filled in its amount, and what the kernel gave. */
void records_send_sample(struct cpu_event *cpu_event, session_mask sessions,
                         struct sample_message *message);

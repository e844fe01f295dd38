/* What one live session stores: its present slice, and when to flush it or begin the next. Between
 * its start and its stop it belongs to the sample processor's thread, but for its totals. It
 * encodes blocks and hands them to its output, so it never waits for the disk.
 *
 * While the output is full it drops what comes, and counts that. The next slice then tells of the
 * gap and its cause. */
#pragma once

#include "base/json.h"
#include "containers/container_cache.h"
#include "pubsub/pubsub.h"
#include "record/modules.h"
#include "record/record_queue.h"
#include "writer/slice_output.h"

#define RECORDING_MAX_EVENTS 16

struct recording_event {
    const char *name, *unit;
    uint32_t stream; /* set by whoever opens the event */
};

struct recording_counter {
    struct counter counter;
    uint32_t stream, index; /* where its values come from; the stream is 0 if it has none */
};

/* What a simulation replaces. Every other time comes with the messages. */
struct wall_clock {
    /* CLOCK_REALTIME less CLOCK_MONOTONIC. */
    int64_t (*offset_ns)(struct wall_clock *clock);
};

struct recording_options {
    struct slice_output *output; /* must outlive it */
    struct wall_clock *clock;    /* NULL for the machine's */
    uint64_t max_size_bytes;     /* of the session, half of which one slice's names may take */
    const char *boot_id;
    const char *gap_cause; /* why the time before the start was not recorded, or "" */
    const struct recording_event *events; /* must stay valid */
    size_t event_count;
    const struct recording_counter *counters; /* likewise */
    size_t counter_count;
    bool has_wall_time, has_wakers;
    unsigned held_events; /* a bit for each enum holding_event */
    bool hides_kernel; /* its frames become one, without an address; and other tasks have no name */
    struct pubsub *pubsub; /* hears of its losses; may be NULL */
    struct notification_subject subject;
};

struct recording;

struct recording *recording_new(const struct recording_options *options);
void recording_free(struct recording *recording);

/* These four are for any thread. */

struct recording_totals {
    uint64_t samples, lost_samples, lost_records;
    int64_t covered_usec; /* the end of what is on disk */
    int write_error;      /* the errno that keeps it from writing now, or 0 */
};

struct recording_totals recording_totals(const struct recording *recording);

/* The interface's Totals, which only ever grow. */
json_object *recording_describe_totals(const struct recording *recording);

/* A sum with the span that it covers, so that two of them give a rate. */
struct running_total {
    int64_t since_ns; /* differs between recordings */
    int64_t until_ns; /* 0 before the first tick or interval has ended */
    double sum;
};

/* The values of an event's samples, and a counter's count. */
struct running_total recording_sampled(struct recording *recording, size_t event);
struct running_total recording_counted(struct recording *recording, size_t counter);

/* Before anything of `time_ns` is added. Nothing from before `waiting_ns` is yet to be added; it is
 * INT64_MAX if nothing waits. */
void recording_advance(struct recording *recording, int64_t time_ns, int64_t waiting_ns);

/* As each sample comes. Those that wait are added in a burst, which would pass for a spike. */
void recording_expect_sample(struct recording *recording, const struct sample_value *value);

/* Whether the session has had no task since the last call. */
void recording_set_vacant(struct recording *recording, int64_t time_ns, bool vacant);

/* Every sample and gap up to `time_ns` has come. Writes if that is due, or with `now`, in any case.
 */
void recording_tick(struct recording *recording, int64_t time_ns, int64_t waiting_ns, bool now);

/* Whether a query or a stop at `time_ns` should wait for sampled functions to be read. */
bool recording_awaits_code(struct recording *recording, int64_t time_ns);

void recording_prefetch_task(const struct recording *recording, int32_t tid);
void recording_add_sample(struct recording *recording, const struct modules *modules,
                          const struct sample_message *sample, const struct traced_stack *stack);
void recording_add_span(struct recording *recording, const struct modules *modules,
                        const struct span_message *span, session_mask session);

/* Counts are held until their interval ends. */
void recording_add_counts(struct recording *recording, const struct counts_message *counts,
                          const uint64_t *words);
void recording_end_interval(struct recording *recording, int64_t time_ns);

void recording_add_exit(struct recording *recording, int64_t time_ns, int32_t pid, int32_t tid);
void recording_add_gap(struct recording *recording, const struct gap_message *gap);

/* `cause` must be static. */
void recording_add_loss(struct recording *recording, int64_t time_ns, enum loss_kind kind,
                        uint64_t count, const char *cause);

/* Whether the session may have what was read from memory that belongs to this user. */
bool recording_may_read(const struct recording *recording, uint32_t owner);

/* The session is to have the log of a JIT map. */
void recording_keep_map(struct recording *recording, struct perf_map *map);

/* The most that one JIT log may take of the session. */
uint64_t recording_max_map_bytes(const struct recording *recording);

/* Closes the last slice. Nothing may be waiting. */
void recording_finish(struct recording *recording, int64_t time_ns);

/* Before its first sample. Without this, its tasks' containers have no names. */
void recording_set_containers(struct recording *recording, struct container_cache *containers);

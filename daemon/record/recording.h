/* One live session's output: its present slice, and when to flush it or begin the next. Between its
 * start and its stop it belongs to the recorder's thread, but for its totals.
 *
 * When a write fails it drops what comes, counts that, and tries a new slice every few seconds. The
 * time between is a gap with the failure as its cause. */
#pragma once

#include "base/json.h"
#include "pubsub/pubsub.h"
#include "record/modules.h"
#include "record/record_queue.h"

#define RECORDING_MAX_EVENTS 16

struct recording_event {
    const char *name, *unit;
    uint32_t stream; /* set by whoever opens the event */
};

struct recording_counter {
    struct counter counter;
    uint32_t stream, index; /* where its values come from; the stream is 0 if it has none */
};

struct recording_options {
    int dir_fd; /* the session's directory; must stay open */
    uint64_t first_sequence;
    const char *boot_id;
    const char *gap_cause; /* why the time before the start was not recorded, or "" */
    const struct recording_event *events; /* must stay valid */
    size_t event_count;
    const struct recording_counter *counters; /* likewise */
    size_t counter_count;
    bool has_wall_time;
    bool hides_kernel;     /* its frames become one, without an address */
    struct pubsub *pubsub; /* hears of its losses; may be NULL */
    struct notification_subject subject;
};

struct recording;

struct recording *recording_new(const struct recording_options *options);
void recording_free(struct recording *recording);

struct recording_totals {
    uint64_t samples, lost_samples, lost_records;
    int64_t covered_usec; /* the end of what is on disk */
    int write_error;      /* the errno that keeps it from writing now, or 0 */
};

struct recording_totals recording_totals(const struct recording *recording);

/* From any thread: the interface's Totals, which only ever grow. */
json_object *recording_describe_totals(const struct recording *recording);

/* A sum with the span that it covers, so that two of them give a rate. */
struct running_total {
    int64_t since_ns; /* differs between recordings */
    int64_t until_ns; /* 0 before the first tick or interval has ended */
    double sum;
};

/* From any thread: the periods of an event's samples, and a counter's count. */
struct running_total recording_sampled(struct recording *recording, size_t event);
struct running_total recording_counted(struct recording *recording, size_t counter);

/* A descriptor for the session's directory of image tables, or a negative errno. */
int recording_open_images(const struct recording *recording);

struct traced_sample {
    int64_t time_ns;
    uint64_t period;
    uint32_t stream, cpu;
    int32_t pid, tid;
    int64_t named_ns;
    const char *comm, *cgroup;
    struct traced_stack stack;
};

/* Before anything of `time_ns` is added. `waiting_ns` is the time of the oldest sample that is yet
 * to be added, or INT64_MAX. */
void recording_advance(struct recording *recording, int64_t time_ns, int64_t waiting_ns);

/* As each sample comes. Those that wait are added in a burst, which would pass for a spike. */
void recording_expect_sample(struct recording *recording, uint32_t stream, uint64_t period);

/* Whether the session has had no task since the last call. */
void recording_set_vacant(struct recording *recording, int64_t time_ns, bool vacant);

/* Every sample up to `time_ns` has come. */
void recording_tick(struct recording *recording, int64_t time_ns);

void recording_add_sample(struct recording *recording, const struct modules *modules,
                          const struct traced_sample *sample);
void recording_add_span(struct recording *recording, const struct modules *modules,
                        const struct span_message *span);

/* Counts are held until their interval ends. */
void recording_add_counts(struct recording *recording, const struct counts_message *counts,
                          const uint64_t *words);
void recording_end_interval(struct recording *recording, int64_t time_ns);

void recording_add_exit(struct recording *recording, int64_t time_ns, int32_t pid, int32_t tid);

/* `cause` must be static. */
void recording_add_loss(struct recording *recording, int64_t time_ns, enum loss_kind kind,
                        uint64_t count, const char *cause);

/* Writes if that is due, or with `now`, in any case. */
void recording_flush(struct recording *recording, int64_t time_ns, bool now);

/* Closes the last slice. */
void recording_finish(struct recording *recording, int64_t time_ns);

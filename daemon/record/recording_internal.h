/* What the parts of a recording share: recording.c has its slices, recording_entries.c what goes
 * into them, recording_spans.c their wall time, recording_context.c readings and deaths, and
 * recording_totals.c what other threads may ask.
 */
#pragma once

#include "base/intern.h"
#include "proc/procfs.h"
#include "record/holdings.h"
#include "record/recording_context.h"
#include "record/sampled_code.h"
#include "record/slice_modules.h"

#define CLOCK_CAUSE "the clock was set, or the machine was suspended"

struct held_count {
    struct counts_message owner;
    struct stored_count count;
};

struct unpublished_loss {
    enum loss_kind kind;
    const char *cause;
    uint64_t count;
};

/* Spares a sample the encoding and the lookup of its task. */
struct recent_task {
    uint64_t sequence; /* of the slice in which it has that id */
    int64_t named_ns;
    uint64_t text_hash; /* of its cgroup, title and user */
    int32_t pid, tid;
    char comm[COMM_BYTES];
    uint32_t id;
};

struct sampled_cgroup {
    uint64_t hash;
    char *path;
    int64_t sampled_ns;
};

struct held_kill {
    int64_t time_ns;
    struct death_message death; /* which owns its cgroup */
};

struct recording_context {
    /* By their hashes. Spares most samples the lock. */
    struct noted_cgroup {
        uint64_t hash;
        int64_t time_ns;
    } noted[256];
    struct death_limits limits;
    VEC(struct held_kill) kills;
    atomic_bool holds_kills;
    _Atomic int64_t ooms_read_ns;

    /* Under the recording's lock. */
    VEC(struct sampled_cgroup) cgroups;
    struct running_programs programs;
    VEC(struct context_reading) readings; /* which own their cgroups */
    struct oom_readings ooms;
};

struct recording {
    struct recording_options options;
    struct container_cache *containers; /* may be NULL */
    char boot_id[BOOT_ID_BYTES];
    char gap_cause[160]; /* for the next slice */

    struct slice_writer *writer; /* NULL before the start, and while the output is full */
    struct slice_name name;
    struct slice_part part; /* the next */
    struct slice_modules modules;
    struct sampled_code code;
    VEC(struct recent_task) recent_tasks;        /* by tid, modulo a power of two */
    TABLE(struct { uint32_t key; }) placed_cpus; /* whose topology the slice has */
    int64_t start_ns, offset_ns;
    int64_t stepped_ns; /* since when `offset_ns` holds, if it has ever changed */
    int64_t present_ns, flushed_ns, retry_ns;
    bool clock_stepped, was_incomplete;

    int64_t judged_ns;   /* up to when it is known whether the session had tasks */
    int64_t vacant_ns;   /* since when it has had none that is not yet stored; 0 if it has some */
    int64_t interval_ns; /* when the open interval began */
    VEC(struct held_count) counts;
    struct strings counted_cgroups; /* which those point to */
    VEC(struct stored_span) spans;  /* of one thread between the same instants, to be added to */
    uint32_t spans_cpu;
    /* Held until the next tick, whose slice has room for all the time since the last. */
    VEC(struct gap_message) gaps;
    uint64_t unstored_samples;    /* dropped for want of a slice, and not yet reported in one */
    uint64_t inherited_losses;    /* those of them that the present slice reports */
    int64_t warned_usec;          /* tells one failure of the disk from the next, for the log */
    uint64_t output_lost_samples; /* as last seen */
    VEC(struct unpublished_loss) unpublished; /* each cause is published once in a tick */
    uint64_t expected_values[RECORDING_MAX_EVENTS];

    struct recording_context context;
    struct holdings holdings;

    pthread_mutex_t lock; /* of these, and held while `counted` grows */
    int64_t born_ns, ticked_ns, counted_ns;
    uint64_t ticked_values[RECORDING_MAX_EVENTS];

    _Atomic uint64_t samples, lost_samples, lost_records;
    _Atomic uint64_t event_samples[RECORDING_MAX_EVENTS], event_values[RECORDING_MAX_EVENTS];
    _Atomic uint64_t *counted; /* for each counter, scaled if it was multiplexed */
};

static inline int64_t recording_usec(const struct recording *recording, int64_t time_ns) {
    return (time_ns + recording->offset_ns) / NS_PER_USEC;
}

/* A record can reach its ring just after the reader has passed its time. */
static inline int64_t recording_within_slice(const struct recording *recording, int64_t time_ns) {
    int64_t usec = recording_usec(recording, time_ns), start_usec = recording->name.start_usec;
    return CLAMP(usec, start_usec - recording->name.late_usec, start_usec + STORE_SLICE_USEC - 1);
}

/* recording.c */
void recording_drop_samples(struct recording *recording, uint64_t samples);

/* recording_entries.c. The first adds the names of the task's container and pod. */
uint32_t recording_store_task(struct recording *recording, struct task task);
uint32_t recording_sample_task(struct recording *recording, const struct sample_message *sample);
void recording_store_gaps(struct recording *recording);

/* recording_context.c. The second needs a slice. */
void recording_free_context(struct recording *recording);
void recording_store_readings(struct recording *recording, int64_t until_ns);
void recording_store_kills(struct recording *recording, int64_t now_ns);

/* recording_spans.c */
void recording_store_spans(struct recording *recording);

/* recording_totals.c */
void recording_note_loss(struct recording *recording, struct unpublished_loss loss);
void recording_publish_losses(struct recording *recording);

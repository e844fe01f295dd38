/* What a stream is opened for. Sessions whose specs and events are equal share one stream. */
#pragma once

#include "capture/sampling.h"

#define SPEC_MAX_PERIODS 6

enum stream_role {
    ROLE_SAMPLES,
    ROLE_TASKS,
    ROLE_COUNTS,
    ROLE_SWITCHES,    /* their records, for wall time */
    ROLE_WAIT_STACKS, /* and the stacks at some of them */
    ROLE_WAITS,       /* what the scheduler's BPF programs write */
    ROLE_HEAP,        /* what the probes of allocators write */
    ROLE_COUNTERS,    /* which those programs read; it has no ring */
    ROLE_FAULTS,      /* the page faults that resident memory is known by */
};

/* Sampling one event at several periods: it is opened once for each, as a group with one ring. */
struct periods {
    uint64_t all[SPEC_MAX_PERIODS];
    uint32_t count;  /* 0 to open it once, as its attributes say */
    uint32_t budget; /* 0 for the timers of a clock; else see period_levels.h */
};

struct cpu_event;
struct stream;

/* What a stream needs if BPF programs write its samples, or read its counters. */
struct stream_program {
    /* Before the group of a CPU is enabled. `detach` follows even a failure. */
    int (*attach)(struct stream_program *program, struct cpu_event *cpu_event);
    void (*detach)(struct stream_program *program, struct cpu_event *cpu_event);
    /* The next record of the ring is a sample, of this size. */
    void (*take)(struct stream_program *program, struct cpu_event *cpu_event, size_t size_bytes);
    void (*release)(struct stream_program *program, struct stream *stream);
};

struct stream_spec {
    struct perf_event_attr attr; /* of the first event */
    struct periods periods;
    size_t ring_bytes;
    enum stream_role role;
    bool led_by_second;  /* the kernel is asked for the second event first, as the group's leader */
    bool wakes_for_each; /* record, and not only when a ring is a quarter full */
    bool drops_chains;   /* the kernel's frames serve only to tell interrupts from idling */

    struct stream_program *program; /* or NULL */
    struct sampling sampling;       /* for that; all zeroes without one */
    uint32_t budget;                /* likewise: its samples of a bursty event, in a tick */
    bool takes_idle;                /* likewise: it passes on the idle task's samples */
    bool program_wakes;             /* likewise: it wakes the reader, and the rings do not */
};

/* The event that carries task records, and no samples. */
struct stream_spec stream_tracking_spec(void);

/* The event that carries a record of each context switch. */
struct stream_spec stream_switches_spec(void);

/* For a group of a count_plan. */
struct stream_spec stream_counts_spec(const struct events *group);

/* With `idle_cpus`, a CPU is sampled even while it runs no task. */
struct stream_spec stream_sampling_spec(const struct sampling *sampling, const struct event *event,
                                        bool idle_cpus);

/* For the stacks at which threads leave a CPU. */
struct stream_spec stream_waits_spec(const struct sampling *sampling);

/* For one minor fault of so many as a group has pages. */
struct stream_spec stream_faults_spec(void);

/* A program on a tracepoint would decide for every user of that tracepoint, so it has none. */
static inline bool event_takes_program(const struct event *event) {
    return event->variants[0].type != PERF_TYPE_TRACEPOINT;
}

/* These are for a program, which the caller sets. */
struct stream_spec stream_program_sampling_spec(const struct sampling *sampling,
                                                const struct event *event, bool idle_cpus);
struct stream_spec stream_program_waits_spec(void);
struct stream_spec stream_program_faults_spec(void);
struct stream_spec stream_program_heap_spec(void);
struct stream_spec stream_program_counters_spec(void);

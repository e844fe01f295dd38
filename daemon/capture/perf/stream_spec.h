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
};

/* Sampling one event at several periods: it is opened once for each, as a group with one ring. */
struct periods {
    uint64_t all[SPEC_MAX_PERIODS];
    uint32_t count;  /* 0 to open it once, as its attributes say */
    uint32_t budget; /* 0 for the timers of a clock; else see period_levels.h */
};

struct stream_spec {
    struct perf_event_attr attr; /* of the first event */
    struct periods periods;
    size_t ring_bytes;
    enum stream_role role;
    bool led_by_second;  /* the kernel is asked for the second event first, as the group's leader */
    bool wakes_for_each; /* record, and not only when a ring is a quarter full */
    bool drops_chains;   /* the kernel's frames serve only to tell interrupts from idling */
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

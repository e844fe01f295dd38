/* What a stream is opened for. Sessions whose specs and events are equal share one stream. */
#pragma once

#include "kernel/events.h"

#define SPEC_MAX_PERIODS 6

/* How often the rings are drained at the least. */
#define TICKS_PER_SEC 4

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
    bool led_by_second; /* the kernel is asked for the second event first, as the group's leader */
    bool drops_chains;  /* the kernel's frames serve only to tell interrupts from idling */
};

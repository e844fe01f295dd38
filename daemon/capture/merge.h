/* Reads all the rings and the connector's notices as one sequence, in order of time, and sends each
 * record on its way: task records to the tracker, and the samples of members to the feed. Another
 * task's sample is dropped on its header, with the rest of it unread. */
#pragma once

#include "capture/interrupt_code.h"
#include "capture/stream.h"
#include "kernel/proc_connector.h"
#include "offcpu/wall_time.h"

struct merge_head {
    int64_t time_ns;
    struct cpu_event *cpu_event;
    struct record_origin origin; /* of a sample */
    bool has_origin;
};

/* Set `tracker`, in `wall` too, and add the streams; the rest starts as zeroes. */
struct merge {
    struct task_table *tasks;
    VEC(struct stream *) streams;
    struct notices notices;
    struct wall wall;
    session_mask idle_cpus; /* the sessions that get the interrupts of idle CPUs */
    struct interrupt_code interrupts;
    int64_t horizon_ns; /* of the last run */
    VEC(struct merge_head) heap;
    struct buffer scratch;
};

/* Frees neither the tracker nor the streams. */
void merge_free(struct merge *merge);

/* Takes everything up to `horizon_ns`, which must have been read from the clock before the call.
 * Whatever caused such a record was then written before it, so is seen too, on whichever CPU. */
void merge_run(struct merge *merge, int64_t horizon_ns);

/* After the lanes have been polled and then run: reports their losses, and ends the interval of the
 * counters and of wall time. */
void merge_settle(struct merge *merge, int64_t time_ns);

/* One kernel event, opened for all tasks on every online CPU, with a ring on each. Sessions whose
 * settings agree share a stream. */
#pragma once

#include "base/error.h"
#include "capture/ring.h"
#include "perf/cpus.h"
#include "record/feed.h"

struct stream;

struct lane {
    struct stream *stream;
    uint32_t cpu;
    int fd; /* -1 while the CPU is offline */
    struct ring ring;
    /* The kernel tells of losses in the ring once there is room, and at any time when asked. */
    uint64_t lost_announced, lost_reported;
    uint64_t enabled_ns;
};

struct stream {
    uint32_t id;
    struct perf_event_attr attr; /* as asked for, so that equal requests can be recognised */
    struct record_layout layout;
    uint32_t max_chain;
    size_t ring_bytes, wanted_ring_bytes;
    size_t wake_bytes; /* 0 for a quarter of the ring */
    bool is_tracking;
    session_mask users;    /* who keeps it open */
    session_mask sessions; /* who gets its samples */
    VEC(struct lane) lanes;
};

/* The event that carries task records, and no samples. */
struct perf_event_attr stream_tracking_attr(void);

/* A stream without lanes. `ring_bytes` is rounded up to a power of two. */
struct stream *stream_new(const struct perf_event_attr *attr, size_t ring_bytes);

/* Opens every lane, with smaller rings if locked memory is short. `name` is for messages. */
int stream_open(struct stream *stream, const struct cpu_list *cpus, const char *name,
                struct error *err);

void stream_free(struct stream *stream);

/* Asks the kernel about a lane. Returns how many records it has lost in all, and closes the lane if
 * its CPU has been offline, since that leaves the event dead for good. It must have been drained.
 */
uint64_t lane_check(struct lane *lane);

/* Opens the lanes that are missing for `cpus`, and returns how many it did. */
size_t stream_reopen(struct stream *stream, const struct cpu_list *cpus);

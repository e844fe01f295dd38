/* Sorts the events that a session counts into the groups that the kernel is asked for.
 *
 * A group is on the hardware whole or not at all, so a hardware event that had to take turns would
 * silence the software events beside it. Those share one group; hardware events get as few as fit,
 * each with a leader of its own; and a per-package event stands alone, without a leader. */
#pragma once

#include "perf/events.h"

#define COUNTING_MAX_EVENTS 32

struct count_group {
    struct events events; /* the leader first */
};

/* Where an event's values are found in the readings. */
struct count_place {
    bool supported;
    size_t group, index;
};

struct count_plan {
    VEC(struct count_group) groups;
    VEC(struct count_place) places; /* one for each event */
};

/* Returns 0 if the kernel can count these together, -EOPNOTSUPP if not, or another errno. */
typedef int (*count_probe_fn)(const struct event *events, size_t count);

int count_group_probe(const struct event *events, size_t count);

/* Fills a plan of all zeroes, which must be freed whatever the result. An event that the machine
 * lacks is no error. */
int count_plan_make(const struct events *events, count_probe_fn probe, struct count_plan *plan,
                    struct error *err);
void count_plan_free(struct count_plan *plan);

/* The attributes of a group's first event, and the size of its rings. */
struct perf_event_attr count_group_attr(const struct count_group *group);
#define COUNTING_RING_BYTES (8 * MIB)

/* Sorts the events that a session counts into the groups that the kernel is asked for.
 *
 * A group is on the hardware whole or not at all, so a hardware event that had to be multiplexed
 * would silence the software events beside it. Those share one group; hardware events get as few as
 * fit, each with its own `context-switches` to have it read; and a per-package event stands alone.
 * A group can be opened only on the CPUs that have all its members, so events of different core
 * types are never in one, even if they were in the same braces. */
#pragma once

#include "kernel/events.h"

#define COUNTING_MAX_EVENTS 32

struct count_group {
    /* `context-switches` first. It leads the group, unless that holds topdown metrics: those are
     * led by `slots`, which comes second. */
    struct events events;
};

/* Whether each event's count can be read by itself, as a BPF program must. */
static inline bool count_group_is_plain(const struct count_group *group) {
    const struct event *last = vec_last(&group->events.all);
    return last->class != EVENT_PACKAGE && !last->slots_config;
}

/* Where an event's values are found in the readings. */
struct count_place {
    bool supported;
    size_t group, index;
};

struct count_plan {
    VEC(struct count_group) groups;
    VEC(struct count_place) places; /* one for each event */
};

/* Takes one event, or those of a group. Returns 0 if the kernel can count them, -EOPNOTSUPP if not,
 * or another errno. */
typedef int (*count_probe_fn)(const struct event *events, size_t count);

int count_group_probe(const struct event *events, size_t count);

/* Fills a plan of all zeroes, which must be freed whatever the result. An event that the machine
 * lacks is no error. */
int count_plan_make(const struct events *events, count_probe_fn probe, struct count_plan *plan,
                    struct error *err);
void count_plan_free(struct count_plan *plan);

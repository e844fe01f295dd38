#include "capture/count_plan.h"

#include "record/record_queue.h"

/* Every current core has room for this many beside the NMI watchdog. A larger group could pass the
 * kernel's check and still never be scheduled. */
#define PACKED_HARDWARE_EVENTS 4

void count_plan_free(struct count_plan *plan) {
    vec_foreach(group, &plan->groups)
        vec_free(&group->events.all);
    vec_free(&plan->groups);
    vec_free(&plan->places);
}

/* `context-switches` fits in any group, so it is left out. */
int count_group_probe(const struct event *events, size_t count) {
    return count == 1 ? event_probe(events) : events_probe(events + 1, count - 1);
}

static bool is_generic(const struct event *event) {
    uint64_t type = event->variants[0].type;
    return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
}

static bool belongs_in(const struct count_group *group, const struct event *event) {
    size_t count = group->events.all.len;
    const struct event *last = vec_last(&group->events.all);
    if (event->class != last->class || event->class == EVENT_PACKAGE || count == GROUP_MAX_EVENTS)
        return false;
    if (event->class == EVENT_SOFTWARE)
        return true;
    if (!event_same_cpus(event, last))
        return false;
    if (event->slots_config || last->slots_config) {
        struct event slots = event_slots(event);
        return event->slots_config && last->slots_config &&
               event_same(&slots, &group->events.all.items[1]);
    }
    if (event->group || last->group)
        return event->group == last->group;
    return is_generic(event) && is_generic(last) && count <= PACKED_HARDWARE_EVENTS;
}

static int place(struct count_plan *plan, const struct event *leader, const struct event *event,
                 count_probe_fn probe, struct count_place *ret, struct error *err) {
    /* As a member, it could be counted after the leader's reading, and so for the next thread. */
    bool is_leader = event_same(event, leader);
    vec_foreach(group, &plan->groups) {
        if (!belongs_in(group, event))
            continue;
        size_t number = (size_t)(group - plan->groups.items), index = group->events.all.len;
        if (!is_leader)
            vec_push(&group->events.all, *event);
        if (event->class == EVENT_SOFTWARE || probe(group->events.all.items, index + 1) >= 0) {
            *ret = (struct count_place){true, number, is_leader ? 0 : index};
            return 0;
        }
        group->events.all.len--;
        if (event->group)
            return error_parameter(err, "count",
                                   "%s does not fit on this CPU's counters with the rest of its "
                                   "group; take it out of the braces",
                                   event->name);
    }
    struct count_group *group = vec_push(&plan->groups, {});
    if (event->class != EVENT_PACKAGE)
        vec_push(&group->events.all, *leader);
    if (event->slots_config)
        vec_push(&group->events.all, event_slots(event));
    if (!is_leader)
        vec_push(&group->events.all, *event);
    *ret = (struct count_place){true, plan->groups.len - 1, group->events.all.len - 1};
    return 0;
}

/* A CPU has one counter for `slots`, so a second group with it would be multiplexed with the first.
 */
static bool place_with_metrics(const struct count_plan *plan, const struct event *event,
                               struct count_place *ret) {
    vec_foreach(group, &plan->groups) {
        if (vec_last(&group->events.all)->slots_config &&
            event_same(event, &group->events.all.items[1])) {
            *ret = (struct count_place){true, (size_t)(group - plan->groups.items), 1};
            return true;
        }
    }
    return false;
}

int count_plan_make(const struct events *events, count_probe_fn probe, struct count_plan *plan,
                    struct error *err) {
    if (events->all.len > COUNTING_MAX_EVENTS)
        return error_parameter(err, "count", "a session can count at most %d events",
                               COUNTING_MAX_EVENTS);
    AUTO(vec_free) struct events leader = {};
    int r = events_parse("", "context-switches", &leader, err);
    vec_resize(&plan->places, events->all.len);
    /* The topdown metrics go first, so that `slots` finds their group. */
    for (int is_metric = 1; is_metric >= 0; is_metric--) {
        for (size_t i = 0; r >= 0 && i < events->all.len; i++) {
            const struct event *event = &events->all.items[i];
            /* Any other failure is met again, and explained, when the group is opened. */
            if ((event->slots_config != 0) == is_metric && probe(event, 1) != -EOPNOTSUPP &&
                !place_with_metrics(plan, event, &plan->places.items[i]))
                r = place(plan, leader.all.items, event, probe, &plan->places.items[i], err);
        }
    }
    return r;
}

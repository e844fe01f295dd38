#include "capture/count_plan.h"

#include "perf/kernel.h"
#include "record/feed.h"

/* Every current core has room for this many beside the NMI watchdog. A larger group could pass the
 * kernel's check and still never get its turn. */
#define PACKED_HARDWARE_EVENTS 4

void count_plan_free(struct count_plan *plan) {
    vec_foreach(group, &plan->groups)
        vec_free(&group->events.all);
    vec_free(&plan->groups);
    vec_free(&plan->places);
}

struct perf_event_attr count_group_attr(const struct count_group *group) {
    struct perf_event_attr attr = {
        .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_RUNNING,
    };
    if (group->events.all.items[0].class != EVENT_PACKAGE) {
        attr.sample_period = 1;
        attr.sample_type = PERF_SAMPLE_READ;
        attr.context_switch = true;
    }
    return attr;
}

int count_group_probe(const struct event *events, size_t count) {
    if (count == 1)
        return event_probe(events);
    AUTO(vec_free) struct cpu_list cpus = {};
    struct perf_event_attr attr = {.size = sizeof(attr), .disabled = true};
    cpu_list_read(CPUS_ONLINE_PATH, &cpus);
    size_t at = 0;
    while (at < cpus.all.len && !event_configure(&events[count - 1], cpus.all.items[at], &attr))
        at++;

    int fds[GROUP_MAX_EVENTS];
    size_t opened = 0;
    for (; at < cpus.all.len && opened < count; opened++) {
        attr.disabled = opened == 0;
        if (!event_configure(&events[opened], cpus.all.items[at], &attr))
            break;
        fds[opened] = kernel_open_event(&attr, -1, (int)cpus.all.items[at], opened ? fds[0] : -1);
        if (fds[opened] < 0)
            break;
    }
    for (size_t i = 0; i < opened; i++)
        close(fds[i]);
    return opened == count ? 0 : -EOPNOTSUPP;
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
    if (event->group || last->group)
        return event->group == last->group;
    return is_generic(event) && is_generic(last) && count <= PACKED_HARDWARE_EVENTS;
}

static int place(struct count_plan *plan, const struct event *leader, const struct event *event,
                 count_probe_fn probe, struct error *err) {
    /* As a member, it could be counted after the leader's reading, and so for the next thread. */
    bool is_leader = event_same(event, leader);
    vec_foreach(group, &plan->groups) {
        if (!belongs_in(group, event))
            continue;
        size_t number = (size_t)(group - plan->groups.items), index = group->events.all.len;
        if (!is_leader)
            vec_push(&group->events.all, *event);
        if (event->class == EVENT_SOFTWARE || probe(group->events.all.items, index + 1) >= 0) {
            vec_push(&plan->places, {true, number, is_leader ? 0 : index});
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
    if (!is_leader)
        vec_push(&group->events.all, *event);
    vec_push(&plan->places, {true, plan->groups.len - 1, group->events.all.len - 1});
    return 0;
}

int count_plan_make(const struct events *events, count_probe_fn probe, struct count_plan *plan,
                    struct error *err) {
    if (events->all.len > COUNTING_MAX_EVENTS)
        return error_parameter(err, "count", "a session can count at most %d events",
                               COUNTING_MAX_EVENTS);
    AUTO(vec_free) struct events leader = {};
    int r = events_parse("", "context-switches", &leader, err);
    for (size_t i = 0; r >= 0 && i < events->all.len; i++) {
        if (probe(&events->all.items[i], 1) == -EOPNOTSUPP)
            vec_push(&plan->places, {});
        else /* any other failure is met again, and explained, when the group is opened */
            r = place(plan, leader.all.items, &events->all.items[i], probe, err);
    }
    return r;
}

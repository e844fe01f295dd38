#include "query/views/activities.h"

#include "base/clock.h"

#define ANY_IDLE UINT32_MAX
/* A recording starts and ends a little apart from its threads' times. */
#define SLACK_USEC 20000

/* A thread, or a name of threads, within an activity. */
struct member {
    struct member_key {
        uint32_t activity, host, id;
    } key;
    uint64_t time_ns;
};

typedef TABLE(struct member) member_table;

static struct activity *activity_of(struct activities *activities, struct stack_state wait) {
    struct wait_sites *sites = &activities->sites;
    const struct profile *profile = sites->profile;
    struct activity_key key = {wait.state, wait.cause, wait_is_idle(sites, wait)};
    struct wait_site site = {};
    if (wait.state == WALL_BLOCKED) {
        site = wait_sites_find(sites, wait.code);
        key.name = site.name;
        key.lacks_callers = site.lacks_callers;
    } else if (wait.state == WALL_RUNNING) {
        const struct code_location *leaf =
            profile_location(profile, profile_path(profile, wait.code)->location);
        key.name.call = strings_intern(&sites->text, location_name(profile, leaf));
        key.name.dso = strings_intern(&sites->text, profile_text(profile, leaf->dso));
    }
    struct activity *activity = table_put(&activities->all, &key, NULL);
    activity->id = (uint32_t)(activity - activities->all.items);
    activity->is_lock |= site.is_lock || wait.cause == WAIT_DISK;
    return activity;
}

static bool add_thread(member_table *threads, uint32_t activity, const struct label *label) {
    bool added;
    struct member_key key = {activity, label->host, (uint32_t)label->tid};
    table_put(threads, &key, &added);
    return added;
}

static void choose_names(struct activities *activities, const member_table *names) {
    const struct profile *profile = activities->sites.profile;
    vec_foreach(name, names) {
        struct activity *activity = &activities->all.items[name->key.activity];
        if (activity->comms++ == 0 || (COMPARE(name->time_ns, activity->comm_ns)
                                           ?: strcmp(profile_text(profile, activity->comm),
                                                     profile_text(profile, name->key.id))) > 0) {
            activity->comm = name->key.id;
            activity->comm_ns = name->time_ns;
        }
    }
}

static enum activity_group group_of(const struct activity *activity,
                                    const struct metadata *metadata) {
    if (activity->key.is_idle)
        return ACTIVITY_IDLE;
    if (activity->key.state != WALL_BLOCKED || activity->is_lock)
        return ACTIVITY_BUSY;
    int64_t each_usec = (int64_t)(activity->time_ns / activity->threads / NS_PER_USEC);
    bool fills_window =
        each_usec >= metadata->recorded_usec - MIN(SLACK_USEC, metadata->recorded_usec / 100);
    return activity->key.lacks_callers || (fills_window && !activity->has_waker) ? ACTIVITY_UNSURE
                                                                                 : ACTIVITY_BUSY;
}

static int compare_activities(const void *a, const void *b, void *sites) {
    const struct activity *left = a, *right = b;
    return COMPARE(left->group, right->group) ?: COMPARE(right->time_ns, left->time_ns)
               ?: COMPARE(left->key.state, right->key.state) ?: COMPARE(left->key.cause, right->key.cause)
               ?: site_names_compare(sites, &left->key.name, &right->key.name);
}

void activities_build(struct activities *activities, const struct profile *profile) {
    *activities = (struct activities){wait_sites_make(profile)};
    AUTO(table_free) member_table threads = {}, names = {};
    vec_foreach(cell, &profile->cells) {
        const struct label *label = profile_label(profile, cell->key.label);
        struct stack_state wait = profile_state(profile, cell->key.stack);
        struct wall_times times = wall_times_of(&activities->sites, wait, cell->period);
        wall_times_add(&activities->times, &times);

        struct activity *activity = activity_of(activities, wait);
        activity->time_ns += cell->period;
        activity->has_waker |= label->waker.kind != WAKER_TIMER &&
                               label->waker.kind != WAKER_PENDING &&
                               label->waker.kind != WAKER_UNKNOWN;
        activity->threads += add_thread(&threads, activity->id, label);
        activities->idle_threads += activity->key.is_idle && add_thread(&threads, ANY_IDLE, label);
        struct member_key name = {activity->id, 0, label->comm};
        table_put(&names, &name, NULL)->time_ns += cell->period;
        if (wait.state == WALL_BLOCKED)
            waker_sums_add(&activities->wakers, &activities->sites, activity->id, cell);
    }
    choose_names(activities, &names);
    vec_foreach(activity, &activities->all)
        activity->group = group_of(activity, &profile->metadata);
    waker_sums_finish(&activities->wakers, &activities->sites);
    vec_sort(&activities->all, compare_activities, &activities->sites);
}

void activities_free(struct activities *activities) {
    wait_sites_free(&activities->sites);
    table_free(&activities->all);
    table_free(&activities->wakers.all);
}

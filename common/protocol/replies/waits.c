/* Wall time: its states, its wakers, and the overview of what threads were doing. */
#include "protocol/replies/replies.h"
#include "query/views/activities.h"

#define LISTED_WAKERS 10

static const char *const group_words[ACTIVITY_GROUPS] = {"busy", "unsure", "idle"};

void reply_add_wall_times(json_object *object, const struct wall_times *times) {
    json_set_uint(object, "running", times->running);
    json_set_uint(object, "runnable", times->runnable);
    json_set_uint(object, "blocked", times->blocked);
    json_set_uint(object, "throttled", times->throttled);
    json_set_uint(object, "disk", times->disk);
    json_set_uint(object, "idle", times->idle);
}

void reply_set_unless_empty(json_object *object, const char *key, const char *text) {
    if (text[0])
        json_set_text(object, key, text);
}

void reply_add_waker(json_object *object, const struct wait_sites *sites,
                     const struct waker_sum *sum) {
    const struct profile *profile = sites->profile;
    const struct label_waker *waker = &sum->key.waker;
    json_set_text(object, "waker", profile_text(profile, waker->name));
    json_set_text(object, "waker_kind", waker_kind_word(waker->kind));
    if (!waker_has_task(waker->kind))
        return;
    json_set_text(object, "waker_comm", profile_text(profile, waker->comm));
    json_set_int(object, "waker_pid", waker->pid);
    if (waker->kind == WAKER_THREAD)
        json_set_int(object, "waker_tid", waker->tid);
    reply_set_unless_empty(object, "waker_title", profile_text(profile, waker->title));
    reply_set_unless_empty(object, "waker_call", wait_sites_text(sites, sum->key.site.call));
    reply_set_unless_empty(object, "waker_sym", wait_sites_text(sites, sum->key.site.callers[0]));
}

static const char *state_word(const struct activity_key *key) {
    static const char *const states[WALL_STATES] = {"running", "runnable", "blocked"};
    if (key->cause != WAIT_PLAIN)
        return key->cause == WAIT_DISK ? "disk" : "throttled";
    return key->is_idle ? "idle" : states[key->state];
}

static void add_activity(json_object *list, const struct activities *activities,
                         const struct activity *activity) {
    const struct wait_sites *sites = &activities->sites;
    const struct site_name *name = &activity->key.name;
    json_object *entry = json_set_object(list, NULL);
    json_set_text(entry, "group", group_words[activity->group]);
    json_set_text(entry, "state", state_word(&activity->key));
    json_set_uint(entry, "total", activity->time_ns);
    json_set_uint(entry, "threads", activity->threads);
    json_set_text(entry, "comm", profile_text(sites->profile, activity->comm));
    json_set_uint(entry, "comm_count", activity->comms);
    reply_set_unless_empty(entry, "call", wait_sites_text(sites, name->call));
    reply_set_unless_empty(entry, "dso", wait_sites_text(sites, name->dso));
    json_object *callers = json_set_array(entry, "callers");
    for (size_t i = 0; i < SITE_CALLERS; i++)
        reply_set_unless_empty(callers, NULL, wait_sites_text(sites, name->callers[i]));

    size_t count;
    const struct waker_sum *sums = waker_sums_of(&activities->wakers, activity->id, &count);
    if (count == 0 || (count == 1 && sums->key.waker.kind == WAKER_UNKNOWN))
        return;
    json_set_uint(entry, "waker_count", count);
    json_object *wakers = json_set_array(entry, "wakers");
    for (size_t i = 0; i < MIN(count, LISTED_WAKERS); i++) {
        json_object *waker = json_set_object(wakers, NULL);
        reply_add_waker(waker, sites, &sums[i]);
        json_set_uint(waker, "total", sums[i].time_ns);
    }
}

void reply_add_overview(json_object *reply, const struct profile *profile, size_t limit) {
    AUTO(activities_free) struct activities activities;
    activities_build(&activities, profile);
    json_object *overview = json_set_object(reply, "overview");
    reply_add_wall_times(overview, &activities.times);
    json_set_bool(overview, "has_wakers", !profile->metadata.lacks_wakers);
    json_set_uint(overview, "idle_threads", activities.idle_threads);
    json_object *list = json_set_array(overview, "activities");
    size_t counts[ACTIVITY_GROUPS] = {};
    vec_foreach(activity, &activities.all) {
        if (counts[activity->group]++ < limit || !limit)
            add_activity(list, &activities, activity);
    }
    json_object *sums = json_set_object(overview, "groups");
    for (enum activity_group group = 0; group < ACTIVITY_GROUPS; group++) {
        uint64_t total_ns = 0;
        vec_foreach(activity, &activities.all)
            total_ns += activity->group == group ? activity->time_ns : 0;
        json_object *sum = json_set_object(sums, group_words[group]);
        json_set_uint(sum, "count", counts[group]);
        json_set_uint(sum, "total", total_ns);
    }
}

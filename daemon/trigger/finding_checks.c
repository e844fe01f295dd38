/* Has the sessions of the triggers that wait for findings explained. Each check is a query of the
 * trigger's owner, and serves all of their triggers on that session. */
#include "trigger/internal.h"

#define LEAST_REST_NS (10 * NS_PER_SEC)

/* A check is followed by a rest of this many times its length, which bounds its share of a CPU. */
#define REST_FACTOR 20

/* An event may be told from the usual only after it has ended, so each window repeats this much. */
#define OVERLAP_USEC MINUTE_USEC
#define MAX_WINDOW_USEC HOUR_USEC

struct check {
    char session[SESSION_NAME_BYTES];
    struct principal owner;
    int64_t since_usec, until_usec;
    int64_t spent_ns;
};

void finding_checks_follow(struct trigger *trigger, bool is_recording) {
    struct finding_checks *checks = &trigger->checks;
    if (is_recording == TAKE(checks->is_recording, is_recording))
        return;
    if (is_recording)
        checks->until_usec = trigger->findings.armed_usec = realtime_usec();
    /* A session may end by the very event that is waited for, so its end is checked at once. */
    checks->due_ns = monotonic_ns() + (is_recording ? LEAST_REST_NS : 0);
}

static bool serves(const struct check *check, const struct trigger *trigger) {
    return trigger->checks.due_ns && strcasecmp(trigger->settings.session, check->session) == 0 &&
           snapshot_store_same_pool(trigger->owner, check->owner);
}

static int explain(struct triggers *triggers, struct check *check, json_object **ret,
                   struct error *err) {
    struct caller caller = owner_as_caller(check->owner);
    AUTO(source_freep) struct source *source = NULL;
    int r = manager_open(triggers->manager, check->session, &caller, false, &source, err);
    if (r < 0)
        return r;
    AUTO_JSON json_object *parameters = json_object_new_object();
    AUTO_JSON json_object *reply = NULL;
    json_set_int(parameters, "since_usec", check->since_usec);
    json_set_int(parameters, "jobs", 1);
    struct query_request query = {check->owner, manager_limits(triggers->manager), "Explain",
                                  parameters, source};
    int64_t began_ns = monotonic_ns();
    r = query_process_run(triggers->queries, &query,
                          &(struct observer){.cancelled = &triggers->cancels_check}, &reply, err);
    check->spent_ns = monotonic_ns() - began_ns;
    if (r >= 0)
        *ret = json_tokener_parse(json_format(reply));
    return r;
}

/* Gives up the lock meanwhile, so the triggers are looked for again afterwards. */
static void run_check(struct triggers *triggers, const struct trigger *first) {
    struct check check = {.owner = first->owner, .until_usec = realtime_usec()};
    memcpy(check.session, first->settings.session, sizeof(check.session));
    check.since_usec = check.until_usec;
    vec_foreach(trigger, &triggers->trigger_list) {
        if (!serves(&check, *trigger))
            continue;
        (*trigger)->checks.is_served = true;
        check.since_usec = MIN(check.since_usec, (*trigger)->checks.until_usec);
        (*trigger)->checks.due_ns = 0;
    }
    check.since_usec = MAX(check.since_usec - OVERLAP_USEC, check.until_usec - MAX_WINDOW_USEC);

    AUTO_JSON json_object *reply = NULL;
    struct error err = {};
    pthread_mutex_unlock(&triggers->lock);
    int r = explain(triggers, &check, &reply, &err);
    pthread_mutex_lock(&triggers->lock);
    bool has_failed = r < 0 && err.kind != ERROR_NO_DATA && err.kind != ERROR_CANCELLED;
    vec_foreach(entry, &triggers->trigger_list) {
        struct trigger *trigger = *entry;
        struct finding_checks *checks = &trigger->checks;
        if (trigger->owner.is_ordinary != check.owner.is_ordinary ||
            !TAKE(checks->is_served, false))
            continue;
        findings_take(&trigger->findings, &trigger->settings.condition, json_get(reply, "findings"),
                      check.since_usec);
        free(TAKE(checks->failure, has_failed ? xstrdup(err.message) : NULL));
        /* A window that failed for its size would only grow. */
        if (r != -ETIMEDOUT)
            checks->until_usec = check.until_usec;
        if (checks->is_recording)
            checks->due_ns = monotonic_ns() + MAX(LEAST_REST_NS, REST_FACTOR * check.spent_ns);
    }
    triggers->poll_ns = 0;
    timer_job_wake(&triggers->evaluation);
}

static const struct trigger *first_due(const struct triggers *triggers, bool of_users) {
    const struct trigger *first = NULL;
    vec_foreach(trigger, &triggers->trigger_list) {
        if ((*trigger)->checks.due_ns && (*trigger)->owner.is_ordinary == of_users &&
            (!first || (*trigger)->checks.due_ns < first->checks.due_ns))
            first = *trigger;
    }
    return triggers->is_quitting ? NULL : first;
}

static int64_t first_due_ns(const struct triggers *triggers, bool of_users) {
    const struct trigger *first = first_due(triggers, of_users);
    return first ? first->checks.due_ns : TIMER_JOB_NEVER;
}

static void check_first(struct triggers *triggers, bool of_users) {
    const struct trigger *first = first_due(triggers, of_users);
    if (first)
        run_check(triggers, first);
}

int64_t finding_checks_poll(struct triggers *triggers) {
    static const struct lane_work work = {"perfd-explain", first_due_ns, check_first};
    return lanes_poll(triggers, &work, triggers->checkers);
}

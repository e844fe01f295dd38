/* Watches the conditions. No timer runs while no trigger's session records. */
#include "trigger/internal.h"

#include <stdio.h>
#include <sys/wait.h>

#include "base/human.h"
#include "base/log.h"
#include "condition/signals.h"

/* Twice for each rate, since the totals are not brought up to date in step with this. */
#define POLL_NS (500 * NS_PER_MSEC)

/* A trigger has one snapshot pending at most. Removing it does not end that one, so its owner's
 * are limited too. */
static bool is_busy(struct triggers *triggers, const struct trigger *trigger) {
    struct limits limits = manager_limits(triggers->manager);
    struct quota_usage usage = {trigger->owner};
    vec_foreach(kept, &triggers->store.all) {
        if (kept->state != KEPT_PENDING)
            continue;
        if (snapshot_store_same_pool(kept->subject.owner, trigger->owner) &&
            strcasecmp(kept->trigger, trigger->settings.name) == 0)
            return true;
        quota_usage_add(&usage, kept->subject.owner, 1);
    }
    return quota_check(&limits, QUOTA_TRIGGERS, &usage, 1, NULL) < 0;
}

static void put_mark(struct manager *manager, const struct kept_snapshot *kept) {
    struct caller caller = owner_as_caller(kept->subject.owner);
    AUTO_JSON json_object *reply = json_object_new_object();
    struct error err;
    if (manager_mark(manager, kept->subject.session, &caller, kept->trigger, &kept->fired_usec,
                     reply, &err) < 0)
        log_session(LOG_WARNING, kept->subject.session, "cannot mark the firing of %s: %s",
                    kept->trigger, err.message);
}

static void fire(struct triggers *triggers, struct trigger *trigger, int64_t fired_usec,
                 const char *cause) {
    const struct trigger_settings *settings = &trigger->settings;
    struct kept_snapshot kept = {
        .id = ++triggers->last_id,
        .subject.owner = trigger->owner,
        .fired_usec = fired_usec,
        .since_usec = fired_usec - settings->before_ns / NS_PER_USEC,
        .until_usec = fired_usec + settings->after_ns / NS_PER_USEC,
        .due_ns = instant_ns(fired_usec) + settings->after_ns,
    };
    memcpy(kept.subject.session, settings->session, sizeof(kept.subject.session));
    memcpy(kept.trigger, settings->name, sizeof(kept.trigger));
    memcpy(kept.when, settings->condition.text, sizeof(kept.when));
    snprintf(kept.cause, sizeof(kept.cause), "%s", cause);
    trigger->firings++;
    trigger->fired_usec = fired_usec;
    trigger->alarm.ready_ns = instant_ns(fired_usec) + settings->cooldown_ns;

    log_session(LOG_NOTICE, settings->session, "the trigger %s (%s) fired: %s", settings->name,
                kept.when, cause);
    put_mark(triggers->manager, &kept);
    snapshot_store_put(&triggers->store, &kept);
    triggers_save(triggers, true);
    timer_job_wake(&triggers->evaluation);
    snapshot_writer_announce(triggers, NOTIFY_FIRING, &kept);
}

static void take_kill(struct triggers *triggers, const struct notification *notification) {
    const struct notification_process *process = &notification->process;
    int number = WTERMSIG(process->status);
    vec_foreach(entry, &triggers->trigger_list) {
        struct trigger *trigger = *entry;
        if (trigger->settings.condition.kind != CONDITION_SIGNAL ||
            strcasecmp(trigger->settings.session, notification->subject.session) != 0 ||
            !owner_may_see(trigger->owner, notification->subject.owner) ||
            (trigger->is_declared && notification->subject.owner.is_ordinary) ||
            !alarm_signal(&trigger->alarm, &trigger->settings.condition, number,
                          instant_ns(notification->time_usec), is_busy(triggers, trigger)))
            continue;
        AUTO_FREE char *cause = xasprintf("process %" PRId32 " (%s) was killed by signal %s",
                                          process->pid, process->comm, signal_name(number).text);
        fire(triggers, trigger, notification->time_usec, cause);
    }
}

/* It fires at the finding's own start. One that is found while a snapshot is pending waits. */
static void take_findings(struct triggers *triggers, struct trigger *trigger) {
    for (struct seen_finding *found; (found = findings_next(&trigger->findings));) {
        bool cools = instant_ns(found->since_usec) < trigger->alarm.ready_ns;
        if (!cools && is_busy(triggers, trigger))
            return;
        found->is_new = false;
        trigger->alarm.skipped += cools;
        if (!cools)
            fire(triggers, trigger, found->since_usec, found->summary);
    }
}

/* Returns whether a session has changed. */
static bool take_notification(struct triggers *triggers) {
    struct pubsub *pubsub = &triggers->manager->pubsub;
    uint64_t missed = 0;
    bool changed = false;
    while (pubsub_next(pubsub, &triggers->sessions, &missed) || missed)
        changed = true;
    for (bool more = triggers->hears_kills; more;) {
        const struct notification *notification = pubsub_next(pubsub, &triggers->kills, &missed);
        if (missed)
            log_warning("%" PRIu64 " processes were killed too fast for triggers to see", missed);
        if (notification)
            take_kill(triggers, notification);
        more = notification != NULL;
    }
    return changed;
}

int trigger_eval_probe(struct triggers *triggers, struct trigger *trigger,
                       struct metric_reading *ret, struct error *err) {
    struct caller caller = owner_as_caller(trigger->owner);
    int r = metric_read(&trigger->metric, triggers->manager, &trigger->settings, &caller,
                        trigger->is_declared, ret, err);
    if (trigger->settings.condition.kind == CONDITION_FINDING)
        finding_checks_follow(trigger, r == METRIC_READY);
    if (r == METRIC_READY && trigger->checks.failure)
        r = error_set(err, ERROR_FAILED, "%s", trigger->checks.failure);
    trigger->state = r < 0 ? TRIGGER_FAILED : r == METRIC_READY ? TRIGGER_ARMED : TRIGGER_WAITING;
    free(TAKE(trigger->reason, r == METRIC_READY ? NULL : xstrdup(err->message)));
    return r;
}

static char *describe_rate(const struct trigger *trigger) {
    const struct condition *condition = &trigger->settings.condition;
    double rate = trigger->alarm.spell.rate;
    if (condition->kind == CONDITION_CPU)
        return xasprintf("CPU use was %.0f%%", rate);
    if (condition->kind == CONDITION_MEMORY)
        return xasprintf(condition->growth_ns ? "memory grew by %s/s" : "memory was %s",
                         human_size((int64_t)CLAMP(rate, 0, 1e18)).text);
    if (condition->kind == CONDITION_COUNTER)
        return xasprintf("%s ran at %s/s", trigger->metric.event->name,
                         human_count((int64_t)MIN(rate + 0.5, 1e18)).text);
    return xasprintf("%s pressure of the %s was %.1f%%", condition->subject,
                     pressure_is_of_host(&trigger->metric.pressure) ? "host" : "cgroup", rate);
}

/* Returns whether it is worth reading again before its session changes. */
static bool poll_trigger(struct triggers *triggers, struct trigger *trigger) {
    const struct condition *condition = &trigger->settings.condition;
    struct metric_reading reading = {};
    struct error err;
    bool had_failed = trigger->state == TRIGGER_FAILED;
    int r = trigger_eval_probe(triggers, trigger, &reading, &err);
    if (r < 0 && !had_failed)
        log_session(LOG_ERR, trigger->settings.session, "the trigger %s cannot fire: %s",
                    trigger->settings.name, err.message);
    if (condition->kind == CONDITION_SIGNAL || condition->kind == CONDITION_FINDING)
        return false;
    if (r != METRIC_READY) {
        alarm_interrupt(&trigger->alarm);
        return r == METRIC_WAITING || (r < 0 && condition->kind == CONDITION_PRESSURE);
    }
    if (alarm_read(&trigger->alarm, condition, reading, is_busy(triggers, trigger))) {
        AUTO_FREE char *cause = describe_rate(trigger);
        fire(triggers, trigger, (reading.time_ns + clock_offset_ns(CLOCK_REALTIME)) / NS_PER_USEC,
             cause);
    }
    return true;
}

static void end_early(struct triggers *triggers, struct kept_snapshot *kept) {
    struct manager *manager = triggers->manager;
    struct caller caller = owner_as_caller(kept->subject.owner);
    struct session *session = NULL;
    struct error err;
    pthread_mutex_lock(&manager->lock);
    bool records = manager_find(manager, kept->subject.session, &caller, &session, &err) >= 0 &&
                   session->state == SESSION_RECORDING;
    pthread_mutex_unlock(&manager->lock);
    if (records && !triggers->is_quitting)
        return;
    kept->due_ns = 0;
    snprintf(kept->reason, sizeof(kept->reason), "it ends early, since %s",
             records ? "perfd was stopped" : "the session ended");
    timer_job_wake(&triggers->evaluation);
}

void trigger_eval_round(struct triggers *triggers) {
    int64_t now_ns = monotonic_ns();
    if (take_notification(triggers) || now_ns >= triggers->poll_ns) {
        bool again = false;
        vec_foreach(trigger, &triggers->trigger_list)
            again |= poll_trigger(triggers, *trigger);
        triggers->poll_ns = again ? now_ns + POLL_NS : INT64_MAX;
    }
    vec_foreach(trigger, &triggers->trigger_list)
        take_findings(triggers, *trigger);
    vec_foreach(kept, &triggers->store.all) {
        if (kept->state == KEPT_PENDING && kept->due_ns > now_ns)
            end_early(triggers, kept);
    }
}

void trigger_eval_refresh(struct triggers *triggers) {
    bool wanted = false;
    vec_foreach(trigger, &triggers->trigger_list)
        wanted |= (*trigger)->settings.condition.kind == CONDITION_SIGNAL;
    if (wanted != TAKE(triggers->hears_kills, wanted))
        (wanted ? pubsub_subscribe : pubsub_unsubscribe)(&triggers->manager->pubsub,
                                                         &triggers->kills);
    triggers->poll_ns = 0;
    timer_job_wake(&triggers->evaluation);
}

int64_t trigger_eval_run(struct timer_job *job) {
    struct triggers *triggers = container_of(job, struct triggers, evaluation);
    pthread_mutex_lock(&triggers->lock);
    trigger_eval_round(triggers);
    int64_t due_ns = snapshot_writer_poll(triggers), next_ns = MIN(due_ns, triggers->poll_ns);
    int64_t check_ns = finding_checks_poll(triggers);
    pthread_mutex_unlock(&triggers->lock);
    return MIN(next_ns, check_ns);
}

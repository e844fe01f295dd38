#include "trigger/metric.h"

#define PERCENT_SECONDS_PER_NS (100.0 / NS_PER_SEC)

void metric_free(struct metric *metric) {
    free(metric->event);
    pressure_free(&metric->pressure);
}

/* On failure it leaves the metric without one. */
static void resolve_event(struct metric *metric, const char *name, struct error *err) {
    AUTO(vec_free) struct events events = {};
    if (events_parse("", name, &events, err) < 0) {
        if (err->kind == ERROR_INVALID)
            error_parameter(err, "when", "%s", err->message);
    } else if (events.all.len != 1) {
        error_parameter(err, "when", "%s is %zu events; name one", name, events.all.len);
    } else if (events.all.items->is_gauge) {
        error_parameter(err, "when", "%s is a level, so it has no rate", name);
    } else {
        metric->event = xmemdup(events.all.items, sizeof(struct event));
    }
}

static struct metric_reading from_total(struct running_total total, double scale) {
    return (struct metric_reading){total.since_ns, total.until_ns, total.sum * scale};
}

static int read_counter(const struct event *event, const struct session *session,
                        struct metric_reading *ret, struct error *err) {
    for (size_t i = 0; i < session->counted.all.len; i++) {
        if (!event_same(event, &session->counted.all.items[i]))
            continue;
        if (session->counters.items[i].counter.flags & COUNTER_UNSUPPORTED)
            return error_set(err, ERROR_UNSUPPORTED, "this machine cannot count %s", event->name);
        *ret = from_total(recording_counted(session->recording, i), event->scale);
        return METRIC_READY;
    }
    return error_set(err, ERROR_UNSUPPORTED,
                     session->declaration
                         ? "%s does not count %s; add \"count = %s\" to its section of perfd.conf"
                         : "%s does not count %s; attach with --count=%s",
                     session->settings.name, event->name, event->name);
}

static bool is_whole_clock(const struct event *event) {
    return event->is_clock && !event->exclude_user && !event->exclude_kernel;
}

/* A count is exact, so it goes before samples. */
static int read_cpu(const struct session *session, struct metric_reading *ret, struct error *err) {
    for (size_t i = 0; i < session->counted.all.len; i++) {
        if (is_whole_clock(&session->counted.all.items[i])) {
            *ret = from_total(recording_counted(session->recording, i), PERCENT_SECONDS_PER_NS);
            return METRIC_READY;
        }
    }
    for (size_t i = 0; i < session->sampled.all.len; i++) {
        if (is_whole_clock(&session->sampled.all.items[i])) {
            *ret = from_total(recording_sampled(session->recording, i), PERCENT_SECONDS_PER_NS);
            ret->lost = recording_totals(session->recording).lost_samples;
            return METRIC_READY;
        }
    }
    return error_set(err, ERROR_UNSUPPORTED,
                     "%s does not measure CPU time; add cpu-clock to its events, or count "
                     "task-clock",
                     session->settings.name);
}

static int read_session(struct metric *metric, const struct condition *condition,
                        const struct session *session, struct metric_reading *ret,
                        struct error *err) {
    if (session->state != SESSION_RECORDING || !session->recording) {
        error_set(err, ERROR_NO_DATA, "%s is not recording", session->settings.name);
        return METRIC_STOPPED;
    }
    if (condition->kind == CONDITION_CPU)
        return read_cpu(session, ret, err);
    if (condition->kind == CONDITION_COUNTER)
        return read_counter(metric->event, session, ret, err);
    ret->series = recording_sampled(session->recording, 0).since_ns;
    if (condition->kind == CONDITION_PRESSURE &&
        TAKE(metric->aimed_series, ret->series) != ret->series)
        pressure_aim(&metric->pressure, &session->settings.target);
    return METRIC_READY;
}

static int read_pressure(struct pressure *pressure, const struct condition *condition,
                         struct metric_reading *reading, struct error *err) {
    reading->time_ns = monotonic_ns();
    int r = pressure_read(pressure, condition, reading->time_ns, err);
    reading->total = (double)pressure->stalled_usec * NS_PER_USEC * PERCENT_SECONDS_PER_NS;
    return r < 0 ? r : r ? METRIC_READY : METRIC_WAITING;
}

int metric_read(struct metric *metric, struct manager *manager,
                const struct trigger_settings *settings, const struct caller *caller,
                bool is_declared, struct metric_reading *ret, struct error *err) {
    const struct condition *condition = &settings->condition;
    if (condition->kind == CONDITION_COUNTER && !metric->event) {
        resolve_event(metric, condition->subject, err);
        if (!metric->event)
            return -EINVAL;
    }

    struct session *session = NULL;
    pthread_mutex_lock(&manager->lock);
    int r = manager_find(manager, settings->session, caller, &session, err);
    if (r >= 0 && is_declared && session_owner(session).is_ordinary)
        r = error_set(err, ERROR_DENIED, "%s is an ordinary user's session", settings->session);
    r = r < 0 ? METRIC_STOPPED : read_session(metric, condition, session, ret, err);
    unsigned slot = r == METRIC_READY ? session->slot : 0;
    pthread_mutex_unlock(&manager->lock);
    if (r != METRIC_READY)
        return r;
    if (condition->kind == CONDITION_MEMORY) {
        ret->time_ns = monotonic_ns();
        memory_level_read(&metric->memory, condition, capture_memory(manager->capture, slot), ret);
    }
    if (condition->kind == CONDITION_PRESSURE)
        return read_pressure(&metric->pressure, condition, ret, err);
    if (condition->kind == CONDITION_SIGNAL && capture_check_connector(manager->capture, err) < 0)
        return error_set(err, ERROR_UNSUPPORTED, "perfd cannot learn how a process ended, since %s",
                         err->message);
    return METRIC_READY;
}

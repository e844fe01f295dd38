#include "session/session.h"

#include <stdio.h>
#include <strings.h>

#include "base/log.h"
#include "protocol/address.h"

static const char *const state_names[] = {
    [SESSION_RECORDING] = "recording", [SESSION_STOPPED] = "stopped", [SESSION_FAILED] = "failed"};

struct session *session_new(void) {
    struct session *session = xnew(struct session, 1);
    session->client_fd = -1;
    return session;
}

void session_free(struct session *session) {
    settings_free(&session->settings);
    free(session->target);
    free(session->declaration);
    deploys_free(&session->deploys);
    vec_free(&session->roots);
    free(session->reason);
    free(session->last_totals);
    closep(&session->client_fd);
    recording_free(session->recording);
    vec_free(&session->tid_owners);
    vec_free(&session->sampled.all);
    vec_free(&session->counted.all);
    vec_free(&session->recorded);
    vec_free(&session->counters);
    free(session);
}

bool session_is_host(const struct session *session) {
    return session->declaration && strcasecmp(session->settings.name, HOST_SESSION) == 0;
}

struct notification_subject session_subject(const struct session *session) {
    struct notification_subject subject = {.owner = session_owner(session),
                                           .is_host = session_is_host(session)};
    memcpy(subject.session, session->settings.name, sizeof(subject.session));
    return subject;
}

void session_announce(const struct session *session, bool is_removed, struct pubsub *pubsub) {
    struct notification notification = {
        .kind = NOTIFY_SESSION,
        .time_usec = realtime_usec(),
        .subject = session_subject(session),
        .state = is_removed ? "removed" : state_names[session->state],
        .text = is_removed ? NULL : session->reason,
    };
    pubsub_publish(pubsub, &notification);
    if (!is_removed && session->recording)
        pubsub_name_slot(pubsub, session->slot, &notification.subject);
}

static json_object *describe_lasting(const struct session *session) {
    json_object *object = json_object_new_object();
    settings_describe(&session->settings, object);
    json_set_text(object, "state", state_names[session->state]);
    if (session->reason)
        json_set_text(object, "reason", session->reason);
    json_set_text(object, "target", session->target);
    json_set_int(object, "uid", session->uid);
    json_set_int(object, "started_usec", session->started_usec);
    json_set_uint(object, "samples",
                  session->samples +
                      (session->recording ? recording_totals(session->recording).samples : 0));
    return object;
}

static struct retention_policy policy_of(const struct session *session) {
    const struct settings *settings = &session->settings;
    struct history_policy history = {settings->keep_ns, settings->keep_samples_ns,
                                     settings->keep_minutes_ns, settings->max_size_bytes};
    history = session->never_expires ? (struct history_policy){} : history;
    history.is_recording = session->state == SESSION_RECORDING;
    return (struct retention_policy){session_owner(session), session_is_host(session), history};
}

void session_save(struct session *session, enum save_kind kind) {
    if (session->is_damaged)
        return;
    session->saved_ns = monotonic_ns();
    if (session->state != SESSION_RECORDING)
        vec_free(&session->roots);
    AUTO_JSON json_object *object = describe_lasting(session);
    json_object *roots = json_set_array(object, "roots");
    vec_foreach(pid, &session->roots)
        json_set_int(roots, NULL, *pid);
    if (session->deploys.programs.len)
        deploys_describe(&session->deploys, json_set_array(object, "builds"));
    json_set_int(object, "known_ns", session->known_ns);
    json_set_int(object, "launched_ns", session->launched_ns);
    json_set_text(object, "boot_id", session->boot_id);
    if (session->client_pid)
        json_set_int(object, "client_pid", session->client_pid);
    if (session->declaration)
        json_set_text(object, "declaration", session->declaration);
    if (session->settings.target.restricted)
        json_set_int(object, "restricted_to_gid", session->settings.target.owner.gid);
    session_dir_save(session->dir, object, policy_of(session), kind);
}

static int parse(json_object *object, struct session **ret, struct error *err) {
    AUTO(session_freep) struct session *session = session_new();
    int r = settings_parse(object, &session->settings, err);
    if (r < 0)
        return r;
    /* Before there were totals, it was started on the promise that its samples are kept. */
    if (!json_get(object, "keep_samples_ns"))
        session->settings.keep_samples_ns = session->settings.keep_ns;
    session->state = SESSION_STOPPED;
    for (enum session_state state = 0; state < ARRAY_LEN(state_names); state++)
        if (streq(json_get_text(object, "state", ""), state_names[state]))
            session->state = state;
    const char *reason = json_get_text(object, "reason", NULL);
    session->reason = reason ? xstrdup(reason) : NULL;
    session->target = xstrdup(json_get_text(object, "target", ""));
    session->uid = (uid_t)json_get_int(object, "uid", 0);
    session->started_usec = json_get_int(object, "started_usec", 0);
    session->samples = (uint64_t)json_get_int(object, "samples", 0);
    json_object *roots = json_get(object, "roots");
    for (size_t i = 0; i < json_length(roots); i++)
        vec_push(&session->roots, json_object_get_int(json_at(roots, i)));
    deploys_parse(json_get(object, "builds"), &session->deploys);
    session->known_ns = json_get_int(object, "known_ns", 0);
    session->launched_ns = json_get_int(object, "launched_ns", session->known_ns);
    session->client_pid = (int32_t)json_get_int(object, "client_pid", 0);
    session->never_expires = session->state != SESSION_RECORDING && !json_get(object, "until_usec");
    snprintf(session->boot_id, sizeof(session->boot_id), "%s",
             json_get_text(object, "boot_id", ""));
    const char *declaration = json_get_text(object, "declaration", NULL);
    session->declaration = declaration ? xstrdup(declaration) : NULL;
    int64_t gid = json_get_int(object, "restricted_to_gid", -1);
    session->settings.target.restricted = gid >= 0;
    session->settings.target.owner = (struct proc_owner){session->uid, (uint32_t)gid};
    *ret = TAKE_PTR(session);
    return 0;
}

struct session *session_load(struct session_dirs *dirs, const char *name, int fd) {
    AUTO_JSON json_object *object = NULL;
    struct session *session = NULL;
    struct error err;
    if (session_dir_read(fd, &object, &err) < 0 || parse(object, &session, &err) < 0) {
        session = session_new();
        session->state = SESSION_FAILED;
        session->is_damaged = session->never_expires = true;
        session->reason = xstrdup(err.message);
        session->target = xstrdup("unknown");
        log_session(LOG_WARNING, name, "%s", err.message);
    }
    snprintf(session->settings.name, sizeof(session->settings.name), "%s", name);
    session->dir =
        session_dir_load(dirs, name, fd, session->is_damaged ? NULL : object, policy_of(session));
    return session;
}

static struct session_span span_of(const struct session_dir_status *status, int64_t started_usec,
                                   bool is_live) {
    int64_t since_usec = status->since_usec ?: MAX(status->until_usec, started_usec);
    since_usec = status->lost_since_usec ?: since_usec;
    return (struct session_span){since_usec,
                                 is_live ? realtime_usec() : MAX(status->until_usec, since_usec)};
}

struct session_span session_span(const struct session *session) {
    struct session_dir_status status = session_dir_status(session->dir);
    return span_of(&status, session->started_usec, session->state == SESSION_RECORDING);
}

void session_describe_stored(const struct session_dir_status *status, json_object *described) {
    struct session_span span =
        span_of(status, json_get_int(described, "started_usec", 0),
                streq(json_get_text(described, "state", ""), state_names[SESSION_RECORDING]));
    json_set_int(described, "since_usec", span.since_usec);
    json_set_int(described, "until_usec", span.until_usec);
    json_set_uint(described, "size_bytes", status->slice_bytes + status->image_bytes);
    json_object *history = json_set_array(described, "history");
    for (enum slice_level level = LEVEL_SAMPLES; level < LEVELS; level++) {
        const struct history_level *own = &status->levels[level - LEVEL_SAMPLES];
        if (!own->since_usec && !own->reach_ns)
            continue;
        json_object *entry = json_set_object(history, NULL);
        json_set_int(entry, "resolution_ns", usec_to_ns(level_resolution_usec(level)));
        if (own->since_usec)
            json_set_int(entry, "since_usec", own->since_usec);
        json_set_uint(entry, "size_bytes", own->size_bytes);
        json_set_int(entry, "reach_ns", own->reach_ns);
    }
}

json_object *session_describe(const struct session *session, const struct capture_status *status) {
    struct population population = session->state == SESSION_RECORDING
                                       ? status->of_slot[session->slot]
                                       : (struct population){};
    struct session_dir_status stored = session_dir_status(session->dir);
    json_object *object = describe_lasting(session);
    session_describe_stored(&stored, object);
    if (session->recording)
        json_set(object, "totals", recording_describe_totals(session->recording));
    else if (session->last_totals)
        json_set(object, "totals", json_tokener_parse(session->last_totals));
    if (session->declaration)
        json_set_bool(object, "declared", true);
    json_set_uint(object, "processes", population.processes);
    json_set_uint(object, "threads", population.threads);
    return object;
}

#include "session/session.h"

#include <stdio.h>

#include "base/file.h"
#include "query/sources/stored.h"

#define SESSION_FILE_MAX_BYTES (4 * MIB)

static const char *const state_names[] = {
    [SESSION_RECORDING] = "recording", [SESSION_STOPPED] = "stopped", [SESSION_FAILED] = "failed"};

struct session *session_new(void) {
    struct session *session = xnew(struct session, 1);
    session->dir_fd = -1;
    return session;
}

void session_free(struct session *session) {
    settings_free(&session->settings);
    free(session->target);
    free(session->declaration);
    vec_free(&session->roots);
    free(session->reason);
    free(session->last_totals);
    usage_free(&session->usage);
    closep(&session->dir_fd);
    recording_free(session->recording);
    slice_output_free(session->output, false);
    vec_free(&session->tid_owners);
    vec_free(&session->sampled.all);
    vec_free(&session->counted.all);
    vec_free(&session->recorded);
    vec_free(&session->counters);
    free(session);
}

struct notification_subject session_subject(const struct session *session) {
    struct notification_subject subject = {.owner = session_owner(session)};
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

int session_save(const struct session *session, int dir_fd) {
    AUTO_JSON json_object *object = describe_lasting(session);
    json_object *roots = json_set_array(object, "roots");
    vec_foreach(pid, &session->roots)
        json_set_int(roots, NULL, *pid);
    json_set_int(object, "known_ns", session->known_ns);
    json_set_text(object, "boot_id", session->boot_id);
    if (session->declaration)
        json_set_text(object, "declaration", session->declaration);
    if (session->settings.target.restricted)
        json_set_int(object, "restricted_to_gid", session->settings.target.owner.gid);
    const char *text = json_format(object);
    return file_replace(dir_fd, SESSION_FILE, text, strlen(text));
}

int session_load(int dir_fd, const char *name, struct session **ret, struct error *err) {
    AUTO(buffer_free) struct buffer text = {};
    int r = file_read(dir_fd, SESSION_FILE, SESSION_FILE_MAX_BYTES, &text);
    if (r < 0)
        return error_errno(err, r, "cannot read its " SESSION_FILE);
    AUTO_JSON json_object *object = json_tokener_parse(buffer_text(&text));
    AUTO(session_freep) struct session *session = session_new();
    if (!object)
        return error_set(err, ERROR_FAILED, "its " SESSION_FILE " is not JSON");
    r = settings_parse(object, &session->settings, err);
    if (r < 0)
        return r;

    snprintf(session->settings.name, sizeof(session->settings.name), "%s", name);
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
    session->known_ns = json_get_int(object, "known_ns", 0);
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

void session_measure(struct session *session, int dir_fd) {
    usage_measure(&session->usage, dir_fd);
    if (session->state == SESSION_RECORDING)
        return;
    AUTO(source_freep) struct source *source = NULL;
    int64_t since_usec;
    if (stored_open(tree_from_directory(fcntl(dir_fd, F_DUPFD_CLOEXEC, 0)),
                    &(struct stored_options){}, &source, NULL) >= 0)
        source_span(source, &since_usec, &session->until_usec, NULL);
}

json_object *session_describe(const struct session *session, const struct capture_status *status) {
    const struct usage *usage = &session->usage;
    bool live = session->state == SESSION_RECORDING;
    struct population population = live ? status->of_slot[session->slot] : (struct population){};
    int64_t since_usec =
        usage->slices.len ? usage->slices.items[0].name.start_usec : session->started_usec;

    json_object *object = describe_lasting(session);
    json_set_int(object, "since_usec", since_usec);
    json_set_int(object, "until_usec",
                 live ? realtime_usec() : MAX(session->until_usec, since_usec));
    if (session->recording)
        json_set(object, "totals", recording_describe_totals(session->recording));
    else if (session->last_totals)
        json_set(object, "totals", json_tokener_parse(session->last_totals));
    json_set_uint(object, "processes", population.processes);
    json_set_uint(object, "threads", population.threads);
    json_set_uint(object, "size_bytes", usage->slice_bytes + usage->image_bytes);
    return object;
}

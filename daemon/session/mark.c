/* Adds a mark to a session. */
#include "session/manager.h"

static int add_mark(struct session *session, struct catalog_mark mark, bool is_now,
                    struct error *err) {
    const char *name = session->settings.name;
    struct session_span span = session_span(session);
    if (is_now && session->state != SESSION_RECORDING)
        return error_set(
            err, ERROR_NO_DATA,
            "%s has stopped, so now is not in it; to mark a time that is, add --at TIME", name);
    if (mark.time_usec < span.since_usec)
        return error_set(err, ERROR_NO_DATA, "that time is before the start of %s", name);
    if (mark.time_usec > span.until_usec)
        return error_set(err, ERROR_NO_DATA, "that time is after the end of %s", name);
    return session_dir_mark(session->dir, mark, err);
}

int manager_mark(struct manager *manager, const char *name, const struct caller *caller,
                 const char *mark_name, const int64_t *time_usec, json_object *reply,
                 struct error *err) {
    struct catalog_mark mark = {time_usec ? *time_usec : realtime_usec(), mark_name};
    struct session *session = NULL;
    pthread_mutex_lock(&manager->lock);
    int r = manager_find(manager, name, caller, &session, err);
    if (r >= 0) {
        json_set_text(reply, "session", session->settings.name);
        r = add_mark(session, mark, !time_usec, err);
    }
    pthread_mutex_unlock(&manager->lock);

    json_object *described = json_set_object(reply, "mark");
    json_set_text(described, "name", mark_name);
    json_set_int(described, "time_usec", mark.time_usec);
    return r;
}

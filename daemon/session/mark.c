/* Adds a mark to a session. */
#include "session/manager.h"
#include "store/marks.h"

static int check_time(const json_object *described, bool is_now, int64_t time_usec,
                      struct error *err) {
    const char *session = json_get_text(described, "name", "");
    if (is_now && !streq(json_get_text(described, "state", ""), "recording"))
        return error_set(
            err, ERROR_NO_DATA,
            "%s has stopped, so now is not in it; to mark a time that is, add --at TIME", session);
    if (time_usec < json_get_int(described, "since_usec", 0))
        return error_set(err, ERROR_NO_DATA, "that time is before the start of %s", session);
    if (time_usec > json_get_int(described, "until_usec", 0))
        return error_set(err, ERROR_NO_DATA, "that time is after the end of %s", session);
    return 0;
}

static int add_mark(struct manager *manager, struct session *session, struct catalog_mark mark,
                    bool is_now, struct error *err) {
    pthread_mutex_lock(&manager->lock);
    AUTO_JSON json_object *described = manager_describe(session, &(struct capture_status){});
    pthread_mutex_unlock(&manager->lock);
    int r = check_time(described, is_now, mark.time_usec, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int dir_fd = state_dir_session(&manager->state, session->settings.name);
    if (dir_fd < 0)
        return error_errno(err, dir_fd, "cannot open the session %s", session->settings.name);
    return marks_add(dir_fd, mark, json_get_int(described, "since_usec", 0), err);
}

int manager_mark(struct manager *manager, const char *name, const struct caller *caller,
                 const char *mark_name, const int64_t *time_usec, json_object *reply,
                 struct error *err) {
    struct catalog_mark mark = {time_usec ? *time_usec : realtime_usec(), mark_name};
    struct session *session = NULL;
    pthread_mutex_lock(&manager->lifecycle);
    int r = manager_find(manager, name, caller, &session, err);
    if (r >= 0) {
        json_set_text(reply, "session", session->settings.name);
        r = add_mark(manager, session, mark, !time_usec, err);
    }
    pthread_mutex_unlock(&manager->lifecycle);

    json_object *described = json_set_object(reply, "mark");
    json_set_text(described, "name", mark_name);
    json_set_int(described, "time_usec", mark.time_usec);
    return r;
}

#include "control/methods.h"
#include "store/marks.h"

static int check_time(const json_object *described, const json_object *parameters,
                      int64_t time_usec, struct error *err) {
    const char *session = json_get_text(described, "name", "");
    if (!json_get(parameters, "time_usec") &&
        !streq(json_get_text(described, "state", ""), "recording"))
        return error_set(
            err, ERROR_NO_DATA,
            "%s has stopped, so now is not in it; to mark a time that is, add --at TIME", session);
    if (time_usec < json_get_int(described, "since_usec", 0))
        return error_set(err, ERROR_NO_DATA, "that time is before the start of %s", session);
    if (time_usec > json_get_int(described, "until_usec", 0))
        return error_set(err, ERROR_NO_DATA, "that time is after the end of %s", session);
    return 0;
}

static int add_mark(struct request *request, struct catalog_mark mark, struct error *err) {
    struct manager *manager = request->manager;
    struct session *session = NULL;
    int r = manager_find(manager, request->session, request->caller, &session, err);
    if (r < 0)
        return r;
    pthread_mutex_lock(&manager->lock);
    AUTO_JSON json_object *described = manager_describe(session, &(struct capture_status){});
    pthread_mutex_unlock(&manager->lock);
    r = check_time(described, request->parameters, mark.time_usec, err);
    if (r < 0)
        return r;

    AUTO_CLOSE int dir_fd = state_dir_session(&manager->state, session->settings.name);
    if (dir_fd < 0)
        return error_errno(err, dir_fd, "cannot open the session %s", session->settings.name);
    json_set_text(request->reply, "session", session->settings.name);
    return marks_add(dir_fd, mark, json_get_int(described, "since_usec", 0), err);
}

int method_mark(struct request *request, struct error *err) {
    AUTO_FREE char *name = NULL;
    int64_t time_usec = json_get_int(request->parameters, "time_usec", realtime_usec());
    if (mark_name_parse(json_get_text(request->parameters, "name", ""), &name, err) < 0)
        return error_parameter(err, "name", "%s", err->message);

    pthread_mutex_lock(&request->manager->lifecycle);
    int r = add_mark(request, (struct catalog_mark){time_usec, name}, err);
    pthread_mutex_unlock(&request->manager->lifecycle);

    json_object *mark = json_set_object(request->reply, "mark");
    json_set_text(mark, "name", name);
    json_set_int(mark, "time_usec", time_usec);
    return r;
}

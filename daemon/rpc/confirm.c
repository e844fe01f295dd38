/* Holds back the reply to a change until that is on disk, or else says what is not. */
#include "rpc/methods.h"

bool request_waits(const struct request *request, int result) {
    if (result != -EINPROGRESS)
        return false;
    if (monotonic_ns() - request->began_ns < WRITER_CONTROL_STALL_NS &&
        writer_stall_ns(request->manager->writer) < WRITER_CONTROL_STALL_NS)
        return true;
    timer_job_wake(&request->manager->maintenance); /* which tells the log */
    return false;
}

static bool confirm(struct request *request, int result, const char *what, const char *risk) {
    if (request_waits(request, result))
        return false;
    json_object *warnings =
        json_get(request->reply, "warnings") ?: json_set_array(request->reply, "warnings");
    if (result < 0) {
        struct error err;
        manager_disk_error(request->manager, result, &err);
        AUTO_FREE char *warning =
            xasprintf("%s is not on disk yet, since %s; perfd keeps trying, but if it restarts "
                      "first, %s",
                      what, err.message, risk);
        json_set_text(warnings, NULL, warning);
    }
    return true;
}

/* Also brings the reply's session up to date. All zeroes if the directory has gone. */
static struct session_dir_status stored(struct request *request) {
    json_object *session = json_get(request->reply, "session");
    const char *name = json_get_text(session, "name", NULL);
    struct session_dir_status status = {};
    if (session_dirs_find(&request->manager->dirs,
                          name ?: json_get_text(request->reply, "session", ""), &status) &&
        name && !status.is_removed)
        session_describe_stored(&status, session);
    return status;
}

bool confirm_start(struct request *request) {
    return confirm(request, stored(request).result, "the session", "the session is lost");
}

bool confirm_stop(struct request *request) {
    struct session_dir_status status = stored(request);
    return status.result < 0
               ? confirm(request, status.result, "the stop", "the session records again")
               : confirm(request, status.output_result, "the end of the recording",
                         "that time is a gap");
}

bool confirm_remove(struct request *request) {
    struct session_dir_status status = stored(request);
    return confirm(request, status.is_removed ? status.result ?: -EINPROGRESS : 0, "the removal",
                   "the session is back");
}

bool confirm_mark(struct request *request) {
    return confirm(request, stored(request).result, "the mark", "the mark is lost");
}

bool confirm_triggers(struct request *request) {
    return confirm(request, triggers_result(request->triggers), "the change", "it is undone");
}

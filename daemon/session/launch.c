#include "session/launch.h"

#include "watch/procfs.h"

#define DESCRIBED_PIDS 3

int launch_resolve_target(struct session *session, char name[SESSION_NAME_BYTES],
                          struct warnings *warnings, struct error *err) {
    struct settings *settings = &session->settings;
    AUTO(buffer_free) struct buffer scratch = {};
    AUTO(buffer_free) struct buffer words = {};
    for (size_t i = 0; i < settings->pids.len; i++) {
        int32_t given = settings->pids.items[i], pid = 0;
        struct proc_stat stat;
        if (procfs_process_of(given, &pid) < 0 || procfs_stat(pid, pid, &scratch, &stat) < 0)
            return error_set(err, ERROR_NO_SUCH_PROCESS,
                             "there is no process %" PRId32 "; find its PID with pgrep or ps",
                             given);
        if (pid != given)
            vec_push(&warnings->all, xasprintf("%" PRId32 " is a thread of process %" PRId32
                                               ", all of which is recorded",
                                               given, pid));
        settings->pids.items[i] = pid;
        if (i == 0)
            session_name_from(stat.comm, name);
        if (i < DESCRIBED_PIDS)
            buffer_printf(&words, "%s%" PRId32 " (%s)", i ? ", " : "PID ", pid, stat.comm);
    }
    if (settings->pids.len > DESCRIBED_PIDS)
        buffer_printf(&words, ", %zu more,", settings->pids.len - DESCRIBED_PIDS);
    session->target = xasprintf("%s and descendants", buffer_text(&words));
    return 0;
}

int launch_recording(struct manager *manager, struct session *session, struct warnings *warnings,
                     struct error *err) {
    struct settings *settings = &session->settings;
    AUTO(vec_free) VEC(struct event) events = {};
    vec_foreach(name, &settings->events) {
        AUTO(vec_free) struct events parsed = {};
        if (events_parse("", *name, &parsed, err) < 0)
            return error_parameter(err, "events", "%s", err->message);
        struct event event = parsed.all.items[0];
        free(TAKE(*name, xstrdup(event.name)));
        vec_foreach(earlier, &session->recorded) {
            if (streq(earlier->name, *name))
                return error_parameter(err, "events", "the event %s is given twice", *name);
        }
        vec_push(&events, event);
        vec_push(&session->recorded, {*name, event.is_clock ? "ns" : "events"});
    }

    session->recording = recording_new(&(struct recording_options){
        .dir_fd = session->dir_fd,
        .first_sequence = 1,
        .boot_id = manager->state.boot_id,
        .gap_cause = "",
        .events = session->recorded.items,
        .event_count = session->recorded.len,
    });
    struct capture_request request = {
        .pids = settings->pids.items,
        .pid_count = settings->pids.len,
        .sampling = settings->sampling,
        .events = events.items,
        .recorded = session->recorded.items,
        .event_count = events.len,
        .recording = session->recording,
    };
    int r = capture_start(manager->capture, &request, &session->slot, warnings, err);
    if (r >= 0 && settings->for_ns)
        session->deadline_ns = monotonic_ns() + settings->for_ns;
    return r;
}

#include "session/manager.h"

#include <stdio.h>
#include <strings.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/log.h"
#include "session/launch.h"

#define LISTED_NAMES 8

static int compare_sessions(const void *a, const void *b, void *context) {
    return COMPARE((*(struct session *const *)a)->started_usec,
                   (*(struct session *const *)b)->started_usec);
}

static int load_sessions(struct manager *manager, struct error *err) {
    AUTO(closedirp) DIR *dir = file_open_dir(manager->state.sessions_fd, ".");
    if (!dir)
        return error_errno(err, errno, "cannot list the sessions in %s", manager->state.path);
    for (const char *name; (name = file_next_name(dir));) {
        AUTO_CLOSE int fd = state_dir_session(&manager->state, name);
        if (fd >= 0 && session_name_is_valid(name))
            vec_push(&manager->sessions, session_load(&manager->dirs, name, fd));
    }
    vec_sort(&manager->sessions, compare_sessions, NULL);
    return 0;
}

int manager_new(const struct manager_options *options, struct manager **ret, struct error *err) {
    struct manager *manager = xnew(struct manager, 1);
    manager->started_usec = realtime_usec();
    pthread_mutex_init(&manager->lifecycle, NULL);
    pthread_mutex_init(&manager->lock, NULL);
    manager->maintenance.run = manager_maintain;
    pthread_mutex_init(&manager->dirs.lock, NULL);
    manager->dirs.retention.run = retention_run;
    manager->dirs.due_usec = INT64_MAX;
    manager->dirs.spare_bytes = INT64_MAX / 4;
    manager->dirs.changed = timer_job_wake;
    manager->dirs.context = &manager->maintenance;
    manager->io_pool = io_pool_new();
    manager->bpf = options->bpf;
    manager->without_runtimes = options->without_runtimes;

    int r = state_dir_open(&manager->state, options->state_dir, err);
    if (r >= 0)
        r = writer_new(&manager->state, &manager->writer, err);
    manager->dirs.writer = manager->writer;
    if (r >= 0)
        r = load_sessions(manager, err);
    if (r >= 0)
        r = capture_new(&(struct capture_options){manager->writer, manager->io_pool,
                                                  options->connector_bytes, timer_job_wake,
                                                  &manager->maintenance, &manager->pubsub,
                                                  .without_bpf = options->bpf == CHOICE_NO,
                                                  .without_runtimes = options->without_runtimes},
                        &manager->capture, err);
    if (r >= 0 && options->bpf == CHOICE_YES && capture_without_bpf(manager->capture))
        r = error_set(err, ERROR_UNSUPPORTED, "perfd.conf says \"bpf = yes\", but %s",
                      capture_without_bpf(manager->capture));
    if (r >= 0) {
        manager->dirs.image_cache = capture_image_cache(manager->capture);
        *ret = manager;
    } else if (manager_close(manager)) {
        manager_free(manager);
    }
    return r;
}

bool manager_close(struct manager *manager) {
    pthread_mutex_lock(&manager->lifecycle);
    manager->dirs.is_closing = true;
    vec_foreach(session, &manager->sessions) {
        if (!(*session)->recording)
            continue;
        manager_update_roots(manager, *session);
        manager_end_recording(manager, *session, NULL);
    }
    manager_delete_removed(manager);
    pthread_mutex_unlock(&manager->lifecycle);
    return !manager->writer || writer_flush(manager->writer, WRITER_QUERY_STALL_NS) >= 0;
}

void manager_free(struct manager *manager) {
    if (manager->capture)
        capture_free(manager->capture);
    io_pool_free(manager->io_pool);
    pthread_mutex_lock(&manager->dirs.lock);
    vec_foreach(dir, &manager->dirs.all)
        slice_output_free(TAKE_PTR((*dir)->output), false);
    pthread_mutex_unlock(&manager->dirs.lock);
    if (manager->writer && !writer_free(manager->writer))
        _exit(EXIT_FAILURE);
    vec_foreach(session, &manager->sessions)
        session_free(*session);
    vec_foreach(session, &manager->removed)
        session_free(*session);
    vec_foreach(declaration, &manager->deferred)
        free(*declaration);
    vec_free(&manager->sessions);
    vec_free(&manager->removed);
    vec_free(&manager->deferred);
    context_monitor_free(&manager->monitor);
    session_dirs_free(&manager->dirs);
    pubsub_free(&manager->pubsub);
    state_dir_close(&manager->state);
    free(manager);
}

struct session *manager_named(const struct manager *manager, const char *name) {
    vec_foreach(session, &manager->sessions) {
        if (strcasecmp((*session)->settings.name, name) == 0)
            return *session;
    }
    return NULL;
}

int manager_find(const struct manager *manager, const char *name, const struct caller *caller,
                 struct session **ret, struct error *err) {
    struct session *found = NULL, *other = NULL, *host = NULL;
    AUTO(buffer_free) struct buffer names = {};
    size_t visible = 0;
    for (size_t i = manager->sessions.len; i-- > 0 && !found;) {
        struct session *session = manager->sessions.items[i];
        if (!access_may_see(caller, session))
            continue;
        if (name ? strcasecmp(session->settings.name, name) == 0
                 : session->uid == caller->uid && !session->declaration)
            found = session;
        if (visible++ < LISTED_NAMES)
            buffer_printf(&names, "%s%s", names.len ? ", " : "", session->settings.name);
        *(session_is_host(session) ? &host : &other) = session;
    }
    if (!name && !found && visible - (host != NULL) <= 1)
        found = other ?: host;
    if (found) {
        *ret = found;
        return 0;
    }
    const char *more = visible > LISTED_NAMES ? " and older ones" : "";
    if (visible == 0)
        error_set(err, ERROR_NO_SUCH_SESSION,
                  "there is no session%s%.80s; start one with `perfctl attach PID`",
                  name ? " " : "", name ?: "");
    else if (!name)
        error_set(err, ERROR_NO_SUCH_SESSION, "say which session: there are %s%s",
                  buffer_text(&names), more);
    else
        error_set(err, ERROR_NO_SUCH_SESSION, "there is no session %.80s, only %s%s", name,
                  buffer_text(&names), more);
    return -ENOENT;
}

struct limits manager_limits(struct manager *manager) {
    pthread_mutex_lock(&manager->lock);
    struct limits limits = manager->limits;
    pthread_mutex_unlock(&manager->lock);
    return limits;
}

struct caller manager_identify(struct manager *manager, const struct ucred *peer) {
    struct limits limits = manager_limits(manager);
    return access_identify(peer, &limits);
}

void manager_replace(struct manager *manager, struct session *old, struct session *session) {
    session_save(session, SAVE_DURABLE);
    pthread_mutex_lock(&manager->lock);
    vec_foreach(entry, &manager->sessions) {
        if (*entry == old)
            *entry = session;
    }
    if (!old)
        vec_push(&manager->sessions, session);
    pthread_mutex_unlock(&manager->lock);
    session_announce(session, false, &manager->pubsub);
    if (old && old != session)
        session_free(old);
    timer_job_wake(&manager->maintenance);
}

bool manager_update_roots(struct manager *manager, struct session *session) {
    if (session->settings.target.pids.len == 0)
        return false;
    AUTO(vec_free)
    id_list old = TAKE(session->roots, capture_roots(manager->capture, session->slot));
    session->known_ns = monotonic_ns();
    id_list_sort(&session->roots);
    return old.len != session->roots.len ||
           (old.len && memcmp(old.items, session->roots.items, old.len * sizeof(*old.items)) != 0);
}

static void add_session(struct manager *manager, struct session *session, json_object *reply) {
    struct capture_status status;
    capture_status(manager->capture, &status, 0, NULL);
    pthread_mutex_lock(&manager->lock);
    json_set(reply, "session", session_describe(session, &status));
    pthread_mutex_unlock(&manager->lock);
}

void manager_unused_name(struct manager *manager, const char *stem, char ret[SESSION_NAME_BYTES]) {
    snprintf(ret, SESSION_NAME_BYTES, "%s", stem);
    for (unsigned number = 2; session_dirs_find(&manager->dirs, ret, NULL); number++)
        snprintf(ret, SESSION_NAME_BYTES, "%.53s-%u", stem, number);
}

static int choose_name(struct manager *manager, char *name, const char *suggestion,
                       struct error *err) {
    if (!name[0])
        manager_unused_name(manager, suggestion, name);
    if (manager_named(manager, name))
        return error_set(err, ERROR_SESSION_EXISTS,
                         "there is a session %s already; choose another name, or delete it with "
                         "`perfctl remove %s`",
                         name, name);
    if (session_dirs_find(&manager->dirs, name, NULL))
        return error_set(
            err, ERROR_SESSION_EXISTS,
            "an earlier session %s is still on disk; choose another name, or try again", name);
    return 0;
}

static int start_session(struct manager *manager, struct session *session,
                         struct warnings *warnings, struct error *err) {
    char suggestion[SESSION_NAME_BYTES];
    char *name = session->settings.name;
    int r = launch_resolve_target(session, suggestion, warnings, err);
    if (r >= 0)
        r = launch_resolve_events(session, err);
    if (r >= 0)
        r = choose_name(manager, name, suggestion, err);
    if (r >= 0)
        r = access_admit_session(session, manager->sessions.items, manager->sessions.len,
                                 &manager->limits, err);
    if (r < 0)
        return r;

    session->dir = session_dir_new(&manager->dirs, name);
    r = launch_recording(manager, session, "", warnings, err);
    if (r < 0)
        session_dir_free(session->dir);
    return r;
}

static void add_switch_cost(struct switch_cost cost, json_object *reply) {
    if (!cost.rate)
        return;
    json_object *object = json_set_object(reply, "switch_cost");
    json_set_int(object, "member_ns", cost.member_ns);
    json_set_int(object, "other_ns", cost.other_ns);
    json_set_int(object, "rate", cost.rate);
}

static void add_heap_cost(struct heap_cost cost, json_object *reply) {
    if (!cost.probed_processes && !cost.go_processes)
        return;
    json_object *object = json_set_object(reply, "heap_cost");
    json_set_int(object, "probed_processes", cost.probed_processes);
    json_set_int(object, "go_processes", cost.go_processes);
    json_set_int(object, "rate", cost.calls_per_sec);
    json_set_double(object, "slowdown_percent", 100 * cost.slowdown);
}

int manager_start(struct manager *manager, struct settings *settings, const struct caller *caller,
                  pid_t client_pid, json_object *reply, struct error *err) {
    AUTO(session_freep) struct session *session = session_new();
    AUTO(warnings_free) struct warnings warnings = {};
    session->settings = TAKE(*settings, (struct settings){});
    session->uid = caller->uid;
    session->settings.target.restricted = !caller->is_admin;
    session->settings.target.owner = (struct proc_owner){caller->uid, caller->gid};
    session->client_pid = client_pid;
    if (client_pid && (session->client_fd = (int)syscall(SYS_pidfd_open, client_pid, 0)) < 0)
        return error_errno(err, errno, "cannot tie the session to process %d", client_pid);

    pthread_mutex_lock(&manager->lifecycle);
    session->started_usec = realtime_usec();
    int r = start_session(manager, session, &warnings, err);
    if (r >= 0) {
        log_session(LOG_INFO, session->settings.name, "recording %s", session->target);
        manager_replace(manager, NULL, session);
        add_switch_cost(session->switch_cost, reply);
        add_heap_cost(session->heap_cost, reply);
        add_session(manager, TAKE_PTR(session), reply);
        json_object *list = json_set_array(reply, "warnings");
        vec_foreach(warning, &warnings.all)
            json_set_text(list, NULL, *warning);
    }
    pthread_mutex_unlock(&manager->lifecycle);
    return r;
}

void manager_end_recording(struct manager *manager, struct session *session, const char *reason) {
    manager_read_context(manager, session);
    capture_stop(manager->capture, session->slot);
    pubsub_name_slot(&manager->pubsub, session->slot, NULL);

    pthread_mutex_lock(&manager->lock);
    struct recording_totals totals = recording_totals(session->recording);
    AUTO_JSON json_object *last = recording_describe_totals(session->recording);
    free(TAKE(session->last_totals, xstrdup(json_format(last))));
    recording_free(TAKE_PTR(session->recording));
    session->samples += totals.samples;
    manager->retired.samples += totals.samples;
    manager->retired.lost_samples += totals.lost_samples;
    manager->retired.lost_records += totals.lost_records;
    if (reason) {
        session->state = SESSION_STOPPED;
        session->reason = xstrdup(reason);
    }
    session_save(session, SAVE_DURABLE);
    pthread_mutex_unlock(&manager->lock);

    manager_read_context(manager, NULL); /* which closes its files after the last session */
    writer_schedule(manager->writer, &manager->dirs.retention);
    if (reason) {
        log_session(LOG_INFO, session->settings.name, "stopped, since %s", reason);
        session_announce(session, false, &manager->pubsub);
    }
}

void manager_delete_removed(struct manager *manager) {
    for (size_t i = manager->removed.len; i-- > 0;) {
        struct session *session = manager->removed.items[i];
        if (manager->hooks.release(manager->hooks.context, session->settings.name))
            continue;
        pthread_mutex_lock(&manager->lock);
        vec_remove(&manager->removed, session);
        pthread_mutex_unlock(&manager->lock);
        session_dir_remove(session->dir, true);
        session_free(session);
    }
}

void manager_discard(struct manager *manager, struct session *session) {
    if (session->recording)
        manager_end_recording(manager, session, "it was removed");
    if (manager->hooks.release(manager->hooks.context, session->settings.name))
        session_dir_remove(session->dir, false);
    pthread_mutex_lock(&manager->lock);
    vec_remove(&manager->sessions, session);
    vec_push(&manager->removed, session);
    pthread_mutex_unlock(&manager->lock);
    session_announce(session, true, &manager->pubsub);
    manager_delete_removed(manager);
}

static void warn_of_return(const struct session *session, json_object *reply) {
    const char *name = session->settings.name;
    AUTO_FREE char *warning =
        xasprintf("%s records again when perfd restarts or reloads; to turn it off, set "
                  "\"enabled = no\" under [session %s] in perfd.conf",
                  name, name);
    json_set_text(json_set_array(reply, "warnings"), NULL, warning);
}

int manager_stop(struct manager *manager, const char *name, const struct caller *caller,
                 bool removes, json_object *reply, struct error *err) {
    struct session *session = NULL;
    pthread_mutex_lock(&manager->lifecycle);
    int r = manager_find(manager, name, caller, &session, err);
    if (r >= 0 && !name && session_is_host(session))
        r = error_set(err, ERROR_NO_SUCH_SESSION,
                      "there is no session but %s, which is stopped only if it is named",
                      session->settings.name);
    if (r >= 0) {
        if (session->recording && session->declaration)
            warn_of_return(session, reply);
        if (session->recording)
            manager_end_recording(manager, session, "it was asked to stop");
        add_session(manager, session, reply);
        if (removes)
            manager_discard(manager, session);
    }
    pthread_mutex_unlock(&manager->lifecycle);
    return r;
}

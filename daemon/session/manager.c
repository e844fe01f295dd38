#include "session/manager.h"

#include <stdio.h>
#include <strings.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "query/sources/stored.h"
#include "session/launch.h"
#include "session/retention.h"

#define LISTED_NAMES 8

static int compare_sessions(const void *a, const void *b, void *context) {
    return COMPARE((*(struct session *const *)a)->started_usec,
                   (*(struct session *const *)b)->started_usec);
}

/* Data whose description is lost is still listed, so that it can be read and removed. */
static struct session *unreadable_session(const char *name, const struct error *err) {
    struct session *session = session_new();
    snprintf(session->settings.name, sizeof(session->settings.name), "%s", name);
    session->state = SESSION_FAILED;
    session->reason = xstrdup(err->message);
    session->target = xstrdup("unknown");
    log_session(LOG_WARNING, name, "%s", err->message);
    return session;
}

static int load_sessions(struct manager *manager, struct error *err) {
    AUTO(closedirp) DIR *dir = file_open_dir(manager->state.sessions_fd, ".");
    if (!dir)
        return error_errno(err, errno, "cannot list the sessions in %s", manager->state.path);
    for (const char *name; (name = file_next_name(dir));) {
        AUTO_CLOSE int fd = state_dir_session(&manager->state, name);
        if (fd < 0 || !session_name_is_valid(name))
            continue;
        struct session *session = NULL;
        struct error failure;
        if (session_load(fd, name, &session, &failure) < 0)
            session = unreadable_session(name, &failure);

        session_measure(session, fd);
        vec_push(&manager->sessions, session);
    }
    vec_sort(&manager->sessions, compare_sessions, NULL);
    return 0;
}

static void release(struct manager *manager) {
    if (manager->capture)
        capture_free(manager->capture);
    io_pool_free(manager->io_pool);
    vec_foreach(session, &manager->sessions)
        session_free(*session);
    vec_free(&manager->sessions);
    if (manager->writer && !writer_free(manager->writer))
        return;
    pubsub_free(&manager->pubsub);
    state_dir_close(&manager->state);
    closep(&manager->retention_wake_fd);
    free(manager);
}

int manager_new(const struct manager_options *options, struct manager **ret, struct error *err) {
    struct manager *manager = xnew(struct manager, 1);
    manager->started_usec = realtime_usec();
    manager->limits = (struct limits){.total_bytes = INT64_MAX}; /* until it is configured */
    pthread_mutex_init(&manager->lifecycle, NULL);
    pthread_mutex_init(&manager->lock, NULL);
    pthread_cond_init(&manager->session_stopped, NULL);
    manager->retention_wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    manager->io_pool = io_pool_new();

    int r = state_dir_open(&manager->state, options->state_dir, err);
    if (r >= 0)
        r = writer_new(&manager->state, &manager->writer, err);
    if (r >= 0)
        r = load_sessions(manager, err);
    if (r >= 0)
        r = capture_new(&(struct capture_options){manager->writer, manager->io_pool,
                                                  options->connector_bytes, retention_wake, manager,
                                                  &manager->pubsub},
                        &manager->capture, err);
    if (r >= 0) {
        r = manager->retention_wake_fd < 0
                ? -EMFILE
                : thread_start(&manager->retention, "perfd-keeper", retention_run, manager);
        if (r < 0)
            error_errno(err, r, "cannot start the keeper's thread");
    }
    if (r < 0)
        release(manager);
    else
        *ret = manager;
    return r;
}

void manager_free(struct manager *manager) {
    manager->quitting = true;
    retention_wake(manager);
    pthread_join(manager->retention, NULL);
    vec_foreach(session, &manager->sessions) {
        if (!(*session)->recording)
            continue;
        manager_checkpoint(manager, *session);
        manager_end_recording(manager, *session, NULL);
    }
    release(manager);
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
    struct session *found = NULL, *newest = NULL;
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
        newest = newest ?: session;
    }
    if (!name && visible == 1)
        found = newest;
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
    return access_identify(peer, manager_limits(manager).admin_gid);
}

void manager_replace(struct manager *manager, struct session *old, struct session *session) {
    AUTO_CLOSE int dir_fd = state_dir_session(&manager->state, session->settings.name);
    pthread_mutex_lock(&manager->lock);
    session_measure(session, dir_fd);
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
}

void manager_checkpoint(struct manager *manager, struct session *session) {
    vec_free(&session->roots);
    session->roots = capture_roots(manager->capture, session->slot);
    if (session->settings.target.tids.len == 0) /* which were last seen alive at the start */
        session->known_ns = monotonic_ns();
    session_save(session, session->dir_fd);
}

json_object *manager_describe(struct session *session, const struct capture_status *status) {
    if (session->state == SESSION_RECORDING)
        usage_measure(&session->usage, session->dir_fd);
    return session_describe(session, status);
}

static void add_session(struct manager *manager, struct session *session, json_object *reply) {
    struct capture_status status;
    capture_status(manager->capture, &status, NULL);
    pthread_mutex_lock(&manager->lock);
    json_set(reply, "session", manager_describe(session, &status));
    pthread_mutex_unlock(&manager->lock);
}

static int choose_name(const struct manager *manager, struct settings *settings,
                       const char *suggestion, struct error *err) {
    if (settings->name[0])
        return !manager_named(manager, settings->name)
                   ? 0
                   : error_set(err, ERROR_SESSION_EXISTS,
                               "there is a session %s already; choose another name, or delete it "
                               "with `perfctl remove %s`",
                               settings->name, settings->name);
    snprintf(settings->name, sizeof(settings->name), "%s", suggestion);
    for (unsigned number = 2; manager_named(manager, settings->name); number++)
        snprintf(settings->name, sizeof(settings->name), "%.53s-%u", suggestion, number);
    return 0;
}

static int start_session(struct manager *manager, struct session *session,
                         struct warnings *warnings, struct error *err) {
    char suggestion[SESSION_NAME_BYTES];
    const char *name = session->settings.name;
    if (manager->sessions.len >= MAX_SESSIONS)
        return error_set(err, ERROR_LIMIT,
                         "there are %d sessions, which is the most; remove some old ones",
                         MAX_SESSIONS);
    int r = launch_resolve_target(session, suggestion, warnings, err);
    if (r >= 0)
        r = launch_resolve_events(session, err);
    if (r >= 0)
        r = choose_name(manager, &session->settings, suggestion, err);
    size_t others = 0;
    vec_foreach(other, &manager->sessions)
        others += (*other)->uid == session->uid;
    if (r >= 0)
        r = access_check_session(session, &manager->limits, others, err);
    if (r < 0)
        return r;

    r = launch_recording(manager, session, "", warnings, err);
    if (r < 0)
        state_dir_remove_session(&manager->state, name);
    return r;
}

int manager_start(struct manager *manager, struct settings *settings, const struct caller *caller,
                  json_object *reply, struct error *err) {
    AUTO(session_freep) struct session *session = session_new();
    AUTO(warnings_free) struct warnings warnings = {};
    session->settings = TAKE(*settings, (struct settings){});
    session->uid = caller->uid;
    session->settings.target.restricted = !caller->is_admin;
    session->settings.target.owner = (struct proc_owner){caller->uid, caller->gid};

    pthread_mutex_lock(&manager->lifecycle);
    session->started_usec = realtime_usec();
    int r = start_session(manager, session, &warnings, err);
    if (r >= 0) {
        log_session(LOG_INFO, session->settings.name, "recording %s", session->target);
        manager_replace(manager, NULL, session);
        add_session(manager, TAKE_PTR(session), reply);
        json_object *list = json_set_array(reply, "warnings");
        vec_foreach(warning, &warnings.all)
            json_set_text(list, NULL, *warning);
        retention_wake(manager);
    }
    pthread_mutex_unlock(&manager->lifecycle);
    return r;
}

void manager_end_recording(struct manager *manager, struct session *session, const char *reason) {
    capture_stop(manager->capture, session->slot);
    writer_flush(manager->writer, WRITER_CONTROL_STALL_NS);
    pubsub_name_slot(&manager->pubsub, session->slot, NULL);
    retention_wake(manager); /* which may now have no reason to wake again */

    pthread_mutex_lock(&manager->lock);
    struct recording_totals totals = recording_totals(session->recording);
    AUTO_JSON json_object *last = recording_describe_totals(session->recording);
    free(TAKE(session->last_totals, xstrdup(json_format(last))));
    recording_free(TAKE_PTR(session->recording));
    session->samples += totals.samples;
    manager->retired.samples += totals.samples;
    manager->retired.lost_samples += totals.lost_samples;
    manager->retired.lost_records += totals.lost_records;
    struct error err;
    if (reason) {
        error_errno(&err, totals.write_error, "%s; its end is missing, since perfd could not write",
                    reason);
        session->state = SESSION_STOPPED;
        session->reason = xstrdup(totals.write_error ? err.message : reason);
    }
    AUTO_CLOSE int dir_fd = TAKE_FD(session->dir_fd);
    session_measure(session, dir_fd);
    pthread_cond_broadcast(&manager->session_stopped);
    pthread_mutex_unlock(&manager->lock);

    int r = session_save(session, dir_fd);
    if (r < 0) {
        error_errno(&err, r, "cannot save its state");
        log_session(LOG_WARNING, session->settings.name, "%s", err.message);
    }
    if (reason) {
        log_session(LOG_INFO, session->settings.name, "stopped, since %s", reason);
        session_announce(session, false, &manager->pubsub);
    }
}

static int stop_session(struct manager *manager, const char *name, const struct caller *caller,
                        json_object *reply, struct session **ret, struct error *err) {
    int r = manager_find(manager, name, caller, ret, err);
    if (r < 0)
        return r;
    if ((*ret)->state == SESSION_RECORDING)
        manager_end_recording(manager, *ret, "it was asked to stop");
    add_session(manager, *ret, reply);
    return 0;
}

int manager_stop(struct manager *manager, const char *name, const struct caller *caller,
                 json_object *reply, struct error *err) {
    struct session *session;
    pthread_mutex_lock(&manager->lifecycle);
    int r = stop_session(manager, name, caller, reply, &session, err);
    pthread_mutex_unlock(&manager->lifecycle);
    return r;
}

static int delete_session(struct manager *manager, struct session *session, struct error *err) {
    slice_output_free(TAKE_PTR(session->output), true);
    writer_flush(manager->writer, WRITER_CONTROL_STALL_NS);
    int r = state_dir_remove_session(&manager->state, session->settings.name);
    if (r < 0)
        return error_errno(err, r, "cannot delete the session %s", session->settings.name);
    pthread_mutex_lock(&manager->lock);
    size_t kept = 0;
    vec_foreach(other, &manager->sessions) {
        if (*other != session)
            manager->sessions.items[kept++] = *other;
    }
    manager->sessions.len = kept;
    pthread_mutex_unlock(&manager->lock);
    session_announce(session, true, &manager->pubsub);
    session_free(session);
    image_cache_collect(capture_image_cache(manager->capture));
    return 0;
}

int manager_remove(struct manager *manager, const char *name, const struct caller *caller,
                   json_object *reply, struct error *err) {
    struct session *session = NULL;
    pthread_mutex_lock(&manager->lifecycle);
    int r = stop_session(manager, name, caller, reply, &session, err);
    if (r >= 0 && manager->before_removal) {
        AUTO_FREE char *found = xstrdup(session->settings.name);
        pthread_mutex_unlock(&manager->lifecycle);
        manager->before_removal(manager->removal_context, found);
        pthread_mutex_lock(&manager->lifecycle);
        r = stop_session(manager, found, caller, reply, &session, err);
    }
    if (r >= 0)
        r = delete_session(manager, session, err);
    pthread_mutex_unlock(&manager->lifecycle);
    return r;
}

/* Needs `lock`, and gives it up meanwhile, so the session is looked for again afterwards. */
static int find_synced(struct manager *manager, const char *name, const struct caller *caller,
                       struct session **ret, size_t *ret_waiting, struct error *err) {
    int r = manager_find(manager, name, caller, ret, err);
    if (r < 0 || (*ret)->state != SESSION_RECORDING)
        return r;
    AUTO_FREE char *found = xstrdup((*ret)->settings.name);
    for (bool synced = false; r >= 0 && !synced && (*ret)->state == SESSION_RECORDING;) {
        unsigned slot = (*ret)->slot;
        pthread_mutex_unlock(&manager->lock);
        synced = capture_sync(manager->capture, slot, ret_waiting);
        writer_flush(manager->writer, WRITER_QUERY_STALL_NS);
        pthread_mutex_lock(&manager->lock);

        /* It is stopping. The wait has a limit, since a namesake may have taken its place. */
        const struct session *session = manager_named(manager, found);
        struct timespec soon = timespec_from_ns(monotonic_ns() + NS_PER_SEC);
        if (!synced && session && session->state == SESSION_RECORDING)
            pthread_cond_clockwait(&manager->session_stopped, &manager->lock, CLOCK_MONOTONIC,
                                   &soon);
        r = manager_find(manager, found, caller, ret, err);
    }
    return r;
}

int manager_open(struct manager *manager, const char *name, const struct caller *caller,
                 struct source **ret, struct error *err) {
    struct session *session = NULL;
    size_t waiting = 0;
    char own_name[SESSION_NAME_BYTES] = "";
    struct recording_totals totals = {};
    pthread_mutex_lock(&manager->lock);
    int r = find_synced(manager, name, caller, &session, &waiting, err);
    if (r >= 0) {
        memcpy(own_name, session->settings.name, sizeof(own_name));
        if (session->recording)
            totals = recording_totals(session->recording);
    }
    pthread_mutex_unlock(&manager->lock);
    if (r < 0)
        return r;

    int fd = state_dir_session(&manager->state, own_name);
    if (fd < 0)
        return error_errno(err, fd, "cannot open the session %s", own_name);
    struct error cannot_write;
    error_errno(&cannot_write, totals.write_error, "perfd cannot write");
    AUTO_FREE char *warning =
        waiting ? xasprintf("%zu samples wait for a file to be read, and are not included", waiting)
                : NULL;
    struct stored_options options = {
        .session = own_name,
        .warning = warning,
        .until_usec = totals.write_error ? realtime_usec() : totals.covered_usec,
        .tail_cause = totals.write_error ? cannot_write.message : NULL,
    };
    return stored_open(tree_from_directory(fd), &options, ret, err);
}

/* Sessions that begin without being asked: those that a restart interrupted, and the standing ones
 * of the configuration. Each carries on in the directory of its earlier self. */
#include "base/log.h"
#include "proc/procfs.h"
#include "session/keeper.h"
#include "session/launch.h"

/* Keeps the tasks that were running at `known_ns`, and so are not later ones with the same ids. */
static void keep_survivors(id_list *ids, bool same_boot, int64_t known_ns) {
    AUTO(buffer_free) struct buffer scratch = {};
    int64_t latest_ns = known_ns + clock_offset_ns(CLOCK_BOOTTIME);
    size_t kept = 0;
    vec_foreach(id, ids) {
        struct proc_stat stat;
        if (same_boot && procfs_stat(*id, *id, &scratch, &stat) >= 0 &&
            stat.started_ns <= latest_ns)
            ids->items[kept++] = *id;
    }
    ids->len = kept;
}

static const char *gap_cause(const struct manager *manager, const struct session *old) {
    return old->state != SESSION_RECORDING               ? "the session was stopped"
           : streq(old->boot_id, manager->state.boot_id) ? "daemon restart"
                                                         : "reboot";
}

/* `session` is listed whatever happens, in place of `old` if there is one. */
static void begin(struct manager *manager, struct session *session, struct session *old,
                  const char *cause, int resolved, struct error *err) {
    AUTO(warnings_free) struct warnings warnings = {};
    const char *name = session->settings.name;
    int r = resolved < 0 ? resolved : launch_resolve_events(session, err);
    if (r >= 0)
        r = access_check_session(session, &manager->limits, 0, err);
    if (r >= 0)
        r = launch_recording(manager, session, cause, &warnings, err);
    if (r < 0) {
        session->state = SESSION_FAILED;
        session->reason = xstrdup(err->message);
        log_session(LOG_ERR, name, "cannot record: %s", err->message);
    } else {
        log_session(LOG_INFO, name, "recording %s", session->target);
    }
    vec_foreach(warning, &warnings.all)
        log_session(LOG_WARNING, name, "%s", *warning);
    if (r < 0)
        launch_abandon(session);
    manager_replace(manager, old, session);
}

static void give_up(struct manager *manager, struct session *session, const char *reason) {
    AUTO_CLOSE int dir_fd = state_dir_session(&manager->state, session->settings.name);
    pthread_mutex_lock(&manager->lock);
    if (session->state == SESSION_RECORDING) {
        session->state = SESSION_STOPPED;
        session->reason = xstrdup(reason);
    }
    session_measure(session, dir_fd);
    pthread_mutex_unlock(&manager->lock);
    session_save(session, dir_fd);
}

static void resume(struct manager *manager, struct session *session) {
    struct settings *settings = &session->settings;
    bool same_boot = streq(session->boot_id, manager->state.boot_id);
    keep_survivors(&session->roots, same_boot, session->known_ns);
    keep_survivors(&settings->target.tids, same_boot, session->known_ns);
    if (settings->for_ns &&
        realtime_usec() - session->started_usec >= settings->for_ns / NS_PER_USEC) {
        give_up(manager, session, "its time was up");
    } else if (session->roots.len + settings->target.tids.len + settings->target.rules.len == 0) {
        give_up(manager, session,
                same_boot ? "its tasks exited while perfd was not running"
                          : "the machine restarted");
    } else {
        struct error err;
        settings->target.from_exec = false;
        launch_find_tid_owners(session);
        begin(manager, session, session, gap_cause(manager, session), 0, &err);
    }
}

static void stand_up(struct manager *manager, json_object *parameters, struct session *old) {
    if (old && old->recording && streq(old->declaration ?: "", json_format(parameters)))
        return;
    const char *cause = !old ? "" : old->recording ? "new settings" : gap_cause(manager, old);
    if (old && old->recording)
        manager_end_recording(manager, old, "its settings changed");

    struct session *session = session_new();
    session->declaration = xstrdup(json_format(parameters));
    session->started_usec = old ? old->started_usec : realtime_usec();
    session->samples = old ? old->samples : 0;
    struct error err;
    char suggestion[SESSION_NAME_BYTES];
    AUTO(warnings_free) struct warnings none = {};
    settings_parse(parameters, &session->settings, &err); /* they were checked when read */
    if (old)                                              /* the directory keeps its letter case */
        memcpy(session->settings.name, old->settings.name, SESSION_NAME_BYTES);
    begin(manager, session, old, cause, launch_resolve_target(session, suggestion, &none, &err),
          &err);
}

void manager_configure(struct manager *manager, const struct config *config) {
    pthread_mutex_lock(&manager->lifecycle);
    pthread_mutex_lock(&manager->lock);
    manager->limits = config->limits;
    pthread_mutex_unlock(&manager->lock);

    vec_foreach(entry, &manager->sessions) {
        struct session *session = *entry;
        const char *reason = "perfd.conf no longer declares it";
        if (session->state != SESSION_RECORDING ||
            (session->declaration && config_find(&config->standing, session->settings.name)))
            continue;
        if (session->declaration && session->recording)
            manager_end_recording(manager, session, reason);
        else if (session->declaration)
            give_up(manager, session, reason);
        else if (!session->recording)
            resume(manager, session);
    }
    vec_foreach(parameters, &config->standing) {
        const char *name = json_get_text(*parameters, "name", "");
        struct session *old = manager_named(manager, name);
        if (old && !old->declaration)
            log_session(LOG_ERR, name, "not started, since somebody has made one of that name");
        else
            stand_up(manager, *parameters, old);
    }
    pthread_mutex_unlock(&manager->lifecycle);
    keeper_wake(manager);
}

/* Sessions that begin without being asked: those that a restart interrupted, and the standing ones
 * of the configuration. Each carries on in the directory of its earlier self. */
#include <semaphore.h>
#include <sys/syscall.h>

#include "base/log.h"
#include "proc/procfs.h"
#include "session/launch.h"
#include "store/slice.h"

#define STAT_TIMEOUT_NS NS_PER_SEC

/* Shared by the I/O pool and the thread that waits; the last to finish frees it. */
struct stat_job {
    struct io_job io;
    sem_t answered;
    atomic_int references;
    _Atomic int64_t started_ns;
};

static void answer_stat(struct io_job *io) {
    sem_post(&container_of(io, struct stat_job, io)->answered);
}

static void run_stat(struct io_job *io) {
    AUTO(buffer_free) struct buffer scratch = {};
    struct proc_stat stat;
    int32_t id = (int32_t)io->resource.id;
    container_of(io, struct stat_job, io)->started_ns =
        procfs_stat(id, id, &scratch, &stat) < 0 ? INT64_MAX : stat.started_ns;
    answer_stat(io);
}

static void release_stat(struct io_job *io) {
    struct stat_job *job = container_of(io, struct stat_job, io);
    if (--job->references == 0)
        free(job);
}

/* INT64_MAX if there is no such task, and 0 if it blocks the read, as one stuck in exec does. */
static int64_t task_started_ns(struct io_pool *pool, int32_t id) {
    struct stat_job *job = xnew(struct stat_job, 1);
    job->io = (struct io_job){run_stat, answer_stat,    release_stat, {IO_PROCESS, (uint64_t)id},
                              1,        STAT_TIMEOUT_NS};
    job->references = 2;
    sem_init(&job->answered, 0, 0);
    io_pool_submit(pool, &job->io);
    while (sem_wait(&job->answered) < 0)
        continue;
    int64_t started_ns = job->started_ns;
    release_stat(&job->io);
    return started_ns;
}

/* Keeps the tasks that were running at `known_ns`, and so are not later ones with the same ids. */
static void keep_survivors(const struct manager *manager, const struct session *session,
                           id_list *ids, int64_t known_ns) {
    bool same_boot = streq(session->boot_id, manager->state.boot_id);
    int64_t latest_ns = known_ns + clock_offset_ns(CLOCK_BOOTTIME);
    size_t kept = 0;
    vec_foreach(id, ids) {
        if (same_boot && task_started_ns(manager->io_pool, *id) <= latest_ns)
            ids->items[kept++] = *id;
    }
    ids->len = kept;
}

static void find_client(const struct manager *manager, struct session *session) {
    id_list client = {&(int32_t){session->client_pid}, 1};
    keep_survivors(manager, session, &client, session->launched_ns);
    if (client.len)
        session->client_fd = (int)syscall(SYS_pidfd_open, session->client_pid, 0);
}

static const char *gap_cause(const struct manager *manager, const struct session *old) {
    return old->state != SESSION_RECORDING               ? "the session was stopped"
           : streq(old->boot_id, manager->state.boot_id) ? "daemon restart"
                                                         : REBOOT_GAP;
}

/* All that can be checked without touching the session's directory. */
static int prepare(const struct manager *manager, struct session *session, struct error *err) {
    int r = launch_resolve_events(session, err);
    if (r >= 0)
        r = access_admit_session(session, manager->sessions.items, manager->sessions.len,
                                 &manager->limits, err);
    return r < 0 ? r : access_check_sampled(&session->sampled, err);
}

static int begin(struct manager *manager, struct session *session, const char *cause,
                 struct error *err) {
    AUTO(warnings_free) struct warnings warnings = {};
    int r = launch_recording(manager, session, cause, &warnings, err);
    if (r >= 0)
        log_session(LOG_INFO, session->settings.name, "recording %s", session->target);
    vec_foreach(warning, &warnings.all)
        log_session(LOG_WARNING, session->settings.name, "%s", *warning);
    return r;
}

static void fail(struct session *session, const struct error *err) {
    session->state = SESSION_FAILED;
    session->reason = xstrdup(err->message);
    log_session(LOG_ERR, session->settings.name, "cannot record: %s", err->message);
}

static void give_up(struct manager *manager, struct session *session, const char *reason) {
    pthread_mutex_lock(&manager->lock);
    session->state = SESSION_STOPPED;
    session->reason = xstrdup(reason);
    session_save(session, SAVE_DURABLE);
    pthread_mutex_unlock(&manager->lock);
}

static void resume(struct manager *manager, struct session *session) {
    struct settings *settings = &session->settings;
    bool same_boot = streq(session->boot_id, manager->state.boot_id);
    keep_survivors(manager, session, &session->roots, session->known_ns);
    keep_survivors(manager, session, &settings->target.tids, session->launched_ns);
    if (settings->for_ns &&
        realtime_usec() - session->started_usec >= settings->for_ns / NS_PER_USEC) {
        give_up(manager, session, "its time was up");
    } else if (!streq(session_dir_status(session->dir).name, settings->name)) {
        give_up(manager, session,
                "perfd.conf declares its earlier name, and the disk was too slow to rename it");
    } else if (session->roots.len + settings->target.tids.len + settings->target.selectors.len ==
               0) {
        give_up(manager, session,
                same_boot ? "its tasks exited while perfd was not running"
                          : "the machine restarted");
    } else {
        struct error err;
        settings->target.from_exec = false;
        launch_find_tid_owners(session);
        if (prepare(manager, session, &err) < 0 ||
            begin(manager, session, gap_cause(manager, session), &err) < 0)
            fail(session, &err);
        manager_replace(manager, session, session);
    }
}

/* Fills a new session from its part of the configuration, as the successor of `old` if any. */
static int declare(struct manager *manager, json_object *parameters, const struct session *old,
                   struct session *session, struct error *err) {
    session->declaration = xstrdup(json_format(parameters));
    session->started_usec = old ? old->started_usec : realtime_usec();
    session->samples = old ? old->samples : 0;
    if (old)
        vec_foreach(known, &old->deploys.programs)
            vec_push(&session->deploys.programs,
                     {known->service, known->path, known->build, known->earlier});
    settings_parse(parameters, &session->settings, err); /* they were checked when read */
    if (old)                                             /* the directory keeps its letter case */
        memcpy(session->settings.name, old->settings.name, SESSION_NAME_BYTES);
    /* What was stored before there were totals is not made coarser by an upgrade alone. */
    if (old && old->declaration && streq(old->declaration, session->declaration))
        session->settings.keep_samples_ns = old->settings.keep_samples_ns;
    session->dir = old ? old->dir : session_dir_new(&manager->dirs, session->settings.name);
    char suggestion[SESSION_NAME_BYTES];
    AUTO(warnings_free) struct warnings none = {};
    int r = launch_resolve_target(session, suggestion, &none, err);
    return r < 0 ? r : prepare(manager, session, err);
}

/* For a session that is not recording. It is listed whatever happens. */
static void start_standing(struct manager *manager, json_object *parameters, struct session *old,
                           const char *cause) {
    struct session *session = session_new();
    struct error err;
    if (declare(manager, parameters, old, session, &err) < 0 ||
        begin(manager, session, cause, &err) < 0)
        fail(session, &err);
    manager_replace(manager, old, session);
}

/* Both would write to one directory, so the old must end before the new can be tried. If that then
 * fails, the old begins again. */
static void change(struct manager *manager, json_object *parameters, struct session *old) {
    AUTO(session_freep) struct session *session = session_new();
    struct error err;
    if (declare(manager, parameters, old, session, &err) >= 0) {
        manager_end_recording(manager, old, "its settings changed");
        session->samples = old->samples;
        if (begin(manager, session, "new settings", &err) >= 0) {
            manager_replace(manager, old, TAKE_PTR(session));
            return;
        }
    }
    log_session(LOG_ERR, old->settings.name,
                "it keeps its earlier settings, since the new ones cannot record: %s", err.message);
    if (old->recording)
        return;
    AUTO_JSON json_object *earlier = json_tokener_parse(old->declaration);
    start_standing(manager, earlier, old, "new settings that failed");
}

/* Otherwise any user, or a damaged file, could keep a standing session from recording. Its data is
 * not the standing session's, or not known to be, so it is kept apart. */
static void rename_aside(struct manager *manager, struct session *session) {
    char name[SESSION_NAME_BYTES];
    AUTO_FREE char *stem = session->is_damaged
                               ? xasprintf("%.40s-damaged", session->settings.name)
                               : xasprintf("%.40s-uid%u", session->settings.name, session->uid);
    manager_unused_name(manager, stem, name);
    if (session->recording)
        manager_end_recording(manager, session, "perfd.conf declares a session of its name");
    if (session->state == SESSION_RECORDING)
        manager->hooks.rename(manager->hooks.context, session->settings.name, name);
    else
        manager->hooks.release(manager->hooks.context, session->settings.name);
    log_session(LOG_WARNING, session->settings.name,
                "the earlier session of this name is now %s, since perfd.conf declares the name",
                name);
    session_announce(session, true, &manager->pubsub);
    pthread_mutex_lock(&manager->lock);
    memcpy(session->settings.name, name, sizeof(name));
    pthread_mutex_unlock(&manager->lock);
    session_dir_rename(session->dir, name);
    manager_replace(manager, session, session);
}

/* At the daemon's start, as after an upgrade, an ordinary user's session has no file open yet. So
 * it can be moved out of a standing session's way, and then be resumed under its new name. */
static void rename_interrupted(struct manager *manager, const struct config *config) {
    bool has_renamed = false;
    pthread_mutex_lock(&manager->lifecycle);
    vec_foreach(entry, &manager->sessions) {
        struct session *session = *entry;
        if (session->state == SESSION_RECORDING && !session->recording &&
            session->settings.target.restricted &&
            config_find(&config->standing, session->settings.name)) {
            rename_aside(manager, session);
            has_renamed = true;
        }
    }
    pthread_mutex_unlock(&manager->lifecycle);
    if (has_renamed)
        writer_flush(manager->writer, WRITER_CONTROL_STALL_NS);
}

static void apply_declaration(struct manager *manager, json_object *parameters) {
    const char *name = json_get_text(parameters, "name", "");
    struct session *old = manager_named(manager, name);
    if (old && (old->is_damaged || old->settings.target.restricted))
        rename_aside(manager, TAKE_PTR(old));
    if (!old && session_dirs_find(&manager->dirs, name, NULL))
        vec_push(&manager->deferred, xstrdup(json_format(parameters)));
    else if (old && !old->declaration)
        log_session(LOG_ERR, name,
                    "not started, since an administrator has made one of that name; remove that "
                    "one, and reload");
    else if (!old || !old->recording)
        start_standing(manager, parameters, old, old ? gap_cause(manager, old) : "");
    else if (!streq(old->declaration, json_format(parameters)))
        change(manager, parameters, old);
}

void manager_start_deferred(struct manager *manager) {
    AUTO(vec_free)
    __auto_type deferred = TAKE(manager->deferred, (__typeof__(manager->deferred)){});
    vec_foreach(declaration, &deferred) {
        AUTO_JSON json_object *parameters = json_tokener_parse(*declaration);
        free(*declaration);
        apply_declaration(manager, parameters);
    }
}

void manager_configure(struct manager *manager, const struct config *config) {
    rename_interrupted(manager, config);
    pthread_mutex_lock(&manager->lifecycle);
    pthread_mutex_lock(&manager->lock);
    manager->limits = config->limits;
    manager->limits.bpf = capture_without_bpf(manager->capture) ? CHOICE_NO : CHOICE_YES;
    if (config->limits.bpf != manager->bpf)
        log_warning("the setting bpf takes effect when perfd is started again");
    if (config->limits.runtimes == manager->without_runtimes)
        log_warning("the setting runtimes takes effect when perfd is started again");
    pthread_mutex_unlock(&manager->lock);
    manager->dirs.total_bytes = config->limits.total_bytes;
    manager->dirs.user_bytes = config->limits.user_bytes;
    while (manager->deferred.len)
        free(manager->deferred.items[--manager->deferred.len]);

    vec_foreach(entry, &manager->sessions) {
        struct session *session = *entry;
        const char *reason = "perfd.conf no longer declares it";
        if (session->client_pid && session->client_fd < 0)
            find_client(manager, session);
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
    vec_foreach(parameters, &config->standing)
        apply_declaration(manager, *parameters);
    bool has_deferred = manager->deferred.len > 0;
    pthread_mutex_unlock(&manager->lifecycle);

    /* With a sound disk, every standing session has begun before the triggers are armed. */
    if (has_deferred && writer_flush(manager->writer, WRITER_CONTROL_STALL_NS) >= 0) {
        pthread_mutex_lock(&manager->lifecycle);
        manager_start_deferred(manager);
        pthread_mutex_unlock(&manager->lifecycle);
    }
    writer_schedule(manager->writer, &manager->dirs.retention);
    timer_job_wake(&manager->maintenance);
}

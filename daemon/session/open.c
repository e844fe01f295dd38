/* Opens a session for a query. */
#include <strings.h>

#include "protocol/address.h"
#include "query/sources/stored.h"
#include "session/manager.h"

/* What a query needs of a session, which may change or go as soon as the lock is given up. */
struct view {
    char name[SESSION_NAME_BYTES];
    int64_t started_usec;
    bool is_live;
    unsigned slot;
    struct session_dir_status dir;
};

struct lookup {
    struct manager *manager;
    const struct caller *caller;
    bool also_removed;
};

static int look_up(const struct lookup *lookup, const char *name, bool refreshes, struct view *ret,
                   struct error *err) {
    struct manager *manager = lookup->manager;
    struct session *session = NULL;
    pthread_mutex_lock(&manager->lock);
    vec_foreach(removed, &manager->removed) {
        if (lookup->also_removed && strcasecmp((*removed)->settings.name, name) == 0 &&
            access_may_see(lookup->caller, *removed))
            session = *removed;
    }
    int r = session ? 0 : manager_find(manager, name, lookup->caller, &session, err);
    if (r >= 0) {
        struct view view = {"", session->started_usec, session->state == SESSION_RECORDING,
                            session->slot, session_dir_status(session->dir)};
        memcpy(view.name, session->settings.name, sizeof(view.name));
        *ret = view;
        if (refreshes)
            session_dir_refresh(session->dir);
    }
    pthread_mutex_unlock(&manager->lock);
    return r;
}

/* Needs either of the manager's locks. */
static struct session *holder_of_kills(struct manager *manager, unsigned slot) {
    vec_foreach(entry, &manager->sessions) {
        struct session *session = *entry;
        if (session->recording && session->slot == slot &&
            recording_holds_kills(session->recording))
            return session;
    }
    return NULL;
}

/* A death by SIGKILL is stored only once the counts of OOM kills have been read. Returns whether
 * there was one to read them for. */
static bool read_oom_counts(struct manager *manager, unsigned slot) {
    pthread_mutex_lock(&manager->lock);
    bool any = holder_of_kills(manager, slot);
    pthread_mutex_unlock(&manager->lock);
    if (!any)
        return false;
    pthread_mutex_lock(&manager->lifecycle);
    manager_read_context(manager, holder_of_kills(manager, slot));
    pthread_mutex_unlock(&manager->lifecycle);
    return true;
}

/* Returns false if the session is no longer live. */
static bool sync_recording(struct manager *manager, unsigned slot, size_t *ret_waiting) {
    return capture_sync(manager->capture, slot, ret_waiting) &&
           (!read_oom_counts(manager, slot) || capture_sync(manager->capture, slot, ret_waiting));
}

/* Has everything up to now put on disk. */
static int flush(const struct lookup *lookup, struct view *view, size_t *ret_waiting,
                 struct error *err) {
    struct manager *manager = lookup->manager;
    if (view->is_live && !sync_recording(manager, view->slot, ret_waiting)) {
        pthread_mutex_lock(&manager->lifecycle); /* it is stopping, and this waits for that */
        pthread_mutex_unlock(&manager->lifecycle);
    }
    int r = look_up(lookup, view->name, true, view, err);
    if (r >= 0 && writer_flush(manager->writer, WRITER_QUERY_STALL_NS) < 0) {
        timer_job_wake(&manager->maintenance);
        return manager_disk_error(manager, -ETIMEDOUT, err);
    }
    return r < 0 ? r : look_up(lookup, view->name, false, view, err);
}

/* The name may pass to somebody else's session meanwhile, so it is looked up again afterwards. */
static int open_directory(const struct lookup *lookup, const struct view *view, struct error *err) {
    AUTO_CLOSE int fd = state_dir_session(&lookup->manager->state, view->dir.name);
    struct view after = {};
    int r = look_up(lookup, view->name, false, &after, err);
    if (r < 0)
        return r;
    if (after.started_usec != view->started_usec || !streq(after.dir.name, view->dir.name))
        return error_set(err, ERROR_NO_SUCH_SESSION, "%s has just been replaced", view->name);
    if (fd < 0 && view->dir.result < 0)
        return manager_disk_error(lookup->manager, view->dir.result, err);
    return fd < 0 ? error_errno(err, fd, "cannot open the session %s", view->name) : TAKE_FD(fd);
}

bool manager_takes_as_service(struct manager *manager, const char *name,
                              const struct caller *caller) {
    struct session *session = NULL;
    struct error ignored;
    pthread_mutex_lock(&manager->lock);
    bool takes = name && name[0] && manager_find(manager, name, caller, &session, &ignored) < 0 &&
                 manager_find(manager, HOST_SESSION, caller, &session, &ignored) >= 0 &&
                 (!session_owner(session).is_ordinary || session->uid == caller->uid);
    pthread_mutex_unlock(&manager->lock);
    return takes;
}

int manager_open(struct manager *manager, const char *name, const struct caller *caller,
                 bool also_removed, struct source **ret, struct error *err) {
    struct lookup lookup = {manager, caller, also_removed};
    struct view view = {};
    size_t waiting = 0;
    int r = look_up(&lookup, name, false, &view, err);
    if (r >= 0)
        r = flush(&lookup, &view, &waiting, err);
    int fd = r < 0 ? r : open_directory(&lookup, &view, err);
    if (fd < 0)
        return fd;

    int failure = view.dir.output_result;
    struct error cannot_write;
    error_errno(&cannot_write, failure, "perfd cannot write");
    AUTO_FREE char *warning =
        waiting ? xasprintf("%zu samples wait for a file to be read, and are not included", waiting)
                : NULL;
    struct stored_options options = {
        .session = view.name,
        .warning = warning,
        .lost_since_usec = view.dir.lost_since_usec,
        .known_end_usec = view.dir.until_usec,
        .until_usec = failure && view.is_live   ? realtime_usec()
                      : failure || view.is_live ? view.dir.until_usec
                                                : 0,
        .tail_cause = failure ? cannot_write.message : NULL,
    };
    r = stored_open(tree_from_directory(fd), &options, ret, err);
    if (r < 0)
        return r;
    (*ret)->scratch_dir = manager->state.path;
    return 0;
}

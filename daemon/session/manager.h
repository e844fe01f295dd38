/* All the sessions, and their life cycle. Any thread may call any function; all may block.
 *
 * Wherever a name may be NULL, it means the session that the caller started last, or else the only
 * one. Replies are the interface's. */
#pragma once

#include <sys/socket.h>

#include "query/source.h"
#include "session/session.h"
#include "session/state_dir.h"

#define MAX_SESSIONS 1000

struct manager {
    struct state_dir state;
    struct capture *capture;
    int64_t started_usec;

    /* Held throughout a start, stop or removal. Only its holder changes the list or a session. */
    pthread_mutex_t lifecycle;
    /* Held briefly to make such a change, and to read without `lifecycle`. It guards each session's
     * usage too, and only capture's own locks are taken after it. */
    pthread_mutex_t lock;
    pthread_cond_t session_stopped;
    VEC(struct session *) sessions;  /* oldest first */
    struct recording_totals retired; /* of the recordings that have ended */

    /* The keeper: stops sessions whose time or tasks have run out, and trims the others. */
    pthread_t keeper;
    int keeper_wake_fd;
    _Atomic bool quitting;
};

struct manager_options {
    const char *state_dir;
    size_t connector_bytes; /* 0 for the usual */
};

int manager_new(const struct manager_options *options, struct manager **ret, struct error *err);

/* Writes out what the live sessions have recorded. */
void manager_free(struct manager *manager);

/* Takes over the settings. */
int manager_start(struct manager *manager, struct settings *settings, const struct ucred *caller,
                  json_object *reply, struct error *err);
int manager_stop(struct manager *manager, const char *name, const struct ucred *caller,
                 json_object *reply, struct error *err);
int manager_remove(struct manager *manager, const char *name, const struct ucred *caller,
                   json_object *reply, struct error *err);

/* Needs either lock. */
int manager_find(const struct manager *manager, const char *name, const struct ucred *caller,
                 struct session **ret, struct error *err);

/* Needs `lock`. */
json_object *manager_describe(struct session *session, const struct capture_status *status);

/* Everything that the session has recorded up to this moment. */
int manager_open(struct manager *manager, const char *name, const struct ucred *caller,
                 struct source **ret, struct error *err);

/* For the keeper, with `lifecycle` held. */
void manager_end_recording(struct manager *manager, struct session *session, const char *reason);

/* All the sessions, and their life cycle. Any thread may call any function; all may block.
 *
 * Wherever a name may be NULL, it means the session that the caller started last, or else the only
 * one. Replies are the interface's. */
#pragma once

#include "query/source.h"
#include "session/access.h"
#include "writer/writer.h"

#define MAX_SESSIONS 1000

struct manager {
    struct state_dir state;
    struct writer *writer;
    struct io_pool *io_pool;
    struct capture *capture;
    int64_t started_usec;
    struct pubsub pubsub;

    /* Called without a lock between a session's stop and its deletion. May be NULL. */
    void (*before_removal)(void *context, const char *session);
    void *removal_context;

    /* Held throughout a start, stop or removal. Only its holder changes the list or a session. */
    pthread_mutex_t lifecycle;
    /* Held briefly to make such a change, and to read without `lifecycle`. It guards each session's
     * usage too, and only capture's own locks are taken after it. */
    pthread_mutex_t lock;
    pthread_cond_t session_stopped;
    VEC(struct session *) sessions; /* oldest first */
    struct limits limits;
    struct recording_totals retired; /* of the recordings that have ended */

    /* The keeper: stops sessions whose time or tasks have run out, and trims the others. */
    pthread_t retention;
    int retention_wake_fd;
    _Atomic bool quitting;
};

struct manager_options {
    const char *state_dir;
    size_t connector_bytes; /* 0 for the usual */
};

int manager_new(const struct manager_options *options, struct manager **ret, struct error *err);

/* Takes the limits, and starts, changes or stops standing sessions to match, leaving the others
 * alone. The first call also resumes what a restart interrupted, and must come before any other. */
void manager_configure(struct manager *manager, const struct config *config);

struct limits manager_limits(struct manager *manager);

struct caller manager_identify(struct manager *manager, const struct ucred *peer);

/* Writes out what the live sessions have recorded. The next daemon resumes them. */
void manager_free(struct manager *manager);

/* Takes over the settings. */
int manager_start(struct manager *manager, struct settings *settings, const struct caller *caller,
                  json_object *reply, struct error *err);
int manager_stop(struct manager *manager, const char *name, const struct caller *caller,
                 json_object *reply, struct error *err);
int manager_remove(struct manager *manager, const char *name, const struct caller *caller,
                   json_object *reply, struct error *err);

/* With a NULL `time_usec`, marks now. */
int manager_mark(struct manager *manager, const char *name, const struct caller *caller,
                 const char *mark_name, const int64_t *time_usec, json_object *reply,
                 struct error *err);

/* Needs either lock. */
int manager_find(const struct manager *manager, const char *name, const struct caller *caller,
                 struct session **ret, struct error *err);

/* Needs `lock`. */
json_object *manager_describe(struct session *session, const struct capture_status *status);

/* Everything that the session has recorded up to this moment. */
int manager_open(struct manager *manager, const char *name, const struct caller *caller,
                 struct source **ret, struct error *err);

/* The rest are for this folder, with `lifecycle` held. */

struct session *manager_named(const struct manager *manager, const char *name);

/* Lists `session` in place of `old`, which may be NULL or the same. */
void manager_replace(struct manager *manager, struct session *old, struct session *session);

/* Saves what a later daemon needs to resume the session. */
void manager_checkpoint(struct manager *manager, struct session *session);

/* Without a `reason`, it stays on disk as recording. */
void manager_end_recording(struct manager *manager, struct session *session, const char *reason);

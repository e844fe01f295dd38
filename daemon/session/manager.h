/* All the sessions, and their life cycle. Any thread may call any function. Those that take
 * `lifecycle` may wait for capture, but only manager_open() and the daemon's start and end wait for
 * the disk: a change holds at once, and is stored when the writer can.
 *
 * Wherever a name may be NULL, it means the session that the caller started last, or else the only
 * one; the standing session "host" counts only if there is no other, and never for manager_stop().
 * Replies are the interface's. */
#pragma once

#include "query/source.h"
#include "session/access.h"
#include "session/context_monitor.h"
#include "session/timer_job.h"

struct manager {
    struct state_dir state;
    struct writer *writer;
    struct io_pool *io_pool;
    struct capture *capture;
    enum choice bpf; /* as the configuration had it at the start, and likewise the next */
    bool without_runtimes;
    int64_t started_usec;
    struct pubsub pubsub;

    struct session_dirs dirs;

    /* The triggers' part in a session's life. */
    struct manager_hooks {
        /* A stopped session is giving up its name. Returns whether its data is still needed. */
        bool (*release)(void *context, const char *session);
        /* A session is to go on recording under another name. */
        void (*rename)(void *context, const char *session, const char *new_name);
        void (*after_repair)(void *context); /* of the state directory */
        void *context;
    } hooks;

    /* Held throughout a start, stop or removal. Only its holder changes the list or a session. */
    pthread_mutex_t lifecycle;
    /* Held briefly to make such a change, and to read without `lifecycle`. */
    pthread_mutex_t lock;
    VEC(struct session *) sessions; /* oldest first */
    VEC(struct session *) removed;  /* whose data a pending snapshot needs */
    struct limits limits;
    struct recording_totals retired; /* of the recordings that have ended */

    struct timer_job maintenance;
    _Atomic int64_t processed_ns; /* how far the sample processor had come; 0 if nothing records */

    /* Under `lifecycle`. */
    VEC(char *) deferred; /* declarations whose name an old directory still has */
    struct context_monitor monitor;
    int64_t trimmed_ns;
    unsigned generation; /* of the state directory */
    int reported_disk_result;
};

struct manager_options {
    const char *state_dir;
    size_t connector_bytes; /* 0 for the usual */
    enum choice bpf;
    bool without_runtimes;
};

int manager_new(const struct manager_options *options, struct manager **ret, struct error *err);

/* Takes the limits, and starts, changes or stops standing sessions to match, leaving the others
 * alone. The first call also resumes what a restart interrupted, and must come before any other. */
void manager_configure(struct manager *manager, const struct config *config);

struct limits manager_limits(struct manager *manager);

struct caller manager_identify(struct manager *manager, const struct ucred *peer);

/* Writes out what the live sessions have recorded, which the next daemon resumes. Returns false if
 * the disk hangs; otherwise the manager may be freed. */
bool manager_close(struct manager *manager);
void manager_free(struct manager *manager);

/* Takes over the settings. Unless `client_pid` is 0, the session is removed when that exits. */
int manager_start(struct manager *manager, struct settings *settings, const struct caller *caller,
                  pid_t client_pid, json_object *reply, struct error *err);
int manager_stop(struct manager *manager, const char *name, const struct caller *caller,
                 bool removes, json_object *reply, struct error *err);

/* With a NULL `time_usec`, marks now. */
int manager_mark(struct manager *manager, const char *name, const struct caller *caller,
                 const char *mark_name, const int64_t *time_usec, json_object *reply,
                 struct error *err);

/* Needs either lock. */
int manager_find(const struct manager *manager, const char *name, const struct caller *caller,
                 struct session **ret, struct error *err);

/* Everything that the session has recorded up to this moment, ready for the caller's query.
 * -ETIMEDOUT if the disk hangs. With `also_removed`, finds a session that is kept for a pending
 * snapshot too. */
int manager_open(struct manager *manager, const char *name, const struct caller *caller,
                 bool also_removed, struct source **ret, struct error *err);

/* Whether `name` is that of no session which the caller may see, while they may see HOST_SESSION,
 * where it then names a service. Another ordinary user's session of that name does not count. */
bool manager_takes_as_service(struct manager *manager, const char *name,
                              const struct caller *caller);

/* Fails while the state directory is known to be gone, full or hung. Never blocks. */
int manager_check_disk(struct manager *manager, struct error *err);

/* Puts the result of a write in words; -ETIMEDOUT and -EINPROGRESS stand for no answer yet. */
int manager_disk_error(struct manager *manager, int result, struct error *err);

int64_t manager_maintain(struct timer_job *job);

/* The rest are for this folder, with `lifecycle` held. */

struct session *manager_named(const struct manager *manager, const char *name);

/* Makes `stem`, with a number if need be, a name that no session or directory has. */
void manager_unused_name(struct manager *manager, const char *stem, char ret[SESSION_NAME_BYTES]);

/* Lists and saves `session` in place of `old`, which may be NULL or the same. */
void manager_replace(struct manager *manager, struct session *old, struct session *session);

/* Finds what a later daemon needs to resume the session. Returns whether that has changed. */
bool manager_update_roots(struct manager *manager, struct session *session);

/* Stops and removes it. Its data is deleted once nothing needs that. */
void manager_discard(struct manager *manager, struct session *session);
void manager_delete_removed(struct manager *manager);

/* Reads the context that is due, and marks the deploys that have been noticed. `urgent` is a
 * session whose context is read even if it is not due, or NULL. */
void manager_read_context(struct manager *manager, const struct session *urgent);

void manager_start_deferred(struct manager *manager);

/* Without a `reason`, it stays on disk as recording. */
void manager_end_recording(struct manager *manager, struct session *session, const char *reason);

/* One session: its settings and its state, and their description for the disk and for the
 * interface. The manager says which locks guard it. */
#pragma once

#include "capture/capture.h"
#include "config/settings.h"
#include "session/deploys.h"
#include "session/session_dir.h"

enum session_state {
    SESSION_RECORDING,
    SESSION_STOPPED,
    SESSION_FAILED
};

struct session {
    struct settings settings;
    char *target; /* in words */
    uid_t uid;
    int64_t started_usec;

    char *declaration; /* of a standing session: its part of the configuration */
    struct deploys deploys;

    /* For resuming: these processes were its own, and alive, at that time of that boot. Its tids
     * were last seen at its launch. */
    id_list roots;
    int64_t known_ns, launched_ns;
    char boot_id[BOOT_ID_BYTES];

    /* The process of that boot with which a temporary session goes; 0 for any other. */
    int32_t client_pid;
    int client_fd; /* a pidfd, since reading /proc could block; -1 if the process has gone */

    enum session_state state;
    char *reason;            /* why it is not recording, or NULL */
    bool is_damaged;         /* its description is lost, so only administrators see it */
    bool never_expires;      /* that too, or it stopped under a release that promised to keep it */
    uint64_t samples;        /* apart from those of `recording` */
    char *last_totals;       /* in JSON, if it has recorded since the daemon started; else NULL */
    struct session_dir *dir; /* which outlives it */

    /* While it records. */
    struct switch_cost switch_cost;
    struct heap_cost heap_cost;
    unsigned slot;
    int64_t saved_ns, checked_ns; /* when it was saved, and when its roots were looked at */
    int64_t deadline_ns;          /* 0 for none */
    struct recording *recording;
    id_list tid_owners;
    struct events sampled, counted;
    VEC(struct recording_event) recorded;
    VEC(struct recording_counter) counters;
};

struct session *session_new(void);
void session_free(struct session *session);
DEFINE_AUTO(struct session *, session_free)

static inline struct principal session_owner(const struct session *session) {
    return (struct principal){session->uid, session->settings.target.restricted};
}

/* Whether perfd.conf declares it, or once did, as HOST_SESSION. Nobody asked for that session, so
 * whatever names no session passes it over. */
bool session_is_host(const struct session *session);

struct notification_subject session_subject(const struct session *session);

/* Publishes its state, after which its processes are published too; or that it has gone. */
void session_announce(const struct session *session, bool is_removed, struct pubsub *pubsub);

/* Has the writer store its description. */
void session_save(struct session *session, enum save_kind kind);

/* Reads a directory at the daemon's start. Data whose description is lost makes a session too, so
 * that it can be read and removed. */
struct session *session_load(struct session_dirs *dirs, const char *name, int fd);

struct session_span {
    int64_t since_usec, until_usec;
};

struct session_span session_span(const struct session *session);

/* Sets the members of the interface's Session that tell what is stored. */
void session_describe_stored(const struct session_dir_status *status, json_object *described);

/* As the interface's Session. */
json_object *session_describe(const struct session *session, const struct capture_status *status);

/* One session: its settings, its state, and its directory's session.json. The manager says which
 * locks guard it. */
#pragma once

#include "capture/capture.h"
#include "config/settings.h"
#include "session/usage.h"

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

    /* For resuming: these processes were its own, and alive, at that time of that boot. */
    id_list roots;
    int64_t known_ns;
    char boot_id[BOOT_ID_BYTES];

    enum session_state state;
    char *reason;       /* why it is not recording, or NULL */
    int64_t until_usec; /* the end of its data, once it is not */
    uint64_t samples;   /* apart from those of `recording` */
    char *last_totals;  /* in JSON, if it has recorded since the daemon started; else NULL */
    struct usage usage;
    struct slice_output *output; /* once it has recorded, since the daemon started */

    /* While it records. */
    int dir_fd;
    unsigned slot;
    int64_t saved_ns;    /* by the keeper */
    int64_t deadline_ns; /* 0 for none */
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

struct notification_subject session_subject(const struct session *session);

/* Tells the bus of its state, after which its processes are heard of; or that it has gone. */
void session_announce(const struct session *session, bool is_removed, struct pubsub *pubsub);

/* `dir_fd` is the session's own directory. */
int session_save(const struct session *session, int dir_fd);
int session_load(int dir_fd, const char *name, struct session **ret, struct error *err);

/* Looks at the disk for the session's size and, unless it records, its end. */
void session_measure(struct session *session, int dir_fd);

/* As the interface's Session. */
json_object *session_describe(const struct session *session, const struct capture_status *status);

/* Who may do what, by the credentials of the socket's peer. An administrator may do everything.
 * Anyone else controls only their own sessions, and those record only what they could ptrace. They
 * also see only their own, unless they are in the read group. */
#pragma once

#include <sys/socket.h>

#include "config/config.h"
#include "session/session.h"

struct caller {
    uid_t uid;
    gid_t gid;
    bool is_admin;
    bool is_reader; /* sees all; never set for a method that changes anything */
};

/* May ask the name service, and so block. */
struct caller access_identify(const struct ucred *peer, const struct limits *limits);

static inline struct principal access_owner(const struct caller *caller) {
    return (struct principal){caller->uid, !caller->is_admin};
}

/* Only for owner_may_see(). A reader's budget, and the debug files it may read, are its owner's. */
static inline struct principal access_viewer(const struct caller *caller) {
    return (struct principal){caller->uid, !caller->is_admin && !caller->is_reader};
}

static inline bool access_may_see(const struct caller *caller, const struct session *session) {
    return owner_may_see(access_viewer(caller), session_owner(session));
}

/* For a session that is about to record, and whose target and events are resolved: fails unless it
 * is allowed, and fits in its user's budget beside `all`, among which it may be. */
int access_admit_session(struct session *session, struct session *const *all, size_t count,
                         const struct limits *limits, struct error *err);

/* Fails if this machine is known to lack one of the events. */
int access_check_sampled(const struct events *events, struct error *err);

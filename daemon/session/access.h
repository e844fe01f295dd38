/* Who may do what, by the credentials of the socket's peer. An administrator may do everything.
 * Anyone else sees only their own sessions, and those record only what they could ptrace. */
#pragma once

#include <sys/socket.h>

#include "config/config.h"
#include "session/session.h"

struct caller {
    uid_t uid;
    gid_t gid;
    bool is_admin;
};

/* May ask the name service, and so block. */
struct caller access_identify(const struct ucred *peer, int64_t admin_gid);

static inline struct principal access_owner(const struct caller *caller) {
    return (struct principal){caller->uid, !caller->is_admin};
}

static inline bool access_may_see(const struct caller *caller, const struct session *session) {
    return owner_may_see(access_owner(caller), session_owner(session));
}

/* For a session that is about to record, and whose target and events are resolved: fails unless it
 * is allowed, and fits in its user's budget beside `all`, among which it may be. */
int access_admit_session(struct session *session, struct session *const *all, size_t count,
                         const struct limits *limits, struct error *err);

/* Fails if this machine is known to lack one of the events. */
int access_check_sampled(const struct events *events, struct error *err);

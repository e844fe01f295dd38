/* The limits of perfd.conf, and each user's budget.
 *
 * Every resource has a limit for one ordinary user, one for all ordinary users together, and one
 * for the administrators together. Neither class counts against the other, so whatever ordinary
 * users take, the administrators and their standing sessions keep their part.
 *
 * Nothing is counted here. The owner of a resource adds up what is held when it is asked for more,
 * so there is no charge that could be left behind. */
#pragma once

#include "base/error.h"
#include "pubsub/pubsub.h"

enum quota_resource {
    QUOTA_SESSIONS,    /* stopped ones included */
    QUOTA_RECORDINGS,  /* sessions that record */
    QUOTA_RING_BYTES,  /* on each CPU */
    QUOTA_SAMPLING_HZ, /* summed over all sampled events */
    QUOTA_TRIGGERS,
    QUOTA_WATCHERS,
    QUOTA_CONNECTIONS,
    QUOTA_CALL_BYTES, /* the memory of calls that are not answered yet */
    QUOTA_WAITING_QUERIES,
    QUOTA_QUERY_BYTES,
    QUOTA_RESOURCES
};

enum quota_scope {
    QUOTA_USER,
    QUOTA_ALL_USERS,
    QUOTA_ADMINS,
    QUOTA_SCOPES
};

/* On the snapshots that triggers keep. */
struct kept_cap {
    int64_t count, size_bytes;
};

/* A setting that may be left to the daemon. */
enum choice {
    CHOICE_AUTO,
    CHOICE_NO,
    CHOICE_YES
};

struct limits {
    int64_t quota[QUOTA_RESOURCES][QUOTA_SCOPES];
    int64_t total_bytes, frequency_hz;
    int64_t user_bytes, user_frequency_hz; /* for each ordinary user */
    int64_t admin_gid, read_gid;           /* -1 for no such group */
    struct kept_cap kept, user_kept;
    enum choice user_off_cpu, user_count, user_memory;
    enum choice bpf; /* in the manager's own, whether it is in use */
    bool debuginfod, runtimes, user_probes;
};

struct limits limits_default(void);

/* What `who` holds of one resource, and what their whole class does. */
struct quota_usage {
    struct principal who;
    int64_t own, of_class;
};

/* Counts something that `holder` has, if it bears on `usage->who`. */
static inline void quota_usage_add(struct quota_usage *usage, struct principal holder,
                                   int64_t amount) {
    if (holder.is_ordinary != usage->who.is_ordinary)
        return;
    usage->of_class += amount;
    usage->own += holder.uid == usage->who.uid ? amount : 0;
}

/* Fails with ERROR_LIMIT, naming the limit and its setting, unless there is room for `more`. */
int quota_check(const struct limits *limits, enum quota_resource resource,
                const struct quota_usage *usage, int64_t more, struct error *err);

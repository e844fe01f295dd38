/* Notifications of sessions, processes, losses and triggers, from whoever learns of them to whoever
 * has subscribed. Any thread may call any function.
 *
 * A publisher never waits for a subscriber: each has a queue that is limited in bytes, and what
 * does not fit is counted. The lock is held only to copy, and no other is taken after it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "maps/task_history.h"
#include "store/model.h"

#define SESSION_NAME_BYTES 65
#define PUBSUB_SLOTS 64

enum notification_kind {
    NOTIFY_SESSION = 1 << 0,
    NOTIFY_START = 1 << 1,
    NOTIFY_EXEC = 1 << 2,
    NOTIFY_EXIT = 1 << 3,
    NOTIFY_KILL = 1 << 4, /* in place of an exit, if a signal caused it */
    NOTIFY_LOSS = 1 << 5,
    NOTIFY_FIRING = 1 << 6,
    NOTIFY_SNAPSHOT = 1 << 7,
};

/* Whose something is. Only administrators see what is not an ordinary user's. */
struct principal {
    uid_t uid;
    bool is_ordinary;
};

static inline bool owner_may_see(struct principal viewer, struct principal owner) {
    return !viewer.is_ordinary || (owner.is_ordinary && owner.uid == viewer.uid);
}

struct notification_subject {
    char session[SESSION_NAME_BYTES];
    struct principal owner;
    bool is_host; /* the standing session of the whole machine */
};

#define STATUS_UNKNOWN (-1)

struct notification {
    enum notification_kind kind;
    int64_t time_usec;
    struct notification_subject subject;
    union {
        const char *state; /* of a session; static */
        struct notification_process {
            int32_t pid, parent_pid;
            int32_t status; /* of an exit, as from wait(2) */
            char comm[COMM_BYTES];
        } process;
        struct {
            enum loss_kind kind;
            uint64_t count;
        } loss;
    };
    const char *text; /* a session's reason, a loss's cause or a KeptSnapshot as JSON; or NULL */
};

/* Set the members up to `context`; the rest starts as zeroes. */
struct subscription {
    unsigned kinds;
    struct principal viewer;
    char session[SESSION_NAME_BYTES]; /* empty for all */
    bool omits_host;                  /* apart from what its triggers do */
    size_t limit_bytes;               /* of each of its two buffers */
    void (*wake)(void *context);      /* there is more again; must not block, or publish */
    void *context;

    struct buffer queue; /* these two are under the pubsub's lock */
    uint64_t missed;

    struct buffer taken; /* these two are the subscriber's */
    size_t read_bytes;
};

/* All zeroes is ready for use. */
struct pubsub {
    atomic_uint wanted; /* the kinds that somebody has subscribed to */
    pthread_mutex_t lock;
    VEC(struct subscription *) subscriptions;
    struct notification_subject slots[PUBSUB_SLOTS];
};

/* Everybody must have unsubscribed. */
void pubsub_free(struct pubsub *pubsub);

/* All that publishing costs when nobody listens. `pubsub` may be NULL. */
static inline bool pubsub_wants(const struct pubsub *pubsub, unsigned kinds) {
    /* Relaxed, since what races with a subscription may fall on either side of it. */
    return pubsub && atomic_load_explicit(&pubsub->wanted, memory_order_relaxed) & kinds;
}

void pubsub_publish(struct pubsub *pubsub, const struct notification *notification);

/* Says which session has a slot of capture's; with NULL, none. */
void pubsub_name_slot(struct pubsub *pubsub, unsigned slot,
                      const struct notification_subject *subject);

/* Publishes it once for each of these slots that has a session, as that session's. */
void pubsub_publish_to_slots(struct pubsub *pubsub, uint64_t slots,
                             struct notification notification);

void pubsub_subscribe(struct pubsub *pubsub, struct subscription *subscription);
void pubsub_unsubscribe(struct pubsub *pubsub, struct subscription *subscription);

/* The next one, valid until the next call; or NULL, after which more will call `wake`. Either way,
 * `*ret_missed` are those that were dropped at this point of the order. */
const struct notification *pubsub_next(struct pubsub *pubsub, struct subscription *subscription,
                                       uint64_t *ret_missed);

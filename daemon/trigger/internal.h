/* What the parts of the triggers share. The lookout's thread decides when they fire, and the
 * saver's does the slow work that follows, so that one firing cannot hide the next. */
#pragma once

#include <strings.h>

#include "trigger/metric.h"
#include "trigger/snapshot_store.h"
#include "trigger/triggers.h"

enum trigger_state {
    TRIGGER_WAITING,
    TRIGGER_ARMED,
    TRIGGER_FAILED,
};

struct trigger {
    struct trigger_settings settings;
    struct principal owner;
    bool is_declared;
    int64_t firings, fired_usec;

    enum trigger_state state;
    char *reason; /* why it is not armed */
    struct metric metric;
    struct alarm alarm;
};

struct triggers {
    struct triggers_options options;
    pthread_t trigger_eval, snapshot_writer;
    int trigger_eval_wake_fd;

    /* Of the rest. It is taken before the manager's `lock`, and never with its `lifecycle`. */
    pthread_mutex_t lock;
    pthread_cond_t kept_changed;
    VEC(struct trigger *) trigger_list; /* oldest first */
    struct snapshot_store store;
    int64_t last_id; /* of a snapshot */
    struct subscription sessions, kills;
    bool hears_kills, is_configured, is_quitting;
    int64_t poll_ns; /* when the sensors are next read; INT64_MAX if none has anything to read */
};

static inline struct caller owner_as_caller(struct principal owner) {
    return (struct caller){.uid = owner.uid, .is_admin = !owner.is_ordinary};
}

/* On the monotonic clock, as the wall clock stands now. */
static inline int64_t instant_ns(int64_t usec) {
    return (usec - realtime_usec()) * NS_PER_USEC + monotonic_ns();
}

/* But for the threads' own functions and trigger_eval_wake(), these need the lock. */

/* roster.c */

void trigger_list_load(struct triggers *triggers);
int trigger_list_save(struct triggers *triggers);
void trigger_list_free(struct triggers *triggers);
void trigger_list_declare(struct triggers *triggers, const struct config *config);

/* Removes the session's triggers, but for the declared ones. */
void trigger_list_forget_session(struct triggers *triggers, const char *session);

/* lookout.c */

void *trigger_eval_run(void *context);
void trigger_eval_wake(void *context);

/* Reads the trigger's sensor, and sets its state. Returns as metric_read() does. */
int trigger_eval_probe(struct triggers *triggers, struct trigger *trigger,
                       struct tally_reading *ret, struct error *err);

/* Takes in the news, fires what is due, and hurries the snapshots that have nothing to wait for. */
void trigger_eval_round(struct triggers *triggers);

/* After a change to the roster. */
void trigger_eval_refresh(struct triggers *triggers);

/* saver.c */

void *snapshot_writer_run(void *context);
void snapshot_writer_announce(struct triggers *triggers, enum notification_kind kind,
                              const struct kept_snapshot *kept);

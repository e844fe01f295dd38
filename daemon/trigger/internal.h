/* What the parts of the triggers share. A timer job decides when they fire. Threads of their own
 * make the snapshots' files, so that one firing cannot hide the next, and look for findings. The
 * writer stores everything else. */
#pragma once

#include <strings.h>

#include "trigger/findings.h"
#include "trigger/lane.h"
#include "trigger/metric.h"
#include "trigger/snapshot_store.h"
#include "trigger/triggers.h"

enum trigger_state {
    TRIGGER_WAITING,
    TRIGGER_ARMED,
    TRIGGER_FAILED,
};

struct finding_checks {
    bool is_recording;  /* its session, as last seen */
    bool is_served;     /* by the check that is running */
    int64_t due_ns;     /* of the next; 0 if none is planned */
    int64_t until_usec; /* up to when its session has been explained */
    char *failure;      /* of the last; or NULL */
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
    struct findings findings;
    struct finding_checks checks;
};

struct triggers {
    struct manager *manager;
    struct query_processes *queries;
    struct timer_job evaluation;
    struct write_task storing;

    /* Of the rest. Never held during I/O; taken after the manager's `lifecycle`, and before its
     * `lock`. */
    pthread_mutex_t lock;
    struct lane writers[2], checkers[2];
    atomic_bool cancels_check;
    pthread_cond_t lane_ended;
    bool is_list_unsaved;
    uint64_t changes, tried_changes;
    int result;                         /* of storing them */
    VEC(struct trigger *) trigger_list; /* oldest first */
    struct snapshot_store store;
    int64_t last_id; /* of a snapshot */
    struct subscription sessions, kills;
    bool hears_kills, is_configured, is_quitting;
    int64_t poll_ns; /* when the metrics are next read; INT64_MAX if none has anything to read */
};

static inline struct caller owner_as_caller(struct principal owner) {
    return (struct caller){.uid = owner.uid, .is_admin = !owner.is_ordinary};
}

/* On the monotonic clock, as the wall clock stands now. */
static inline int64_t instant_ns(int64_t usec) {
    return (usec - realtime_usec()) * NS_PER_USEC + monotonic_ns();
}

/* But for the jobs' own functions, these need the lock. */

/* triggers.c */

/* Has the writer store the snapshots' records that have changed, and perhaps the list. */
void triggers_save(struct triggers *triggers, bool with_list);

/* trigger_list.c */

#define TRIGGER_LIST_FILE "triggers.json"

void trigger_list_load(struct triggers *triggers);
json_object *trigger_list_describe(const struct triggers *triggers);
void trigger_list_free(struct triggers *triggers);
void trigger_list_declare(struct triggers *triggers, const struct config *config);

/* Removes the session's triggers, but for the declared ones. */
void trigger_list_forget_session(struct triggers *triggers, const char *session);

/* trigger_eval.c */

int64_t trigger_eval_run(struct timer_job *job);

/* Reads the trigger's metric, and sets its state. Returns as metric_read() does. */
int trigger_eval_probe(struct triggers *triggers, struct trigger *trigger,
                       struct metric_reading *ret, struct error *err);

/* Takes in the notifications, fires what is due, and ends early the snapshots that have nothing to
 * wait for. */
void trigger_eval_round(struct triggers *triggers);

/* After a change to the list. */
void trigger_eval_refresh(struct triggers *triggers);

/* finding_checks.c */

/* For a trigger that waits for findings, whenever the state of its session has been read. */
void finding_checks_follow(struct trigger *trigger, bool is_recording);

/* Starts a thread if a check is due. Returns when to ask again. */
int64_t finding_checks_poll(struct triggers *triggers);

/* snapshot_writer.c */

/* Starts a thread if a snapshot is due. Returns when to ask again. */
int64_t snapshot_writer_poll(struct triggers *triggers);

void snapshot_writer_announce(struct triggers *triggers, enum notification_kind kind,
                              const struct kept_snapshot *kept);

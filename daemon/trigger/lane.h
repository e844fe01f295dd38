/* A thread that lasts only while one kind of a trigger's slow work is due. Administrators and
 * ordinary users each have their own, so that no user's work holds up an administrator's. */
#pragma once

#include <pthread.h>

#include "base/macro.h"

struct triggers;

/* Both are called with the triggers' lock. */
struct lane_work {
    const char *thread_name;
    /* Of the first that is to be done for those owners, or TIMER_JOB_NEVER. */
    int64_t (*due_ns)(const struct triggers *triggers, bool of_users);
    /* Does that one, and gives up the lock meanwhile. */
    void (*run_first)(struct triggers *triggers, bool of_users);
};

struct lane {
    struct triggers *triggers;
    const struct lane_work *work;
    bool of_users, has_thread, is_running;
    pthread_t thread;
};

/* These need the lock. */

/* Starts the threads of both lanes where work is due. Returns when to ask again. */
int64_t lanes_poll(struct triggers *triggers, const struct lane_work *work, struct lane lanes[2]);

/* False if either is still running at `until_ns`. */
bool lanes_join(struct lane lanes[2], int64_t until_ns);

#include "trigger/lane.h"

#include "base/pool.h"
#include "trigger/internal.h"

#define RETRY_NS NS_PER_SEC

static void *run(void *context) {
    struct lane *lane = context;
    struct triggers *triggers = lane->triggers;
    pthread_mutex_lock(&triggers->lock);
    while (lane->work->due_ns(triggers, lane->of_users) <= monotonic_ns())
        lane->work->run_first(triggers, lane->of_users);
    lane->is_running = false;
    pthread_cond_signal(&triggers->lane_ended);
    timer_job_wake(&triggers->evaluation);
    pthread_mutex_unlock(&triggers->lock);
    return NULL;
}

static void join(struct lane *lane) {
    if (TAKE(lane->has_thread, false))
        pthread_join(lane->thread, NULL);
}

int64_t lanes_poll(struct triggers *triggers, const struct lane_work *work, struct lane lanes[2]) {
    int64_t now_ns = monotonic_ns(), next_ns = TIMER_JOB_NEVER;
    for (struct lane *lane = lanes; lane < lanes + 2; lane++) {
        if (lane->is_running)
            continue;
        join(lane);
        *lane = (struct lane){triggers, work, lane != lanes};
        int64_t due_ns = work->due_ns(triggers, lane->of_users);
        if (due_ns <= now_ns) {
            lane->is_running = lane->has_thread =
                thread_start(&lane->thread, work->thread_name, run, lane) >= 0;
            due_ns = lane->is_running ? TIMER_JOB_NEVER : now_ns + RETRY_NS;
        }
        next_ns = MIN(next_ns, due_ns);
    }
    return next_ns;
}

bool lanes_join(struct lane lanes[2], int64_t until_ns) {
    struct timespec until = timespec_from_ns(until_ns);
    for (struct lane *lane = lanes; lane < lanes + 2; lane++) {
        while (lane->is_running)
            if (pthread_cond_clockwait(&lane->triggers->lane_ended, &lane->triggers->lock,
                                       CLOCK_MONOTONIC, &until))
                return false;
        join(lane);
    }
    return true;
}

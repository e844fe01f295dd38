/* Work that runs on one of libuv's threads whenever it is woken or its timer ends, never twice at
 * once. It has no thread while it waits. */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "base/clock.h"

#define TIMER_JOB_NEVER INT64_MAX

/* All zeroes but for the functions is one that has not been opened. */
struct timer_job {
    /* Returns when to run again, on the monotonic clock. */
    int64_t (*run)(struct timer_job *job);
    void (*after)(struct timer_job *job); /* on the loop, unless it is closed; may be NULL */

    atomic_bool is_open;
    uv_async_t wake;
    uv_timer_t timer;
    uv_work_t work;
    int64_t queued_ns; /* 0 unless it is queued or running */
    int64_t next_ns;
    bool is_wanted_again;
};

/* These two are for the loop's thread. A run that has begun keeps the loop alive. */
void timer_job_open(struct timer_job *job, uv_loop_t *loop);
void timer_job_close(struct timer_job *job);

/* From any thread, and without blocking. Does nothing unless the job is open. */
void timer_job_wake(void *job);

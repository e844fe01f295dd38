#include "session/timer_job.h"

static void begin(struct timer_job *job);

static void on_timer(uv_timer_t *timer) {
    begin(container_of(timer, struct timer_job, timer));
}

static void on_wake(uv_async_t *wake) {
    begin(container_of(wake, struct timer_job, wake));
}

static void run(uv_work_t *work) {
    struct timer_job *job = container_of(work, struct timer_job, work);
    job->next_ns = job->run(job);
}

static void after_run(uv_work_t *work, int status) {
    struct timer_job *job = container_of(work, struct timer_job, work);
    job->queued_ns = 0;
    if (job->is_open && job->after)
        job->after(job);
    if (job->is_open && job->is_wanted_again) {
        begin(job);
    } else if (job->is_open && job->next_ns != TIMER_JOB_NEVER) {
        int64_t wait_ns = MAX(job->next_ns - monotonic_ns(), 0);
        uv_timer_start(&job->timer, on_timer, (uint64_t)(wait_ns / NS_PER_MSEC + 1), 0);
    }
}

static void begin(struct timer_job *job) {
    job->is_wanted_again = job->queued_ns != 0;
    if (job->is_wanted_again)
        return;
    job->queued_ns = monotonic_ns();
    uv_timer_stop(&job->timer);
    uv_queue_work(job->timer.loop, &job->work, run, after_run);
}

void timer_job_open(struct timer_job *job, uv_loop_t *loop) {
    uv_async_init(loop, &job->wake, on_wake);
    uv_timer_init(loop, &job->timer);
    job->is_open = true;
}

void timer_job_close(struct timer_job *job) {
    job->is_open = false;
    uv_close((uv_handle_t *)&job->wake, NULL);
    uv_close((uv_handle_t *)&job->timer, NULL);
}

void timer_job_wake(void *job) {
    if (((struct timer_job *)job)->is_open)
        uv_async_send(&((struct timer_job *)job)->wake);
}

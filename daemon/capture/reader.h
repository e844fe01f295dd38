/* The reader: the kernel's side of capture, and the thread that keeps its rings empty. It never
 * unwinds, opens a recorded file or waits for the disk.
 *
 * Whoever holds the lock may drain, so a query does not have to wait for the thread's next round.
 */
#pragma once

#include "capture/merge.h"

struct reader {
    pthread_mutex_t lock; /* of everything here, and of the feed's producing side */
    pthread_mutex_t queue;
    pthread_t thread;
    int wake_fd;
    bool quitting;

    struct task_table tasks;
    struct merge merge; /* whose first stream, if there are any, carries the task records */
    uint32_t last_stream_id;
    struct cpu_list cpus;
    bool samples_cgroups;
    size_t connector_bytes;
    int connector_fd; /* -1 without one */
    struct error connector_failure;
    session_mask live;   /* the sessions that get samples */
    session_mask vacant; /* those of them that the recorder knows to have no task */
    int64_t tick_ns, check_ns;
    _Atomic int64_t
        round_ns; /* when the thread last woke, or 0 while it has no rings; needs no lock */

    /* Called with the lock held, after each drain. */
    void (*drained)(void *context);
    void *context;
};

/* Fills in a reader of all zeroes but for its connector size, feed and callback. */
int reader_start(struct reader *reader, struct error *err);
void reader_stop(struct reader *reader);

/* The only way to take the lock. */
void reader_lock(struct reader *reader);

/* The rest need the lock. */

/* Finds or opens the stream for these events, and the task records with it, on behalf of `user`. */
int reader_use_stream(struct reader *reader, struct stream_spec spec, const struct event *events,
                      size_t event_count, session_mask user, uint32_t *ret_id, struct error *err);

/* Begins to give `user` the samples of its streams. */
void reader_admit(struct reader *reader, session_mask user);

/* Ends that, and closes whatever nobody else uses. */
void reader_release(struct reader *reader, session_mask user);

/* Passes on all that has happened by now, and returns that time. With `check`, also asks the kernel
 * about losses and CPUs, and ends the counters' interval. The caller then adds its own messages,
 * and sends the feed. */
int64_t reader_drain(struct reader *reader, bool check);

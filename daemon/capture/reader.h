/* The reader: the event sources, and the thread that keeps them drained. It never unwinds, opens a
 * recorded file or waits for the disk.
 *
 * Whoever holds the lock may drain, so a query does not have to wait for the thread's next round.
 * A simulation starts no thread, and drains when it likes. */
#pragma once

#include "capture/event_source.h"

struct reader {
    pthread_mutex_t lock; /* of everything here, the task table, and the queue's producing side */
    pthread_mutex_t next_lock;
    pthread_t thread;
    int wake_fd;
    size_t cpus; /* may be 0 */
    bool has_thread, quitting;

    struct source_context context;
    VEC(struct event_source *) sources;
    struct merge merge;
    session_mask vacant; /* the live sessions that the recorder knows to have no task */
    int64_t withheld_ns; /* up to when withheld records have been reported */
    int64_t tick_ns, check_ns, drain_ns; /* when the next of each is due */
    _Atomic int64_t round_ns; /* when the thread last woke, or 0 while nothing is open; no lock */

    /* May be NULL. Called with the lock held after each drain, and may lower `drain_ns`. */
    void (*drained)(struct reader *reader);
};

/* Takes over the sources, which end with NULL. The reader must be freed whatever the result. */
int reader_init(struct reader *reader, struct task_table *tasks,
                struct event_source *const *sources, struct error *err);
int reader_start(struct reader *reader, struct error *err);
void reader_free(struct reader *reader);

/* The only way to take the lock. Giving it up sends the record queue. */
void reader_lock(struct reader *reader);
void reader_unlock(struct reader *reader);

/* Has the thread drain soon. */
void reader_wake(struct reader *reader);

/* The rest need the lock. */

/* Opens the sources for a session. reader_close() must follow even a failure. */
int reader_open(struct reader *reader, const struct capture_request *request, session_mask session,
                struct error *err);

/* Begins to give the session its samples. */
void reader_admit(struct reader *reader, session_mask session);

/* Ends that, and closes whatever nobody else uses. */
void reader_close(struct reader *reader, session_mask sessions);

/* Passes on all that has happened by now, and returns that time. With `ends_interval`, that
 * includes all losses, counts and wall time. */
int64_t reader_drain(struct reader *reader, bool ends_interval);

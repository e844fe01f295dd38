#include "record/recorder.h"

#include <stdatomic.h>

#include "base/pool.h"
#include "record/sample_processor.h"

#define PATIENCE_NS (10 * NS_PER_SEC)

struct outcome {
    uint64_t key; /* the serial */
    size_t waiting;
};

struct recorder {
    struct feed feed;
    struct library *library;
    struct follower *follower;
    pthread_t thread;
    atomic_bool tickets_settled;
    _Atomic uint64_t last_serial;

    /* The recorder thread's. */
    struct scribe *scribe;
    VEC(struct message) barriers; /* syncs and stops that are not yet done */

    pthread_mutex_t lock;
    pthread_cond_t finished;
    TABLE(struct outcome) outcomes;
};

static void on_settled(void *context) {
    struct recorder *recorder = context;
    if (!atomic_exchange(&recorder->tickets_settled, true))
        feed_poke(&recorder->feed);
}

static bool finish_barrier(struct recorder *recorder, const struct message *barrier) {
    struct scribe *scribe = recorder->scribe;
    wall_spans_retry(&scribe->spans, 0, 0);
    size_t waiting = scribe_waiting(scribe, barrier->sessions, barrier->time_ns);
    bool unread_maps = programs_await(&scribe->programs, barrier->sessions, barrier->time_ns);
    if ((waiting || unread_maps) && monotonic_ns() - barrier->time_ns < PATIENCE_NS)
        return false;
    if (barrier->type == MESSAGE_STOP) {
        scribe_retry(scribe, barrier->sessions, INT64_MAX);
        scribe_stop(scribe, barrier->sessions, barrier->time_ns);
    } else {
        scribe_flush(scribe, barrier->sessions, true);
    }
    pthread_mutex_lock(&recorder->lock);
    table_put(&recorder->outcomes, &barrier->serial, NULL)->waiting = waiting;
    pthread_cond_broadcast(&recorder->finished);
    pthread_mutex_unlock(&recorder->lock);
    return true;
}

static void *run(void *context) {
    struct recorder *recorder = context;
    struct buffer batch = {};
    while (feed_receive(&recorder->feed, &batch)) {
        for (size_t at = 0; at < batch.len;) {
            struct message *message = (struct message *)(batch.data + at);
            at += message->size_bytes;
            scribe_take(recorder->scribe, message);
            if (message->type == MESSAGE_SYNC || message->type == MESSAGE_STOP)
                vec_push(&recorder->barriers, *message);
        }
        if (atomic_exchange(&recorder->tickets_settled, false))
            scribe_retry(recorder->scribe, 0, 0);

        size_t kept = 0;
        vec_foreach(barrier, &recorder->barriers) {
            if (!finish_barrier(recorder, barrier))
                recorder->barriers.items[kept++] = *barrier;
        }
        recorder->barriers.len = kept;
    }
    return NULL;
}

static void release(struct recorder *recorder) {
    if (recorder->scribe)
        scribe_free(recorder->scribe);
    follower_free(recorder->follower);
    if (recorder->library)
        library_free(recorder->library);
    feed_free(&recorder->feed);
    vec_free(&recorder->barriers);
    table_free(&recorder->outcomes);
    free(recorder);
}

int recorder_new(int images_fd, size_t feed_limit_bytes, struct recorder **ret, struct error *err) {
    struct recorder *recorder = xnew(struct recorder, 1);
    feed_init(&recorder->feed, feed_limit_bytes);
    pthread_mutex_init(&recorder->lock, NULL);
    pthread_cond_init(&recorder->finished, NULL);
    recorder->follower = follower_new(on_settled, recorder);
    int r = library_new(images_fd, on_settled, recorder, &recorder->library, err);
    if (r >= 0) {
        recorder->scribe = scribe_new(recorder->library, recorder->follower, &recorder->feed.roots);
        r = thread_start(&recorder->thread, "perfd-recorder", run, recorder);
        if (r < 0)
            error_errno(err, r, "cannot start the recorder's thread");
    }
    if (r < 0)
        release(recorder);
    else
        *ret = recorder;
    return r;
}

void recorder_free(struct recorder *recorder) {
    feed_close(&recorder->feed);
    pthread_join(recorder->thread, NULL);
    release(recorder);
}

struct feed *recorder_feed(struct recorder *recorder) {
    return &recorder->feed;
}

struct library *recorder_library(struct recorder *recorder) {
    return recorder->library;
}

uint64_t recorder_next_serial(struct recorder *recorder) {
    return ++recorder->last_serial;
}

size_t recorder_wait(struct recorder *recorder, uint64_t serial) {
    pthread_mutex_lock(&recorder->lock);
    struct outcome *outcome;
    while (!(outcome = table_find(&recorder->outcomes, &serial))) {
        /* The recorder has no timer: it is the waiter who makes it look at the clock. */
        struct timespec soon = timespec_from_ns(monotonic_ns() + NS_PER_SEC);
        if (pthread_cond_clockwait(&recorder->finished, &recorder->lock, CLOCK_MONOTONIC, &soon))
            feed_poke(&recorder->feed);
    }
    size_t waiting = outcome->waiting;
    table_remove(&recorder->outcomes, outcome);
    pthread_mutex_unlock(&recorder->lock);
    return waiting;
}

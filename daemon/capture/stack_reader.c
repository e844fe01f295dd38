#include "capture/stack_reader.h"

#include "base/pool.h"
#include "offcpu/proc_stack.h"

/* More than any host has threads asleep, so it is reached only while the peeker hangs. */
#define MAX_QUEUED 1000000

struct peeker {
    pthread_mutex_t use_lock; /* held while the reader is used, and taken before the reader's */
    struct reader *reader;    /* NULL once it has stopped */

    pthread_mutex_t lock; /* of the rest; taken after the reader's */
    pthread_cond_t changed;
    struct peeks queue;
    bool quitting;
};

static void deliver(struct reader *reader, struct peek *peek, struct sleeper *sleeper, int result) {
    struct feed *feed = reader->tracker.map.feed;
    struct sample_message *message = &sleeper->message;
    reader_lock(reader);
    int64_t now_ns = message->sample.origin.time_ns = reader_drain(reader, false);
    bool slept = wall_peeked(&reader->merge.wall, peek, result == -EBUSY, now_ns) && result >= 0;
    session_mask sessions = slept ? tracker_sessions(&reader->tracker, &message->sample.origin) : 0;
    if (sessions) {
        message->stack = peek->stack;
        tracker_annotate(&reader->tracker, message);
        feed_sample(feed, sessions & reader->merge.wall.sessions, message);
    } else {
        shared_stack_abandon(peek->stack);
    }
    feed_send(feed);
    pthread_mutex_unlock(&reader->lock);
}

static void serve(struct peeker *peeker, struct peek *peek, struct sleeper *sleeper) {
    int result = peek->stack->refs > 1 ? sleeper_read(sleeper, peek->pid, peek->tid) : -ESRCH;
    pthread_mutex_lock(&peeker->use_lock);
    if (peeker->reader)
        deliver(peeker->reader, peek, sleeper, result);
    else
        shared_stack_abandon(peek->stack);
    pthread_mutex_unlock(&peeker->use_lock);
}

static void *run(void *context) {
    AUTO_FREE struct peeker *peeker = context;
    AUTO(sleeper_free) struct sleeper sleeper = {};
    for (bool quitting = false; !quitting;) {
        pthread_mutex_lock(&peeker->lock);
        while (!peeker->queue.all.len && !peeker->quitting)
            pthread_cond_wait(&peeker->changed, &peeker->lock);
        AUTO(vec_free) struct peeks batch = TAKE(peeker->queue, (struct peeks){});
        quitting = peeker->quitting;
        pthread_mutex_unlock(&peeker->lock);
        vec_foreach(peek, &batch.all)
            serve(peeker, peek, &sleeper);
    }
    return NULL;
}

struct peeker *peeker_start(struct reader *reader) {
    AUTO_FREE struct peeker *peeker = xnew(struct peeker, 1);
    *peeker = (struct peeker){PTHREAD_MUTEX_INITIALIZER, reader, PTHREAD_MUTEX_INITIALIZER,
                              PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    if (thread_start(&thread, "perfd-peeker", run, peeker) < 0)
        return NULL;
    pthread_detach(thread);
    return TAKE_PTR(peeker);
}

void peeker_take(struct peeker *peeker, struct peeks *wanted) {
    pthread_mutex_lock(&peeker->lock);
    vec_foreach(peek, &wanted->all) {
        if (peeker->queue.all.len < MAX_QUEUED)
            vec_push(&peeker->queue.all, *peek);
        else
            shared_stack_abandon(peek->stack);
    }
    pthread_cond_signal(&peeker->changed);
    pthread_mutex_unlock(&peeker->lock);
    wanted->all.len = 0;
}

void peeker_stop(struct peeker *peeker) {
    pthread_mutex_lock(&peeker->use_lock);
    peeker->reader = NULL;
    pthread_mutex_unlock(&peeker->use_lock);
    pthread_mutex_lock(&peeker->lock);
    peeker->quitting = true;
    pthread_cond_signal(&peeker->changed);
    pthread_mutex_unlock(&peeker->lock);
}

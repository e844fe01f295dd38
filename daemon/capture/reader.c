#include "capture/reader.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/pool.h"

#define TICK_NS (NS_PER_SEC / TICKS_PER_SEC)
#define CHECK_NS NS_PER_SEC

/* A task's files must be opened while it lives, so a notice of one wakes the reader at once. It
 * then ignores further notices for a while, which bounds the cost of a fork storm; the pause is
 * short after that of a member, whose other mappings are about to follow. A drain looks at every
 * ring, so the pause is longer with many CPUs. */
#define MEMBER_PAUSE_MS 2
#define OTHER_PAUSE_MS 10
#define CPUS_PER_PAUSE_MS 8

#define EVENTS_PER_WAIT 256

#define WITHHELD_CAUSE                                                                             \
    "a process had changed its user or was not dumpable, so only an administrator may record it"

void warnings_free(struct warnings *warnings) {
    vec_foreach(warning, &warnings->all)
        free(*warning);
    vec_free(&warnings->all);
}

int source_watch(const struct source_context *context, int fd, enum wake_reason reason) {
    struct epoll_event event = {EPOLLIN | EPOLLET, {.u32 = reason}};
    if (epoll_ctl(context->all_fd, EPOLL_CTL_ADD, fd, &event) < 0 ||
        (reason == WAKE_URGENT && epoll_ctl(context->urgent_fd, EPOLL_CTL_ADD, fd, &event) < 0))
        return -errno;
    return 0;
}

void source_send_stack(struct source_context *context, struct sample_message *message) {
    session_mask sessions =
        task_table_sessions(context->tasks, &message->sample.origin) & context->wall.sessions;
    if (!sessions) {
        shared_stack_abandon(message->stack);
        return;
    }
    task_table_annotate(context->tasks, sessions, message);
    record_queue_sample(context->tasks->map.queue, sessions, message);
}

/* A mutex is not fair: a thread whose rings never empty would take it back before any other woke.
 * So whoever is next holds a second one, and the last holder has to go behind it. */
void reader_lock(struct reader *reader) {
    pthread_mutex_lock(&reader->next_lock);
    pthread_mutex_lock(&reader->lock);
    pthread_mutex_unlock(&reader->next_lock);
}

void reader_unlock(struct reader *reader) {
    record_queue_send(reader->context.tasks->map.queue);
    pthread_mutex_unlock(&reader->lock);
}

void reader_wake(struct reader *reader) {
    eventfd_write(reader->wake_fd, 1);
}

static void take_records(struct reader *reader, struct drain *drain) {
    struct source_context *context = &reader->context;
    /* First, so that every record from before a reading is within the horizon. */
    vec_foreach(source, &reader->sources) {
        if (drain->ends_interval && (*source)->ops->poll)
            (*source)->ops->poll(*source, drain);
    }
    drain->now_ns = reader->merge.horizon_ns = source_now_ns(context);
    vec_foreach(source, &reader->sources)
        (*source)->ops->add_cursors(*source, &reader->merge);
    merge_run(&reader->merge);
    if (TAKE(context->tasks->map.queue->dropped_sideband, false))
        task_table_want(context->tasks, REPAIR_MAPPINGS);
}

static void settle(struct reader *reader, struct drain *drain) {
    struct source_context *context = &reader->context;
    struct cpu_usage usage;
    if (drain->ends_interval || (drain->is_tick && context->has_losses)) {
        usage = task_table_take_cpu_usage(context->tasks);
        drain->usage = &usage;
        context->has_losses = false;
    }
    vec_foreach(source, &reader->sources) {
        if ((*source)->ops->settle)
            (*source)->ops->settle(*source, drain);
    }
    drain->usage = NULL;
    wall_search(&context->wall, drain->is_awaited, drain->now_ns);
    if (drain->ends_interval && context->wall.sessions)
        wall_settle(&context->wall, context->wall.sessions, drain->now_ns);
    if (drain->ends_interval && drain->counting)
        record_queue_message(context->tasks->map.queue,
                             &(struct message){.type = MESSAGE_INTERVAL,
                                               .sessions = drain->counting,
                                               .time_ns = drain->now_ns});
}

int64_t reader_drain(struct reader *reader, bool ends_interval) {
    struct source_context *context = &reader->context;
    struct task_table *tasks = context->tasks;
    struct drain drain = {.is_awaited = ends_interval,
                          .is_periodic = source_now_ns(context) >= reader->check_ns,
                          .counting = context->wall.sessions};
    drain.ends_interval = ends_interval || drain.is_periodic;
    take_records(reader, &drain);

    if (drain.is_periodic) /* so that the next falls on a tick */
        reader->check_ns = drain.now_ns + CHECK_NS - TICK_NS / 2;
    drain.is_tick = drain.now_ns >= reader->tick_ns || reader->vacant & tasks->matched;
    if (drain.is_tick)
        reader->tick_ns = drain.now_ns + TICK_NS;
    drain.next_ns = reader->tick_ns;
    settle(reader, &drain);

    if (drain.is_tick || drain.ends_interval)
        record_queue_gap(tasks->map.queue, TAKE(tasks->withheld, 0) & context->live,
                         (struct gap_message){TAKE(reader->withheld_ns, drain.now_ns), drain.now_ns,
                                              true, WITHHELD_CAUSE});
    if (drain.is_tick) {
        task_table_expire(tasks, drain.now_ns);
        reader->vacant = task_table_take_vacant(tasks) & context->live;
    }
    if (drain.is_tick && context->live)
        record_queue_message(tasks->map.queue, &(struct message){.type = MESSAGE_TICK,
                                                                 .sessions = context->live,
                                                                 .time_ns = drain.now_ns,
                                                                 .vacant = reader->vacant});
    reader->drain_ns = drain.next_ns;
    if (reader->drained)
        reader->drained(reader);
    return drain.now_ns;
}

/* Returns a mask of the reasons for waking. */
static unsigned wait_for(int epoll_fd, int timeout_ms) {
    struct epoll_event events[EVENTS_PER_WAIT];
    unsigned reasons = 0;
    for (int i = epoll_wait(epoll_fd, events, EVENTS_PER_WAIT, timeout_ms); i-- > 0;)
        reasons |= 1U << events[i].data.u32;
    return reasons;
}

static void *run(void *argument) {
    struct reader *reader = argument;
    struct source_context *context = &reader->context;
    reader_lock(reader);
    for (unsigned reasons = 0; !reader->quitting; reader_lock(reader)) {
        int64_t now_ns = reader_drain(reader, false);
        bool is_member = TAKE(context->tasks->busy, false);
        int pause_ms = is_member                    ? MEMBER_PAUSE_MS
                       : reasons & 1U << WAKE_TASKS ? OTHER_PAUSE_MS
                                                    : 0;
        int timeout_ms =
            context->open ? (int)(MAX(reader->drain_ns - now_ns, 0) / NS_PER_MSEC) + 1 : -1;
        reader->round_ns = context->open ? monotonic_ns() : 0;
        if (context->tasks->map.queue->is_urgent || !context->live)
            record_queue_send(context->tasks->map.queue);
        pthread_mutex_unlock(&reader->lock);

        if (pause_ms)
            pause_ms = MAX(pause_ms, MIN((int)(reader->cpus / CPUS_PER_PAUSE_MS), timeout_ms));
        reasons = pause_ms ? wait_for(context->urgent_fd, pause_ms) : 0;
        reasons |=
            wait_for(context->all_fd,
                     reasons || is_member ? 0 : MAX(timeout_ms - pause_ms, MIN(timeout_ms, 0)));
        reader->round_ns = monotonic_ns();
        eventfd_t wakes;
        if (reasons & 1U << WAKE_URGENT)
            eventfd_read(reader->wake_fd, &wakes);
    }
    reader_unlock(reader);
    return NULL;
}

int reader_init(struct reader *reader, struct task_table *tasks,
                struct event_source *const *sources, struct error *err) {
    *reader = (struct reader){
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .context = {tasks,
                    {tasks},
                    .urgent_fd = epoll_create1(EPOLL_CLOEXEC),
                    .all_fd = epoll_create1(EPOLL_CLOEXEC)},
    };
    /* Whoever keeps the reader's thread waiting runs at its priority meanwhile. */
    pthread_mutexattr_t inherits;
    pthread_mutexattr_init(&inherits);
    pthread_mutexattr_setprotocol(&inherits, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&reader->lock, &inherits);
    pthread_mutex_init(&reader->next_lock, &inherits);
    pthread_mutexattr_destroy(&inherits);
    for (; *sources; sources++) {
        (*vec_push(&reader->sources, *sources))->context = &reader->context;
        if ((*sources)->ops->init)
            (*sources)->ops->init(*sources);
    }
    int r = source_watch(&reader->context, reader->wake_fd, WAKE_URGENT);
    return r < 0 ? error_errno(err, r, "cannot make the reader's descriptors") : 0;
}

int reader_start(struct reader *reader, struct error *err) {
    int r = thread_start(&reader->thread, "perfd-reader", run, reader);
    reader->has_thread = r >= 0;
    return r < 0 ? error_errno(err, r, "cannot start the reader's thread") : 0;
}

void reader_free(struct reader *reader) {
    reader_lock(reader);
    reader->quitting = true;
    reader_close(reader, ~(session_mask)0);
    reader_unlock(reader);
    if (reader->has_thread)
        pthread_join(reader->thread, NULL);
    while (reader->sources.len) {
        struct event_source *source = reader->sources.items[--reader->sources.len];
        source->ops->free(source);
    }
    vec_free(&reader->sources);
    vec_free(&reader->merge.heap);
    wall_free(&reader->context.wall);
    closep(&reader->wake_fd);
    closep(&reader->context.urgent_fd);
    closep(&reader->context.all_fd);
}

int reader_open(struct reader *reader, const struct capture_request *request, session_mask session,
                struct error *err) {
    int r = 0;
    reader->context.open |= session;
    for (size_t i = 0; i < request->event_count; i++)
        request->recorded[i].stream = 0;
    vec_foreach(source, &reader->sources)
        r = r < 0 ? r : (*source)->ops->open(*source, request, session, err);
    reader_wake(reader);
    return r;
}

void reader_admit(struct reader *reader, session_mask session) {
    reader->context.live |= session;
    reader->context.tasks->withheld &= ~session;
    reader->tick_ns = 0; /* the first tick says whether the session has any task */
}

void reader_close(struct reader *reader, session_mask sessions) {
    reader->context.open &= ~sessions;
    reader->context.live &= ~sessions;
    vec_foreach(source, &reader->sources)
        (*source)->ops->close(*source, sessions);
    reader_wake(reader);
}

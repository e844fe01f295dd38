#include "capture/reader.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/pool.h"
#include "capture/thread_events.h"
#include "kernel/features.h"

#define TICK_NS (NS_PER_SEC / TICKS_PER_SEC)
#define CHECK_NS NS_PER_SEC

/* A task's files must be opened while it lives, so news of one wakes the reader at once. It then
 * ignores further news for a while, which bounds the cost of a fork storm; the pause is short when
 * the news was of a member, whose other mappings are about to follow. */
#define MEMBER_PAUSE_MS 2
#define OTHER_PAUSE_MS 10

struct poll_set {
    VEC(struct pollfd) fds;
    size_t always; /* how many are watched even during a pause */
};

/* A mutex is not fair: a thread whose rings never empty would take it back before any other woke.
 * So whoever is next holds the queue, and the last holder has to go behind it. */
void reader_lock(struct reader *reader) {
    pthread_mutex_lock(&reader->queue);
    pthread_mutex_lock(&reader->lock);
    pthread_mutex_unlock(&reader->queue);
}

static void visit_cpu_events(struct reader *reader, void (*visit)(struct cpu_event *cpu_event)) {
    vec_foreach(stream, &reader->merge.streams) {
        vec_foreach(cpu_event, &(*stream)->cpu_events) {
            if (cpu_event->fd >= 0 && !cpu_event->tid)
                visit(cpu_event);
        }
    }
}

static void reopen_cpu_events(struct reader *reader, int64_t now_ns) {
    if (cpu_list_read(CPUS_ONLINE_PATH, &reader->cpus) < 0)
        return;
    vec_foreach(entry, &reader->merge.streams) {
        struct stream *stream = *entry;

        size_t opened = stream_reopen(stream, &reader->cpus);
        if (opened && stream->spec.role == ROLE_TASKS) {
            record_queue_loss(reader->tasks.map.queue, reader->live, now_ns, LOSS_RECORDS, opened,
                              "a CPU came online, and up to two seconds of it were missed");
            task_table_want(&reader->tasks, REPAIR_MAPPINGS);
        }
    }
}

static void send_tick(struct reader *reader, int64_t now_ns) {
    if (reader->live)
        record_queue_message(reader->tasks.map.queue, &(struct message){.type = MESSAGE_TICK,
                                                                        .sessions = reader->live,
                                                                        .time_ns = now_ns,
                                                                        .vacant = reader->vacant});
}

int64_t reader_drain(struct reader *reader, bool check) {
    /* First, so that every record from before a reading is within the horizon. */
    check = reader->merge.streams.len && (check || monotonic_ns() >= reader->check_ns);
    if (check)
        visit_cpu_events(reader, cpu_event_poll);
    int64_t now_ns = monotonic_ns();
    if (reader->connector_fd >= 0)
        connector_read(reader->connector_fd, &reader->merge.notices);
    merge_run(&reader->merge, now_ns);
    wall_search(&reader->merge.wall, now_ns);
    thread_events_review(&reader->merge, now_ns);
    if (check) {
        reader->check_ns = now_ns + CHECK_NS - TICK_NS / 2; /* so it falls on a tick */
        merge_settle(&reader->merge, now_ns);
        reopen_cpu_events(reader, now_ns);
    }
    if (now_ns >= reader->tick_ns) {
        reader->tick_ns = now_ns + TICK_NS;
        visit_cpu_events(reader, cpu_event_refill);
        task_table_expire(&reader->tasks, now_ns);
        reader->vacant = task_table_take_vacant(&reader->tasks) & reader->live;
        send_tick(reader, now_ns);
    } else if (reader->vacant & reader->tasks.matched) {
        reader->vacant &= ~reader->tasks.matched;
        send_tick(reader, now_ns);
    }
    reader->drained(reader->context);
    return now_ns;
}

static void add_cpu_events(const struct reader *reader, struct poll_set *set, bool wakers) {
    vec_foreach(stream, &reader->merge.streams) {
        if (((*stream)->wake_bytes != 0) == wakers && !stream_drain_interval_ns(*stream))
            vec_foreach(cpu_event, &(*stream)->cpu_events)
                vec_push(&set->fds, {cpu_event->ring.control ? cpu_event->fd : -1, POLLIN});
    }
}

/* Another thread may close one of these during the wait. It then wakes this one. */
static void list_descriptors(const struct reader *reader, struct poll_set *set) {
    set->fds.len = 0;
    vec_push(&set->fds, {reader->wake_fd, POLLIN});
    add_cpu_events(reader, set, false);
    set->always = set->fds.len;
    add_cpu_events(reader, set, true);
    vec_push(&set->fds, {reader->connector_fd, POLLIN});
}

static bool heard_of_tasks(const struct poll_set *set) {
    for (size_t i = set->always; i < set->fds.len; i++)
        if (set->fds.items[i].revents)
            return true;
    return false;
}

static int timeout_ms(const struct reader *reader, int64_t now_ns) {
    int64_t wait_ns = reader->tick_ns - now_ns;
    vec_foreach(stream, &reader->merge.streams)
        wait_ns = MIN(wait_ns, stream_drain_interval_ns(*stream) ?: INT64_MAX);
    return reader->merge.streams.len ? (int)(wait_ns / NS_PER_MSEC) + 1 : -1;
}

static void *run(void *context) {
    struct reader *reader = context;
    AUTO(vec_free) struct poll_set set = {};
    reader_lock(reader);
    while (!reader->quitting) {
        bool notification = heard_of_tasks(&set);
        int64_t now_ns = reader_drain(reader, false);
        record_queue_send(reader->tasks.map.queue);

        int pause_ms = TAKE(reader->tasks.busy, false) ? MEMBER_PAUSE_MS
                       : notification                  ? OTHER_PAUSE_MS
                                                       : 0;
        int tick_ms = timeout_ms(reader, now_ns);
        list_descriptors(reader, &set);
        reader->round_ns = tick_ms < 0 ? 0 : now_ns;
        pthread_mutex_unlock(&reader->lock);

        if (!pause_ms || poll(set.fds.items, set.always, pause_ms) == 0)
            poll(set.fds.items, set.fds.len, pause_ms == MEMBER_PAUSE_MS ? 0 : tick_ms);
        reader->round_ns = monotonic_ns();
        eventfd_t wakes;
        if (set.fds.items[0].revents)
            eventfd_read(reader->wake_fd, &wakes);
        reader_lock(reader);
    }
    pthread_mutex_unlock(&reader->lock);
    return NULL;
}

int reader_start(struct reader *reader, struct error *err) {
    pthread_mutex_init(&reader->lock, NULL);
    pthread_mutex_init(&reader->queue, NULL);
    reader->merge.tasks = reader->merge.wall.tasks = &reader->tasks;
    reader->connector_fd = -1;
    reader->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int r =
        reader->wake_fd < 0 ? -errno : thread_start(&reader->thread, "perfd-reader", run, reader);
    if (r < 0) {
        closep(&reader->wake_fd);
        return error_errno(err, r, "cannot start the reader's thread");
    }
    return 0;
}

void reader_stop(struct reader *reader) {
    reader_lock(reader);
    reader->quitting = true;
    reader_release(reader, ~(session_mask)0);
    pthread_mutex_unlock(&reader->lock);
    pthread_join(reader->thread, NULL);
    close(reader->wake_fd);
    merge_free(&reader->merge);
    task_table_free(&reader->tasks);
    vec_free(&reader->cpus.all);
}

static int add_stream(struct reader *reader, struct stream *stream, struct error *err) {
    int r = stream_open(stream, &reader->cpus, err);
    if (r < 0) {
        stream_free(stream);
        return r;
    }
    stream->id = ++reader->last_stream_id;
    vec_push(&reader->merge.streams, stream);
    eventfd_write(reader->wake_fd, 1);
    return 0;
}

static int start_watching(struct reader *reader, struct error *err) {
    int r = kernel_check(err);
    if (r < 0)
        return r;
    r = cpu_list_read(CPUS_ONLINE_PATH, &reader->cpus);
    if (r < 0)
        return error_errno(err, r, "cannot read " CPUS_ONLINE_PATH);
    r = connector_open(reader->connector_bytes, &reader->connector_failure);
    reader->connector_fd = MAX(r, -1);
    reader->tasks.map.hears_notices = r >= 0;

    struct stream_spec spec = stream_tracking_spec();
    spec.attr.cgroup = cgroups_are_sampled();
    spec.attr.sample_type = spec.attr.cgroup ? PERF_SAMPLE_CGROUP : 0;
    struct stream *tracking = stream_new(&spec);
    tracking->wake_bytes = reader->connector_fd < 0;
    r = add_stream(reader, tracking, err);
    reader->samples_cgroups = r >= 0 && tracking->layout.sample_type & PERF_SAMPLE_CGROUP;
    return r;
}

int reader_use_stream(struct reader *reader, struct stream_spec spec, const struct event *events,
                      size_t event_count, session_mask user, uint32_t *ret_id, struct error *err) {
    int r = reader->merge.streams.len ? 0 : start_watching(reader, err);
    if (r < 0)
        return r;
    reader->merge.streams.items[0]->users |= user;

    if (reader->samples_cgroups && spec.attr.sample_period)
        spec.attr.sample_type |= PERF_SAMPLE_CGROUP;
    struct stream *wanted = stream_new(&spec);
    for (size_t i = 0; i < event_count; i++)
        vec_push(&wanted->events.all, events[i]);
    size_t at = 0;
    while (at < reader->merge.streams.len && !stream_same(reader->merge.streams.items[at], wanted))
        at++;
    if (at < reader->merge.streams.len)
        stream_free(wanted);
    else
        r = add_stream(reader, wanted, err);
    if (r < 0)
        return r;
    reader->merge.streams.items[at]->users |= user;
    *ret_id = reader->merge.streams.items[at]->id;
    return 0;
}

void reader_admit(struct reader *reader, session_mask user) {
    reader->live |= user;
    reader->tick_ns = 0; /* the first tick says whether the session has any task */
    vec_foreach(stream, &reader->merge.streams)
        (*stream)->sessions |= (*stream)->users & user;
}

void reader_release(struct reader *reader, session_mask user) {
    size_t kept = 0;
    reader->live &= ~user;
    reader->merge.idle_cpus &= ~user;
    vec_foreach(stream, &reader->merge.streams) {
        (*stream)->sessions &= ~user;
        (*stream)->users &= ~user;
        if ((*stream)->users)
            reader->merge.streams.items[kept++] = *stream;
        else
            stream_free(*stream);
    }
    reader->merge.streams.len = kept;
    if (kept == 0 && reader->connector_fd >= 0) {
        connector_close(TAKE_FD(reader->connector_fd));
        vec_free(&reader->merge.notices.all);
    }
    eventfd_write(reader->wake_fd, 1);
}

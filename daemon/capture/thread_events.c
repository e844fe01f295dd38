#include "capture/thread_events.h"

#define MAX_THREAD_CPU_EVENTS 32
#define THREADS_STACKS_PER_SEC 8000 /* for all of them, and half of it for one */
#define TURN_NS (5 * NS_PER_SEC)

/* The event of a thread that has exited must go at once, since it is always ready to be read. */
static size_t close_finished(struct wall *wall, struct stream *stream, int64_t time_ns) {
    size_t open = 0;
    for (size_t i = stream->cpu_events.len; i-- > 0;) {
        struct cpu_event *cpu_event = &stream->cpu_events.items[i];
        if (!cpu_event->tid)
            continue;
        struct wall_thread *thread = table_find(&wall->threads, &cpu_event->tid);
        if (thread && thread->own_event_ns == cpu_event->opened_ns &&
            time_ns < cpu_event->opened_ns + TURN_NS)
            open++;
        else
            stream_remove_cpu_event(stream, cpu_event);
    }
    return open;
}

void thread_events_review(struct merge *merge, int64_t time_ns) {
    struct wall *wall = &merge->wall;
    vec_foreach(entry, &merge->streams) {
        struct stream *stream = *entry;
        if (stream->spec.role != ROLE_WAIT_STACKS)
            continue;
        size_t open = close_finished(wall, stream, time_ns);
        vec_foreach(tid, &wall->starved) {
            struct wall_thread *thread = table_find(&wall->threads, tid);
            if (open < MAX_THREAD_CPU_EVENTS && thread && thread->sessions & stream->sessions &&
                (!thread->own_event_ns || time_ns >= thread->own_event_ns + TURN_NS)) {
                thread->own_event_ns = time_ns;
                open += stream_add_thread(stream, *tid, time_ns) >= 0;
            }
        }
        vec_foreach(cpu_event, &stream->cpu_events) {
            if (cpu_event->fd >= 0)
                cpu_event_limit_rate(cpu_event,
                                     cpu_event->tid ? THREADS_STACKS_PER_SEC / MAX(open, 2)
                                                    : RATE_LIMIT_CPU_STACKS_PER_SEC,
                                     time_ns);
        }
    }
    wall->starved.len = 0;
}

#include "capture/perf/perf_source.h"

#define MAX_THREAD_EVENTS 32
#define THREADS_STACKS_PER_SEC 8000 /* for all of them, and half of it for one */
#define EVENT_LIFE_NS (5 * NS_PER_SEC)

/* Returns how many stay open. */
static size_t close_finished(struct wall *wall, struct stream *stream, int64_t time_ns) {
    size_t open = 0;
    for (size_t i = stream->cpu_events.len; i-- > 0 && stream->cpu_events.items[i].tid;) {
        struct cpu_event *cpu_event = &stream->cpu_events.items[i];
        struct wall_thread *thread = table_find(&wall->threads, &cpu_event->tid);
        if (thread && thread->own_event_ns == cpu_event->opened_ns &&
            time_ns < cpu_event->opened_ns + EVENT_LIFE_NS)
            open++;
        else
            stream_remove_cpu_event(stream, cpu_event);
    }
    return open;
}

void thread_events_review(struct stream *stream, struct wall *wall, const struct drain *drain) {
    int64_t time_ns = drain->now_ns;
    size_t open = close_finished(wall, stream, time_ns);
    vec_foreach(tid, &wall->starved) {
        struct wall_thread *thread = table_find(&wall->threads, tid);
        if (open < MAX_THREAD_EVENTS && thread && thread->sessions & stream->sessions &&
            (!thread->own_event_ns || time_ns >= thread->own_event_ns + EVENT_LIFE_NS)) {
            thread->own_event_ns = time_ns;
            open += stream_add_thread(stream, *tid, time_ns) >= 0;
        }
    }
    stream->thread_stacks_per_sec = THREADS_STACKS_PER_SEC / MAX(open, 2);
    /* Between ticks, an event is reviewed when its ring has had records. */
    for (size_t i = 0; drain->is_tick && i < stream->cpu_events.len; i++)
        cpu_event_limit_rate(&stream->cpu_events.items[i], time_ns);
}

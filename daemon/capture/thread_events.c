#include "capture/thread_events.h"

#define MAX_THREAD_LANES 32
#define THREADS_STACKS_PER_SEC 8000 /* for all of them, and half of it for one */
#define TURN_NS (5 * NS_PER_SEC)

/* The event of a thread that has exited must go at once, since it is always ready to be read. */
static size_t close_finished(struct wall *wall, struct stream *stream, int64_t time_ns) {
    size_t open = 0;
    for (size_t i = stream->lanes.len; i-- > 0;) {
        struct lane *lane = &stream->lanes.items[i];
        if (!lane->tid)
            continue;
        struct wall_thread *thread = table_find(&wall->threads, &lane->tid);
        if (thread && thread->scoped_ns == lane->opened_ns && time_ns < lane->opened_ns + TURN_NS)
            open++;
        else
            stream_remove_lane(stream, lane);
    }
    return open;
}

void scope_review(struct merge *merge, int64_t time_ns) {
    struct wall *wall = &merge->wall;
    vec_foreach(entry, &merge->streams) {
        struct stream *stream = *entry;
        if (stream->spec.role != ROLE_WAIT_STACKS)
            continue;
        size_t open = close_finished(wall, stream, time_ns);
        vec_foreach(tid, &wall->starved) {
            struct wall_thread *thread = table_find(&wall->threads, tid);
            if (open < MAX_THREAD_LANES && thread && thread->sessions & stream->sessions &&
                (!thread->scoped_ns || time_ns >= thread->scoped_ns + TURN_NS)) {
                thread->scoped_ns = time_ns;
                open += stream_add_thread(stream, *tid, time_ns) >= 0;
            }
        }
        vec_foreach(lane, &stream->lanes) {
            if (lane->fd >= 0)
                lane_pace(lane,
                          lane->tid ? THREADS_STACKS_PER_SEC / MAX(open, 2)
                                    : PACE_CPU_STACKS_PER_SEC,
                          time_ns);
        }
    }
    wall->starved.len = 0;
}

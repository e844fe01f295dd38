#include "offcpu/switches.h"

/* A running thread is sampled at least once a second. Without that, a record has gone missing. */
#define SILENCE_NS (1500 * NS_PER_MSEC)

static enum wall_state state_of(const struct wall_thread *thread) {
    return thread->times.present.state;
}

static void enter(struct wall *wall, struct wall_thread *thread, enum wall_state state,
                  struct shared_stack *stack, int64_t time_ns) {
    shared_stack_abandon(TAKE_PTR(thread->unfilled));
    state_times_enter(&thread->times, state, stack, time_ns, WALL_SINK(wall, thread));
    thread->is_presumed = false;
    thread->heard_ns = time_ns;
    thread->losses = wall->losses;
    if (state == WALL_BLOCKED && (!stack || !thread->is_counted))
        wall_want_search(wall, time_ns + LONG_WAIT_NS / 2);
}

static void presume(struct wall *wall, struct wall_thread *thread, int64_t time_ns) {
    enter(wall, thread, WALL_BLOCKED, NULL, time_ns);
    thread->is_presumed = true;
    wall_want_search(wall, time_ns);
}

/* If it was only presumed not to be on a CPU, it was all along. */
void switches_see_running(struct wall *wall, struct wall_thread *thread, int64_t time_ns) {
    if (TAKE(thread->is_presumed, false)) {
        thread->times.present.state = WALL_RUNNING;
        thread->times.is_split = false;
        shared_stack_abandon(TAKE_PTR(thread->unfilled));
        shared_stack_replace(&thread->times.present.stack, NULL);
    } else if (state_of(thread) != WALL_RUNNING) {
        enter(wall, thread, WALL_RUNNING, NULL, time_ns);
    }
    thread->heard_ns = time_ns;
}

/* A thread that was born in this interval has been waiting for its first run. */
void switches_begin(struct wall *wall, struct wall_thread *thread, const struct map_thread *known,
                    int64_t time_ns) {
    bool is_new = known->known_ns > wall->settled_ns && known->scan != wall->tasks->scan;
    thread->is_counted = is_new;
    thread->losses = wall->losses;
    thread->times =
        state_times_open(WALL_RUNNABLE, is_new ? MIN(known->known_ns, time_ns) : time_ns);
    thread->times.borrows = true;
    if (!is_new)
        presume(wall, thread, time_ns);
}

void switches_review(struct wall *wall, struct wall_thread *thread, int64_t time_ns) {
    if (state_of(thread) != WALL_BLOCKED && !thread->times.present.stack &&
        time_ns - thread->heard_ns > SILENCE_NS)
        presume(wall, thread, time_ns);
}

/* Each switch has two records, and each names both threads, so either can stand in for the other.
 * Only the first says whether the thread that left could have gone on. */
void switches_take(struct wall *wall, const struct sideband_record *sideband, uint32_t cpu) {
    bool is_first = sideband->switched.out;
    int32_t other_tid = sideband->switched.other_tid;
    struct wall_thread *thread =
        wall_find(wall, is_first ? sideband->tid : other_tid, false, sideband->time_ns);
    if (thread && is_first) {
        switches_see_running(wall, thread, sideband->time_ns);
        thread->switches++;
    }
    if (thread && state_of(thread) == WALL_RUNNING && (is_first || thread->cpu == cpu)) {
        thread->cpu = cpu;
        enter(wall, thread, sideband->switched.preempted ? WALL_RUNNABLE : WALL_BLOCKED,
              TAKE_PTR(thread->leaving), sideband->time_ns);
    }

    thread = wall_find(wall, is_first ? other_tid : sideband->tid, false, sideband->time_ns);
    if (thread && state_of(thread) != WALL_RUNNING)
        enter(wall, thread, WALL_RUNNING, NULL, sideband->time_ns);
    if (thread)
        thread->cpu = cpu;
}

/* A thread that runs on another CPU will be seen to leave it. */
void switches_lost(struct wall *wall, uint32_t cpu, int64_t time_ns) {
    if (wall->is_summed)
        return;
    wall->losses++;
    wall_want_search(wall, time_ns);
    vec_foreach(thread, &wall->threads) {
        if (state_of(thread) == WALL_RUNNING && thread->cpu == cpu) {
            shared_stack_replace(&thread->leaving, NULL);
            presume(wall, thread, time_ns);
        }
    }
}

bool switches_confirm(struct wall *wall, struct wall_thread *thread,
                      const struct stack_request *request, const struct thread_reading *reading,
                      int64_t time_ns) {
    if (state_of(thread) == WALL_RUNNING || thread->times.entered_ns != request->entered_ns)
        return false;
    if (request->wants_switches) {
        bool has_run = !reading->has_switches || reading->switches != thread->switches ||
                       (reading->is_running && state_of(thread) == WALL_BLOCKED);
        thread->switches = MAX(thread->switches, reading->switches);
        thread->is_counted = true;
        if (TAKE(thread->losses, request->losses) != request->losses && has_run) {
            presume(wall, thread, time_ns);
            return false;
        }
    }
    if (reading->is_running && thread->is_presumed)
        switches_see_running(wall, thread, time_ns);
    thread->is_presumed = false;
    return true;
}

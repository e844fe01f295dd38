#include "maps/task_history.h"

#include <stdio.h>

static void process_history_free(struct process_history *history) {
    vec_foreach(state, &history->states)
        space_unref(state->space);
    vec_free(&history->states);
}

void timeline_free(struct timeline *timeline) {
    vec_foreach(thread, &timeline->threads)
        vec_free(&thread->states);
    vec_foreach(process, &timeline->processes)
        process_history_free(process);
    table_free(&timeline->threads);
    table_free(&timeline->processes);
}

/* The last of `count` states, each `stride` bytes long and led by its time, that is not later. */
static const void *state_at(const void *states, size_t count, size_t stride, int64_t time_ns) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (*(const int64_t *)((const char *)states + middle * stride) <= time_ns)
            low = middle + 1;
        else
            count = middle;
    }
    return low ? (const char *)states + (low - 1) * stride : NULL;
}

const struct thread_state *timeline_thread(const struct timeline *timeline, int32_t tid,
                                           int64_t time_ns) {
    const struct thread_history *history = table_find(&timeline->threads, &tid);
    return history ? state_at(history->states.items, history->states.len,
                              sizeof(struct thread_state), time_ns)
                   : NULL;
}

const struct process_state *timeline_process(const struct timeline *timeline, int32_t pid,
                                             int64_t time_ns) {
    const struct process_history *history = table_find(&timeline->processes, &pid);
    return history ? state_at(history->states.items, history->states.len,
                              sizeof(struct process_state), time_ns)
                   : NULL;
}

/* As state_at(), and narrows the view to the time for which that is the answer. */
static const void *narrow(struct task_view *view, const void *states, size_t count, size_t stride,
                          int64_t time_ns) {
    const char *state = state_at(states, count, stride, time_ns);
    size_t next = state ? (size_t)(state - (const char *)states) + stride : 0;
    if (state)
        view->since_ns = MAX(view->since_ns, *(const int64_t *)state);
    if (next < count * stride)
        view->until_ns = MIN(view->until_ns, *(const int64_t *)((const char *)states + next));
    return state;
}

struct task_view timeline_view(const struct timeline *timeline, int32_t pid, int32_t tid,
                               int64_t time_ns) {
    struct task_view view = {.since_ns = INT64_MIN, .until_ns = INT64_MAX};
    const struct thread_history *thread = table_find(&timeline->threads, &tid);
    const struct process_history *process = table_find(&timeline->processes, &pid);
    if (thread)
        view.thread = narrow(&view, thread->states.items, thread->states.len,
                             sizeof(struct thread_state), time_ns);
    if (process)
        view.process = narrow(&view, process->states.items, process->states.len,
                              sizeof(struct process_state), time_ns);
    return view;
}

const char *timeline_comm(const struct thread_state *thread, int32_t tid, char spare[COMM_BYTES]) {
    if (thread && thread->comm[0])
        return thread->comm;
    if (tid == 0)
        return "swapper";
    snprintf(spare, COMM_BYTES, ":%" PRId32, tid);
    return spare;
}

static void set_comm(struct timeline *timeline, int32_t tid, int64_t time_ns, const char *comm) {
    struct thread_state state = {.since_ns = time_ns};
    memcpy(state.comm, comm, strnlen(comm, COMM_BYTES - 1));
    struct thread_history *history = table_put(&timeline->threads, &tid, NULL);
    if (history->states.len &&
        (!timeline->keeps_history || vec_last(&history->states)->since_ns == time_ns))
        history->states.len--;
    vec_push(&history->states, state);
}

/* Takes over the reference to `space`. A `layout_id` of 0 asks for a new one. */
static void set_space(struct timeline *timeline, int32_t pid, int64_t time_ns, struct space *space,
                      uint64_t layout_id) {
    struct process_history *history = table_put(&timeline->processes, &pid, NULL);
    if (history->states.len &&
        (!timeline->keeps_history || vec_last(&history->states)->since_ns == time_ns))
        space_unref(history->states.items[--history->states.len].space);
    vec_push(&history->states, {.since_ns = time_ns,
                                .layout_id = layout_id ? layout_id : ++timeline->last_layout_id,
                                .space = space});
}

static struct space *present_space(const struct timeline *timeline, int32_t pid) {
    const struct process_state *state = timeline_process(timeline, pid, INT64_MAX);
    return state ? state->space : NULL;
}

static void apply_fork(struct timeline *timeline, const struct change *change) {
    const struct thread_state *creator =
        timeline_thread(timeline, change->fork.parent_tid, INT64_MAX);
    set_comm(timeline, change->tid, change->time_ns, creator ? creator->comm : "");
    if (change->pid == change->fork.parent_pid || change->pid != change->tid)
        return;
    const struct process_state *parent =
        change->fork.described ? NULL
                               : timeline_process(timeline, change->fork.parent_pid, INT64_MAX);
    set_space(timeline, change->pid, change->time_ns, parent ? space_ref(parent->space) : NULL,
              parent ? parent->layout_id : 0);
}

void timeline_apply(struct timeline *timeline, const struct change *change) {
    if (change->kind == CHANGE_FORK)
        apply_fork(timeline, change);
    if (change->kind == CHANGE_RENAME || change->kind == CHANGE_EXEC)
        set_comm(timeline, change->tid, change->time_ns, change->text);
    if (change->kind == CHANGE_EXEC)
        set_space(timeline, change->pid, change->time_ns, NULL, 0);
}

void timeline_map(struct timeline *timeline, int32_t pid, int64_t time_ns,
                  const struct mapping *mapping) {
    set_space(timeline, pid, time_ns, space_with(present_space(timeline, pid), mapping), 0);
}

void timeline_unmap(struct timeline *timeline, int32_t pid, int64_t time_ns, uint64_t start,
                    uint64_t end) {
    set_space(timeline, pid, time_ns, space_without(present_space(timeline, pid), start, end), 0);
}

void timeline_forget_thread(struct timeline *timeline, int32_t tid) {
    struct thread_history *history = table_find(&timeline->threads, &tid);
    if (history) {
        vec_free(&history->states);
        table_remove(&timeline->threads, history);
    }
}

void timeline_forget_process(struct timeline *timeline, int32_t pid) {
    struct process_history *history = table_find(&timeline->processes, &pid);
    if (history) {
        process_history_free(history);
        table_remove(&timeline->processes, history);
    }
}

#include "maps/task_history.h"

#include <stdio.h>

static void process_history_free(struct process_history *history) {
    vec_foreach(state, &history->states)
        space_unref(state->space);
    vec_free(&history->states);
}

void task_history_free(struct task_history *task_history) {
    vec_foreach(thread, &task_history->threads)
        vec_free(&thread->states);
    vec_foreach(process, &task_history->processes)
        process_history_free(process);
    table_free(&task_history->threads);
    table_free(&task_history->processes);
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

const struct thread_state *task_history_thread(const struct task_history *task_history, int32_t tid,
                                               int64_t time_ns) {
    const struct thread_history *history = table_find(&task_history->threads, &tid);
    return history ? state_at(history->states.items, history->states.len,
                              sizeof(struct thread_state), time_ns)
                   : NULL;
}

const struct process_state *task_history_process(const struct task_history *task_history,
                                                 int32_t pid, int64_t time_ns) {
    const struct process_history *history = table_find(&task_history->processes, &pid);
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

struct task_view task_history_view(const struct task_history *task_history, int32_t pid,
                                   int32_t tid, int64_t time_ns) {
    struct task_view view = {.since_ns = INT64_MIN, .until_ns = INT64_MAX};
    const struct thread_history *thread = table_find(&task_history->threads, &tid);
    const struct process_history *process = table_find(&task_history->processes, &pid);
    if (thread)
        view.thread = narrow(&view, thread->states.items, thread->states.len,
                             sizeof(struct thread_state), time_ns);
    if (process)
        view.process = narrow(&view, process->states.items, process->states.len,
                              sizeof(struct process_state), time_ns);
    return view;
}

const char *task_history_comm(const struct thread_state *thread, int32_t tid,
                              char spare[COMM_BYTES]) {
    if (thread && thread->comm[0])
        return thread->comm;
    if (tid == 0)
        return "swapper";
    snprintf(spare, COMM_BYTES, ":%" PRId32, tid);
    return spare;
}

static void set_comm(struct task_history *task_history, int32_t tid, int64_t time_ns,
                     const char *comm) {
    struct thread_state state = {.since_ns = time_ns};
    memcpy(state.comm, comm, strnlen(comm, COMM_BYTES - 1));
    struct thread_history *history = table_put(&task_history->threads, &tid, NULL);
    if (history->states.len && vec_last(&history->states)->since_ns == time_ns)
        history->states.len--;
    vec_push(&history->states, state);
}

/* Takes over the reference to `space`. A `layout_id` of 0 asks for a new one. */
static void set_space(struct task_history *task_history, int32_t pid, int64_t time_ns,
                      struct space *space, uint64_t layout_id) {
    struct process_history *history = table_put(&task_history->processes, &pid, NULL);
    if (history->states.len && vec_last(&history->states)->since_ns == time_ns)
        space_unref(history->states.items[--history->states.len].space);
    vec_push(&history->states, {.since_ns = time_ns,
                                .layout_id = layout_id ? layout_id : ++task_history->last_layout_id,
                                .space = space});
}

static struct space *present_space(const struct task_history *task_history, int32_t pid) {
    const struct process_state *state = task_history_process(task_history, pid, INT64_MAX);
    return state ? state->space : NULL;
}

static void apply_fork(struct task_history *task_history, const struct sideband_record *sideband) {
    const struct thread_state *creator =
        task_history_thread(task_history, sideband->fork.parent_tid, INT64_MAX);
    set_comm(task_history, sideband->tid, sideband->time_ns, creator ? creator->comm : "");
    if (sideband->pid == sideband->fork.parent_pid || sideband->pid != sideband->tid)
        return;
    const struct process_state *parent =
        sideband->fork.described
            ? NULL
            : task_history_process(task_history, sideband->fork.parent_pid, INT64_MAX);
    set_space(task_history, sideband->pid, sideband->time_ns,
              parent ? space_ref(parent->space) : NULL, parent ? parent->layout_id : 0);
}

void task_history_apply(struct task_history *task_history, const struct sideband_record *sideband) {
    if (sideband->kind == SIDEBAND_FORK)
        apply_fork(task_history, sideband);
    if (sideband->kind == SIDEBAND_RENAME || sideband->kind == SIDEBAND_EXEC)
        set_comm(task_history, sideband->tid, sideband->time_ns, sideband->text);
    if (sideband->kind == SIDEBAND_EXEC)
        set_space(task_history, sideband->pid, sideband->time_ns, NULL, 0);
}

void task_history_map(struct task_history *task_history, int32_t pid, int64_t time_ns,
                      const struct mapping *mapping) {
    set_space(task_history, pid, time_ns, space_with(present_space(task_history, pid), mapping), 0);
}

void task_history_unmap(struct task_history *task_history, int32_t pid, int64_t time_ns,
                        uint64_t start, uint64_t end) {
    set_space(task_history, pid, time_ns,
              space_without(present_space(task_history, pid), start, end), 0);
}

void task_history_map_code(struct task_history *task_history, int32_t pid, int64_t time_ns,
                           struct mapping mapping, const struct mapping_source *source) {
    set_space(task_history, pid, time_ns,
              space_with_code(present_space(task_history, pid), mapping, source), 0);
}

#include "capture/perf/counter_attribution.h"

#define MAX_SEARCHED_THREADS 1024

void attribution_free(struct counter_attribution *attribution) {
    table_free(&attribution->cells);
}

bool attribution_parse(const struct counter_attribution *attribution, uint64_t read_format,
                       struct cursor cursor, struct group_reading *ret) {
    struct readings readings = readings_open(read_format, cursor);
    struct reading reading;
    size_t count = 0;
    while (count < attribution->count && readings_next(&readings, &reading))
        ret->values[count++] = reading.value;
    if (attribution->led_by_second)
        ret->values[0] = TAKE(ret->values[1], ret->values[0]);
    ret->enabled_ns = readings.enabled_ns;
    ret->running_ns = readings.running_ns;
    return count == attribution->count;
}

static struct group_reading *cell_of_no_task(struct counter_attribution *attribution,
                                             session_mask sessions, enum count_owner owner) {
    struct attribution_key key = {RECORD_NO_TASK, RECORD_NO_TASK, sessions};
    struct attribution_cell *cell = table_put(&attribution->cells, &key, NULL);
    cell->counts.owner = owner;
    return &cell->sum;
}

/* NULL for a task that is in none of the sessions. */
static struct group_reading *cell_of(struct counter_attribution *attribution,
                                     struct task_table *tasks, session_mask sessions,
                                     const struct record_origin *task) {
    struct attribution_key key = {task->pid, task->tid,
                                  task_table_sessions(tasks, task) & sessions};
    if (!key.sessions)
        return NULL;
    struct attribution_cell *cell = table_put(&attribution->cells, &key, NULL);
    const struct map_thread *thread = thread_map_thread(&tasks->map, task->tid);
    if (thread) {
        memcpy(cell->counts.thread.comm, thread->traits.comm, COMM_BYTES);
        cell->counts.thread.since_ns = thread->named_ns;
    }
    return &cell->sum;
}

static void advance(struct counter_attribution *attribution, struct group_reading *sum,
                    const struct group_reading *reading, int64_t time_ns) {
    if (sum) {
        sum->enabled_ns += reading->enabled_ns - attribution->last.enabled_ns;
        sum->running_ns += reading->running_ns - attribution->last.running_ns;
        for (size_t i = 0; i < attribution->count; i++)
            sum->values[i] +=
                reading->values[i] - (attribution->is_gauge ? 0 : attribution->last.values[i]);
    }
    attribution->last = *reading;
    attribution->slice_ns = time_ns;
    attribution->was_inactive = false;
    attribution->unread_switches = attribution->unread_sessions = 0;
}

static void add_unmeasured(const struct counter_attribution *attribution, struct group_reading *sum,
                           int64_t time_ns) {
    if (sum && attribution->slice_ns && time_ns > attribution->slice_ns)
        sum->enabled_ns += (uint64_t)(time_ns - attribution->slice_ns);
}

/* `switches` is how many the leader should have counted since the last reading. */
static void credit(struct counter_attribution *attribution, struct task_table *tasks,
                   session_mask sessions, const struct record_origin *task,
                   const struct group_reading *reading, uint64_t switches) {
    struct group_reading *sum = NULL;
    uint64_t missed = reading->values[0] - attribution->last.values[0] - switches;
    if (missed) {
        /* If all the threads that it spans are known, only their sessions have lost anything. */
        if (missed == attribution->unread_switches && attribution->knows_running)
            sessions &= attribution->unread_sessions | task_table_sessions(tasks, task);
        sum = sessions ? cell_of_no_task(attribution, sessions, OWNER_NOBODY) : NULL;
    } else if (attribution->was_inactive) {
        add_unmeasured(attribution, cell_of(attribution, tasks, sessions, task), task->time_ns);
    } else {
        sum = cell_of(attribution, tasks, sessions, task);
    }
    advance(attribution, sum, reading, task->time_ns);
}

/* The newest threads come first in a process's list, and only so many are searched. */
static int32_t last_exited_tid(const struct thread_map *map, int32_t pid) {
    const struct process *process = thread_map_process(map, pid);
    const struct map_thread *last = NULL;
    int32_t tid = process ? process->first_tid : 0;
    for (size_t i = 0; tid && i < MAX_SEARCHED_THREADS; i++) {
        const struct map_thread *thread = thread_map_thread(map, tid);
        if (thread->dead && (!last || thread->died_ns > last->died_ns))
            last = thread;
        tid = thread->next_tid;
    }
    return last ? last->key : pid;
}

/* A thread that has been reaped has no id left at its last switch. If it is preempted after that,
 * it has none when it comes back either, and is taken to be the last of its process that exited. */
static struct record_origin identify(const struct counter_attribution *attribution,
                                     const struct task_table *tasks, struct record_origin task) {
    if (task.tid == RECORD_NO_TASK && attribution->knows_running) {
        task.pid = attribution->running.pid;
        task.tid = attribution->running.tid;
    }
    if (task.tid == RECORD_NO_TASK)
        task.tid = last_exited_tid(&tasks->map, task.pid);
    return task;
}

void attribution_reading(struct counter_attribution *attribution, struct task_table *tasks,
                         session_mask sessions, const struct record_origin *leaving,
                         const struct group_reading *reading) {
    struct record_origin task = identify(attribution, tasks, *leaving);
    credit(attribution, tasks, sessions, &task, reading, 1);
    attribution->read_at_switch = true;
}

void attribution_switch(struct counter_attribution *attribution, struct task_table *tasks,
                        session_mask sessions, const struct sideband_record *sideband) {
    struct record_origin task = {
        .time_ns = sideband->time_ns, .pid = sideband->pid, .tid = sideband->tid};
    if (sideband->switched.out && !attribution->read_at_switch) {
        task = identify(attribution, tasks, task);
        add_unmeasured(attribution, cell_of(attribution, tasks, sessions, &task), task.time_ns);
        attribution->slice_ns = task.time_ns;
        attribution->was_inactive = true;
    }
    if (sideband->switched.out) {
        task.pid = sideband->switched.other_pid;
        task.tid = sideband->switched.other_tid;
    } else if (attribution->knows_running && attribution->running.tid != task.tid) {
        attribution->unread_switches++;
        attribution->unread_sessions |= task_table_sessions(tasks, &attribution->running);
    }
    attribution->running = task;
    attribution->knows_running = true;
    attribution->read_at_switch = false;
}

void attribution_lost(struct counter_attribution *attribution, int64_t time_ns) {
    attribution->knows_running = false;
    attribution->read_at_switch = true; /* for all that we know; the leader's count will tell */
    attribution->slice_ns = time_ns;
}

static void use_poll(struct counter_attribution *attribution, struct task_table *tasks,
                     session_mask sessions, const struct record_origin *sampled) {
    if (attribution->per_package || !sessions) {
        advance(attribution,
                sessions ? cell_of_no_task(attribution, sessions, OWNER_MACHINE) : NULL,
                &attribution->polled, attribution->polled_ns);
        return;
    }
    bool lost = attribution->polled.values[0] > attribution->last.values[0];
    if (!attribution->knows_running && sampled && sampled->time_ns > attribution->slice_ns) {
        attribution->running = *sampled;
        attribution->knows_running = true;
    }
    struct record_origin task = identify(attribution, tasks, attribution->running);
    task.time_ns = attribution->polled_ns;
    if (lost || attribution->knows_running) /* else the slice stays open until its owner is known */
        credit(attribution, tasks, sessions, &task, &attribution->polled, 0);
    if (lost)
        attribution_lost(attribution, attribution->polled_ns);
}

void attribution_close(struct counter_attribution *attribution, struct task_table *tasks,
                       session_mask sessions, const struct record_origin *sampled, uint32_t stream,
                       uint32_t cpu) {
    /* A switch since the poll has closed the slice already. */
    if (attribution->polled_ns &&
        (attribution->per_package ||
         attribution->polled.values[0] >= attribution->last.values[0]) &&
        attribution->polled.enabled_ns >= attribution->last.enabled_ns)
        use_poll(attribution, tasks, sessions, sampled);
    attribution->polled_ns = 0;

    vec_foreach(cell, &attribution->cells) {
        cell->counts.stream = stream;
        cell->counts.cpu = cpu;
        cell->counts.pid = cell->key.pid;
        cell->counts.tid = cell->key.tid;
        task_table_annotate_counts(tasks, &cell->counts);
        record_queue_counts(tasks->map.queue, cell->key.sessions & sessions, &cell->counts,
                            &cell->sum, attribution->count);
    }
    table_free(&attribution->cells);
}

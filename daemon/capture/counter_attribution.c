#include "capture/counter_attribution.h"

void meter_free(struct meter *meter) {
    table_free(&meter->cells);
}

bool meter_parse(const struct meter *meter, uint64_t read_format, struct cursor cursor,
                 struct group_reading *ret) {
    struct readings readings = readings_open(read_format, cursor);
    struct reading reading;
    size_t count = 0;
    while (count < meter->count && readings_next(&readings, &reading))
        ret->values[count++] = reading.value;
    if (meter->led_by_second)
        ret->values[0] = TAKE(ret->values[1], ret->values[0]);
    ret->enabled_ns = readings.enabled_ns;
    ret->running_ns = readings.running_ns;
    return count == meter->count;
}

static struct group_reading *cell_of_no_task(struct meter *meter, session_mask sessions,
                                             enum count_owner owner) {
    struct meter_key key = {RECORD_NO_TASK, RECORD_NO_TASK, sessions};
    struct meter_cell *cell = table_put(&meter->cells, &key, NULL);
    cell->counts.owner = owner;
    return &cell->sum;
}

/* NULL for a task that is in none of the sessions. */
static struct group_reading *cell_of(struct meter *meter, struct tracker *tracker,
                                     session_mask sessions, const struct record_origin *task) {
    struct meter_key key = {task->pid, task->tid, tracker_sessions(tracker, task) & sessions};
    if (!key.sessions)
        return NULL;
    struct meter_cell *cell = table_put(&meter->cells, &key, NULL);
    const struct map_thread *thread = thread_map_thread(&tracker->map, task->tid);
    if (thread) {
        memcpy(cell->counts.thread.comm, thread->traits.comm, COMM_BYTES);
        cell->counts.thread.since_ns = thread->named_ns;
    }
    return &cell->sum;
}

static void advance(struct meter *meter, struct group_reading *sum,
                    const struct group_reading *reading, int64_t time_ns) {
    if (sum) {
        sum->enabled_ns += reading->enabled_ns - meter->last.enabled_ns;
        sum->running_ns += reading->running_ns - meter->last.running_ns;
        for (size_t i = 0; i < meter->count; i++)
            sum->values[i] += reading->values[i] - (meter->is_gauge ? 0 : meter->last.values[i]);
    }
    meter->last = *reading;
    meter->slice_ns = time_ns;
    meter->missed_turn = false;
    meter->unread_switches = meter->unread_sessions = 0;
}

static void add_unmeasured(const struct meter *meter, struct group_reading *sum, int64_t time_ns) {
    if (sum && meter->slice_ns && time_ns > meter->slice_ns)
        sum->enabled_ns += (uint64_t)(time_ns - meter->slice_ns);
}

/* `switches` is how many the leader should have counted since the last reading. */
static void credit(struct meter *meter, struct tracker *tracker, session_mask sessions,
                   const struct record_origin *task, const struct group_reading *reading,
                   uint64_t switches) {
    struct group_reading *sum = NULL;
    uint64_t missed = reading->values[0] - meter->last.values[0] - switches;
    if (missed) {
        /* If all the threads that it spans are known, only their sessions have lost anything. */
        if (missed == meter->unread_switches && meter->knows_running)
            sessions &= meter->unread_sessions | tracker_sessions(tracker, task);
        sum = sessions ? cell_of_no_task(meter, sessions, OWNER_NOBODY) : NULL;
    } else if (meter->missed_turn) {
        add_unmeasured(meter, cell_of(meter, tracker, sessions, task), task->time_ns);
    } else {
        sum = cell_of(meter, tracker, sessions, task);
    }
    advance(meter, sum, reading, task->time_ns);
}

/* A thread that has been reaped has no ids left at its last switch. */
static struct record_origin identify(const struct meter *meter, struct record_origin task) {
    if (task.tid == RECORD_NO_TASK && meter->knows_running) {
        task.pid = meter->running.pid;
        task.tid = meter->running.tid;
    }
    return task;
}

void meter_reading(struct meter *meter, struct tracker *tracker, session_mask sessions,
                   const struct record_origin *leaving, const struct group_reading *reading) {
    struct record_origin task = identify(meter, *leaving);
    credit(meter, tracker, sessions, &task, reading, 1);
    meter->read_at_switch = true;
}

void meter_switch(struct meter *meter, struct tracker *tracker, session_mask sessions,
                  const struct change *change) {
    struct record_origin task = {
        .time_ns = change->time_ns, .pid = change->pid, .tid = change->tid};
    if (change->switched.out && !meter->read_at_switch) {
        task = identify(meter, task);
        add_unmeasured(meter, cell_of(meter, tracker, sessions, &task), task.time_ns);
        meter->slice_ns = task.time_ns;
        meter->missed_turn = true;
    }
    if (change->switched.out) {
        task.pid = change->switched.other_pid;
        task.tid = change->switched.other_tid;
    } else if (meter->knows_running && meter->running.tid != task.tid) {
        meter->unread_switches++;
        meter->unread_sessions |= tracker_sessions(tracker, &meter->running);
    }
    meter->running = task;
    meter->knows_running = true;
    meter->read_at_switch = false;
}

void meter_lost(struct meter *meter, int64_t time_ns) {
    meter->knows_running = false;
    meter->read_at_switch = true; /* for all that we know; the leader's count will tell */
    meter->slice_ns = time_ns;
}

static void use_poll(struct meter *meter, struct tracker *tracker, session_mask sessions,
                     const struct record_origin *sampled) {
    if (meter->per_package || !sessions) {
        advance(meter, sessions ? cell_of_no_task(meter, sessions, OWNER_MACHINE) : NULL,
                &meter->polled, meter->polled_ns);
        return;
    }
    bool lost = meter->polled.values[0] > meter->last.values[0];
    if (!meter->knows_running && sampled && sampled->time_ns > meter->slice_ns) {
        meter->running = *sampled;
        meter->knows_running = true;
    }
    struct record_origin task = meter->running;
    task.time_ns = meter->polled_ns;
    if (lost || meter->knows_running) /* else the slice stays open until its owner is known */
        credit(meter, tracker, sessions, &task, &meter->polled, 0);
    if (lost)
        meter_lost(meter, meter->polled_ns);
}

void meter_close(struct meter *meter, struct tracker *tracker, session_mask sessions,
                 const struct record_origin *sampled, uint32_t stream, uint32_t cpu) {
    /* A switch since the poll has closed the slice already. */
    if (meter->polled_ns &&
        (meter->per_package || meter->polled.values[0] >= meter->last.values[0]) &&
        meter->polled.enabled_ns >= meter->last.enabled_ns)
        use_poll(meter, tracker, sessions, sampled);
    meter->polled_ns = 0;

    vec_foreach(cell, &meter->cells) {
        cell->counts.stream = stream;
        cell->counts.cpu = cpu;
        cell->counts.pid = cell->key.pid;
        cell->counts.tid = cell->key.tid;
        feed_counts(tracker->map.feed, cell->key.sessions & sessions, &cell->counts, &cell->sum,
                    meter->count);
    }
    table_free(&meter->cells);
}

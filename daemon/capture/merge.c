#include "capture/merge.h"

/* Some kernels also drop the odd sample while its ring has room. */
#define DROPPED "the kernel dropped them, as when a ring is full"
#define DROPPED_OF_ALL DROPPED "; this counts those of all tasks"
#define RELEASES_A_RING 8

void merge_free(struct merge *merge) {
    vec_free(&merge->streams);
    vec_free(&merge->notices.all);
    vec_free(&merge->interrupts.ranges);
    vec_free(&merge->heap);
    wall_free(&merge->wall);
    buffer_free(&merge->scratch);
}

static void report(struct merge *merge, const struct cpu_event *cpu_event, int64_t time_ns,
                   enum loss_kind kind, uint64_t count, const char *cause) {
    record_queue_loss(merge->tasks->map.queue, cpu_event->stream->sessions, time_ns, kind, count,
                      cause);
    if (kind == LOSS_RECORDS)
        task_table_want(merge->tasks, REPAIR_MAPPINGS);
}

static enum loss_kind contents(const struct cpu_event *cpu_event) {
    return cpu_event->stream->spec.role == ROLE_TASKS ? LOSS_RECORDS : LOSS_SAMPLES;
}

/* Lost readings are reported by the meter, as the time that they covered. A wait whose stack was
 * lost is like any other that has none. */
static void report_lost(struct merge *merge, struct cpu_event *cpu_event, uint64_t total,
                        int64_t time_ns) {
    enum stream_role role = cpu_event->stream->spec.role;
    if (total <= cpu_event->lost_reported || role == ROLE_COUNTS)
        return;
    uint64_t count = total - TAKE(cpu_event->lost_reported, total);
    if (role == ROLE_WAIT_STACKS) {
        cpu_event->rate_limit.samples += count;
    } else if (role == ROLE_SWITCHES) {
        record_queue_loss(
            merge->tasks->map.queue, cpu_event->stream->sessions, time_ns, LOSS_RECORDS, count,
            "a ring of context switches was full, so some wall time is in the wrong state");
        wall_lost(&merge->wall, time_ns);
    } else if (role == ROLE_TASKS) {
        report(merge, cpu_event, time_ns, LOSS_RECORDS, count, DROPPED_OF_ALL);
    } else {
        if (!cpu_event->stream->lost_samples)
            cpu_event->stream->first_lost_ns = time_ns;
        cpu_event->stream->lost_samples += count;
    }
}

/* Finds the time of a lane's next record. False if there is none up to the horizon. */
static bool look(struct merge *merge, struct merge_head *head, int64_t horizon_ns) {
    struct ring *ring = &head->cpu_event->ring;
    const struct record_layout *layout = &head->cpu_event->stream->layout;
    if (ring->tail == ring->head)
        return false;
    struct perf_event_header header = ring_header(ring);
    if (header.size < sizeof(header) || header.size % 8 || header.size > ring->head - ring->tail ||
        ring->head - ring->tail > ring->size_bytes) {
        report(merge, head->cpu_event, horizon_ns, contents(head->cpu_event), 1,
               "a ring was corrupt, and an unknown part of it was skipped");
        ring->tail = ring->head;
        return false;
    }

    /* A record that we cannot read keeps the time of the one before, and is counted in its turn. */
    struct sideband_record sideband;
    if (header.type == PERF_RECORD_SAMPLE) {
        if (layout->sample_type & PERF_SAMPLE_STACK_USER)
            ring_prefetch(ring, header.size);
        const void *start = ring_peek(ring, MIN(header.size, SAMPLE_HEAD_BYTES), &merge->scratch);
        head->has_origin = sample_parse_origin(layout, start, &head->origin);
        if (head->has_origin)
            head->time_ns = head->origin.time_ns;
    } else if (sideband_parse(layout, ring_peek(ring, header.size, &merge->scratch), &sideband) &&
               sideband.kind != SIDEBAND_UNKNOWN) {
        head->time_ns = sideband.time_ns;
    }
    return head->time_ns <= horizon_ns;
}

static void take_reading(struct merge *merge, const struct merge_head *head, size_t size_bytes) {
    struct cpu_event *cpu_event = head->cpu_event;
    const struct record_layout *layout = &cpu_event->stream->layout;
    struct sample sample;
    struct group_reading reading;
    if (sample_parse(layout, ring_peek(&cpu_event->ring, size_bytes, &merge->scratch), &sample) &&
        attribution_parse(&cpu_event->attribution, layout->read_format, sample.readings, &reading))
        attribution_reading(&cpu_event->attribution, merge->tasks, cpu_event->stream->sessions,
                            &head->origin, &reading);
}

/* Of another task's sample too, this reads the counts of the levels, and nothing else. */
static uint64_t weigh(struct merge *merge, struct cpu_event *cpu_event, size_t size_bytes) {
    const struct stream *stream = cpu_event->stream;
    /* The header, the address, the ids and the time. */
    size_t head_bytes = sizeof(struct perf_event_header) + 3 * sizeof(uint64_t);
    size_bytes = MIN(size_bytes, head_bytes + (2 + 2 * SPEC_MAX_PERIODS) * sizeof(uint64_t));
    struct cursor cursor =
        cursor_over(ring_peek(&cpu_event->ring, size_bytes, &merge->scratch), size_bytes);
    cursor_take(&cursor, head_bytes);
    struct readings readings = readings_open(stream->layout.read_format, cursor);
    uint64_t counts[SPEC_MAX_PERIODS];
    for (size_t i = 0; i < stream->spec.periods.count; i++) {
        struct reading reading;
        if (!readings_next(&readings, &reading))
            return 0;
        counts[i] = reading.value;
    }
    return levels_weigh(&cpu_event->levels, &stream->spec.periods, counts);
}

static void take_sample(struct merge *merge, const struct merge_head *head, size_t size_bytes) {
    struct cpu_event *cpu_event = head->cpu_event;
    struct stream *stream = cpu_event->stream;
    bool is_wait = stream->spec.role == ROLE_WAIT_STACKS;
    cpu_event->rate_limit.samples += is_wait;
    if (!head->has_origin) {
        report(merge, cpu_event, head->time_ns, LOSS_UNKNOWN_RECORDS, 1, "");
        return;
    }
    /* The cgroup decides membership as the ids do, though the kernel puts it last. */
    if (stream->layout.sample_type & PERF_SAMPLE_CGROUP)
        task_table_place(merge->tasks, head->origin.tid,
                         ring_last_word(&cpu_event->ring, size_bytes));
    if (stream->spec.role == ROLE_COUNTS) {
        take_reading(merge, head, size_bytes);
        return;
    }

    uint64_t weight = stream->spec.periods.budget ? weigh(merge, cpu_event, size_bytes) : 1;
    bool is_idle = head->origin.tid == 0 && !is_wait;
    session_mask sessions =
        (is_idle ? merge->idle_cpus : task_table_sessions(merge->tasks, &head->origin)) &
        stream->sessions;
    if (!sessions || !weight)
        return;
    struct record_queue *queue = merge->tasks->map.queue;
    struct sample_message message = {
        .value = {is_wait                   ? VALUE_WAIT
                  : stream_is_clock(stream) ? VALUE_CPU_NS
                                            : VALUE_EVENTS,
                  stream->id},
        .max_chain = stream->max_chain,
        .register_mask = stream->layout.user_register_mask,
    };
    struct sample *sample = &message.sample;
    if (!sample_parse(&stream->layout, ring_peek(&cpu_event->ring, size_bytes, &merge->scratch),
                      sample)) {
        record_queue_loss(queue, sessions, head->time_ns, LOSS_INVALID_CHAINS, 1, "");
        return;
    }
    if (is_idle && !interrupt_code_in_chain(&merge->interrupts, sample))
        return;
    sample->origin.cpu = cpu_event->cpu;
    message.value.amount = stream->spec.periods.budget ? weight : sample->period;
    if (stream->spec.drops_chains) {
        sample->chain = NULL;
        sample->chain_length = 0;
    }
    if (!is_idle && sessions & merge->wall.sessions && (is_wait || stream_is_clock(stream)))
        message.stack = wall_sample(&merge->wall, sample, is_wait);
    if (is_wait && !message.stack)
        return;
    if (!is_idle)
        task_table_annotate(merge->tasks, sessions, &message);
    mask_foreach(slot, sessions)
        stream->taken_samples[slot]++;
    record_queue_sample(queue, sessions, &message);
}

static void take_sideband(struct merge *merge, const struct merge_head *head, size_t size_bytes) {
    struct cpu_event *cpu_event = head->cpu_event;
    struct sideband_record sideband;
    if (!sideband_parse(&cpu_event->stream->layout,
                        ring_peek(&cpu_event->ring, size_bytes, &merge->scratch), &sideband))
        sideband.kind = SIDEBAND_UNKNOWN;
    switch (sideband.kind) {
    case SIDEBAND_EXIT:
        wall_exit(&merge->wall, &sideband);
        task_table_take(merge->tasks, &sideband);
        break;
    case SIDEBAND_RENAME:
    case SIDEBAND_EXEC:
        wall_rename(&merge->wall, &sideband);
        task_table_take(merge->tasks, &sideband);
        break;
    case SIDEBAND_FORK:
    case SIDEBAND_MAP:
    case SIDEBAND_CGROUP:
        task_table_take(merge->tasks, &sideband);
        break;
    case SIDEBAND_SWITCH:
        if (cpu_event->stream->spec.role == ROLE_COUNTS)
            attribution_switch(&cpu_event->attribution, merge->tasks, cpu_event->stream->sessions,
                               &sideband);
        else
            wall_switch(&merge->wall, &sideband, cpu_event->cpu);
        break;
    case SIDEBAND_KERNEL_SYMBOL:
        record_queue_sideband(merge->tasks->map.queue, cpu_event->stream->sessions,
                              &(struct sideband_message){sideband});
        break;
    case SIDEBAND_LOST:
        cpu_event->lost_announced += sideband.lost;
        report_lost(merge, cpu_event, cpu_event->lost_announced, head->time_ns);
        attribution_lost(&cpu_event->attribution, head->time_ns);
        break;
    case SIDEBAND_LOST_SAMPLES:
        report(merge, cpu_event, head->time_ns, LOSS_SAMPLES, sideband.lost,
               "the hardware dropped them");
        break;
    case SIDEBAND_THROTTLE:
        report(merge, cpu_event, head->time_ns, LOSS_THROTTLED, 1, "");
        break;
    case SIDEBAND_UNKNOWN:
        report(merge, cpu_event, head->time_ns, LOSS_UNKNOWN_RECORDS, 1, "");
        break;
    case SIDEBAND_USER:
    case SIDEBAND_OTHER:
        break;
    }
}

/* At the same instant, a task record goes before the samples that it may explain. */
static bool is_before(const struct merge_head *a, const struct merge_head *b) {
    return a->time_ns != b->time_ns ? a->time_ns < b->time_ns
                                    : (a->cpu_event->stream->spec.role == ROLE_TASKS) >
                                          (b->cpu_event->stream->spec.role == ROLE_TASKS);
}

static void sift_down(struct merge *merge, size_t at) {
    struct merge_head *heap = merge->heap.items, moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < merge->heap.len; at = child) {
        child += child + 1 < merge->heap.len && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static void fill_heap(struct merge *merge, int64_t horizon_ns) {
    vec_foreach(stream, &merge->streams) {
        vec_foreach(cpu_event, &(*stream)->cpu_events) {
            if (!cpu_event->ring.control)
                continue;
            struct merge_head head = {.time_ns = merge->horizon_ns, .cpu_event = cpu_event};
            ring_refresh(&cpu_event->ring);
            if (look(merge, &head, horizon_ns))
                vec_push(&merge->heap, head);
            else
                ring_release(&cpu_event->ring);
        }
    }
    for (size_t i = merge->heap.len / 2; i-- > 0;)
        sift_down(merge, i);
}

static size_t take_notices(struct merge *merge, size_t next, int64_t until_ns) {
    const struct sideband_record *notices = merge->notices.all.items;
    for (; next < merge->notices.all.len && notices[next].time_ns <= until_ns; next++)
        task_table_notice(merge->tasks, &notices[next]);
    return next;
}

void merge_run(struct merge *merge, int64_t horizon_ns) {
    size_t taken = 0;
    for (fill_heap(merge, horizon_ns); merge->heap.len;) {
        struct merge_head *first = merge->heap.items;
        struct ring *ring = &first->cpu_event->ring;
        struct perf_event_header header = ring_header(ring);
        taken = take_notices(merge, taken, first->time_ns);
        (header.type == PERF_RECORD_SAMPLE ? take_sample : take_sideband)(merge, first,
                                                                          header.size);

        ring->tail += header.size;
        bool has_more = look(merge, first, horizon_ns);
        if (!has_more)
            *first = merge->heap.items[--merge->heap.len];
        /* Given room for one record at a time, a full ring would tell of a loss before each. */
        if (!has_more ||
            ring->tail - ring->control->data_tail >= ring->size_bytes / RELEASES_A_RING)
            ring_release(ring);
        if (merge->heap.len)
            sift_down(merge, 0);
    }

    merge->horizon_ns = horizon_ns;
    struct notices *notices = &merge->notices;
    taken = take_notices(merge, taken, horizon_ns);
    notices->all.len -= taken;
    if (taken)
        memmove(notices->all.items, notices->all.items + taken,
                notices->all.len * sizeof(struct sideband_record));
    if (TAKE(notices->overflowed, false))
        task_table_want(merge->tasks, REPAIR_THREADS);
    if (TAKE(merge->tasks->map.queue->dropped_sideband, false))
        task_table_want(merge->tasks, REPAIR_MAPPINGS);
}

/* The kernel counts the lost samples of all tasks as one. A session cannot have lost more than its
 * own tasks' CPU time would have given, less what it got. */
static void share_out_losses(struct merge *merge, struct stream *stream,
                             const struct cpu_usage *usage) {
    mask_foreach(slot, stream->lost_samples ? stream->sessions : 0) {
        uint64_t lost = stream->lost_samples, period_ns = stream->spec.attr.sample_period;
        bool is_known =
            !(usage->unknown & SLOT_MASK(slot)) && (stream_is_clock(stream) || !usage->ns[slot]);
        if (is_known) {
            uint64_t due = (usage->ns[slot] + period_ns / 2) / period_ns;
            lost = MIN(lost, due - MIN(due, stream->taken_samples[slot]));
        }
        record_queue_loss(merge->tasks->map.queue, SLOT_MASK(slot), stream->first_lost_ns,
                          LOSS_SAMPLES, lost, is_known ? DROPPED : DROPPED_OF_ALL);
    }
    stream->lost_samples = 0;
    memset(stream->taken_samples, 0, sizeof(stream->taken_samples));
}

void merge_settle(struct merge *merge, int64_t time_ns) {
    session_mask counting = merge->wall.sessions;
    struct cpu_usage usage = task_table_take_cpu_usage(merge->tasks);
    vec_foreach(entry, &merge->streams) {
        struct stream *stream = *entry;
        counting |= stream->spec.role == ROLE_COUNTS ? stream->sessions : 0;
        vec_foreach(cpu_event, &stream->cpu_events) {
            report_lost(merge, cpu_event, cpu_event->lost_polled, time_ns);
            if (stream->spec.role == ROLE_COUNTS)
                attribution_close(&cpu_event->attribution, merge->tasks, stream->sessions,
                                  &cpu_event->running, stream->id, cpu_event->cpu);
        }
        share_out_losses(merge, stream, &usage);
    }
    if (merge->wall.sessions)
        wall_settle(&merge->wall, merge->wall.sessions, time_ns);
    if (counting)
        record_queue_message(
            merge->tasks->map.queue,
            &(struct message){.type = MESSAGE_INTERVAL, .sessions = counting, .time_ns = time_ns});
}

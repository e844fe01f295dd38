/* Reads the rings, and sends each record on its way: those of tasks to the task table, and the
 * samples of members to the record queue. Another task's sample is dropped on its header, with the
 * rest of it unread. */
#include "capture/perf/perf_source.h"
#include "offcpu/switches.h"

#define RELEASES_A_RING 8

static struct source_context *context_of(const struct cpu_event *cpu_event) {
    return cpu_event->stream->perf->source.context;
}

const void *records_peek(const struct cpu_event *cpu_event, size_t size_bytes) {
    return ring_peek(&cpu_event->ring, size_bytes, &cpu_event->stream->perf->scratch);
}

static void report(const struct cpu_event *cpu_event, int64_t time_ns, enum loss_kind kind,
                   uint64_t count, const char *cause) {
    struct task_table *tasks = context_of(cpu_event)->tasks;
    record_queue_loss(tasks->map.queue, cpu_event->stream->sessions, time_ns, kind, count, cause);
    if (kind == LOSS_RECORDS)
        task_table_want(tasks, REPAIR_MAPPINGS);
}

/* Lost readings are reported by the counter attribution, as the time that they covered. A wait
 * whose stack was lost is like any other that has none. */
void records_note_lost(struct cpu_event *cpu_event, uint64_t total, int64_t time_ns) {
    enum stream_role role = cpu_event->stream->spec.role;
    if (total <= cpu_event->lost_reported || role == ROLE_COUNTS)
        return;
    uint64_t count = total - TAKE(cpu_event->lost_reported, total);
    if (role == ROLE_WAIT_STACKS)
        cpu_event->rate_limit.samples += count;
    else if (role == ROLE_TASKS)
        report(cpu_event, time_ns, LOSS_RECORDS, count,
               "the kernel dropped them, as when a ring is full; this counts those of all tasks");
    else
        losses_add_count(&cpu_event->stream->losses, context_of(cpu_event), count, time_ns);
    if (role == ROLE_SWITCHES)
        switches_lost(&context_of(cpu_event)->wall, cpu_event->cpu, time_ns);
}

/* Finds the time of a ring's next record. False if there is none up to the horizon. */
static bool look(struct cpu_event *cpu_event, int64_t horizon_ns) {
    struct ring *ring = &cpu_event->ring;
    const struct record_layout *layout = &cpu_event->stream->layout;
    if (ring->tail == ring->head)
        return false;
    struct perf_event_header header = ring_header(ring);
    if (header.size < sizeof(header) || header.size % 8 || header.size > ring->head - ring->tail ||
        ring->head - ring->tail > ring->size_bytes) {
        report(cpu_event, horizon_ns,
               cpu_event->stream->spec.role == ROLE_TASKS ? LOSS_RECORDS : LOSS_SAMPLES, 1,
               "a ring was corrupt, and an unknown part of it was skipped");
        ring->tail = ring->head;
        return false;
    }

    /* A record that we cannot read keeps the time of the one before, and is counted in its turn. */
    struct sideband_record sideband;
    if (header.type == PERF_RECORD_SAMPLE) {
        if (header.size > RING_PREFETCH_BYTES)
            ring_prefetch_at(ring, ring->tail + header.size);
        const void *start = records_peek(cpu_event, MIN(header.size, SAMPLE_HEAD_BYTES));
        cpu_event->has_origin = sample_parse_origin(layout, start, &cpu_event->origin);
        if (cpu_event->has_origin) {
            cpu_event->cursor.time_ns = cpu_event->origin.time_ns;
            task_table_prefetch(context_of(cpu_event)->tasks, &cpu_event->origin);
        }
    } else if (sideband_parse(layout, records_peek(cpu_event, header.size), &sideband) &&
               sideband.kind != SIDEBAND_UNKNOWN) {
        cpu_event->cursor.time_ns = sideband.time_ns;
    }
    return cpu_event->cursor.time_ns <= horizon_ns;
}

static void take_reading(struct cpu_event *cpu_event, size_t size_bytes) {
    struct source_context *context = context_of(cpu_event);
    const struct record_layout *layout = &cpu_event->stream->layout;
    struct sample sample;
    struct group_reading reading;
    if (sample_parse(layout, records_peek(cpu_event, size_bytes), &sample) &&
        attribution_parse(&cpu_event->attribution, layout->read_format, sample.readings, &reading))
        attribution_reading(&cpu_event->attribution, context->tasks, cpu_event->stream->sessions,
                            &cpu_event->origin, &reading);
}

/* Of another task's sample too, this reads the counts of the levels, and nothing else. */
static uint64_t weigh(struct cpu_event *cpu_event, size_t size_bytes) {
    const struct stream *stream = cpu_event->stream;
    /* The header, the address, the ids and the time. */
    size_t head_bytes = sizeof(struct perf_event_header) + 3 * sizeof(uint64_t);
    size_bytes = MIN(size_bytes, head_bytes + (2 + 2 * SPEC_MAX_PERIODS) * sizeof(uint64_t));
    struct cursor cursor = cursor_over(records_peek(cpu_event, size_bytes), size_bytes);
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

static bool is_idle(const struct cpu_event *cpu_event) {
    return cpu_event->origin.tid == 0 && cpu_event->stream->spec.role == ROLE_SAMPLES;
}

session_mask records_sessions(const struct cpu_event *cpu_event) {
    const struct stream *stream = cpu_event->stream;
    return stream->sessions &
           (is_idle(cpu_event)
                ? stream->perf->idle_cpus
                : task_table_sessions(context_of(cpu_event)->tasks, &cpu_event->origin));
}

void records_send_sample(struct cpu_event *cpu_event, session_mask sessions,
                         struct sample_message *message) {
    struct source_context *context = context_of(cpu_event);
    struct stream *stream = cpu_event->stream;
    struct sample *sample = &message->sample;
    bool is_wait = stream->spec.role == ROLE_WAIT_STACKS, is_task = !is_idle(cpu_event);
    if (!is_task && !interrupt_code_in_chain(&stream->perf->interrupts, sample))
        return;
    if (!value_is_take(&message->value))
        message->value.type = is_wait                   ? VALUE_WAIT
                              : stream_is_clock(stream) ? VALUE_CPU_NS
                                                        : VALUE_EVENTS;
    message->value.stream = stream->id;
    message->max_chain = stream->max_chain;
    sample->origin.cpu = cpu_event->cpu;
    if (stream->spec.drops_chains) {
        sample->chain = NULL;
        sample->chain_length = 0;
    }
    if (is_task && sessions & context->wall.sessions &&
        (is_wait || message->value.type == VALUE_CPU_NS))
        message->stack = wall_sample(&context->wall, sample, is_wait);
    if (is_wait && !message->stack)
        return;
    if (is_task)
        task_table_annotate(context->tasks, sessions, message);
    mask_foreach(slot, sessions) {
        stream->losses.taken[slot]++;
        stream->perf->last_data_ns[slot] =
            MAX(stream->perf->last_data_ns[slot], sample->origin.time_ns);
    }
    record_queue_sample(context->tasks->map.queue, sessions, message);
}

static void take_sample(struct cpu_event *cpu_event, size_t size_bytes) {
    struct source_context *context = context_of(cpu_event);
    struct stream *stream = cpu_event->stream;
    cpu_event->rate_limit.samples += stream->spec.role == ROLE_WAIT_STACKS;
    if (!cpu_event->has_origin) {
        report(cpu_event, cpu_event->cursor.time_ns, LOSS_UNKNOWN_RECORDS, 1, "");
        return;
    }
    if (stream->spec.program) {
        stream->spec.program->take(stream->spec.program, cpu_event, size_bytes);
        return;
    }
    /* The cgroup decides membership as the ids do, though the kernel puts it last. */
    if (stream->layout.sample_type & PERF_SAMPLE_CGROUP)
        task_table_place(context->tasks, cpu_event->origin.tid,
                         ring_last_word(&cpu_event->ring, size_bytes));
    if (stream->spec.role == ROLE_COUNTS) {
        take_reading(cpu_event, size_bytes);
        return;
    }

    uint64_t weight = stream->spec.periods.budget ? weigh(cpu_event, size_bytes) : 1;
    session_mask sessions = records_sessions(cpu_event);
    if (!sessions || !weight)
        return;
    struct sample_message message = {.register_mask = stream->layout.user_register_mask};
    if (!sample_parse(&stream->layout, records_peek(cpu_event, size_bytes), &message.sample)) {
        record_queue_loss(context->tasks->map.queue, sessions, cpu_event->cursor.time_ns,
                          LOSS_INVALID_CHAINS, 1, "");
        return;
    }
    message.value.amount = stream->spec.periods.budget ? weight : message.sample.period;
    if (stream->spec.role == ROLE_FAULTS) /* the address follows the header, the ip, ids and time */
        message.value = (struct sample_value){
            VALUE_FAULT, .address = load_u64(records_peek(cpu_event, size_bytes), 4)};
    records_send_sample(cpu_event, sessions, &message);
}

static void take_sideband(struct cpu_event *cpu_event, size_t size_bytes) {
    struct source_context *context = context_of(cpu_event);
    struct sideband_record sideband;
    if (!sideband_parse(&cpu_event->stream->layout, records_peek(cpu_event, size_bytes), &sideband))
        sideband.kind = SIDEBAND_UNKNOWN;
    switch (sideband.kind) {
    case SIDEBAND_EXIT:
        wall_exit(&context->wall, &sideband);
        task_table_take(context->tasks, &sideband);
        break;
    case SIDEBAND_RENAME:
    case SIDEBAND_EXEC:
        wall_rename(&context->wall, &sideband);
        task_table_take(context->tasks, &sideband);
        break;
    case SIDEBAND_FORK:
    case SIDEBAND_MAP:
    case SIDEBAND_CGROUP:
        task_table_take(context->tasks, &sideband);
        break;
    case SIDEBAND_SWITCH:
        if (cpu_event->stream->spec.role == ROLE_COUNTS)
            attribution_switch(&cpu_event->attribution, context->tasks, cpu_event->stream->sessions,
                               &sideband);
        else
            switches_take(&context->wall, &sideband, cpu_event->cpu);
        break;
    case SIDEBAND_KERNEL_SYMBOL:
        record_queue_sideband(context->tasks->map.queue, cpu_event->stream->sessions,
                              &(struct sideband_message){sideband});
        break;
    case SIDEBAND_LOST:
        cpu_event->lost_announced += sideband.lost;
        records_note_lost(cpu_event, cpu_event->lost_announced, cpu_event->cursor.time_ns);
        /* Also after a poll has reported it, since switches went on being lost until the release.
         */
        if (cpu_event->stream->spec.role == ROLE_SWITCHES)
            switches_lost(&context->wall, cpu_event->cpu, cpu_event->cursor.time_ns);
        attribution_lost(&cpu_event->attribution, cpu_event->cursor.time_ns);
        break;
    case SIDEBAND_LOST_SAMPLES:
        report(cpu_event, cpu_event->cursor.time_ns, LOSS_SAMPLES, sideband.lost,
               "the hardware dropped them");
        break;
    case SIDEBAND_THROTTLE:
        report(cpu_event, cpu_event->cursor.time_ns, LOSS_THROTTLED, 1, "");
        break;
    case SIDEBAND_UNKNOWN:
        report(cpu_event, cpu_event->cursor.time_ns, LOSS_UNKNOWN_RECORDS, 1, "");
        break;
    case SIDEBAND_USER:
    case SIDEBAND_OTHER:
        break;
    }
}

/* With less room than this, a ring is full: it may drop a record, though a smaller one still fits.
 */
static size_t least_room_bytes(const struct cpu_event *cpu_event) {
    return MIN(cpu_event->stream->max_record_bytes, cpu_event->ring.size_bytes / 2);
}

static void release(struct cpu_event *cpu_event) {
    cpu_event->fill.was_full |= ring_release(&cpu_event->ring) < least_room_bytes(cpu_event);
}

/* The kernel tells of a loss only with the next record that fits, which may never come. So a ring
 * is taken to have lost the time in which it was full, unless the kernel can be asked and denies
 * it. */
static void note_full_ring(struct cpu_event *cpu_event, int64_t since_ns) {
    struct stream *stream = cpu_event->stream;
    struct source_context *context = context_of(cpu_event);
    int64_t until_ns = source_now_ns(context);
    bool is_counted = cpu_event->fd >= 0 && stream->layout.read_format & PERF_FORMAT_LOST;
    if (is_counted)
        cpu_event_poll(cpu_event);
    if (is_counted && cpu_event->lost_polled <= cpu_event->fill.lost_before)
        return;
    context->has_losses = true;
    if (stream->spec.role == ROLE_TASKS) {
        task_table_want(context->tasks, REPAIR_MAPPINGS);
    } else {
        losses_add_time(&stream->losses, context, since_ns, until_ns);
        stream->losses.is_uncounted |= !is_counted;
    }
}

/* Once a ring has nothing more up to the horizon. */
static void finish(struct cpu_event *cpu_event, int64_t last_ns, int64_t horizon_ns) {
    enum stream_role role = cpu_event->stream->spec.role;
    release(cpu_event);
    if (role == ROLE_WAIT_STACKS)
        cpu_event_limit_rate(cpu_event, horizon_ns);
    else if (cpu_event->fill.was_full && role != ROLE_COUNTS)
        note_full_ring(cpu_event, cpu_event->fill.full_ns ?: last_ns);
}

static bool take(struct record_cursor *cursor, int64_t horizon_ns) {
    struct cpu_event *cpu_event = container_of(cursor, struct cpu_event, cursor);
    struct ring *ring = &cpu_event->ring;
    struct perf_event_header header = ring_header(ring);
    int64_t time_ns = cursor->time_ns;
    (header.type == PERF_RECORD_SAMPLE ? take_sample : take_sideband)(cpu_event, header.size);
    ring->tail += header.size;
    if (ring->tail > cpu_event->fill.full_position && !cpu_event->fill.full_ns)
        cpu_event->fill.full_ns = time_ns;
    if (!look(cpu_event, horizon_ns)) {
        finish(cpu_event, time_ns, horizon_ns);
        return false;
    }
    /* Given room for one record at a time, a full ring would tell of a loss before each. */
    if (ring->tail - ring->control->data_tail >= ring->size_bytes / RELEASES_A_RING)
        release(cpu_event);
    return true;
}

void records_add_cursors(struct event_source *source, struct merge *merge) {
    vec_foreach(entry, &container_of(source, struct perf_source, source)->streams) {
        struct stream *stream = *entry;
        stream->sessions = stream->users & source->context->live;
        /* In a pass of its own, so that the cache misses of all rings overlap. */
        vec_foreach(cpu_event, &stream->cpu_events) {
            if (cpu_event->ring.control)
                ring_refresh(&cpu_event->ring);
            if (cpu_event->ring.head != cpu_event->ring.tail)
                ring_prefetch_at(&cpu_event->ring, cpu_event->ring.tail);
        }
        vec_foreach(cpu_event, &stream->cpu_events) {
            if (cpu_event->ring.head == cpu_event->ring.tail)
                continue;
            cpu_event->cursor = (struct record_cursor){merge->last_horizon_ns, take};
            cpu_event->fill = (struct ring_fill){
                cpu_event->ring.tail + cpu_event->ring.size_bytes - least_room_bytes(cpu_event),
                MAX(cpu_event->lost_announced, cpu_event->lost_reported)};
            if (look(cpu_event, merge->horizon_ns))
                merge_add(merge, &cpu_event->cursor,
                          stream->spec.role == ROLE_TASKS ? RANK_TASKS : RANK_SAMPLES);
            else
                finish(cpu_event, merge->horizon_ns, merge->horizon_ns);
        }
    }
}

#include "record/recording.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/file.h"
#include "base/log.h"
#include "kernel/cpus.h"
#include "proc/procfs.h"
#include "store/lease.h"
#include "store/slice_writer.h"

/* With the reader's tick, this keeps what a crash can take to under a second. */
#define FLUSH_NS (650 * NS_PER_MSEC)
#define IDLE_FLUSH_NS (5 * NS_PER_SEC)
#define SYNC_NS (30 * NS_PER_SEC)
#define RETRY_NS (2 * NS_PER_SEC)
#define SLICE_NS (STORE_SLICE_USEC * NS_PER_USEC)

/* Slewing moves both clocks alike, so more than this between them is a step or a suspend. */
#define CLOCK_STEP_NS (10 * NS_PER_MSEC)

/* No tick for this long means that the daemon was not running. */
#define SILENCE_NS SLICE_NS

#define SLICE_MAX_DEFINITIONS 250000

struct module_id {
    uint64_t serial; /* of the module that `id` is for */
    uint32_t id;
};

struct held_count {
    struct counts_message owner;
    struct stored_count count;
};

struct untold_loss {
    enum loss_kind kind;
    const char *cause;
    uint64_t count;
};

struct recording {
    struct recording_options options;
    char boot_id[BOOT_ID_BYTES];
    char gap_cause[160]; /* for the next slice */

    struct slice_writer *writer; /* NULL before the start, and after a failed write */
    struct slice_name name;
    int64_t start_ns, offset_ns;
    int64_t present_ns, flushed_ns, synced_ns, retry_ns;
    int64_t judged_ns; /* up to when it is known whether the session had tasks */
    int64_t vacant_ns; /* since when it has had none that is not yet stored; 0 if it has some */
    bool clock_stepped;
    VEC(struct module_id) module_ids; /* the slice's, by the recorder's */
    VEC(struct unwind_frame) frames;
    VEC(struct held_count) counts;
    int64_t interval_ns;                         /* when the open interval began */
    TABLE(struct { uint32_t key; }) placed_cpus; /* whose topology the slice has */
    uint64_t unstored_samples;      /* dropped for want of a writer, and not yet reported */
    VEC(struct untold_loss) untold; /* the bus hears of each cause once in a tick */
    uint64_t expected_periods[RECORDING_MAX_EVENTS];

    pthread_mutex_t lock; /* of these, and held while `counted` grows */
    int64_t born_ns, ticked_ns, counted_ns;
    uint64_t ticked_periods[RECORDING_MAX_EVENTS];

    _Atomic uint64_t samples, lost_samples, lost_records;
    _Atomic uint64_t event_samples[RECORDING_MAX_EVENTS], event_periods[RECORDING_MAX_EVENTS];
    _Atomic uint64_t *counted; /* for each counter, scaled if it had to take turns */
    _Atomic int64_t covered_usec;
    atomic_int write_error;
};

struct recording *recording_new(const struct recording_options *options) {
    struct recording *recording = xnew(struct recording, 1);
    recording->options = *options;
    pthread_mutex_init(&recording->lock, NULL);
    recording->born_ns = monotonic_ns();
    recording->counted = xcalloc(options->counter_count, sizeof(*recording->counted));
    recording->name.sequence = options->first_sequence - 1;
    snprintf(recording->boot_id, sizeof(recording->boot_id), "%s", options->boot_id);
    snprintf(recording->gap_cause, sizeof(recording->gap_cause), "%s", options->gap_cause);
    return recording;
}

void recording_free(struct recording *recording) {
    if (!recording)
        return;
    slice_writer_free(recording->writer);
    vec_free(&recording->module_ids);
    vec_free(&recording->frames);
    vec_free(&recording->counts);
    vec_free(&recording->untold);
    table_free(&recording->placed_cpus);
    free((void *)recording->counted);
    free(recording);
}

struct recording_totals recording_totals(const struct recording *recording) {
    return (struct recording_totals){recording->samples, recording->lost_samples,
                                     recording->lost_records, recording->covered_usec,
                                     recording->write_error};
}

json_object *recording_describe_totals(const struct recording *recording) {
    const struct recording_options *options = &recording->options;
    json_object *totals = json_object_new_object();
    json_set_uint(totals, "lost_samples", recording->lost_samples);
    json_set_uint(totals, "lost_records", recording->lost_records);
    json_object *events = json_set_array(totals, "events");
    for (size_t i = 0; i < options->event_count; i++) {
        json_object *entry = json_set_object(events, NULL);
        json_set_text(entry, "name", options->events[i].name);
        json_set_text(entry, "unit", options->events[i].unit);
        json_set_uint(entry, "samples", recording->event_samples[i]);
        json_set_uint(entry, "total", recording->event_periods[i]);
    }
    json_object *counters = json_set_array(totals, "counters");
    for (size_t i = 0; i < options->counter_count; i++) {
        const struct counter *counter = &options->counters[i].counter;
        if (counter->flags & (COUNTER_UNSUPPORTED | COUNTER_GAUGE))
            continue;
        json_object *entry = json_set_object(counters, NULL);
        json_set_text(entry, "name", counter->name);
        json_set_text(entry, "unit", counter->unit);
        json_set_double(entry, "value", (double)recording->counted[i] * counter->scale);
    }
    return totals;
}

struct running_total recording_sampled(struct recording *recording, size_t event) {
    pthread_mutex_lock(&recording->lock);
    struct running_total total = {recording->born_ns, recording->ticked_ns,
                                  (double)recording->ticked_periods[event]};
    pthread_mutex_unlock(&recording->lock);
    return total;
}

struct running_total recording_counted(struct recording *recording, size_t counter) {
    pthread_mutex_lock(&recording->lock);
    struct running_total total = {recording->born_ns, recording->counted_ns,
                                  (double)recording->counted[counter]};
    pthread_mutex_unlock(&recording->lock);
    return total;
}

static void note_untold(struct recording *recording, struct untold_loss loss) {
    if (!loss.count || !pubsub_wants(recording->options.pubsub, NOTIFY_LOSS))
        return;
    vec_foreach(known, &recording->untold) {
        if (known->kind == loss.kind && streq(known->cause, loss.cause)) {
            known->count += loss.count;
            return;
        }
    }
    vec_push(&recording->untold, loss);
}

static void tell_losses(struct recording *recording) {
    vec_foreach(loss, &recording->untold)
        pubsub_publish(recording->options.pubsub, &(struct notification){
                                                      .kind = NOTIFY_LOSS,
                                                      .time_usec = realtime_usec(),
                                                      .subject = recording->options.subject,
                                                      .loss = {loss->kind, loss->count},
                                                      .text = loss->cause,
                                                  });
    recording->untold.len = 0;
}

static void drop_unstored(struct recording *recording, uint64_t samples) {
    recording->lost_samples += samples;
    recording->unstored_samples += samples;
    note_untold(recording, (struct untold_loss){LOSS_SAMPLES, recording->gap_cause, samples});
}

static int64_t wall_usec(const struct recording *recording, int64_t time_ns) {
    return (time_ns + recording->offset_ns) / NS_PER_USEC;
}

/* A record can reach its ring just after the reader has passed its time. */
static int64_t within_slice(const struct recording *recording, int64_t time_ns) {
    int64_t usec = wall_usec(recording, time_ns), start_usec = recording->name.start_usec;
    return CLAMP(usec, start_usec - recording->name.late_usec, start_usec + STORE_SLICE_USEC - 1);
}

static void abandon_slice(struct recording *recording, int code) {
    char scratch[128], path[SLICE_PATH_BYTES];
    snprintf(recording->gap_cause, sizeof(recording->gap_cause), "perfd could not write: %s",
             strerror_r(-code, scratch, sizeof(scratch)));
    if (atomic_exchange(&recording->write_error, -code) != -code)
        log_warning("%s", recording->gap_cause);

    struct slice_load load = slice_writer_load(recording->writer);
    recording->samples -= load.unwritten_samples;
    drop_unstored(recording, load.unwritten_samples);
    slice_path(recording->name, NULL, path);
    if (load.written_bytes == 0)
        file_remove_tree(recording->options.dir_fd, path);
    slice_writer_free(TAKE_PTR(recording->writer));
    recording->retry_ns = recording->present_ns + RETRY_NS;
}

static void store_vacancy(struct recording *recording, int64_t until_ns) {
    int64_t since_usec = wall_usec(recording, MAX(recording->vacant_ns, recording->start_ns));
    if (!recording->vacant_ns || since_usec >= wall_usec(recording, until_ns))
        return;
    slice_writer_vacant(recording->writer, since_usec, wall_usec(recording, until_ns));
    recording->vacant_ns = until_ns;
}

static void write_slice(struct recording *recording, int64_t time_ns, enum slice_flush how) {
    int64_t covered_usec = wall_usec(recording, MIN(time_ns, recording->start_ns + SLICE_NS));
    if (recording->options.has_wall_time && how != SLICE_CLOSE) /* it comes an interval at a time */
        covered_usec = MIN(covered_usec, wall_usec(recording, recording->interval_ns));
    store_vacancy(recording, MIN(time_ns, recording->start_ns + SLICE_NS));
    int r = slice_writer_flush(recording->writer, covered_usec, how);
    if (r < 0) {
        abandon_slice(recording, r);
        return;
    }
    recording->flushed_ns = time_ns;
    recording->covered_usec = covered_usec;
    if (how != SLICE_WRITE)
        recording->synced_ns = time_ns;
    if (how == SLICE_CLOSE)
        slice_writer_free(TAKE_PTR(recording->writer));
}

static void begin_slice(struct recording *recording, int64_t start_ns, int64_t waiting_ns) {
    int64_t offset_ns = clock_offset_ns(CLOCK_REALTIME);
    if (llabs(offset_ns - recording->offset_ns) > CLOCK_STEP_NS) {
        if (recording->offset_ns && !recording->gap_cause[0])
            snprintf(recording->gap_cause, sizeof(recording->gap_cause),
                     "the clock was set, or the machine was suspended");
        recording->offset_ns = offset_ns;
    }
    recording->interval_ns = recording->interval_ns ?: start_ns;
    if (recording->options.counter_count || recording->options.has_wall_time)
        waiting_ns = MIN(waiting_ns, recording->interval_ns);
    table_clear(&recording->placed_cpus);
    recording->clock_stepped = false;
    recording->start_ns = recording->synced_ns = start_ns;
    recording->name.sequence++;
    recording->name.start_usec = wall_usec(recording, start_ns);
    recording->name.late_usec =
        recording->name.start_usec - wall_usec(recording, MIN(waiting_ns, start_ns));
    recording->module_ids.len = 0;

    struct slice_start start = {recording->name, recording->offset_ns, recording->boot_id,
                                recording->gap_cause};
    recording->writer = slice_writer_new(recording->options.dir_fd, &start);
    for (size_t i = 0; i < recording->options.event_count; i++)
        slice_writer_event(recording->writer, recording->options.events[i].name,
                           recording->options.events[i].unit);
    for (size_t i = 0; i < recording->options.counter_count; i++)
        slice_writer_counter(recording->writer, &recording->options.counters[i].counter);
    if (recording->options.has_wall_time)
        slice_writer_begin_wall(recording->writer);
    if (recording->unstored_samples)
        slice_writer_loss(recording->writer, recording->name.start_usec, LOSS_SAMPLES,
                          recording->unstored_samples, recording->gap_cause);

    write_slice(recording, start_ns, SLICE_WRITE);
    if (recording->writer) {
        if (atomic_exchange(&recording->write_error, 0))
            log_info("writing again");
        tell_losses(recording); /* some have the gap's cause as theirs */
        recording->gap_cause[0] = '\0';
        recording->unstored_samples = 0;
    }
}

void recording_advance(struct recording *recording, int64_t time_ns, int64_t waiting_ns) {
    int64_t before_ns = recording->present_ns, end_ns = recording->start_ns + SLICE_NS;
    if (time_ns <= before_ns)
        return;
    recording->present_ns = time_ns;
    if (!recording->writer) {
        if (time_ns >= recording->retry_ns)
            begin_slice(recording, time_ns, waiting_ns);
        return;
    }
    if (time_ns < end_ns && !recording->clock_stepped &&
        slice_writer_load(recording->writer).definitions < SLICE_MAX_DEFINITIONS)
        return;

    bool silent = time_ns - before_ns >= SILENCE_NS;
    end_ns = silent ? before_ns : MIN(end_ns, time_ns);
    write_slice(recording, end_ns, SLICE_CLOSE);
    if (silent)
        snprintf(recording->gap_cause, sizeof(recording->gap_cause), "perfd was not running");
    if (time_ns >= recording->retry_ns)
        begin_slice(recording, silent ? time_ns : end_ns, waiting_ns);
}

int recording_open_images(const struct recording *recording) {
    return file_make_dir(recording->options.dir_fd, IMAGES_DIR);
}

/* A failure here is the disk's, and the query that misses the file will say so. */
static void keep_names(struct recording *recording, const struct modules *modules,
                       const struct live_module *module) {
    int64_t start_usec = recording->name.start_usec;
    if (module->map)
        perf_map_extend_lease(module->map, start_usec);
    if (!module->image_request)
        return;
    const char *key = image_request_key(module->image_request);
    AUTO_CLOSE int images_fd = recording_open_images(recording);
    if (images_fd >= 0 && lease_renew(images_fd, key, start_usec) == -ENOENT) {
        image_cache_link(modules->cache, module->image_request, images_fd);
        lease_renew(images_fd, key, start_usec);
    }
}

static uint32_t slice_module(struct recording *recording, const struct modules *modules,
                             uint32_t id) {
    if (id == UNWIND_NO_MODULE)
        return id;
    if (id >= recording->module_ids.len)
        vec_resize(&recording->module_ids, modules->all.len);
    struct module_id *known = &recording->module_ids.items[id];
    const struct live_module *live = &modules->all.items[id];
    if (likely(known->serial == live->serial))
        return known->id;

    bool settled =
        !live->image_request || image_request_state(live->image_request) != IMAGE_PENDING;
    struct module module = modules_describe(modules, id);
    size_t before = slice_writer_load(recording->writer).definitions;
    known->id = slice_writer_module(recording->writer, &module);
    known->serial = settled ? live->serial : 0;
    if (module.key[0] && slice_writer_load(recording->writer).definitions > before)
        keep_names(recording, modules, live);
    return known->id;
}

static uint32_t slice_stack(struct recording *recording, const struct modules *modules,
                            const struct traced_stack *stack) {
    static const struct module hidden = {MODULE_KERNEL, KERNEL_PATH, "",
                                         "only administrators see into the kernel"};
    size_t first = recording->options.hides_kernel ? stack->kernel_count : 0;
    recording->frames.len = 0;
    if (first)
        vec_push(&recording->frames, {0, slice_writer_module(recording->writer, &hidden)});
    for (size_t i = first; i < stack->frame_count; i++)
        vec_push(&recording->frames, {stack->frames[i].offset,
                                      slice_module(recording, modules, stack->frames[i].module)});
    return slice_writer_stack(recording->writer, recording->frames.items, recording->frames.len,
                              stack->truncated);
}

static uint32_t event_of_stream(const struct recording *recording, uint32_t stream) {
    uint32_t event = 0;
    while (event + 1 < recording->options.event_count &&
           recording->options.events[event].stream != stream)
        event++;
    return event;
}

void recording_expect_sample(struct recording *recording, uint32_t stream, uint64_t period) {
    recording->expected_periods[event_of_stream(recording, stream)] += period;
}

void recording_set_vacant(struct recording *recording, int64_t time_ns, bool vacant) {
    int64_t before_ns = TAKE(recording->judged_ns, time_ns) ?: recording->born_ns;
    if (!vacant && recording->writer)
        store_vacancy(recording, before_ns);
    recording->vacant_ns = vacant ? recording->vacant_ns ?: before_ns : 0;
}

void recording_tick(struct recording *recording, int64_t time_ns) {
    pthread_mutex_lock(&recording->lock);
    recording->ticked_ns = time_ns;
    memcpy(recording->ticked_periods, recording->expected_periods,
           sizeof(recording->ticked_periods));
    pthread_mutex_unlock(&recording->lock);
    tell_losses(recording);
}

void recording_add_sample(struct recording *recording, const struct modules *modules,
                          const struct traced_sample *sample) {
    if (!recording->writer) {
        drop_unstored(recording, 1);
        return;
    }
    struct task task = {sample->pid, sample->tid, wall_usec(recording, sample->named_ns),
                        sample->comm, sample->cgroup};
    struct stored_sample stored = {
        .time_usec = within_slice(recording, sample->time_ns),
        .period = sample->period,
        .task = slice_writer_task(recording->writer, &task),
        .stack = slice_stack(recording, modules, &sample->stack),
        .event = event_of_stream(recording, sample->stream),
    };
    slice_writer_sample(recording->writer, sample->cpu, &stored);
    recording->event_samples[stored.event]++;
    recording->event_periods[stored.event] += stored.period;
    atomic_fetch_add_explicit(&recording->samples, 1, memory_order_relaxed); /* only a statistic */
}

static uint32_t slice_no_stack(struct recording *recording) {
    struct unwind_frame frame = {0, slice_writer_module(recording->writer, &NO_STACK_MODULE)};
    return slice_writer_stack(recording->writer, &frame, 1, true);
}

void recording_add_span(struct recording *recording, const struct modules *modules,
                        const struct span_message *span) {
    if (!recording->writer)
        return;
    char spare[COMM_BYTES];
    struct task task = {span->pid, span->tid, wall_usec(recording, span->thread.since_ns),
                        task_history_comm(&span->thread, span->tid, spare), span->cgroup};
    const struct traced_stack *stack = span->stack ? &span->stack->traced : NULL;
    struct stored_span stored = {
        .since_usec = wall_usec(recording, span->since_ns),
        .until_usec = wall_usec(recording, span->until_ns),
        .total_ns = (uint64_t)span->total_ns,
        .task = slice_writer_task(recording->writer, &task),
        .stack = stack && stack->frames ? slice_stack(recording, modules, stack)
                                        : slice_no_stack(recording),
        .state = span->state,
        .borrowed = span->borrowed,
    };
    bool is_whole = span->total_ns == span->until_ns - span->since_ns;
    if (stack && stack->frames && (!is_whole || span->borrowed || span->state == WALL_RUNNING))
        stored.sampled_usec = wall_usec(recording, span->stack->time_ns);
    if (is_whole) /* so that sleepers compress well */
        stored.total_ns = (uint64_t)(stored.until_usec - stored.since_usec) * NS_PER_USEC;
    if (stored.until_usec > stored.since_usec)
        slice_writer_span(recording->writer, span->cpu, &stored);
}

void recording_add_counts(struct recording *recording, const struct counts_message *counts,
                          const uint64_t *words) {
    for (uint32_t i = 0; i < recording->options.counter_count; i++) {
        const struct recording_counter *counter = &recording->options.counters[i];
        if (counter->stream == counts->stream)
            vec_push(&recording->counts, {*counts,
                                          {.counter = i,
                                           .value = words[2 + counter->index],
                                           .enabled_ns = words[0],
                                           .running_ns = words[1]}});
    }
}

static void store_count(struct recording *recording, struct held_count *held) {
    const struct counts_message *owner = &held->owner;
    char spare[COMM_BYTES];
    struct task task = {owner->pid, owner->tid, wall_usec(recording, owner->thread.since_ns),
                        task_history_comm(&owner->thread, owner->tid, spare), ""};
    held->count.task = owner->owner == OWNER_NOBODY ? COUNT_NOBODY
                       : owner->owner == OWNER_MACHINE
                           ? COUNT_MACHINE
                           : slice_writer_task(recording->writer, &task);
    slice_writer_count(recording->writer, owner->cpu, &held->count);

    bool added;
    struct cpu_place place = {owner->cpu};
    table_put(&recording->placed_cpus, &place.cpu, &added);
    if (added) {
        cpu_place_read("", place.cpu, &place.core, &place.socket);
        slice_writer_places(recording->writer, &place, 1);
    }
}

static void add_to_totals(struct recording *recording, const struct held_count *held) {
    const struct stored_count *count = &held->count;
    bool took_turns = count->running_ns && count->running_ns < count->enabled_ns;
    if (held->owner.owner != OWNER_NOBODY)
        recording->counted[count->counter] +=
            took_turns
                ? (uint64_t)((__uint128_t)count->value * count->enabled_ns / count->running_ns)
                : count->value;
}

void recording_end_interval(struct recording *recording, int64_t time_ns) {
    int64_t since_ns = TAKE(recording->interval_ns, time_ns);
    pthread_mutex_lock(&recording->lock);
    vec_foreach(held, &recording->counts)
        add_to_totals(recording, held);
    recording->counted_ns = time_ns;
    pthread_mutex_unlock(&recording->lock);
    if (recording->writer && recording->options.counter_count) {
        vec_foreach(held, &recording->counts)
            store_count(recording, held);
        slice_writer_end_interval(recording->writer, wall_usec(recording, since_ns),
                                  wall_usec(recording, time_ns));
    }
    vec_free(&recording->counts);
    if (recording->options.has_wall_time)
        recording_flush(recording, time_ns, true);
}

void recording_add_exit(struct recording *recording, int64_t time_ns, int32_t pid, int32_t tid) {
    if (recording->writer)
        slice_writer_exit(recording->writer, within_slice(recording, time_ns), pid, tid);
}

void recording_add_loss(struct recording *recording, int64_t time_ns, enum loss_kind kind,
                        uint64_t count, const char *cause) {
    recording->lost_samples += kind == LOSS_SAMPLES ? count : 0;
    recording->lost_records += kind == LOSS_RECORDS ? count : 0;
    if (kind == LOSS_SAMPLES || kind == LOSS_RECORDS || kind == LOSS_STACKS)
        note_untold(recording, (struct untold_loss){kind, cause, count});
    /* Just before its time, so that a window which ends at that moment has it. */
    if (recording->writer)
        slice_writer_loss(recording->writer, within_slice(recording, time_ns - NS_PER_USEC), kind,
                          count, cause);
}

void recording_flush(struct recording *recording, int64_t time_ns, bool now) {
    if (!recording->writer)
        return;
    recording->clock_stepped =
        llabs(clock_offset_ns(CLOCK_REALTIME) - recording->offset_ns) > CLOCK_STEP_NS;
    int64_t due_ns = slice_writer_load(recording->writer).unwritten ? FLUSH_NS : IDLE_FLUSH_NS;
    if (now || time_ns - recording->flushed_ns >= due_ns)
        write_slice(recording, MAX(time_ns, recording->flushed_ns),
                    time_ns - recording->synced_ns >= SYNC_NS ? SLICE_SYNC : SLICE_WRITE);
}

void recording_finish(struct recording *recording, int64_t time_ns) {
    /* The last chance to store the gap, and what was lost in it. */
    if (!recording->writer)
        begin_slice(recording, time_ns - NS_PER_USEC, INT64_MAX);
    if (recording->writer)
        write_slice(recording, time_ns, SLICE_CLOSE);
    tell_losses(recording);
}

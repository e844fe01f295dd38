/* A slice vouches for time in two steps. It is *covered* up to the last tick that was flushed, and
 * *complete* up to the oldest sample that still waited then. So whenever perfd is killed or a write
 * is lost, every instant either has all its samples on disk or reads as a gap. */
#include <stdio.h>

#include "base/log.h"
#include "record/recording_internal.h"

/* With the reader's tick, this keeps what a crash can take to under a second. */
#define FLUSH_NS (650 * NS_PER_MSEC)
#define IDLE_FLUSH_NS (5 * NS_PER_SEC)
#define RETRY_NS (2 * NS_PER_SEC)
#define SLICE_NS (STORE_SLICE_USEC * NS_PER_USEC)

/* Slewing moves both clocks alike, so more than this between them is a step or a suspend. */
#define CLOCK_STEP_NS (10 * NS_PER_MSEC)

#define SLICE_MAX_DEFINITIONS 250000

#define STOPPED_CAUSE "perfd was not running"

struct recording *recording_new(const struct recording_options *options) {
    struct recording *recording = xnew(struct recording, 1);
    recording->options = *options;
    recording->code = (struct sampled_code){options->max_size_bytes, options->subject.owner};
    pthread_mutex_init(&recording->lock, NULL);
    recording->counted = xcalloc(options->counter_count, sizeof(*recording->counted));
    recording->output_lost_samples = slice_output_status(options->output).lost_samples;
    snprintf(recording->boot_id, sizeof(recording->boot_id), "%s", options->boot_id);
    snprintf(recording->gap_cause, sizeof(recording->gap_cause), "%s", options->gap_cause);
    return recording;
}

static void forget_slice(struct recording *recording) {
    slice_writer_free(TAKE_PTR(recording->writer));
    slice_modules_free(&recording->modules);
    vec_free(&recording->spans);
    holdings_forget_slice(&recording->holdings);
    table_free(&recording->placed_cpus);
}

void recording_free(struct recording *recording) {
    if (!recording)
        return;
    forget_slice(recording);
    recording_free_context(recording);
    sampled_code_free(&recording->code);
    holdings_free(&recording->holdings);
    slice_part_free(&recording->part);
    vec_free(&recording->counts);
    strings_free(&recording->counted_cgroups);
    vec_free(&recording->recent_tasks);
    vec_free(&recording->gaps);
    vec_free(&recording->unpublished);
    free((void *)recording->counted);
    free(recording);
}

static int64_t wall_offset_ns(const struct recording *recording) {
    struct wall_clock *clock = recording->options.clock;
    return clock ? clock->offset_ns(clock) : clock_offset_ns(CLOCK_REALTIME);
}

static bool has_clock_stepped(const struct recording *recording) {
    return llabs(wall_offset_ns(recording) - recording->offset_ns) > CLOCK_STEP_NS;
}

static void set_gap_cause(struct recording *recording, const char *cause) {
    if (!recording->gap_cause[0])
        snprintf(recording->gap_cause, sizeof(recording->gap_cause), "%.*s",
                 (int)sizeof(recording->gap_cause) - 1, cause);
}

static void blame_disk(struct recording *recording, int error) {
    struct error err;
    error_errno(&err, error, "perfd could not write");
    set_gap_cause(recording, error ? err.message : "the disk did not answer");
    int64_t covered_usec = slice_output_status(recording->options.output).covered_usec + 1;
    if (TAKE(recording->warned_usec, covered_usec) != covered_usec)
        log_session(LOG_WARNING, recording->options.subject.session,
                    "samples are being dropped: %s", recording->gap_cause);
}

void recording_drop_samples(struct recording *recording, uint64_t samples) {
    recording->lost_samples += samples;
    recording->unstored_samples += samples;
    recording_note_loss(recording,
                        (struct unpublished_loss){LOSS_SAMPLES, recording->gap_cause, samples});
}

static void store_vacancy(struct recording *recording, int64_t until_ns) {
    int64_t since_usec = recording_usec(recording, MAX(recording->vacant_ns, recording->start_ns));
    if (!recording->vacant_ns || since_usec >= recording_usec(recording, until_ns))
        return;
    slice_writer_vacant(recording->writer, since_usec, recording_usec(recording, until_ns));
    recording->vacant_ns = until_ns;
}

void recording_set_vacant(struct recording *recording, int64_t time_ns, bool vacant) {
    int64_t before_ns = TAKE(recording->judged_ns, time_ns) ?: recording->born_ns;
    if (!vacant && recording->writer)
        store_vacancy(recording, before_ns);
    recording->vacant_ns = vacant ? recording->vacant_ns ?: before_ns : 0;
}

static void flush(struct recording *recording, int64_t covered_ns, int64_t complete_ns,
                  bool closes) {
    struct slice_part *part = &recording->part;
    store_vacancy(recording, covered_ns);
    recording_store_spans(recording);
    recording_store_readings(recording, covered_ns);
    holdings_store(recording, closes);
    slice_modules_flush(&recording->modules);
    sampled_code_flush(&recording->code, recording->options.output, part);
    part->name = recording->name;
    part->samples = slice_writer_load(recording->writer).unwritten_samples;
    part->covered_usec = recording_usec(recording, covered_ns);
    int64_t complete_usec = recording_usec(recording, MIN(complete_ns, covered_ns));
    if (closes)
        slice_writer_finish(recording->writer, part->covered_usec, complete_usec, &part->bytes,
                            &part->header);
    else
        slice_writer_encode(recording->writer, part->covered_usec, complete_usec, &part->bytes);
    slice_output_append(recording->options.output, part);
    recording->flushed_ns = covered_ns;
    recording->was_incomplete = complete_ns < covered_ns;
    if (closes)
        forget_slice(recording);
}

/* The earliest instant of which something may yet be added. Gaps come just before a tick, and
 * counts and spans at the end of their interval. */
static int64_t earliest_open_ns(const struct recording *recording, int64_t waiting_ns) {
    bool has_intervals = recording->options.counter_count || recording->options.has_wall_time;
    waiting_ns = MIN(waiting_ns, recording->ticked_ns ?: recording->born_ns);
    return has_intervals ? MIN(waiting_ns, recording->interval_ns) : waiting_ns;
}

static void begin_slice(struct recording *recording, int64_t start_ns, int64_t waiting_ns) {
    const struct recording_options *options = &recording->options;
    if (has_clock_stepped(recording)) {
        if (recording->offset_ns) {
            set_gap_cause(recording, CLOCK_CAUSE);
            recording->stepped_ns = start_ns;
        }
        recording->offset_ns = wall_offset_ns(recording);
    }
    int64_t earliest_ns = MIN(earliest_open_ns(recording, waiting_ns), start_ns);
    vec_foreach(held, &recording->context.kills)
        earliest_ns = MIN(earliest_ns, held->time_ns);
    earliest_ns = MIN(earliest_ns, holdings_earliest_ns(&recording->holdings));
    bool continues = !recording->gap_cause[0] && recording->name.sequence;
    recording->clock_stepped = false;
    recording->start_ns = start_ns;
    recording->name = (struct slice_name){
        .sequence = slice_output_next_sequence(options->output),
        .start_usec = recording_usec(recording, start_ns),
        .late_usec = recording_usec(recording, start_ns) - recording_usec(recording, earliest_ns),
    };
    recording->writer = slice_writer_new(
        &(struct slice_start){recording->name, recording->offset_ns, recording->boot_id,
                              recording->gap_cause, continues});
    recording->modules =
        (struct slice_modules){recording->writer, &recording->part, recording->name.sequence,
                               options->max_size_bytes / 2, options->hides_kernel};
    sampled_code_begin_slice(&recording->code, recording->name.sequence);
    for (size_t i = 0; i < options->event_count; i++)
        slice_writer_event(recording->writer, options->events[i].name, options->events[i].unit);
    for (size_t i = 0; i < options->counter_count; i++)
        slice_writer_counter(recording->writer, &options->counters[i].counter);
    if (options->has_wall_time)
        slice_writer_begin_wall(recording->writer, options->has_wakers);
    slice_writer_begin_holdings(recording->writer, recording->options.held_events);
    recording->inherited_losses = TAKE(recording->unstored_samples, 0);
    if (recording->inherited_losses)
        slice_writer_loss(recording->writer, recording->name.start_usec, LOSS_SAMPLES,
                          recording->inherited_losses, recording->gap_cause);
    flush(recording, start_ns, earliest_ns, false);
    recording_publish_losses(recording); /* some have the gap's cause as theirs */
    recording->gap_cause[0] = '\0';
}

/* Closes a slice that the next will not continue, so what is still open in it stays a gap. */
static void break_off(struct recording *recording, int64_t end_ns, int64_t waiting_ns,
                      const char *cause) {
    int64_t open_ns = earliest_open_ns(recording, waiting_ns);
    if (open_ns < end_ns)
        slice_writer_gap(recording->writer, recording_usec(recording, open_ns),
                         recording_usec(recording, end_ns), true, cause);
    flush(recording, end_ns, end_ns, true);
    set_gap_cause(recording, cause);
}

static bool may_resume(struct recording *recording, int64_t time_ns) {
    if (time_ns < recording->retry_ns)
        return false;
    recording->retry_ns = time_ns + RETRY_NS / 8;
    return !recording->name.sequence || !slice_output_status(recording->options.output).is_full;
}

void recording_advance(struct recording *recording, int64_t time_ns, int64_t waiting_ns) {
    int64_t before_ns = recording->present_ns, end_ns = recording->start_ns + SLICE_NS;
    if (time_ns <= before_ns)
        return;
    recording->present_ns = time_ns;
    if (unlikely(!before_ns)) {
        pthread_mutex_lock(&recording->lock);
        recording->born_ns = recording->interval_ns = time_ns;
        pthread_mutex_unlock(&recording->lock);
    }
    if (!recording->writer) {
        if (may_resume(recording, time_ns))
            begin_slice(recording, time_ns, waiting_ns);
        return;
    }
    if (time_ns < end_ns && !recording->clock_stepped &&
        slice_writer_load(recording->writer).definitions < SLICE_MAX_DEFINITIONS)
        return;

    /* Ticks come several times a second, so only a daemon that was not running misses a slice. */
    bool was_stopped = time_ns - before_ns >= SLICE_NS;
    end_ns = MIN(end_ns, time_ns);
    if (was_stopped || has_clock_stepped(recording)) {
        /* It ends at the last tick, or just after what has come since. */
        end_ns = MIN(end_ns, before_ns + (before_ns > recording->ticked_ns ? NS_PER_USEC : 0));
        break_off(recording, end_ns, waiting_ns, was_stopped ? STOPPED_CAUSE : CLOCK_CAUSE);
    } else {
        flush(recording, end_ns, earliest_open_ns(recording, waiting_ns), true);
    }
    begin_slice(recording, was_stopped ? time_ns : end_ns, waiting_ns);
}

/* Gives up a slice that can no longer be written to. */
static void take_output_losses(struct recording *recording,
                               const struct slice_output_status *status) {
    uint64_t lost =
        status->lost_samples - TAKE(recording->output_lost_samples, status->lost_samples);
    if (recording->writer && status->ended_sequence == recording->name.sequence) {
        lost += slice_writer_load(recording->writer).unwritten_samples;
        if (status->covered_usec < recording->name.start_usec)
            recording->unstored_samples += recording->inherited_losses;
        forget_slice(recording);
        blame_disk(recording, status->ended_error);
        recording->retry_ns = recording->present_ns + RETRY_NS;
    }
    recording->samples -= lost;
    if (lost && recording->writer)
        recording_add_loss(recording, recording->present_ns, LOSS_SAMPLES, lost,
                           "perfd could not write");
    else
        recording_drop_samples(recording, lost);
}

void recording_tick(struct recording *recording, int64_t time_ns, int64_t waiting_ns, bool now) {
    pthread_mutex_lock(&recording->lock);
    time_ns = recording->ticked_ns = MAX(recording->ticked_ns, time_ns);
    memcpy(recording->ticked_values, recording->expected_values, sizeof(recording->ticked_values));
    pthread_mutex_unlock(&recording->lock);
    struct slice_output_status status = slice_output_status(recording->options.output);
    take_output_losses(recording, &status);
    recording_store_gaps(recording);
    recording_store_kills(recording, time_ns);
    recording_publish_losses(recording);
    if (!recording->writer)
        return;

    recording_store_spans(recording);
    sampled_code_read(&recording->code);
    recording->clock_stepped = has_clock_stepped(recording);
    /* Wall time comes an interval at a time. */
    if (recording->options.has_wall_time)
        time_ns = MIN(time_ns, recording->interval_ns);
    time_ns = MAX(time_ns, recording->flushed_ns);
    bool has_changed = slice_writer_load(recording->writer).unwritten ||
                       recording->was_incomplete || recording->part.files.len ||
                       recording->code.read.len;
    if (now || status.is_full ||
        time_ns - recording->flushed_ns >= (has_changed ? FLUSH_NS : IDLE_FLUSH_NS))
        flush(recording, time_ns, MIN(waiting_ns, recording->ticked_ns), status.is_full);
    if (status.is_full)
        blame_disk(recording, status.error);
}

bool recording_awaits_code(struct recording *recording, int64_t time_ns) {
    return sampled_code_awaits(&recording->code, time_ns);
}

void recording_finish(struct recording *recording, int64_t time_ns) {
    struct slice_output_status status = slice_output_status(recording->options.output);
    take_output_losses(recording, &status);
    /* The last chance to store the gap, and what was lost in it. */
    if (!recording->writer)
        begin_slice(recording, MAX(time_ns - NS_PER_USEC, recording->start_ns), INT64_MAX);
    recording_store_gaps(recording);
    recording_store_kills(recording, INT64_MAX);
    flush(recording, MIN(time_ns, recording->start_ns + SLICE_NS), INT64_MAX, true);
    recording_publish_losses(recording);
}

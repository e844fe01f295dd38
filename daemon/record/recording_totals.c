#include "record/recording_internal.h"

struct recording_totals recording_totals(const struct recording *recording) {
    struct slice_output_status status = slice_output_status(recording->options.output);
    return (struct recording_totals){recording->samples, recording->lost_samples,
                                     recording->lost_records, status.covered_usec, status.error};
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
        json_set_uint(entry, "total", recording->event_values[i]);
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
                                  (double)recording->ticked_values[event]};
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

void recording_note_loss(struct recording *recording, struct unpublished_loss loss) {
    if (!loss.count || !pubsub_wants(recording->options.pubsub, NOTIFY_LOSS))
        return;
    vec_foreach(known, &recording->unpublished) {
        if (known->kind == loss.kind && streq(known->cause, loss.cause)) {
            known->count += loss.count;
            return;
        }
    }
    vec_push(&recording->unpublished, loss);
}

void recording_publish_losses(struct recording *recording) {
    vec_foreach(loss, &recording->unpublished)
        pubsub_publish(recording->options.pubsub, &(struct notification){
                                                      .kind = NOTIFY_LOSS,
                                                      .time_usec = realtime_usec(),
                                                      .subject = recording->options.subject,
                                                      .loss = {loss->kind, loss->count},
                                                      .text = loss->cause,
                                                  });
    recording->unpublished.len = 0;
}

#include "base/clock.h"
#include "protocol/replies/replies.h"
#include "store/marks.h"

#define MAX_UNNAMED_FILES 10
#define MAX_MISSING_CAUSES 10

/* For each kind of loss: its total's field, and its word in the list of causes, if it has them. */
static const struct {
    const char *field, *what;
} loss_names[LOSS_KINDS] = {
    [LOSS_SAMPLES] = {"lost_samples", "samples"},
    [LOSS_RECORDS] = {"lost_records", "records"},
    [LOSS_STACKS] = {NULL, "stacks"},
    [LOSS_THROTTLED] = {"throttled", NULL},
    [LOSS_INVALID_CHAINS] = {"invalid_chains", NULL},
    [LOSS_UNKNOWN_RECORDS] = {"unknown_records", NULL},
};

const char *reply_loss_name(enum loss_kind kind) {
    return loss_names[kind].what;
}

static int compare_losses(const void *a, const void *b, void *text) {
    const struct loss_total *left = a, *right = b;
    return COMPARE(left->key.kind, right->key.kind)
               ?: strcmp(strings_text(text, left->key.cause), strings_text(text, right->key.cause));
}

static void add_losses(json_object *list, const struct metadata *metadata) {
    AUTO(vec_free) VEC(struct loss_total) losses = {};
    vec_foreach(loss, &metadata->losses) {
        if (loss_names[loss->key.kind].what)
            vec_push(&losses, *loss);
    }
    vec_sort(&losses, compare_losses, (void *)&metadata->text);
    vec_foreach(loss, &losses) {
        json_object *entry = json_set_object(list, NULL);
        json_set_text(entry, "what", loss_names[loss->key.kind].what);
        json_set_text(entry, "cause", strings_text(&metadata->text, loss->key.cause));
        json_set_uint(entry, "count", loss->count);
    }
}

static int compare_files(const void *a, const void *b, void *profile) {
    const struct unnamed_file *left = a, *right = b;
    return COMPARE(right->total, left->total) ?: COMPARE(right->samples, left->samples)
               ?: strcmp(profile_text(profile, left->key), profile_text(profile, right->key));
}

static void add_unnamed_files(json_object *list, const struct profile *profile) {
    AUTO(vec_free) VEC(struct unnamed_file) files = {};
    vec_foreach(file, &profile->unnamed_files) {
        if (file->samples)
            vec_push(&files, *file);
    }
    vec_sort(&files, compare_files, (void *)profile);
    files.len = MIN(files.len, MAX_UNNAMED_FILES);
    vec_foreach(file, &files) {
        json_object *entry = json_set_object(list, NULL);
        json_set_text(entry, "dso", profile_text(profile, file->key));
        json_set_uint(entry, "samples", file->samples);
        json_set_text(entry, "cause", profile_text(profile, file->cause));
        json_set_uint(entry, "total", file->total);
        if (file->build_id)
            json_set_text(entry, "build_id", profile_text(profile, file->build_id - 1));
    }
}

/* Its amount has the samples of all events, and the total of the main one. */
static int compare_missing(const void *a, const void *b, void *profile) {
    const struct missing_frames *left = a, *right = b;
    return COMPARE(right->amount.total, left->amount.total)
               ?: COMPARE(right->amount.samples, left->amount.samples)
               ?: profile_compare_locations(profile, left->key.location, right->key.location)
               ?: COMPARE(profile_location(profile, left->key.location)->flags,
                          profile_location(profile, right->key.location)->flags);
}

static void add_missing_frames(json_object *list, const struct profile *profile) {
    AUTO(table_free) missing_table sums = {};
    uint32_t event = profile_main_event(profile);
    vec_foreach(missing, &profile->missing_frames)
        amount_add(&table_put(&sums, &(struct missing_key){missing->key.location}, NULL)->amount,
                   (struct amount){missing->amount.samples,
                                   missing->key.event == event ? missing->amount.total : 0});
    vec_sort(&sums, compare_missing, (void *)profile);
    for (size_t i = 0; i < MIN(sums.len, MAX_MISSING_CAUSES); i++) {
        const struct code_location *note = profile_location(profile, sums.items[i].key.location);
        json_object *entry = json_set_object(list, NULL);
        json_set_text(entry, "language", language_name(note->language));
        json_set_text(entry, "what", note->flags & LOCATION_UNNAMED ? "name" : "frames");
        json_set_text(entry, "cause", profile_text(profile, note->sym));
        json_set_uint(entry, "samples", sums.items[i].amount.samples);
        json_set_uint(entry, "total", sums.items[i].amount.total);
    }
}

static json_object *set_span(json_object *object, int64_t since_usec, int64_t until_usec) {
    json_set_int(object, "since_usec", since_usec);
    json_set_int(object, "until_usec", until_usec);
    return object;
}

static void add_hosts(json_object *list, const struct metadata *metadata) {
    vec_foreach(host, &metadata->hosts) {
        json_object *entry = json_set_object(list, NULL);
        json_set_text(entry, "host", host->name);
        json_set_uint(entry, "inputs", host->inputs);
        json_set_uint(entry, "samples", host->samples);
        for (enum loss_kind kind = 0; kind < LOSS_KINDS; kind++)
            if (loss_names[kind].field)
                json_set_uint(entry, loss_names[kind].field, host->lost[kind]);
        json_set_uint(entry, "damaged_blocks", host->damaged_blocks);
        json_set_uint(entry, "truncated_stacks", host->truncated_stacks);
        json_set_uint(entry, "unnamed_samples", host->unnamed_samples);
        if (host->missing_frame_samples)
            json_set_uint(entry, "missing_frame_samples", host->missing_frame_samples);
    }
}

static void add_weights(json_object *quality, const struct metadata *metadata) {
    json_object *list = json_set_array(quality, "weights");
    uint64_t undecided_samples = 0;
    vec_foreach(event, &metadata->events) {
        struct amount undecided = event->left_out.undecided;
        if (!event->samples && !undecided.samples)
            continue;
        json_object *entry = json_set_object(list, NULL);
        json_set_text(entry, "event", event->name);
        json_set_text(entry, "unit", event->unit);
        json_set_uint(entry, "total", event->total);
        json_set_uint(entry, "truncated", event->truncated_total);
        json_set_uint(entry, "unnamed", event->unnamed_total);
        json_set_uint(entry, "undecided", undecided.total);
        undecided_samples += undecided.samples;
    }
    json_set_uint(quality, "undecided_samples", undecided_samples);
}

static void add_unmatched(json_object *object, const struct unmatched *unmatched) {
    json_set_text(object, "what", unmatched->what);
    json_set_text(object, "message", unmatched->message);
    if (!unmatched->parameter)
        return;
    json_set_text(object, "parameter", unmatched->parameter);
    json_object *list = json_set_array(object, "candidates");
    vec_foreach(candidate, &unmatched->candidates)
        json_set_text(list, NULL, *candidate);
}

static void add_balance(json_object *object, const struct memory_balance *balance) {
    json_set_uint(object, "processes", balance->processes);
    json_set_uint(object, "anonymous_bytes", balance->anonymous_bytes);
    json_set_uint(object, "file_bytes", balance->file_bytes);
    json_set_uint(object, "earlier_bytes", balance->earlier_bytes);
    json_set_uint(object, "unexplained_bytes", balance->unexplained_bytes);
}

static void add_quality(json_object *quality, const struct profile *profile) {
    const struct metadata *metadata = &profile->metadata;
    for (enum loss_kind kind = 0; kind < LOSS_KINDS; kind++)
        if (loss_names[kind].field)
            json_set_uint(quality, loss_names[kind].field, metadata_lost(metadata, kind));
    json_set_uint(quality, "damaged_blocks", metadata->damaged_blocks);
    json_set_uint(quality, "truncated_stacks", profile->truncated_stacks);
    json_set_uint(quality, "unnamed_samples", profile->unnamed_samples);
    json_object *gaps = json_set_array(quality, "gaps");
    vec_foreach(gap, &metadata->gaps) {
        json_object *entry =
            set_span(json_set_object(gaps, NULL), gap->since_usec, gap->until_usec);
        json_set_text(entry, "cause", gap->cause);
        if (gap->partial)
            json_set_bool(entry, "partial", true);
        if (gap->host)
            json_set_text(entry, "host", gap->host);
    }
    if (metadata->hosts.len)
        add_hosts(json_set_array(quality, "hosts"), metadata);
    json_set_uint(quality, "samples", profile->samples);
    if (profile->needs & NEED_WALL)
        json_set_uint(quality, "borrowed_ns", metadata->borrowed_ns);
    add_losses(json_set_array(quality, "losses"), metadata);
    add_unnamed_files(json_set_array(quality, "unnamed_files"), profile);
    if (profile->missing_frame_samples) {
        json_set_uint(quality, "missing_frame_samples", profile->missing_frame_samples);
        add_missing_frames(json_set_array(quality, "missing_frames"), profile);
    }
    json_object *warnings = json_set_array(quality, "warnings");
    vec_foreach(warning, &metadata->warnings)
        json_set_text(warnings, NULL, *warning);
    add_weights(quality, metadata);
    if (metadata->balance.processes)
        add_balance(json_set_object(quality, "balance"), &metadata->balance);
    if (profile->is_filtered)
        json_set_bool(quality, "filtered", true);
    if (metadata->unmatched.message)
        add_unmatched(json_set_object(quality, "unmatched"), &metadata->unmatched);
}

void reply_add_common(json_object *reply, const struct profile *profile) {
    const struct metadata *metadata = &profile->metadata;
    json_object *window =
        set_span(json_set_object(reply, "window"), metadata->since_usec, metadata->until_usec);
    if (metadata->no_wall_clock)
        json_set_bool(window, "wall_clock", false);
    if (metadata->resolution_usec)
        json_set_int(window, "resolution_ns", usec_to_ns(metadata->resolution_usec));
    json_set_int(reply, "recorded_ns", usec_to_ns(metadata->recorded_usec));
    json_object *events = json_set_array(reply, "events");
    vec_foreach(event, &metadata->events) {
        if (!event->selected)
            continue;
        json_object *entry = json_set_object(events, NULL);
        json_set_text(entry, "name", event->name);
        json_set_text(entry, "unit", event->unit);
        json_set_uint(entry, "samples", event->samples);
        json_set_uint(entry, "total", event->total);
    }
    add_quality(json_set_object(reply, "quality"), profile);
}

int reply_add_marks(json_object *reply, struct source *source, int64_t since_usec,
                    int64_t until_usec, struct error *err) {
    json_object *list = json_set_array(reply, "marks");
    if (!source->tree)
        return 0;
    AUTO(catalog_free) struct catalog marks = {};
    int64_t start_usec, end_usec;
    int r = source_span(source, &start_usec, &end_usec, err);
    if (r >= 0)
        r = marks_read(source->tree, MAX(since_usec, start_usec), until_usec, &marks, err);
    vec_foreach(mark, &marks.marks) {
        json_object *entry = json_set_object(list, NULL);
        json_set_text(entry, "name", mark->name);
        json_set_int(entry, "time_usec", mark->time_usec);
    }
    if (marks.damaged_blocks)
        json_set_bool(reply, "marks_damaged", true);
    return r;
}

json_object *reply_event(json_object *reply, const struct profile *profile, uint32_t event) {
    size_t index = 0;
    for (uint32_t i = 0; i < event; i++)
        index += profile->metadata.events.items[i].selected;
    return profile->metadata.events.items[event].selected
               ? json_at(json_get(reply, "events"), index)
               : NULL;
}

#include "query/engine/profile_merge.h"

/* The merged profile's ids for those of one part. */
struct translation {
    struct profile_merge *profile_merge;
    const struct profile *part;
    uint32_t *strings, *labels, *paths;
    uint16_t *events;
};

int profile_merge_init(struct profile_merge *profile_merge, unsigned needs, struct error *err) {
    struct profile *profile = profile_merge->profile = xnew(struct profile, 1);
    struct path root = {UINT32_MAX, UINT32_MAX};
    profile->needs = needs;
    table_put(&profile->paths, &root, NULL);
    return needs & NEED_EACH_SAMPLE ? spool_open(NULL, 1, &profile->spool, err) : 0;
}

void profile_merge_free(struct profile_merge *profile_merge) {
    profile_freep(&profile_merge->profile);
    strings_free(&profile_merge->host_names);
    vec_free(&profile_merge->windows);
    vec_free(&profile_merge->recorded);
    vec_foreach(warning, &profile_merge->warnings)
        vec_free(&warning->names);
    table_free(&profile_merge->warnings);
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than DEBUG_MAX_DEPTH
static uint32_t translate_source_line(const struct translation *ids, uint32_t number) {
    if (number == 0)
        return 0;
    struct source_line line = *profile_source_line(ids->part, number);
    line.sym = ids->strings[line.sym];
    line.file = ids->strings[line.file];
    line.inlined_at = translate_source_line(ids, line.inlined_at);
    return table_intern(&ids->profile_merge->profile->source_lines, &line) + 1;
}

static uint32_t translate_location(const struct translation *ids, struct code_location location) {
    struct profile *whole = ids->profile_merge->profile;
    if (location.place) {
        struct place place = profile_place(ids->part, &location);
        place.module = 0;
        place.build_id = ids->strings[place.build_id];
        place.source_line = translate_source_line(ids, place.source_line);
        location.place = table_intern(&whole->places, &place) + 1;
    }
    location.dso = ids->strings[location.dso];
    location.sym = ids->strings[location.sym];
    location.srcline = location.srcline ? ids->strings[location.srcline - 1] + 1 : 0;
    return table_intern(&whole->locations, &location);
}

static uint32_t *translate_paths(const struct translation *ids) {
    const struct profile *part = ids->part;
    AUTO_FREE uint32_t *locations = xnew(uint32_t, part->locations.len);
    for (uint32_t id = 0; id < part->locations.len; id++)
        locations[id] = translate_location(ids, *profile_location(part, id));
    return profile_add_paths(ids->profile_merge->profile, &part->paths.items->key, part->paths.len,
                             locations);
}

static void translate_labels(const struct translation *ids, uint32_t host_number) {
    struct profile *whole = ids->profile_merge->profile;
    bool by_host = whole->needs & NEED_HOST;
    uint32_t host = strings_intern(&whole->strings,
                                   by_host ? whole->metadata.hosts.items[host_number].name : "");
    for (uint32_t id = 0; id < ids->part->labels.len; id++) {
        struct label label = *profile_label(ids->part, id);
        uint32_t *const texts[] = LABEL_STRINGS(label);
        for (size_t i = 0; i < ARRAY_LEN(texts); i++)
            *texts[i] = ids->strings[*texts[i]];
        label.host = host;
        label.host_number = by_host ? host_number : 0;
        ids->labels[id] = table_intern(&whole->labels, &label);
    }
}

static struct cell_key translate_key(const struct translation *ids, struct cell_key key) {
    key.label = ids->labels[key.label];
    key.stack = ids->paths[key.stack];
    key.event = ids->events[key.event];
    return key;
}

/* Where labels mean nothing, they are not to keep the hosts' cells apart. */
static void add_cells(const struct translation *ids, const cell_table *cells, bool has_labels,
                      cell_table *sums) {
    struct cell_queue queue = {sums};
    vec_foreach(cell, cells) {
        struct cell_key key = translate_key(ids, cell->key);
        key.label = has_labels ? key.label : 0;
        cell_queue_add(&queue, key, cell->samples, cell->period);
    }
    cell_queue_flush(&queue);
}

static void add_unnamed_files(const struct translation *ids) {
    vec_foreach(file, &ids->part->unnamed_files) {
        struct unnamed_file *sum =
            table_put(&ids->profile_merge->profile->unnamed_files, &ids->strings[file->key], NULL);
        if (sum->samples == 0)
            sum->cause = ids->strings[file->cause];
        sum->samples += file->samples;
    }
}

static void add_missing_frames(const struct translation *ids) {
    struct profile *whole = ids->profile_merge->profile;
    whole->missing_frame_samples += ids->part->missing_frame_samples;
    vec_foreach(missing, &ids->part->missing_frames) {
        struct missing_key key = {
            translate_location(ids, *profile_location(ids->part, missing->key.location)),
            ids->events[missing->key.event]};
        amount_add(&table_put(&whole->missing_frames, &key, NULL)->amount, missing->amount);
    }
}

static int add_sample(void *context, const struct spooled *sample, struct error *err) {
    const struct translation *ids = context;
    spool_add(ids->profile_merge->profile->spool, 0,
              &(struct spooled){sample->time_usec, ids->profile_merge->spooled++, sample->period,
                                translate_key(ids, sample->key)});
    return 0;
}

int profile_merge_add(struct profile_merge *profile_merge, const struct profile *part,
                      const char *name, const char *session, struct error *err) {
    struct profile *whole = profile_merge->profile;
    if (whole->metadata.events.len + part->metadata.events.len > METADATA_MAX_EVENTS)
        return error_set(err, ERROR_LIMIT, "the inputs have over %d events", METADATA_MAX_EVENTS);
    AUTO_FREE uint32_t *strings = xnew(uint32_t, part->strings.all.len);
    AUTO_FREE uint32_t *labels = xnew(uint32_t, part->labels.len);
    AUTO_FREE uint16_t *events = xnew(uint16_t, part->metadata.events.len);
    struct translation ids = {profile_merge, part, strings, labels, .events = events};
    for (uint32_t id = 0; id < part->strings.all.len; id++)
        strings[id] = strings_intern(&whole->strings, profile_text(part, id));
    translate_labels(&ids, profile_merge_add_metadata(profile_merge, part, name, session, events));
    AUTO_FREE uint32_t *paths = ids.paths = translate_paths(&ids);

    add_cells(&ids, &part->cells, !part->task_cells.len && !part->spool, &whole->cells);
    add_cells(&ids, &part->task_cells, true, &whole->task_cells);
    add_unnamed_files(&ids);
    add_missing_frames(&ids);
    whole->samples += part->samples;
    whole->truncated_stacks += part->truncated_stacks;
    whole->unnamed_samples += part->unnamed_samples;
    misses_merge(&whole->misses, &part->misses);
    if (!part->spool)
        return 0;
    int r = profile_each_sample(part, add_sample, &ids, err);
    spool_flush(whole->spool);
    return r < 0 ? r : spool_check(whole->spool, err);
}

#include "query/engine/profile_merge.h"

/* The fleet's ids for those of one part. */
struct translation {
    struct fleet *fleet;
    const struct profile *part;
    uint32_t *strings, *labels, *paths;
    uint16_t *events;
};

int fleet_init(struct fleet *fleet, unsigned needs, struct error *err) {
    struct profile *profile = fleet->profile = xnew(struct profile, 1);
    struct path root = {UINT32_MAX, UINT32_MAX};
    profile->needs = needs;
    table_put(&profile->paths, &root, NULL);
    return needs & NEED_EACH_SAMPLE ? spool_open(NULL, 1, &profile->spool, err) : 0;
}

void fleet_free(struct fleet *fleet) {
    profile_freep(&fleet->profile);
    strings_free(&fleet->host_names);
    vec_free(&fleet->windows);
    vec_free(&fleet->recorded);
    vec_foreach(warning, &fleet->warnings)
        vec_free(&warning->names);
    table_free(&fleet->warnings);
}

static uint32_t translate_site(const struct translation *ids, struct site site) {
    struct profile *whole = ids->fleet->profile;
    if (site.place) {
        struct place place = profile_place(ids->part, &site);
        place.module = 0;
        place.build_id = ids->strings[place.build_id];
        site.place = table_intern(&whole->places, &place) + 1;
    }
    site.dso = ids->strings[site.dso];
    site.sym = ids->strings[site.sym];
    site.srcline = site.srcline ? ids->strings[site.srcline - 1] + 1 : 0;
    return table_intern(&whole->sites, &site);
}

static void translate_paths(const struct translation *ids) {
    const struct profile *part = ids->part;
    AUTO_FREE uint32_t *sites = xnew(uint32_t, part->sites.len);
    for (uint32_t id = 0; id < part->sites.len; id++)
        sites[id] = translate_site(ids, *profile_site(part, id));
    for (uint32_t id = PATH_ROOT + 1; id < part->paths.len; id++) {
        const struct path *own = profile_path(part, id);
        struct path path = {sites[own->site], ids->paths[own->parent]};
        ids->paths[id] = table_intern(&ids->fleet->profile->paths, &path);
    }
}

static void translate_labels(const struct translation *ids, uint32_t host_number) {
    struct profile *whole = ids->fleet->profile;
    bool by_host = whole->needs & NEED_HOST;
    uint32_t host =
        strings_intern(&whole->strings, by_host ? whole->facts.hosts.items[host_number].name : "");
    for (uint32_t id = 0; id < ids->part->labels.len; id++) {
        struct label label = *profile_label(ids->part, id);
        label.comm = ids->strings[label.comm];
        label.cgroup = ids->strings[label.cgroup];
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
            table_put(&ids->fleet->profile->unnamed_files, &ids->strings[file->key], NULL);
        if (sum->samples == 0)
            sum->cause = ids->strings[file->cause];
        sum->samples += file->samples;
    }
}

static int add_sample(void *context, const struct spooled *sample, struct error *err) {
    const struct translation *ids = context;
    spool_add(ids->fleet->profile->spool, 0,
              &(struct spooled){sample->time_usec, ids->fleet->spooled++, sample->period,
                                translate_key(ids, sample->key)});
    return 0;
}

int fleet_add(struct fleet *fleet, const struct profile *part, const char *name,
              const char *session, struct error *err) {
    struct profile *whole = fleet->profile;
    if (whole->facts.events.len + part->facts.events.len > FACTS_MAX_EVENTS)
        return error_set(err, ERROR_LIMIT, "the inputs have over %d events", FACTS_MAX_EVENTS);
    AUTO_FREE uint32_t *strings = xnew(uint32_t, part->strings.all.len);
    AUTO_FREE uint32_t *labels = xnew(uint32_t, part->labels.len);
    AUTO_FREE uint32_t *paths = xnew(uint32_t, part->paths.len);
    AUTO_FREE uint16_t *events = xnew(uint16_t, part->facts.events.len);
    struct translation ids = {fleet, part, strings, labels, paths, events};
    for (uint32_t id = 0; id < part->strings.all.len; id++)
        strings[id] = strings_intern(&whole->strings, profile_text(part, id));
    translate_labels(&ids, fleet_add_facts(fleet, part, name, session, events));
    translate_paths(&ids);

    add_cells(&ids, &part->cells, !part->task_cells.len && !part->spool, &whole->cells);
    add_cells(&ids, &part->task_cells, true, &whole->task_cells);
    add_unnamed_files(&ids);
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

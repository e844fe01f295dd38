/* Builds a profile: scans the source, names the addresses, and reduces the histograms. */
#include "query/profile.h"

#include "base/buffer.h"
#include "query/counting.h"
#include "query/engine/allocators.h"
#include "query/engine/core_events.h"
#include "query/engine/interpreters.h"
#include "query/engine/namesakes.h"
#include "query/engine/reduce.h"
#include "query/engine/unmatched.h"
#include "symbolize/symbolize.h"

struct build {
    struct profile *profile;
    struct scan scan;
    struct node_locations *locations;
    bool wants_callers;
};

/* The location of the code that a cell's samples hit. */
static const struct code_location *leaf_of(const struct profile *profile, const struct cell *cell) {
    uint32_t leaf = profile_state(profile, cell->key.stack).code;
    return profile_location(profile, profile_path(profile, leaf)->location);
}

bool *profile_find_truncated(const struct profile *profile) {
    bool *truncated = xnew(bool, profile->paths.len);
    for (uint32_t id = PATH_ROOT + 1; profile->truncated_stacks && id < profile->paths.len; id++) {
        const struct path *path = profile_path(profile, id);
        truncated[id] = path->parent == PATH_ROOT
                            ? location_is_truncation(profile_location(profile, path->location))
                            : truncated[path->parent];
    }
    return truncated;
}

static void add_up(struct profile *profile) {
    AUTO_FREE bool *truncated = profile_find_truncated(profile);
    vec_foreach(cell, &profile->cells) {
        struct event_info *event = &profile->metadata.events.items[cell->key.event];
        const struct code_location *location = leaf_of(profile, cell);
        event->samples += cell->samples;
        event->total += cell->period;
        event->truncated_total += truncated[cell->key.stack] ? cell->period : 0;
        profile->samples += cell->samples;
        if (location->flags & LOCATION_UNNAMED) {
            event->unnamed_total += cell->period;
            profile->unnamed_samples += cell->samples;
            table_put(&profile->unnamed_files, &location->dso, NULL)->samples += cell->samples;
        }
    }
}

static void warn_of_missing_stacks(struct profile *profile) {
    vec_foreach(event, &profile->metadata.events) {
        if (profile->needs & NEED_CALLERS && event->lacks_stacks && event->samples)
            metadata_warn(
                &profile->metadata,
                "%s was recorded without call stacks, so its samples have no callers; give "
                "perf record -g or --call-graph dwarf",
                event->name);
    }
}

static void warn_of_missing_details(struct metadata *metadata, const struct source *source,
                                    const struct query *query) {
    if (metadata->lacks_wakers && query->needs & NEED_ANY_WAKER && !query->wakers_are_optional)
        metadata_warn(metadata, "wall time that was recorded from perf events has no wakers; they "
                                "need the BPF source, and 'perfctl status' says which is in use");
    if (!(query->needs & NEED_TITLE) || metadata->has_titles)
        return;
    if (!source->tree)
        metadata_warn(metadata, "there are no titles, since perf.data does not hold them");
    else if (source->origin)
        metadata_warn(metadata, "there are no titles; a snapshot file has them only if it was made "
                                "with --titles, from a session that has them");
    else
        metadata_warn(metadata, "no titles were recorded; they need the BPF source, and 'perfctl "
                                "status' says which is in use");
}

/* Which event is the main one is known only once all inputs have been added up. */
static void weigh_unnamed_files(struct profile *profile) {
    if (profile->unnamed_samples == 0)
        return;
    uint32_t event = profile_main_event(profile);
    vec_foreach(cell, &profile->cells) {
        const struct code_location *location = leaf_of(profile, cell);
        if (cell->key.event == event && location->flags & LOCATION_UNNAMED)
            table_put(&profile->unnamed_files, &location->dso, NULL)->total += cell->period;
    }
}

static int select_events(struct metadata *metadata, const struct query *query, struct error *err) {
    AUTO(buffer_free) struct buffer names = {};
    bool any = metadata->events.len == 0;
    vec_foreach(event, &metadata->events) {
        event->selected = event_filter_passes(&query->events, event->name);
        any |= event->selected;
        buffer_printf(&names, "%s%s", names.len ? ", " : "", event->name);
    }
    return any ? 0
               : error_parameter(err, "events", "no such event was recorded; there is %s",
                                 buffer_text(&names));
}

static int run(struct build *build, struct source *source, struct error *err) {
    struct profile *profile = build->profile;
    const struct metadata *metadata = &profile->metadata;
    struct scan *scan = &build->scan;
    if (profile->needs & NEED_WALL && !source->tree)
        return error_set(
            err, ERROR_UNSUPPORTED,
            "wall time needs a session that was started with --off-cpu, or its snapshot file");
    if (profile->needs & NEED_HOLDINGS && !source->tree)
        return error_set(err, ERROR_UNSUPPORTED,
                         "memory needs a session that was started with --memory or --heap, or its "
                         "snapshot file");
    if (profile->needs & NEED_HOLDINGS &&
        (profile->needs & NEED_WALL || scan->query->cpus.sorted.len))
        return error_set(err, ERROR_INVALID, "memory has no %s; leave one of them out",
                         profile->needs & NEED_WALL ? "wall time" : "CPUs");
    if (source->warning)
        metadata_warn(&profile->metadata, "%s", source->warning);
    int r = profile->needs & NEED_EACH_SAMPLE
                ? spool_open(source->scratch_dir, scan->workers, &profile->spool, err)
                : 0;
    scan->spool = profile->spool;
    if (scan->spool)
        spool_limit(scan->spool, source->scratch_max_bytes);
    if (r >= 0)
        r = source->ops->scan(source, scan, err);
    if (r < 0)
        return r;
    core_events_merge(scan);
    metadata_finish(&profile->metadata);
    profile->metadata.source_warnings = profile->metadata.warnings.len;
    bool any = profile->metadata.recorded_usec > 0;
    for (unsigned i = 0; i < scan->workers; i++)
        any |= scan->histograms[i].cells.len > 0;
    r = any ? select_events(&profile->metadata, scan->query, err)
            : unmatched_refuse_window(source,
                                      metadata->gaps.len ? metadata->gaps.items[0].cause : NULL,
                                      metadata->no_wall_clock, err);
    if (r >= 0)
        r = symbolize(source, scan, profile, build->locations, err);
    if (r < 0)
        return r;
    build->wants_callers = r == SYMBOLIZE_WANTS_CALLERS;

    struct reduction reduction;
    r = reduce_histograms(profile, scan, build->locations, &reduction, err);
    if (r < 0)
        return r;
    add_up(profile);
    if ((profile->needs & NEED_HOLDINGS) == NEED_RESIDENT)
        allocators_warn(profile, reduction.reused_bytes);
    if (scan->query->frames != FRAMES_NATIVE)
        interpreters_warn(profile, source);
    if (profile->samples)
        warn_of_missing_details(&profile->metadata, source, scan->query);
    if (scan->query->under.patterns.len && !reduction.has_callers &&
        profile->misses.reached >= FILTER_AFTER_TASKS)
        metadata_warn(
            &profile->metadata,
            "No callers were recorded, so --under sees only the function that was running.");
    else if (!scan->query->callers_are_optional)
        warn_of_missing_stacks(profile);
    return 0;
}

static int build_once(struct source *source, const struct query *query, unsigned workers,
                      struct profile **ret, struct error *err) {
    /* Frames are filtered after symbolization, so each task's whole stacks are needed until then.
     */
    struct query scanned = *query;
    scanned.tasks_apart &= !query_filters_frames(query);
    if (query->under.patterns.len || (query->points_to_under && query->syms.patterns.len))
        scanned.needs |= NEED_CALLERS;

    AUTO(profile_freep) struct profile *profile = xnew(struct profile, 1);
    profile->needs = query->needs;
    struct build build = {
        .profile = profile,
        .locations = xnew(struct node_locations, workers),
    };
    scan_init(&build.scan, &scanned, workers, &profile->metadata);
    int r = run(&build, source, err);

    for (unsigned i = 0; i < workers; i++)
        vec_free(&build.locations[i].of_node);
    free(build.locations);
    scan_free(&build.scan);
    if (r >= 0)
        *ret = TAKE_PTR(profile);
    return r < 0 ? r : build.wants_callers ? SYMBOLIZE_WANTS_CALLERS : 0;
}

/* Only its callers tell which function of folded code ran. If the source cannot be read again with
 * them, as a pipe cannot, the first answer stands, in which that code has all of its names. */
int profile_build_part(struct source *source, const struct query *query, unsigned workers,
                       struct profile **ret, struct error *err) {
    int r = build_once(source, query, workers, ret, err);
    if (r != SYMBOLIZE_WANTS_CALLERS)
        return r;
    struct query with_callers = *query;
    with_callers.needs |= NEED_CALLERS;
    struct profile *second = NULL;
    struct error ignored;
    build_once(source, &with_callers, workers, &second, &ignored);
    if (second) {
        second->needs = query->needs;
        profile_free(TAKE(*ret, second));
    }
    return 0;
}

static bool is_filtered(const struct profile *profile, const struct query *query) {
    bool any = false;
    for (enum filter_kind kind = 0; kind < FILTER_KINDS; kind++)
        any |= kind != FILTER_EVENTS && query_filter_length(query, kind);
    vec_foreach(event, &profile->metadata.events)
        any |= !event->selected;
    return any;
}

/* Scans again if a service's name changed its meaning on the way. The second scan cannot. */
static int build_settled(struct source *source, const struct query *query, unsigned workers,
                         struct profile **ret, struct error *err) {
    __auto_type build = source->ops->build ?: profile_build_part;
    unsigned revisions = services_revisions(query->services);
    int r = build(source, query, workers, ret, err);
    if (r < 0 || revisions == services_revisions(query->services))
        return r;
    profile_free(TAKE_PTR(*ret));
    if (query->counting)
        counting_restart(query->counting);
    r = build(source, query, workers, ret, err);
    if (r == -ESPIPE)
        return error_parameter(err, "services",
                               "that name has several meanings, and a stream is "
                               "read only once; give --unit, --container or --comm");
    return r;
}

int profile_build_with(struct source *source, const struct query *query, unsigned workers,
                       struct profile **ret, struct error *err) {
    int r = build_settled(source, query, workers, ret, err);
    /* Advice is not worth a refusal. */
    if (r < 0 && err && err->kind == ERROR_LIMIT && source->tree && query->points_to_under &&
        query->syms.patterns.len && !(query->needs & NEED_CALLERS) && !query->under.patterns.len) {
        struct query plain = *query;
        plain.points_to_under = false;
        return profile_build_with(source, &plain, workers, ret, err);
    }
    if (r < 0)
        return r;
    (*ret)->is_filtered = is_filtered(*ret, query);
    weigh_unnamed_files(*ret);
    for (enum language language = 0; language <= LANGUAGES; language++)
        (*ret)->language_names[language] = strings_intern(
            &(*ret)->strings, language < LANGUAGES ? language_name(language) : "kernel");
    if (!query->keeps_namesakes && !(query->needs & NEED_ADDRESSES))
        namesakes_rename(ret, 1);
    unmatched_explain(*ret, source, query);
    return 0;
}

int profile_build(struct source *source, const struct query *query, struct profile **ret,
                  struct error *err) {
    return profile_build_with(source, query, query_workers(query->jobs), ret, err);
}

struct replay {
    const struct profile *profile;
    spool_visit_fn visit;
    void *context;
};

static int visit_if_selected(void *context, const struct spooled *sample, struct error *err) {
    const struct replay *replay = context;
    struct spooled shown = *sample;
    shown.key.event = metadata_shown_event(&replay->profile->metadata, sample->key.event);
    return replay->profile->metadata.events.items[shown.key.event].selected
               ? replay->visit(replay->context, &shown, err)
               : 0;
}

int profile_each_sample(const struct profile *profile, spool_visit_fn visit, void *context,
                        struct error *err) {
    struct replay replay = {profile, visit, context};
    return spool_replay(profile->spool, visit_if_selected, &replay, err);
}

void profile_free(struct profile *profile) {
    spool_free(profile->spool);
    table_free(&profile->places);
    table_free(&profile->source_lines);
    metadata_free(&profile->metadata);
    strings_free(&profile->strings);
    table_free(&profile->locations);
    vec_free(&profile->chains);
    table_free(&profile->paths);
    table_free(&profile->labels);
    table_free(&profile->cells);
    table_free(&profile->task_cells);
    table_free(&profile->unnamed_files);
    table_free(&profile->missing_frames);
    misses_free(&profile->misses);
    free(profile);
}

uint32_t profile_main_event(const struct profile *profile) {
    const struct event_info *events = profile->metadata.events.items;
    for (int need_samples = 1; need_samples >= 0; need_samples--)
        for (uint32_t i = 0; i < profile->metadata.events.len; i++)
            if (events[i].selected && (events[i].samples || !need_samples))
                return i;
    return 0;
}

int profile_compare_locations(const struct profile *profile, uint32_t one, uint32_t other) {
    const struct code_location *left = profile_location(profile, one),
                               *right = profile_location(profile, other);
    return strcmp(profile_text(profile, left->sym), profile_text(profile, right->sym))
               ?: strcmp(profile_text(profile, left->dso), profile_text(profile, right->dso));
}

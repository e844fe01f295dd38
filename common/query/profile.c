/* Scan, name, reduce, merge. Many stacks of addresses are one stack of names, so each worker
 * shrinks its own tally by name before the one merge. */
#include "query/profile.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "query/core_events.h"
#include "query/naming.h"

struct reduced {
    TABLE(struct { struct path key; }) paths;
    cell_table cells;
    uint64_t truncated_stacks;
};

struct build {
    struct profile *profile;
    struct scan scan;
    struct node_sites *sites;
    struct reduced *reduced;
    VEC(uint8_t) site_passes;
    VEC(uint8_t) site_is_left_out;
};

/* What a stack node has become. */
struct reduced_node {
    uint32_t path;
    bool passes, truncated;
};

/* Every wait ends in these, so without them its leaf says what it waited for. */
static bool is_scheduler(const struct profile *profile, const struct site *site) {
    const char *name = profile_text(profile, site->sym);
    return site->flags & SITE_KERNEL && (streq(name, "schedule") || streq(name, "__schedule"));
}

static void filter_sites(struct build *build) {
    const struct query *query = build->scan.query;
    const struct profile *profile = build->profile;
    vec_foreach(site, &profile->sites) {
        const char *dso = profile_text(profile, site->key.dso), *slash = strrchr(dso, '/');
        bool dso_passes = pattern_filter_passes(&query->dsos, dso) ||
                          (slash && pattern_filter_passes(&query->dsos, slash + 1));
        vec_push(&build->site_is_left_out,
                 query->needs & NEED_WALL && is_scheduler(profile, &site->key));
        vec_push(&build->site_passes,
                 dso_passes &&
                     pattern_filter_passes(&query->syms, profile_text(profile, site->key.sym)));
    }
}

static int reduce(void *context, unsigned worker, size_t job, struct error *err) {
    struct build *build = context;
    struct tally *tally = &build->scan.tallies[job];
    const uint32_t *sites = build->sites[job].of_node.items;
    bool filter_callers = build->scan.query->filter_callers;
    struct reduced reduced = {};

    AUTO_FREE struct reduced_node *nodes = xnew(struct reduced_node, tally->stacks.nodes.len);
    struct path root = {UINT32_MAX, UINT32_MAX}, cut = {sites[STACK_TRUNCATED], PATH_ROOT};
    nodes[STACK_WHOLE].path = table_intern(&reduced.paths, &root);
    nodes[STACK_TRUNCATED] = (struct reduced_node){table_intern(&reduced.paths, &cut),
                                                   build->site_passes.items[cut.site], true};
    for (size_t i = STACK_FIRST; i < tally->stacks.nodes.len; i++) {
        struct reduced_node node = nodes[tally->stacks.nodes.items[i].key.parent];
        const uint32_t *site = &sites[i];
        uint32_t count = 1;
        if (*site & SITE_ID_IS_CHAIN) {
            site = &build->profile->chains.items[*site & ~SITE_ID_IS_CHAIN];
            count = *site++;
        }
        for (; count; count--, site++) {
            if (build->site_is_left_out.items[*site] && node.path != PATH_ROOT)
                continue;
            struct path path = {*site, node.path};
            node.path = table_intern(&reduced.paths, &path);
            if (!(profile_site(build->profile, *site)->flags & SITE_MARKER))
                node.passes = build->site_passes.items[*site] || (filter_callers && node.passes);
        }
        nodes[i] = node;
    }

    struct cell_queue queue = {&reduced.cells};
    vec_foreach(cell, &tally->cells) {
        const struct reduced_node *node = &nodes[cell->key.stack];
        if (!node->passes || !build->profile->facts.events.items[cell->key.event].selected)
            continue;
        struct cell_key key = cell->key;
        key.stack = node->path;
        cell_queue_add(&queue, key, cell->samples, cell->period);
        reduced.truncated_stacks += node->truncated ? cell->samples : 0;
    }
    cell_queue_flush(&queue);
    for (size_t i = 0; build->scan.spool && i < tally->stacks.nodes.len; i++)
        vec_push(&build->scan.spool->lanes[job].stacks,
                 nodes[i].passes ? nodes[i].path : SPOOL_DROPPED);
    stacks_free(&tally->stacks);
    table_free(&tally->cells);
    build->reduced[job] = reduced;
    return scan_advance(&build->scan, 0, err);
}

/* `lane` is the tally's in the spool, or NULL. */
static void merge(struct profile *profile, const struct tally *tally, struct reduced *reduced,
                  struct spool_lane *lane) {
    uint32_t host = strings_intern(&profile->strings, profile->facts.host ?: "[unknown]");
    AUTO_FREE uint32_t *labels = xnew(uint32_t, tally->labels.len);
    vec_foreach(own, &tally->labels) {
        struct label label = own->key;
        label.comm = strings_intern(&profile->strings, strings_text(&tally->strings, label.comm));
        label.cgroup =
            strings_intern(&profile->strings, strings_text(&tally->strings, label.cgroup));
        label.host = host;
        labels[own - tally->labels.items] = table_intern(&profile->labels, &label);
        if (lane)
            vec_push(&lane->labels, labels[own - tally->labels.items]);
    }
    struct cell_queue tasks = {&profile->task_cells};
    vec_foreach(cell, &tally->task_cells) {
        struct cell_key key = cell->key;
        key.label = labels[key.label];
        cell_queue_add(&tasks, key, cell->samples, cell->period);
    }
    cell_queue_flush(&tasks);
    profile->truncated_stacks += reduced->truncated_stacks;

    /* The first worker's ids become the profile's, so its tables can simply be taken. */
    if (profile->paths.len == 0) {
        memcpy(&profile->paths, &reduced->paths, sizeof(profile->paths));
        profile->cells = reduced->cells;
        *reduced = (struct reduced){};
        return;
    }
    AUTO_FREE uint32_t *paths = xnew(uint32_t, reduced->paths.len);
    for (size_t i = PATH_ROOT + 1; i < reduced->paths.len; i++) {
        struct path path = reduced->paths.items[i].key;
        path.parent = paths[path.parent];
        paths[i] = table_intern(&profile->paths, &path);
    }
    for (size_t i = 0; lane && i < lane->stacks.len; i++)
        if (lane->stacks.items[i] != SPOOL_DROPPED)
            lane->stacks.items[i] = paths[lane->stacks.items[i]];
    struct cell_queue queue = {&profile->cells};
    vec_foreach(cell, &reduced->cells) {
        struct cell_key key = cell->key;
        key.label = labels[key.label];
        key.stack = paths[key.stack];
        cell_queue_add(&queue, key, cell->samples, cell->period);
    }
    cell_queue_flush(&queue);
}

static void add_up(struct profile *profile) {
    vec_foreach(cell, &profile->cells) {
        struct event_info *event = &profile->facts.events.items[cell->key.event];
        uint32_t leaf = cell->key.stack;
        profile_strip_state(profile, &leaf);
        const struct site *site = profile_site(profile, profile_path(profile, leaf)->site);
        event->samples += cell->samples;
        event->total += cell->period;
        profile->samples += cell->samples;
        if (site->flags & SITE_UNNAMED) {
            profile->unnamed_samples += cell->samples;
            table_put(&profile->unnamed_files, &site->dso, NULL)->samples += cell->samples;
        }
    }
}

static void warn_of_missing_stacks(struct profile *profile) {
    vec_foreach(event, &profile->facts.events) {
        if (profile->needs & NEED_CALLERS && event->lacks_stacks && event->samples)
            facts_warn(&profile->facts,
                       "%s was recorded without call stacks, so its samples have no callers; give "
                       "perf record -g or --call-graph dwarf",
                       event->name);
    }
}

static int select_events(struct facts *facts, const struct query *query, struct error *err) {
    AUTO(buffer_free) struct buffer names = {};
    bool any = facts->events.len == 0;
    vec_foreach(event, &facts->events) {
        event->selected = event_filter_passes(&query->events, event->name);
        any |= event->selected;
        buffer_printf(&names, "%s%s", names.len ? ", " : "", event->name);
    }
    return any ? 0
               : error_parameter(err, "events", "no such event was recorded; there is %s",
                                 buffer_text(&names));
}

static int no_data(struct source *source, const struct facts *facts, struct error *err) {
    if (facts->gaps.len)
        return error_set(err, ERROR_NO_DATA, "nothing was recorded in that window: %s",
                         facts->gaps.items[0].cause);
    int64_t span[2];
    if (facts->no_wall_clock || source_span(source, &span[0], &span[1], NULL) < 0 ||
        span[0] >= span[1])
        return error_set(err, ERROR_NO_DATA, "nothing was recorded in that window");
    char text[2][64] = {};
    for (size_t i = 0; i < 2; i++) {
        time_t seconds = span[i] / USEC_PER_SEC;
        struct tm local;
        if (localtime_r(&seconds, &local))
            strftime(text[i], sizeof(text[i]), "%F %T %Z", &local);
    }
    return error_set(err, ERROR_NO_DATA,
                     "nothing was recorded in that window; the recording runs from %s to %s",
                     text[0], text[1]);
}

static int run(struct build *build, struct source *source, struct error *err) {
    struct profile *profile = build->profile;
    struct scan *scan = &build->scan;
    if (profile->needs & NEED_WALL && !source->tree)
        return error_set(
            err, ERROR_UNSUPPORTED,
            "wall time needs a session that was started with --off-cpu, or its snapshot file");
    if (source->warning)
        facts_warn(&profile->facts, "%s", source->warning);
    int r = profile->needs & NEED_EACH_SAMPLE
                ? spool_open(source->scratch_dir, scan->workers, &profile->spool, err)
                : 0;
    scan->spool = profile->spool;
    if (r >= 0)
        r = source->ops->scan(source, scan, err);
    if (r < 0)
        return r;
    core_events_merge(scan);
    facts_finish(&profile->facts);
    profile->facts.source_warnings = profile->facts.warnings.len;
    bool any = profile->facts.recorded_usec > 0;
    for (unsigned i = 0; i < scan->workers; i++)
        any |= scan->tallies[i].cells.len > 0;
    r = any ? select_events(&profile->facts, scan->query, err)
            : no_data(source, &profile->facts, err);
    if (r >= 0)
        r = naming_run(source, scan, profile, build->sites, err);
    if (r < 0)
        return r;

    filter_sites(build);
    r = pool_run(scan->workers, scan->workers, reduce, build, err);
    if (r < 0)
        return r;
    for (unsigned i = 0; i < scan->workers; i++)
        merge(profile, &scan->tallies[i], &build->reduced[i],
              scan->spool ? &scan->spool->lanes[i] : NULL);
    add_up(profile);
    warn_of_missing_stacks(profile);
    return 0;
}

int profile_build_with(struct source *source, const struct query *query, unsigned workers,
                       struct profile **ret, struct error *err) {
    if (source_is_merged(source))
        return source->ops->build(source, query, workers, ret, err);
    AUTO(profile_freep) struct profile *profile = xnew(struct profile, 1);
    profile->needs = query->needs;
    struct build build = {
        .profile = profile,
        .sites = xnew(struct node_sites, workers),
        .reduced = xnew(struct reduced, workers),
    };
    scan_init(&build.scan, query, workers, &profile->facts);
    int r = run(&build, source, err);

    for (unsigned i = 0; i < workers; i++) {
        vec_free(&build.sites[i].of_node);
        table_free(&build.reduced[i].paths);
        table_free(&build.reduced[i].cells);
    }
    free(build.sites);
    free(build.reduced);
    vec_free(&build.site_passes);
    vec_free(&build.site_is_left_out);
    scan_free(&build.scan);
    if (r >= 0)
        *ret = TAKE_PTR(profile);
    return r;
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
    shown.key.event = facts_shown_event(&replay->profile->facts, sample->key.event);
    return replay->profile->facts.events.items[shown.key.event].selected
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
    facts_free(&profile->facts);
    strings_free(&profile->strings);
    table_free(&profile->sites);
    vec_free(&profile->chains);
    table_free(&profile->paths);
    table_free(&profile->labels);
    table_free(&profile->cells);
    table_free(&profile->task_cells);
    table_free(&profile->unnamed_files);
    free(profile);
}

uint32_t profile_main_event(const struct profile *profile) {
    const struct event_info *events = profile->facts.events.items;
    for (int need_samples = 1; need_samples >= 0; need_samples--)
        for (uint32_t i = 0; i < profile->facts.events.len; i++)
            if (events[i].selected && (events[i].samples || !need_samples))
                return i;
    return 0;
}

int profile_compare_sites(const struct profile *profile, uint32_t one, uint32_t other) {
    const struct site *left = profile_site(profile, one), *right = profile_site(profile, other);
    return strcmp(profile_text(profile, left->sym), profile_text(profile, right->sym))
               ?: strcmp(profile_text(profile, left->dso), profile_text(profile, right->dso));
}

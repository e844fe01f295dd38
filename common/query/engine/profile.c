/* Scan, name, reduce, merge. Many stacks of addresses are one stack of names, so each worker
 * shrinks its own histogram by name before the one merge. */
#include "query/profile.h"

#include "base/buffer.h"
#include "base/tree_waves.h"
#include "query/counting.h"
#include "query/engine/allocators.h"
#include "query/engine/core_events.h"
#include "query/engine/frame_filter.h"
#include "query/engine/interpreters.h"
#include "query/engine/namesakes.h"
#include "query/engine/unmatched.h"
#include "symbolize/symbolize.h"

/* Of one stack. Further causes are not counted. */
#define MAX_NOTES 16
#define CELLS_AHEAD 16

struct reduced {
    TABLE(struct { struct path key; }) paths;
    TABLE(struct {
        struct path key;
    }) notes; /* sets of them, as lists; an id is a position plus one */
    missing_table missing_frames;
    uint64_t missing_frame_samples;
    cell_table cells;
    uint64_t truncated_stacks;
    struct left_out *left_out; /* for each event */
    bool has_callers;
};

struct build {
    struct profile *profile;
    struct scan scan;
    struct node_locations *locations;
    bool wants_callers;
    uint64_t reused_bytes;
    struct reduced *reduced;
    struct frame_filter filter;
    VEC(uint8_t) roles; /* of each location */
};

/* What a stack node has become. */
struct reduced_node {
    uint32_t path;
    uint32_t own_path; /* without the frames of a waker */
    uint32_t notes;
    struct stack_match match;
    bool is_in_waker, is_in_tracing;
};

enum frame_role {
    ROLE_PLAIN,
    ROLE_SCHEDULER, /* every wait ends in these, so without them its leaf says what it waited for */
    ROLE_TRACING,   /* in a waker's stack, what recorded the wake-up */
    ROLE_WAKER,
    ROLE_NOTE,
    ROLE_ALLOCATOR,
};

static enum frame_role role_of(const struct profile *profile, enum frames_mode frames,
                               const struct code_location *location) {
    static const char *const tracing[] = {"bpf_prog_", "bpf_trace_run", "__bpf_trace_",
                                          "__traceiter_"};
    if (location->flags & LOCATION_NOTE)
        return ROLE_NOTE;
    if (profile->needs & NEED_HOLDINGS && frames != FRAMES_ALL &&
        allocators_include(profile, location))
        return ROLE_ALLOCATOR;
    if (!(profile->needs & NEED_WALL))
        return ROLE_PLAIN;
    if (!(location->flags & LOCATION_KERNEL))
        return location->flags & LOCATION_WAKER ? ROLE_WAKER : ROLE_PLAIN;
    const char *name = profile_text(profile, location->sym);
    for (size_t i = 0; i < ARRAY_LEN(tracing); i++)
        if (after_prefix(name, tracing[i]))
            return ROLE_TRACING;
    return streq(name, "schedule") || streq(name, "__schedule") ? ROLE_SCHEDULER : ROLE_PLAIN;
}

static void filter_locations(struct build *build) {
    const struct query *query = build->scan.query;
    const struct profile *profile = build->profile;
    build->filter = frame_filter_make(query, profile);
    vec_foreach(location, &profile->locations)
        vec_push(&build->roles, role_of(profile, query->frames, &location->key));
}

static uint32_t add_note(struct reduced *reduced, uint32_t notes, uint32_t location) {
    size_t count = 0;
    for (uint32_t id = notes; id; id = reduced->notes.items[id - 1].key.parent)
        if (reduced->notes.items[id - 1].key.location == location || ++count == MAX_NOTES)
            return notes;
    return table_intern(&reduced->notes, (&(struct path){location, notes})) + 1;
}

static void count_notes(struct reduced *reduced, uint32_t notes, const struct cell *cell) {
    reduced->missing_frame_samples += cell->samples;
    for (uint32_t id = notes; id; id = reduced->notes.items[id - 1].key.parent) {
        struct missing_key key = {reduced->notes.items[id - 1].key.location, cell->key.event};
        amount_add(&table_put(&reduced->missing_frames, &key, NULL)->amount,
                   (struct amount){cell->samples, cell->period});
    }
}

/* The filters look at a thread's own frames, and not at its waker's. */
static inline void add_frame(const struct build *build, struct reduced *reduced,
                             struct reduced_node *node, uint32_t location) {
    enum frame_role role = build->roles.items[location];
    if (unlikely(role == ROLE_NOTE)) {
        node->notes = add_note(reduced, node->notes, location);
        return;
    }
    node->is_in_waker |= role == ROLE_WAKER;
    node->is_in_tracing |= role == ROLE_TRACING && node->is_in_waker;
    if (node->is_in_tracing || (role == ROLE_SCHEDULER && node->path != PATH_ROOT))
        return;
    struct path path = {location, node->path};
    node->path = table_intern(&reduced->paths, &path);
    if (node->is_in_waker)
        return;
    node->own_path = node->path;
    node->match = frame_filter_add(&build->filter, node->match, location);
}

/* Makes each stack of a holding end above the allocator's frames. Returns the bytes whose stacks
 * show an allocator that reuses memory. */
static uint64_t cut_allocators(const struct build *build, size_t job, const struct reduced *reduced,
                               struct reduced_node *nodes) {
    const struct worker_histogram *histogram = &build->scan.histograms[job];
    AUTO_FREE struct {
        uint32_t kept; /* the path without those frames */
        struct stack_match match, kept_match;
        bool reuses;
    } *paths = xcalloc(reduced->paths.len, sizeof(*paths));
    for (uint32_t id = PATH_ROOT + 1; id < reduced->paths.len; id++) {
        struct path path = reduced->paths.items[id].key;
        paths[id] = paths[path.parent];
        paths[id].match = frame_filter_add(&build->filter, paths[id].match, path.location);
        paths[id].reuses |=
            allocators_reuse(build->profile, profile_location(build->profile, path.location));
        if (build->roles.items[path.location] == ROLE_ALLOCATOR)
            continue;
        paths[id].kept_match = paths[id].match;
        bool is_marker = profile_location(build->profile, path.location)->flags & LOCATION_MARKER;
        paths[id].kept = is_marker ? PATH_ROOT : id;
    }
    uint64_t reused_bytes = 0;
    vec_foreach(cell, &histogram->cells)
        reused_bytes += paths[nodes[cell->key.stack].path].reuses ? cell->period : 0;
    for (size_t i = 0; i < histogram->stacks.nodes.len; i++) {
        __auto_type path = &paths[nodes[i].path];
        if (path->kept) {
            nodes[i].path = nodes[i].own_path = path->kept;
            nodes[i].match = path->kept_match;
        }
    }
    return reused_bytes;
}

static inline struct reduced_node reduce_node(const struct build *build, struct reduced *reduced,
                                              struct reduced_node node, const uint32_t *location) {
    uint32_t count = 1;
    if (*location & LOCATION_ID_IS_CHAIN) {
        location = &build->profile->chains.items[*location & ~LOCATION_ID_IS_CHAIN];
        count = *location++;
    }
    if (!reduced->has_callers && node.path != PATH_ROOT)
        reduced->has_callers = !(profile_location(build->profile, *location)->flags &
                                 (LOCATION_MARKER | LOCATION_NOTE));
    for (; count; count--, location++)
        add_frame(build, reduced, &node, *location);
    return node;
}

/* The caller frees the result, which has an item for each of the histogram's nodes. */
static struct reduced_node *reduce_nodes(const struct build *build, size_t job,
                                         struct reduced *reduced) {
    __auto_type stacks = &build->scan.histograms[job].stacks.nodes;
    const uint32_t *locations = build->locations[job].of_node.items;
    struct reduced_node *nodes = xreallocarray(NULL, stacks->len, sizeof(*nodes));
    struct path root = {UINT32_MAX, UINT32_MAX};
    nodes[STACK_TRUNCATED] = nodes[STACK_WHOLE] =
        (struct reduced_node){table_intern(&reduced->paths, &root)};
    add_frame(build, reduced, &nodes[STACK_TRUNCATED], locations[STACK_TRUNCATED]);
    struct tree_waves waves = {&stacks->items->key.parent, vec_item_bytes(stacks), STACK_FIRST,
                               stacks->len};
    const uint32_t *ids;
    for (size_t count; (count = tree_waves_next(&waves, &ids));) {
        struct path keys[WAVES_MAX_BATCH];
        for (size_t i = 0; i < count; i++) {
            nodes[ids[i]] = nodes[stacks->items[ids[i]].key.parent];
            keys[i] = (struct path){locations[ids[i]], nodes[ids[i]].path};
        }
        table_prefetch(&reduced->paths, keys, sizeof(*keys), count);
        for (size_t i = 0; i < count; i++)
            nodes[ids[i]] = reduce_node(build, reduced, nodes[ids[i]], &locations[ids[i]]);
    }
    return nodes;
}

static inline enum filter_kind rejected_by(const struct build *build, const struct cell *cell,
                                           const struct reduced_node *nodes) {
    return build->profile->metadata.events.items[cell->key.event].selected
               ? frame_filter_rejects(&build->filter, nodes[cell->key.stack].match)
               : FILTER_EVENTS;
}

/* For a histogram of which every cell was rejected. */
static void add_misses(const struct build *build, struct worker_histogram *histogram,
                       const struct reduced *reduced, const struct reduced_node *nodes) {
    struct misses *misses = &histogram->misses;
    vec_foreach(cell, &histogram->cells)
        misses_reach(misses, rejected_by(build, cell, nodes));
    AUTO_FREE uint64_t *of_path = xnew(uint64_t, reduced->paths.len);
    vec_foreach(cell, &histogram->cells) {
        if (misses->reached == FILTER_EVENTS)
            misses_add_text(misses, FILTER_EVENTS,
                            build->profile->metadata.events.items[cell->key.event].name,
                            cell->samples);
        else if (rejected_by(build, cell, nodes) == misses->reached)
            of_path[nodes[cell->key.stack].own_path] += cell->samples;
    }
    frame_filter_add_misses(&build->filter, misses->reached, &reduced->paths.items->key, of_path,
                            reduced->paths.len, misses);
}

/* Without code, few cells become one, so it is not worth looking for those. */
static inline void add_cell(struct cell_queue *queue, const struct query *query, struct cell cell) {
    if (query->ignores_code)
        vec_push(queue->table, cell);
    else
        cell_queue_add(queue, cell.key, cell.samples, cell.period);
}

static int reduce(void *context, unsigned worker, size_t job, struct error *err) {
    struct build *build = context;
    struct worker_histogram *histogram = &build->scan.histograms[job];
    struct reduced reduced = {.left_out =
                                  xnew(struct left_out, build->profile->metadata.events.len)};
    AUTO_FREE struct reduced_node *nodes = reduce_nodes(build, job, &reduced);
    if (build->profile->needs & NEED_HOLDINGS && job == 0) /* the others have no holdings */
        build->reused_bytes = cut_allocators(build, job, &reduced, nodes);
    size_t node_count = histogram->stacks.nodes.len;
    stacks_free(&histogram->stacks);
    vec_free(&build->locations[job].of_node);
    if (job) /* only the first worker's are looked up again */
        hash_index_free(&reduced.paths.index);

    struct cell_queue queue = {&reduced.cells};
    vec_foreach(cell, &histogram->cells) {
        const struct reduced_node *node = &nodes[cell->key.stack];
        if (vec_last(&histogram->cells) - cell >= CELLS_AHEAD)
            __builtin_prefetch(&nodes[cell[CELLS_AHEAD].key.stack]);
        enum filter_kind kind = rejected_by(build, cell, nodes);
        if (kind == FILTER_KINDS) {
            struct cell_key key = cell->key;
            key.stack = node->path;
            add_cell(&queue, build->scan.query, (struct cell){key, cell->samples, cell->period});
            reduced.truncated_stacks += node->match.anywhere & MATCH_TRUNCATED ? cell->samples : 0;
            if (node->notes)
                count_notes(&reduced, node->notes, cell);
        } else if (kind != FILTER_EVENTS) {
            frame_filter_weigh(&build->filter, node->match, cell,
                               &reduced.left_out[cell->key.event]);
        }
    }
    cell_queue_flush(&queue);
    if (reduced.cells.len == 0)
        add_misses(build, histogram, &reduced, nodes);
    for (size_t i = 0; build->scan.spool && i < node_count; i++)
        vec_push(&build->scan.spool->shards[job].stacks,
                 frame_filter_rejects(&build->filter, nodes[i].match) == FILTER_KINDS
                     ? nodes[i].path
                     : SPOOL_DROPPED);
    table_free(&reduced.notes);
    table_free(&histogram->cells);
    if (job)
        hash_index_free(&reduced.cells.index);
    build->reduced[job] = reduced;
    return scan_advance(&build->scan, 0, err);
}

uint32_t *profile_add_paths(struct profile *profile, const struct path *paths, size_t path_count,
                            const uint32_t *locations) {
    uint32_t *added = xnew(uint32_t, path_count);
    struct tree_waves waves = {&paths->parent, sizeof(*paths), PATH_ROOT + 1, path_count};
    const uint32_t *ids;
    for (size_t count; (count = tree_waves_next(&waves, &ids));) {
        struct path keys[WAVES_MAX_BATCH];
        for (size_t i = 0; i < count; i++) {
            struct path path = paths[ids[i]];
            keys[i] = (struct path){locations ? locations[path.location] : path.location,
                                    added[path.parent]};
        }
        table_prefetch(&profile->paths, keys, sizeof(*keys), count);
        for (size_t i = 0; i < count; i++)
            added[ids[i]] = table_intern(&profile->paths, &keys[i]);
    }
    return added;
}

/* `shard` is the histogram's in the spool, or NULL. */
static void merge(struct profile *profile, const struct query *query,
                  const struct worker_histogram *histogram, struct reduced *reduced,
                  struct spool_shard *shard) {
    uint32_t host = strings_intern(&profile->strings, profile->metadata.host ?: "[unknown]");
    AUTO_FREE uint32_t *labels = xnew(uint32_t, histogram->labels.len);
    vec_foreach(own, &histogram->labels) {
        struct label label = own->key;
        uint32_t *const texts[] = LABEL_STRINGS(label);
        for (size_t i = 0; i < ARRAY_LEN(texts); i++)
            *texts[i] =
                strings_intern(&profile->strings, strings_text(&histogram->strings, *texts[i]));
        label.host = host;
        labels[own - histogram->labels.items] = table_intern(&profile->labels, &label);
        if (shard)
            vec_push(&shard->labels, labels[own - histogram->labels.items]);
    }
    struct cell_queue tasks = {&profile->task_cells};
    vec_foreach(cell, &histogram->task_cells) {
        struct cell_key key = cell->key;
        key.label = labels[key.label];
        cell_queue_add(&tasks, key, cell->samples, cell->period);
    }
    cell_queue_flush(&tasks);
    profile->truncated_stacks += reduced->truncated_stacks;
    profile->missing_frame_samples += reduced->missing_frame_samples;
    vec_foreach(missing, &reduced->missing_frames)
        amount_add(&table_put(&profile->missing_frames, &missing->key, NULL)->amount,
                   missing->amount);
    for (size_t i = 0; i < profile->metadata.events.len; i++)
        left_out_add(&profile->metadata.events.items[i].left_out, &reduced->left_out[i]);
    misses_merge(&profile->misses, &histogram->misses);

    /* The first worker's ids become the profile's, so its tables can simply be taken. */
    if (profile->paths.len == 0) {
        memcpy(&profile->paths, &reduced->paths, sizeof(profile->paths));
        profile->cells = reduced->cells;
        *reduced = (struct reduced){.missing_frames = reduced->missing_frames,
                                    .left_out = reduced->left_out};
        return;
    }
    AUTO_FREE uint32_t *paths =
        profile_add_paths(profile, &reduced->paths.items->key, reduced->paths.len, NULL);
    for (size_t i = 0; shard && i < shard->stacks.len; i++)
        if (shard->stacks.items[i] != SPOOL_DROPPED)
            shard->stacks.items[i] = paths[shard->stacks.items[i]];
    struct cell_queue queue = {&profile->cells};
    vec_foreach(cell, &reduced->cells) {
        struct cell_key key = cell->key;
        key.label = labels[key.label];
        key.stack = paths[key.stack];
        add_cell(&queue, query, (struct cell){key, cell->samples, cell->period});
    }
    cell_queue_flush(&queue);
}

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

    filter_locations(build);
    r = pool_run(scan->workers, scan->workers, reduce, build, err);
    if (r < 0)
        return r;
    bool has_callers = false;
    for (unsigned i = 0; i < scan->workers; i++) {
        has_callers |= build->reduced[i].has_callers;
        merge(profile, scan->query, &scan->histograms[i], &build->reduced[i],
              scan->spool ? &scan->spool->shards[i] : NULL);
    }
    add_up(profile);
    if ((profile->needs & NEED_HOLDINGS) == NEED_RESIDENT)
        allocators_warn(profile, build->reused_bytes);
    if (scan->query->frames != FRAMES_NATIVE)
        interpreters_warn(profile, source);
    if (profile->samples)
        warn_of_missing_details(&profile->metadata, source, scan->query);
    if (scan->query->under.patterns.len && !has_callers &&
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
        .reduced = xnew(struct reduced, workers),
    };
    scan_init(&build.scan, &scanned, workers, &profile->metadata);
    int r = run(&build, source, err);

    for (unsigned i = 0; i < workers; i++) {
        vec_free(&build.locations[i].of_node);
        table_free(&build.reduced[i].paths);
        table_free(&build.reduced[i].cells);
        table_free(&build.reduced[i].missing_frames);
        free(build.reduced[i].left_out);
    }
    free(build.locations);
    free(build.reduced);
    frame_filter_free(&build.filter);
    vec_free(&build.roles);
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

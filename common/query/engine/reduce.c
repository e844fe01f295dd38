/* Many stacks of addresses are one stack of names, so each worker shrinks its own histogram by name
 * before the one merge. */
#include "query/engine/reduce.h"

#include "base/tree_waves.h"
#include "query/engine/allocators.h"
#include "query/engine/frame_filter.h"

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

struct reducer {
    struct profile *profile;
    struct scan *scan;
    struct node_locations *locations;
    uint64_t reused_bytes;
    struct reduced *reduced; /* for each worker */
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

static void filter_locations(struct reducer *reducer) {
    const struct query *query = reducer->scan->query;
    const struct profile *profile = reducer->profile;
    reducer->filter = frame_filter_make(query, profile);
    vec_foreach(location, &profile->locations)
        vec_push(&reducer->roles, role_of(profile, query->frames, &location->key));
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
static inline void add_frame(const struct reducer *reducer, struct reduced *reduced,
                             struct reduced_node *node, uint32_t location) {
    enum frame_role role = reducer->roles.items[location];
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
    node->match = frame_filter_add(&reducer->filter, node->match, location);
}

/* Makes each stack of a holding end above the allocator's frames. Returns the bytes whose stacks
 * show an allocator that reuses memory. */
static uint64_t cut_allocators(const struct reducer *reducer, size_t job,
                               const struct reduced *reduced, struct reduced_node *nodes) {
    const struct worker_histogram *histogram = &reducer->scan->histograms[job];
    AUTO_FREE struct {
        uint32_t kept; /* the path without those frames */
        struct stack_match match, kept_match;
        bool reuses;
    } *paths = xcalloc(reduced->paths.len, sizeof(*paths));
    for (uint32_t id = PATH_ROOT + 1; id < reduced->paths.len; id++) {
        struct path path = reduced->paths.items[id].key;
        paths[id] = paths[path.parent];
        paths[id].match = frame_filter_add(&reducer->filter, paths[id].match, path.location);
        paths[id].reuses |=
            allocators_reuse(reducer->profile, profile_location(reducer->profile, path.location));
        if (reducer->roles.items[path.location] == ROLE_ALLOCATOR)
            continue;
        paths[id].kept_match = paths[id].match;
        bool is_marker = profile_location(reducer->profile, path.location)->flags & LOCATION_MARKER;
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

static inline struct reduced_node reduce_node(const struct reducer *reducer,
                                              struct reduced *reduced, struct reduced_node node,
                                              const uint32_t *location) {
    uint32_t count = 1;
    if (*location & LOCATION_ID_IS_CHAIN) {
        location = &reducer->profile->chains.items[*location & ~LOCATION_ID_IS_CHAIN];
        count = *location++;
    }
    if (!reduced->has_callers && node.path != PATH_ROOT)
        reduced->has_callers = !(profile_location(reducer->profile, *location)->flags &
                                 (LOCATION_MARKER | LOCATION_NOTE));
    for (; count; count--, location++)
        add_frame(reducer, reduced, &node, *location);
    return node;
}

/* The caller frees the result, which has an item for each of the histogram's nodes. */
static struct reduced_node *reduce_nodes(const struct reducer *reducer, size_t job,
                                         struct reduced *reduced) {
    __auto_type stacks = &reducer->scan->histograms[job].stacks.nodes;
    const uint32_t *locations = reducer->locations[job].of_node.items;
    struct reduced_node *nodes = xreallocarray(NULL, stacks->len, sizeof(*nodes));
    struct path root = {UINT32_MAX, UINT32_MAX};
    nodes[STACK_TRUNCATED] = nodes[STACK_WHOLE] =
        (struct reduced_node){table_intern(&reduced->paths, &root)};
    add_frame(reducer, reduced, &nodes[STACK_TRUNCATED], locations[STACK_TRUNCATED]);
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
            nodes[ids[i]] = reduce_node(reducer, reduced, nodes[ids[i]], &locations[ids[i]]);
    }
    return nodes;
}

static inline enum filter_kind rejected_by(const struct reducer *reducer, const struct cell *cell,
                                           const struct reduced_node *nodes) {
    return reducer->profile->metadata.events.items[cell->key.event].selected
               ? frame_filter_rejects(&reducer->filter, nodes[cell->key.stack].match)
               : FILTER_EVENTS;
}

/* For a histogram of which every cell was rejected. */
static void add_misses(const struct reducer *reducer, struct worker_histogram *histogram,
                       const struct reduced *reduced, const struct reduced_node *nodes) {
    struct misses *misses = &histogram->misses;
    vec_foreach(cell, &histogram->cells)
        misses_reach(misses, rejected_by(reducer, cell, nodes));
    AUTO_FREE uint64_t *of_path = xnew(uint64_t, reduced->paths.len);
    vec_foreach(cell, &histogram->cells) {
        if (misses->reached == FILTER_EVENTS)
            misses_add_text(misses, FILTER_EVENTS,
                            reducer->profile->metadata.events.items[cell->key.event].name,
                            cell->samples);
        else if (rejected_by(reducer, cell, nodes) == misses->reached)
            of_path[nodes[cell->key.stack].own_path] += cell->samples;
    }
    frame_filter_add_misses(&reducer->filter, misses->reached, &reduced->paths.items->key, of_path,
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
    struct reducer *reducer = context;
    struct worker_histogram *histogram = &reducer->scan->histograms[job];
    struct reduced reduced = {.left_out =
                                  xnew(struct left_out, reducer->profile->metadata.events.len)};
    AUTO_FREE struct reduced_node *nodes = reduce_nodes(reducer, job, &reduced);
    if (reducer->profile->needs & NEED_HOLDINGS && job == 0) /* the others have no holdings */
        reducer->reused_bytes = cut_allocators(reducer, job, &reduced, nodes);
    size_t node_count = histogram->stacks.nodes.len;
    stacks_free(&histogram->stacks);
    vec_free(&reducer->locations[job].of_node);
    if (job) /* only the first worker's are looked up again */
        hash_index_free(&reduced.paths.index);

    struct cell_queue queue = {&reduced.cells};
    vec_foreach(cell, &histogram->cells) {
        const struct reduced_node *node = &nodes[cell->key.stack];
        if (vec_last(&histogram->cells) - cell >= CELLS_AHEAD)
            __builtin_prefetch(&nodes[cell[CELLS_AHEAD].key.stack]);
        enum filter_kind kind = rejected_by(reducer, cell, nodes);
        if (kind == FILTER_KINDS) {
            struct cell_key key = cell->key;
            key.stack = node->path;
            add_cell(&queue, reducer->scan->query, (struct cell){key, cell->samples, cell->period});
            reduced.truncated_stacks += node->match.anywhere & MATCH_TRUNCATED ? cell->samples : 0;
            if (node->notes)
                count_notes(&reduced, node->notes, cell);
        } else if (kind != FILTER_EVENTS) {
            frame_filter_weigh(&reducer->filter, node->match, cell,
                               &reduced.left_out[cell->key.event]);
        }
    }
    cell_queue_flush(&queue);
    if (reduced.cells.len == 0)
        add_misses(reducer, histogram, &reduced, nodes);
    for (size_t i = 0; reducer->scan->spool && i < node_count; i++)
        vec_push(&reducer->scan->spool->shards[job].stacks,
                 frame_filter_rejects(&reducer->filter, nodes[i].match) == FILTER_KINDS
                     ? nodes[i].path
                     : SPOOL_DROPPED);
    table_free(&reduced.notes);
    table_free(&histogram->cells);
    if (job)
        hash_index_free(&reduced.cells.index);
    reducer->reduced[job] = reduced;
    return scan_advance(reducer->scan, 0, err);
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

int reduce_histograms(struct profile *profile, struct scan *scan, struct node_locations *locations,
                      struct reduction *ret, struct error *err) {
    AUTO_FREE struct reduced *all = xnew(struct reduced, scan->workers);
    struct reducer reducer = {profile, scan, locations, .reduced = all};
    filter_locations(&reducer);
    int r = pool_run(scan->workers, scan->workers, reduce, &reducer, err);
    *ret = (struct reduction){.reused_bytes = reducer.reused_bytes};
    for (unsigned i = 0; i < scan->workers; i++) {
        ret->has_callers |= all[i].has_callers;
        if (r >= 0)
            merge(profile, scan->query, &scan->histograms[i], &all[i],
                  scan->spool ? &scan->spool->shards[i] : NULL);
        table_free(&all[i].paths);
        table_free(&all[i].cells);
        table_free(&all[i].missing_frames);
        free(all[i].left_out);
    }
    frame_filter_free(&reducer.filter);
    vec_free(&reducer.roles);
    return r;
}

#include "export/flame/flame.h"

#include "base/clock.h"
#include "protocol/replies/replies.h"

/* About two pixels each. */
#define MAX_SLICES 720
/* Slices are made longer until a browser can add up all cells between two frames of a drag. */
#define MAX_CELLS 2000000
/* A slice shorter than this many periods of a clock would show the sampling, and not the load. */
#define FEWEST_PERIODS 4
/* Wall time is measured and not sampled, so a long wait is no reason for long slices. */
#define WALL_PERIOD_NS (2 * NS_PER_MSEC)
#define MAX_SAMPLES_READ 4000000
#define LEAST_HOURS 6
/* For a stream, whose length is known only after it has been read. */
#define STREAM_STEP_USEC 50000

/* The next round length, which is a multiple of this one. */
static int64_t longer_step(int64_t step_usec) {
    static const int64_t steps_msec[] = {
        5,     10,    50,     100,    500,     1000,    5000,    10000,
        30000, 60000, 300000, 600000, 1800000, 3600000, 7200000, 21600000,
    };
    for (size_t i = 0; i < ARRAY_LEN(steps_msec); i++)
        if (steps_msec[i] * 1000 > step_usec)
            return steps_msec[i] * 1000;
    return step_usec * 2;
}

static int64_t step_for(int64_t least_usec, int64_t since_usec, int64_t until_usec) {
    int64_t step_usec = least_usec;
    while (until_usec / step_usec - since_usec / step_usec >= MAX_SLICES)
        step_usec = longer_step(step_usec);
    return step_usec;
}

/* Slices of whole hours are read from totals, which for so many samples is far quicker. */
static bool wants_hours(struct source *source, const struct query *query, int64_t length_usec) {
    struct query counted = *query;
    counted.ignores_code = true;
    counted.needs = 0;
    counted.syms = counted.dsos = counted.under = counted.events = (struct pattern_filter){};
    counted.observer = NULL;
    AUTO(profile_freep) struct profile *profile = NULL;
    return source->tree && length_usec >= LEAST_HOURS * HOUR_USEC &&
           profile_build(source, &counted, &profile, &(struct error){}) >= 0 &&
           profile->samples > MAX_SAMPLES_READ;
}

/* Buckets count from the epoch, so that slices start at round times. */
static int build(struct source *source, struct query *query, struct profile **ret,
                 struct error *err) {
    int64_t since_usec = 0, until_usec = 0;
    int64_t first_usec = query->since_usec, end_usec = query->until_usec;
    int64_t least_usec = source_widen(source, &first_usec, &end_usec) ?: 1000;
    int r = source_span(source, &since_usec, &until_usec, err);
    if (r == -ESPIPE)
        query->bucket_usec = STREAM_STEP_USEC;
    else if (r < 0)
        return r;
    else
        query->bucket_usec =
            step_for(least_usec, MAX(since_usec, first_usec), MIN(until_usec, end_usec));
    if (r >= 0 &&
        wants_hours(source, query, MIN(until_usec, end_usec) - MAX(since_usec, first_usec))) {
        query->bucket_usec = MAX(query->bucket_usec, HOUR_USEC);
        query->max_cells = MAX_CELLS;
    }
    r = profile_build(source, query, ret, err);
    /* Too many stacks to keep apart in so many slices; in one, they are no more than a report's. */
    while (r < 0 && err->kind == ERROR_LIMIT && source->tree && query->bucket_usec) {
        query->bucket_usec = longer_step(longer_step(longer_step(query->bucket_usec)));
        if (query->bucket_usec > until_usec - since_usec || query->max_cells)
            query->bucket_usec = 0;
        r = profile_build(source, query, ret, err);
    }
    return r;
}

struct slicing {
    int64_t step_usec, first, count; /* `first` counts from the epoch */
};

static struct slicing slicing_make(const struct metadata *metadata, int64_t step_usec) {
    int64_t first = metadata->since_usec / step_usec;
    return (struct slicing){step_usec, first,
                            MAX((metadata->until_usec - 1) / step_usec - first + 1, 1)};
}

/* `from` has the same step or a shorter one, and its first slice is the bucket `first_bucket`. */
static void reslice(cell_table *cells, uint32_t first_bucket, const struct slicing *from,
                    const struct slicing *to) {
    cell_table merged = {};
    struct cell_queue queue = {&merged};
    vec_foreach(cell, cells) {
        struct cell_key key = cell->key;
        int64_t old = from->first + MIN(key.bucket - first_bucket, from->count - 1);
        key.bucket =
            (uint32_t)CLAMP(old / (to->step_usec / from->step_usec) - to->first, 0, to->count - 1);
        cell_queue_add(&queue, key, cell->samples, cell->period);
    }
    cell_queue_flush(&queue);
    table_free(cells);
    *cells = merged;
}

static int64_t shortest_step(const struct metadata *metadata, uint32_t event, int64_t step_usec) {
    if (event >= metadata->events.len)
        return step_usec;
    const struct event_info *info = &metadata->events.items[event];
    uint64_t period_ns = info->samples && streq(info->unit, "ns") ? info->total / info->samples : 0;
    if (streq(info->name, WALL_EVENT))
        period_ns = WALL_PERIOD_NS;
    while (step_usec < (int64_t)MIN(period_ns, NS_PER_SEC) / NS_PER_USEC * FEWEST_PERIODS)
        step_usec = longer_step(step_usec);
    return step_for(step_usec, metadata->since_usec, metadata->until_usec);
}

static int add_slices(struct flame_graph *graph, struct source *source, const struct query *query,
                      const struct metadata *metadata, uint32_t event, struct error *err) {
    int64_t counted_usec = query->bucket_usec ?: MAX(metadata->until_usec, USEC_PER_SEC);
    struct slicing from = slicing_make(metadata, counted_usec);
    struct slicing to = slicing_make(
        metadata, query->bucket_usec ? shortest_step(metadata, event, counted_usec) : counted_usec);
    reslice(&graph->cells, query_bucket(query, metadata->since_usec), &from, &to);
    while (graph->cells.len > MAX_CELLS && to.count > 2) {
        from = to;
        to = slicing_make(metadata, longer_step(from.step_usec));
        reslice(&graph->cells, 0, &from, &to);
    }
    json_object *slices = json_set_object(graph->about, "slices");
    json_set_int(slices, "origin_usec", to.first * to.step_usec);
    json_set_int(slices, "step_usec", to.step_usec);
    json_set_int(slices, "count", to.count);
    return reply_add_marks(slices, source, metadata->since_usec, metadata->until_usec, err);
}

int export_flame(struct source *source, const struct query *query, const char *title,
                 flame_writer *write, bool has_slices, struct profile **ret, struct error *err) {
    AUTO(profile_freep) struct profile *profile = NULL;
    struct query sliced = *query;
    int r = has_slices ? build(source, &sliced, &profile, err)
                       : profile_build(source, query, &profile, err);
    if (r < 0)
        return r;
    uint32_t event = profile_main_event(profile);
    metadata_warn_of_other_events(&profile->metadata, event);

    AUTO(flame_graph_free) struct flame_graph graph = flame_graph_make();
    flame_graph_add(&graph, profile, event, title, FLAME_THREADS | FLAME_FILES, 0);
    r = add_slices(&graph, source, &sliced, &profile->metadata, event, err);
    if (r >= 0)
        r = flame_graph_send(&graph, write, query->observer, err);
    if (r >= 0)
        *ret = TAKE_PTR(profile);
    return r;
}

/* A session can be a week long, and its seconds times its functions would not fit in memory. So it
 * is read twice: for the steps without the functions, then for the functions of just the peaks and
 * their flanks. perf.data, which may be a pipe, is read once. */
#include "query/views/timeline.h"

#include <math.h>

#include "base/clock.h"

#define MAX_STEPS 1000000
#define DAY_MSEC INT64_C(86400000)
/* Shorter columns hold too few samples at the usual frequency, and must be asked for. */
#define SHORTEST_COLUMN_MSEC 100
/* A filter on frames needs the functions of each step. This many steps are held at a time. */
#define FILTERED_STEPS 600

void activity_free(struct activity *activity) {
    profile_freep(&activity->profile);
    vec_free(&activity->edges);
    vec_free(&activity->steps);
    vec_free(&activity->peaks.all);
}

static int64_t count_columns(int64_t since_usec, int64_t until_usec, int64_t column_usec) {
    return (until_usec - 1) / column_usec - since_usec / column_usec + 1;
}

static int64_t round_column_usec(int64_t since_usec, int64_t until_usec, size_t most) {
    static const int64_t units_msec[] = {50, 1000, 60000, 3600000};
    static const int64_t factors[] = {1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30, 40};
    for (size_t i = 0; i < ARRAY_LEN(units_msec); i++)
        for (size_t k = 0; k < ARRAY_LEN(factors); k++) {
            int64_t msec = units_msec[i] * factors[k];
            int64_t next_unit = i + 1 < ARRAY_LEN(units_msec) ? units_msec[i + 1] : DAY_MSEC;
            if (msec >= SHORTEST_COLUMN_MSEC && msec < next_unit &&
                count_columns(since_usec, until_usec, msec * 1000) <= (int64_t)most)
                return msec * 1000;
        }
    int64_t day_usec = DAY_MSEC * 1000;
    return ((until_usec - since_usec) / (int64_t)(most - 1) / day_usec + 1) * day_usec;
}

/* The longest step up to a second that divides the column; or longer, if there are too many. */
static int64_t choose_step_usec(int64_t column_usec, int64_t columns) {
    int64_t grains = column_usec / ACTIVITY_GRAIN_USEC;
    int64_t parts = MIN((column_usec + USEC_PER_SEC - 1) / USEC_PER_SEC, MAX_STEPS / columns);
    while (grains % parts)
        parts--;
    return column_usec / parts;
}

static int lay_out(struct activity *activity, int64_t since_usec, int64_t until_usec,
                   const struct activity_options *options, struct error *err) {
    since_usec = MAX(since_usec, 0);
    until_usec = MAX(until_usec, since_usec + 1);
    int64_t column_usec =
        options->column_usec ?: round_column_usec(since_usec, until_usec, options->columns);
    int64_t columns = count_columns(since_usec, until_usec, column_usec);
    if (columns > ACTIVITY_MAX_COLUMNS)
        return error_parameter(err, "interval_ns",
                               "that makes %" PRId64 " columns, and the most is %d; ask for a "
                               "longer interval or a shorter window",
                               columns, ACTIVITY_MAX_COLUMNS);
    activity->column_usec = column_usec;
    activity->step_usec = choose_step_usec(column_usec, columns);
    activity->origin_usec = since_usec - since_usec % column_usec;
    vec_resize(&activity->steps,
               (size_t)count_columns(activity->origin_usec, until_usec, activity->step_usec));
    return 0;
}

static size_t step_at(const struct activity *activity, int64_t time_usec) {
    int64_t step = (time_usec - activity->origin_usec) / activity->step_usec;
    return (size_t)CLAMP(step, 0, (int64_t)activity->steps.len - 1);
}

static int64_t step_start(const struct activity *activity, size_t step) {
    return activity->origin_usec + (int64_t)step * activity->step_usec;
}

int64_t activity_time(const struct activity *activity, size_t step) {
    const struct facts *facts = &activity->profile->facts;
    return CLAMP(step_start(activity, step), facts->since_usec, facts->until_usec);
}

/* The first step of a bucket of `query`, which gave `profile`. */
static size_t step_of_bucket(const struct activity *activity, const struct query *query,
                             const struct profile *profile, uint32_t bucket) {
    if (query->bucket_edges) {
        int64_t since_usec = bucket ? query->bucket_edges[bucket - 1] : activity->origin_usec;
        return (size_t)((since_usec - activity->origin_usec) / activity->step_usec);
    }
    /* Buckets wrap around, so they are counted from the window's first. */
    int64_t since_usec = profile->facts.since_usec;
    uint32_t later = bucket - query_bucket(query, since_usec);
    return step_at(activity, since_usec + later * query->bucket_usec);
}

static void add_recorded(struct activity *activity, int64_t since_usec, int64_t until_usec) {
    for (size_t i = step_at(activity, since_usec);
         since_usec < until_usec && i < activity->steps.len; i++) {
        int64_t end_usec = MIN(until_usec, step_start(activity, i + 1));
        activity->steps.items[i].recorded_usec += end_usec - TAKE(since_usec, end_usec);
    }
}

static void add_steps(struct activity *activity, const struct query *query,
                      const struct profile *profile, const char *event) {
    const struct facts *facts = &profile->facts;
    int64_t since_usec = facts->since_usec;
    vec_foreach(gap, &facts->gaps) {
        add_recorded(activity, since_usec, gap->since_usec);
        since_usec = MAX(since_usec, gap->until_usec);
    }
    add_recorded(activity, since_usec, facts->until_usec);
    vec_foreach(cell, &profile->cells) {
        if (!streq(facts->events.items[cell->key.event].name, event))
            continue;
        struct step *step =
            &activity->steps.items[step_of_bucket(activity, query, profile, cell->key.bucket)];
        step->samples += cell->samples;
        step->total += cell->period;
    }
}

static const char *main_event_name(const struct profile *profile) {
    const struct facts *facts = &profile->facts;
    return facts->events.len ? facts->events.items[profile_main_event(profile)].name : "";
}

static int read_once(struct activity *activity, struct source *source,
                     const struct activity_options *options, struct error *err) {
    struct query *query = &activity->query;
    query->bucket_usec = activity->step_usec ?: ACTIVITY_GRAIN_USEC;
    query->bucket_origin_usec = activity->origin_usec;
    int r = profile_build(source, query, &activity->profile, err);
    if (r >= 0 && !activity->step_usec)
        r = lay_out(activity, activity->profile->facts.since_usec,
                    activity->profile->facts.until_usec, options, err);
    if (r < 0)
        return r;
    activity->event = profile_main_event(activity->profile);
    add_steps(activity, query, activity->profile, main_event_name(activity->profile));
    activity->peaks = peaks_find(activity->steps.items, activity->steps.len, options->peaks);
    return 0;
}

/* Tells of one scan's progress as a share of that of several. */
struct stage {
    struct observer own;
    const struct observer *outer;
    double start, length;
};

static void report_stage(void *context, uint64_t done, uint64_t total) {
    const struct stage *stage = context;
    double share = stage->start + stage->length * (double)done / (double)MAX(total, 1);
    stage->outer->progress(stage->outer->context, (uint64_t)(share * 1000), 1000);
}

static int build_stage(struct source *source, struct query query, double start, double length,
                       struct profile **ret, struct error *err) {
    struct stage stage = {.outer = query.observer, .start = start, .length = length};
    if (query.observer && query.observer->progress) {
        stage.own = (struct observer){
            .context = &stage, .progress = report_stage, .cancelled = query.observer->cancelled};
        query.observer = &stage.own;
    }
    return profile_build(source, &query, ret, err);
}

/* Names the event, unless it has no samples. */
static int read_steps(struct activity *activity, struct source *source, char **event,
                      struct error *err) {
    struct query query = activity->query;
    query.ignores_code = !query_filters_frames(&query);
    query.points_to_under = false;
    query.bucket_usec = activity->step_usec;
    query.bucket_origin_usec = activity->origin_usec;
    size_t count = activity->steps.len, stride = query.ignores_code ? count : FILTERED_STEPS;
    for (size_t first = 0; first < count; first += stride) {
        query.since_usec = MAX(activity->query.since_usec, step_start(activity, first));
        query.until_usec = MIN(activity->query.until_usec, step_start(activity, first + stride));
        AUTO(profile_freep) struct profile *profile = NULL;
        int r =
            build_stage(source, query, 0.5 * (double)first / (double)count,
                        0.5 * (double)MIN(stride, count - first) / (double)count, &profile, err);
        if (r < 0 && err->kind != ERROR_NO_DATA)
            return r;
        if (r >= 0 && !*event && profile->samples)
            *event = xstrdup(main_event_name(profile));
        if (r >= 0)
            add_steps(activity, &query, profile, *event ?: "");
    }
    return 0;
}

static int compare_instants(const void *a, const void *b, void *context) {
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static int read_twice(struct activity *activity, struct source *source,
                      const struct activity_options *options, struct error *err) {
    AUTO_FREE char *event = NULL;
    int r = read_steps(activity, source, &event, err);
    if (r < 0)
        return r;
    activity->peaks = peaks_find(activity->steps.items, activity->steps.len, options->peaks);
    vec_foreach(peak, &activity->peaks.all) {
        const size_t ends[] = {peak->before, peak->start, peak->end, peak->after};
        for (size_t i = 0; i < ARRAY_LEN(ends); i++)
            vec_push(&activity->edges, step_start(activity, ends[i]));
    }
    vec_sort(&activity->edges, compare_instants, NULL);
    activity->query.bucket_edges = activity->edges.items;
    activity->query.bucket_edge_count = activity->edges.len;
    r = build_stage(source, activity->query, 0.5, 0.5, &activity->profile, err);
    if (r < 0)
        return r;
    const struct facts *facts = &activity->profile->facts;
    activity->event = profile_main_event(activity->profile);
    vec_foreach(known, &facts->events) {
        if (event && streq(known->name, event))
            activity->event = (uint32_t)(known - facts->events.items);
    }
    return 0;
}

int activity_build(struct activity *activity, struct source *source, const struct query *query,
                   const struct activity_options *options, struct error *err) {
    activity->query = *query;
    /* With a start, samples that have no timestamps are refused. */
    activity->query.since_usec = MAX(query->since_usec, 0);
    int64_t since_usec, until_usec;
    int r = source_span(source, &since_usec, &until_usec, err);
    if (r >= 0) {
        /* A session may grow between the two readings. */
        activity->query.until_usec = MIN(until_usec, query->until_usec);
        r = lay_out(activity, MAX(since_usec, query->since_usec), activity->query.until_usec,
                    options, err);
    }
    if (r < 0 && r != -ESPIPE)
        return r;
    return (source->tree ? read_twice : read_once)(activity, source, options, err);
}

int64_t activity_rise(uint64_t total, double expected) {
    return llround(CLAMP((double)total - expected, -0x1p62, 0x1p62));
}

static int compare_risers(const void *a, const void *b, void *context) {
    const struct riser *left = a, *right = b;
    return COMPARE(right->rise, left->rise)
               ?: profile_compare_sites(context, left->key, right->key);
}

struct risers activity_risers(const struct activity *activity, const struct peak_span *peak) {
    const struct profile *profile = activity->profile;
    struct risers risers = {};
    vec_foreach(cell, &profile->cells) {
        size_t step =
            peak ? step_of_bucket(activity, &activity->query, profile, cell->key.bucket) : 0;
        if (cell->key.event != activity->event ||
            (peak && (step < peak->before || step >= peak->after)))
            continue;
        struct riser *riser =
            table_put(&risers.all, &profile_path(profile, cell->key.stack)->site, NULL);
        if (!peak || (step >= peak->start && step < peak->end))
            riser->self += cell->period;
        else
            riser->beside += cell->period;
    }
    double scale = 0;
    if (peak) {
        int64_t inside = steps_sum(activity->steps.items, peak->start, peak->end).recorded_usec;
        int64_t all = steps_sum(activity->steps.items, peak->before, peak->after).recorded_usec;
        scale = (double)inside / (double)(all - inside);
    }
    vec_foreach(riser, &risers.all)
        riser->rise = activity_rise(riser->self, (double)riser->beside * scale);
    vec_sort(&risers.all, compare_risers, (void *)profile);
    return risers;
}

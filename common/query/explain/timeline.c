/* A session can be a week long, and its seconds times its functions would not fit in memory. So it
 * is read twice: for the steps without the functions, then for the functions of just the peaks and
 * their flanks. A pipe is read once. */
#include "query/explain/timeline.h"

#include <math.h>

#include "base/clock.h"

#define MAX_STEPS 1000000
#define DAY_MSEC (DAY_USEC / 1000)
/* Shorter columns hold too few samples at the usual frequency, and must be asked for. */
#define SHORTEST_COLUMN_MSEC 100
/* A filter on frames needs the functions of each step. This many steps are held at a time. */
#define FILTERED_STEPS 600
/* A peak is compared with twice its length on each side, and with at least this many steps. */
#define LEAST_FLANK_STEPS 10
#define LEAST_PEAK_RATIO 1.1

void timeline_free(struct timeline *timeline) {
    profile_freep(&timeline->profile);
    free(timeline->event_name);
    vec_free(&timeline->edges);
    series_free(&timeline->series);
    vec_free(&timeline->times);
    vec_free(&timeline->peaks);
    explanation_free(&timeline->explanation);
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

/* The longest step up to a second that divides the column; or longer, if there are too many, or if
 * the recording has a coarser resolution. */
static int64_t choose_step_usec(int64_t column_usec, int64_t columns, int64_t resolution_usec) {
    int64_t grains = column_usec / (resolution_usec ?: TIMELINE_GRAIN_USEC);
    int64_t parts = MIN((column_usec + USEC_PER_SEC - 1) / USEC_PER_SEC, MAX_STEPS / columns);
    parts = MIN(parts, grains);
    while (grains % parts)
        parts--;
    return column_usec / parts;
}

int timeline_choose_column(int64_t since_usec, int64_t until_usec, int64_t resolution_usec,
                           const struct timeline_options *options, int64_t *ret_usec,
                           struct error *err) {
    int64_t column_usec =
        options->column_usec ?: round_column_usec(since_usec, until_usec, options->columns);
    column_usec = round_up_usec(column_usec, resolution_usec ?: 1);
    int64_t columns = count_columns(since_usec, until_usec, column_usec);
    if (columns > TIMELINE_MAX_COLUMNS)
        return error_parameter(err, "interval_ns",
                               "that makes %" PRId64 " columns, and the most is %d; ask for a "
                               "longer interval or a shorter window",
                               columns, TIMELINE_MAX_COLUMNS);
    *ret_usec = column_usec;
    return 0;
}

static int lay_out(struct timeline *timeline, int64_t since_usec, int64_t until_usec,
                   int64_t resolution_usec, const struct timeline_options *options,
                   struct error *err) {
    since_usec = MAX(since_usec, 0);
    until_usec = MAX(until_usec, since_usec + 1);
    int r = timeline_choose_column(since_usec, until_usec, resolution_usec, options,
                                   &timeline->column_usec, err);
    if (r < 0)
        return r;
    int64_t column_usec = timeline->column_usec;
    int64_t columns = count_columns(since_usec, until_usec, column_usec);
    timeline->series.step_usec = choose_step_usec(column_usec, columns, resolution_usec);
    timeline->series.origin_usec = since_usec - since_usec % column_usec;
    vec_resize(&timeline->series.steps,
               (size_t)count_columns(timeline->series.origin_usec, until_usec,
                                     timeline->series.step_usec));
    if (timeline->query.needs & NEED_WALL)
        vec_resize(&timeline->times, timeline->series.steps.len);
    return 0;
}

int64_t timeline_time(const struct timeline *timeline, size_t step) {
    const struct metadata *metadata = &timeline->profile->metadata;
    return CLAMP(series_time_usec(&timeline->series, step), metadata->since_usec,
                 metadata->until_usec);
}

/* The first step of a bucket of `query`, which gave `profile`. */
static size_t step_of_bucket(const struct timeline *timeline, const struct query *query,
                             const struct profile *profile, uint32_t bucket) {
    if (query->bucket_edges) {
        int64_t since_usec =
            bucket ? query->bucket_edges[bucket - 1] : timeline->series.origin_usec;
        return (size_t)((since_usec - timeline->series.origin_usec) / timeline->series.step_usec);
    }
    return series_step_at(&timeline->series, bucket_time_usec(query, profile, bucket));
}

static bool counts(const struct timeline *timeline, struct wait_sites *sites,
                   struct stack_state state) {
    return !(timeline->query.needs & NEED_WALL) ||
           (state.state != WALL_RUNNING && (timeline->counts_idle || !wait_is_idle(sites, state)));
}

static void add_steps(struct timeline *timeline, const struct query *query,
                      const struct profile *profile, const char *event) {
    const struct metadata *metadata = &profile->metadata;
    series_add_coverage(&timeline->series, metadata);
    AUTO(wait_sites_free) struct wait_sites sites = wait_sites_make(profile);
    vec_foreach(cell, &profile->cells) {
        if (!streq(metadata->events.items[cell->key.event].name, event))
            continue;
        size_t step = step_of_bucket(timeline, query, profile, cell->key.bucket);
        struct stack_state state = profile_state(profile, cell->key.stack);
        if (timeline->times.len) {
            struct wall_times times = wall_times_of(&sites, state, cell->period);
            wall_times_add(&timeline->times.items[step], &times);
        }
        if (counts(timeline, &sites, state)) {
            timeline->series.steps.items[step].samples += cell->samples;
            timeline->series.steps.items[step].total += cell->period;
        }
    }
}

/* The steps that are nearest to a finding's time, and those beside them. */
static struct peak_span span_of(const struct series *series, const struct finding *finding) {
    int64_t half_usec = MIN(series->step_usec, finding->until_usec - finding->since_usec) / 4;
    size_t start = series_step_at(series, finding->since_usec + half_usec);
    size_t end = MAX(series_step_at(series, finding->until_usec - half_usec - 1), start) + 1;
    size_t flank = MAX(2 * (end - start), LEAST_FLANK_STEPS);
    return (struct peak_span){start - MIN(start, flank), start, end,
                              MIN(end + flank, series->steps.len), finding->score};
}

static int compare_peaks(const void *a, const void *b, void *context) {
    const struct peak *left = a, *right = b;
    return COMPARE(left->span.start, right->span.start) ?: COMPARE(left->finding, right->finding);
}

/* The peaks are those findings during which the chart is higher than beside them. */
static void choose_peaks(struct timeline *timeline, size_t most) {
    const struct step *steps = timeline->series.steps.items;
    vec_foreach(finding, &timeline->explanation.findings) {
        struct peak_span span = span_of(&timeline->series, finding);
        struct step inside = steps_sum(steps, span.start, span.end);
        struct step flanks = steps_sum_flanks(steps, &span);
        bool is_waiting = finding->is_blocked || finding->is_for_cpu;
        if (finding->kind <= FINDING_MEMORY || finding->kind == FINDING_DIP ||
            (is_waiting && !timeline->times.len) || !flanks.recorded_usec ||
            (double)inside.total * (double)flanks.recorded_usec <=
                LEAST_PEAK_RATIO * (double)flanks.total * (double)inside.recorded_usec)
            continue;
        if (timeline->peaks.len < most)
            vec_push(&timeline->peaks, (struct peak){span, finding});
        else
            timeline->has_more_peaks = true;
    }
    vec_sort(&timeline->peaks, compare_peaks, NULL);
}

static const char *main_event_name(const struct profile *profile) {
    const struct metadata *metadata = &profile->metadata;
    return metadata->events.len ? metadata->events.items[profile_main_event(profile)].name : "";
}

static int read_once(struct timeline *timeline, struct source *source,
                     const struct timeline_options *options, struct error *err) {
    struct query *query = &timeline->query;
    explain_prepare(query);
    int r = profile_build(source, query, &timeline->profile, err);
    if (r >= 0)
        r = lay_out(timeline, timeline->profile->metadata.since_usec,
                    timeline->profile->metadata.until_usec, 0, options, err);
    if (r < 0)
        return r;
    timeline->event = profile_main_event(timeline->profile);
    add_steps(timeline, query, timeline->profile, main_event_name(timeline->profile));
    if (options->peaks)
        explain_profile(&timeline->explanation, source, query, timeline->profile);
    choose_peaks(timeline, options->peaks);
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

static void take_steps(struct timeline *timeline, const struct query *query,
                       const struct profile *profile) {
    if (!timeline->event_name && profile->samples)
        timeline->event_name = xstrdup(main_event_name(profile));
    add_steps(timeline, query, profile, timeline->event_name ?: "");
    timeline->has_steps = true;
}

/* The search for findings has read the steps too, unless it also read the time around them. */
static void take_load(struct explanation *explanation, const struct query *query,
                      const struct profile *profile) {
    struct timeline *timeline = container_of(explanation, struct timeline, explanation);
    if (query->ignores_code && !(timeline->query.needs & (NEED_WALL | NEED_HOLDINGS)) &&
        profile->metadata.since_usec >= timeline->query.since_usec &&
        profile->metadata.until_usec <= timeline->query.until_usec &&
        timeline->series.step_usec % query->bucket_usec == 0)
        take_steps(timeline, query, profile);
}

static int read_steps(struct timeline *timeline, struct source *source, struct error *err) {
    struct query query = timeline->query;
    query.ignores_code = !query_filters_frames(&query) && !(query.needs & NEED_WALL);
    query.keeps_outside_stacks = true; /* or idle time would seem a peak where two parts meet */
    query.points_to_under = false;
    query.bucket_usec = timeline->series.step_usec;
    query.bucket_origin_usec = timeline->series.origin_usec;
    size_t count = timeline->series.steps.len, stride = query.ignores_code ? count : FILTERED_STEPS;
    for (size_t first = 0; first < count; first += stride) {
        query.since_usec =
            MAX(timeline->query.since_usec, series_time_usec(&timeline->series, first));
        query.until_usec =
            MIN(timeline->query.until_usec, series_time_usec(&timeline->series, first + stride));
        AUTO(profile_freep) struct profile *profile = NULL;
        int r =
            build_stage(source, query, 0.5 * (double)first / (double)count,
                        0.5 * (double)MIN(stride, count - first) / (double)count, &profile, err);
        if (r < 0 && err->kind != ERROR_NO_DATA)
            return r;
        if (r >= 0)
            take_steps(timeline, &query, profile);
    }
    return 0;
}

static int read_twice(struct timeline *timeline, struct source *source,
                      const struct timeline_options *options, struct error *err) {
    /* The search takes the names of services as they stand, so the steps settle them first. */
    int r = timeline->query.services ? read_steps(timeline, source, err) : 0;
    timeline->explanation.on_load = timeline->has_steps ? NULL : take_load;
    if (r >= 0 && options->peaks)
        r = explain(&timeline->explanation, source, &timeline->query, err);
    if (r >= 0 && !timeline->has_steps)
        r = read_steps(timeline, source, err);
    if (r < 0)
        return r;
    choose_peaks(timeline, options->peaks);
    vec_foreach(chosen, &timeline->peaks) {
        const struct peak_span *peak = &chosen->span;
        const size_t ends[] = {peak->before, peak->start, peak->end, peak->after};
        for (size_t i = 0; i < ARRAY_LEN(ends); i++)
            vec_push(&timeline->edges, series_time_usec(&timeline->series, ends[i]));
        for (size_t i = peak->before + 1; i < peak->after; i++)
            if (timeline->series.steps.items[i].is_partial !=
                timeline->series.steps.items[i - 1].is_partial)
                vec_push(&timeline->edges, series_time_usec(&timeline->series, i));
    }
    vec_sort(&timeline->edges, vec_compare_i64, NULL);
    timeline->query.bucket_edges = timeline->edges.items;
    timeline->query.bucket_edge_count = timeline->edges.len;
    r = build_stage(source, timeline->query, 0.5, 0.5, &timeline->profile, err);
    if (r < 0)
        return r;
    const struct metadata *metadata = &timeline->profile->metadata;
    timeline->event = profile_main_event(timeline->profile);
    vec_foreach(known, &metadata->events) {
        if (timeline->event_name && streq(known->name, timeline->event_name))
            timeline->event = (uint32_t)(known - metadata->events.items);
    }
    return 0;
}

int timeline_build(struct timeline *timeline, struct source *source, const struct query *query,
                   const struct timeline_options *options, struct error *err) {
    timeline->query = *query;
    timeline->counts_idle = options->counts_idle;
    /* With a start, samples that have no timestamps are refused. */
    timeline->query.since_usec = MAX(query->since_usec, 0);
    int64_t since_usec, until_usec;
    int r = source_span(source, &since_usec, &until_usec, err);
    if (r >= 0) {
        /* A session may grow between the two readings. */
        timeline->query.until_usec = MIN(until_usec, query->until_usec);
        int64_t first_usec = timeline->query.since_usec, end_usec = timeline->query.until_usec;
        int64_t resolution_usec = source_widen(source, &first_usec, &end_usec);
        r = lay_out(timeline, MAX(since_usec, first_usec), MIN(until_usec, end_usec),
                    resolution_usec, options, err);
    }
    if (r == -ESPIPE)
        return read_once(timeline, source, options, err);
    return r < 0 ? r : read_twice(timeline, source, options, err);
}

int64_t timeline_rise(uint64_t total, double expected) {
    return llround(CLAMP((double)total - expected, -0x1p62, 0x1p62));
}

static int compare_risers(const void *a, const void *b, void *context) {
    const struct riser *left = a, *right = b;
    return COMPARE(right->rise, left->rise) ?: site_names_compare(context, &left->key, &right->key);
}

void risers_free(struct risers *risers) {
    table_free(&risers->all);
    wait_sites_free(&risers->sites);
}

static struct site_name name_riser(struct wait_sites *sites, const struct cell *cell,
                                   struct stack_state state) {
    const struct profile *profile = sites->profile;
    if (state.state == WALL_BLOCKED) {
        struct site_name name = wait_sites_find(sites, state.code).name;
        return (struct site_name){name.call, {name.callers[0]}, name.dso};
    }
    const struct code_location *leaf =
        profile_location(profile, profile_path(profile, cell->key.stack)->location);
    const char *sym = state.cause == WAIT_THROTTLED ? marker_name(MARKER_THROTTLED)
                                                    : profile_text(profile, leaf->sym);
    struct site_name name = {.callers = {strings_intern(&sites->text, sym)}};
    name.dso = strings_intern(&sites->text, profile_text(profile, leaf->dso));
    return name;
}

struct risers timeline_risers(const struct timeline *timeline, const struct peak_span *peak) {
    const struct profile *profile = timeline->profile;
    struct risers risers = {.sites = wait_sites_make(profile)};
    vec_foreach(cell, &profile->cells) {
        size_t step =
            peak ? step_of_bucket(timeline, &timeline->query, profile, cell->key.bucket) : 0;
        struct stack_state state = profile_state(profile, cell->key.stack);
        if (cell->key.event != timeline->event || !counts(timeline, &risers.sites, state) ||
            (peak && (step < peak->before || step >= peak->after)))
            continue;
        struct site_name name = name_riser(&risers.sites, cell, state);
        struct riser *riser = table_put(&risers.all, &name, NULL);
        if (!peak || (step >= peak->start && step < peak->end))
            riser->self += cell->period;
        else if (!timeline->series.steps.items[step].is_partial)
            riser->beside += cell->period;
    }
    double scale = 0;
    if (peak) {
        int64_t inside =
            steps_sum(timeline->series.steps.items, peak->start, peak->end).recorded_usec;
        scale = (double)inside /
                (double)steps_sum_flanks(timeline->series.steps.items, peak).recorded_usec;
    }
    vec_foreach(riser, &risers.all)
        riser->rise = timeline_rise(riser->self, (double)riser->beside * scale);
    vec_sort(&risers.all, compare_risers, &risers.sites);
    return risers;
}

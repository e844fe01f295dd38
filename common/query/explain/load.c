/* Spans of a series that leave its usual range. Standing out from its flanks is not enough: the top
 * of a slow curve does that, and so does the healthy time between two outages. */
#include <math.h>

#include "query/explain/explainer.h"

#define MAX_PEAKS 32
#define MAX_ACTORS 64

#define SPIKE_RATIO 1.25
#define DIP_RATIO 0.5
#define LEAST_CORES 0.08
#define DENSE_SAMPLES 100

/* The usual level is the median of so many blocks of the time around, which is so many times the
 * span's length on each side, but at least that many steps. */
#define USUAL_BLOCKS 9
#define USUAL_LENGTHS 5
#define USUAL_STEPS 100

/* At one of its edges, a span must gain this share of its rise within a few steps. */
#define EDGE_SHARE 0.5
#define MAX_EDGE_STEPS 10
#define SUSTAINED_SHARE 0.2

/* Of the steps from `start` up to `end` that are whole and outside `skipped`; or NAN. */
static double rate_of(const struct series *series, size_t start, size_t end,
                      const struct peak_span *skipped) {
    struct peak_span span = {start, skipped ? skipped->start : end, skipped ? skipped->end : end,
                             MIN(end, series->steps.len)};
    struct step sum = steps_sum_flanks(series->steps.items, &span);
    return sum.recorded_usec ? (double)sum.total * USEC_PER_SEC / (double)sum.recorded_usec : NAN;
}

static int compare_rates(const void *a, const void *b, void *context) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

static double usual_rate(const struct series *series, const struct peak_span *peak) {
    size_t length = peak->end - peak->start, reach = MAX(USUAL_LENGTHS * length, USUAL_STEPS);
    size_t first = peak->start - MIN(reach, peak->start), before = peak->start - first;
    size_t around = before + MIN(reach, series->steps.len - peak->end), count = 0;
    double rates[USUAL_BLOCKS];
    for (size_t i = 0; i < USUAL_BLOCKS; i++) {
        size_t start = around * i / USUAL_BLOCKS, end = around * (i + 1) / USUAL_BLOCKS;
        rates[count] = rate_of(series, first + start + (start > before ? length : 0),
                               first + end + (end > before ? length : 0), peak);
        count += !isnan(rates[count]);
    }
    qsort_r(rates, count, sizeof(*rates), compare_rates, NULL);
    return count ? rates[count / 2] : NAN;
}

/* Within a longer span, what is usual is the rest of that. */
static double usual_within(const struct series *series, const struct peak_spans *peaks,
                           const struct peak_span *peak) {
    const struct peak_span *around = NULL;
    vec_foreach(other, &peaks->all) {
        if (other != peak && other->start <= peak->start && other->end >= peak->end &&
            (!around || other->end - other->start < around->end - around->start))
            around = other;
    }
    return around ? rate_of(series, around->start, around->end, peak) : usual_rate(series, peak);
}

/* Or else it is only the hull of several. */
static bool is_sustained(const struct series *series, const struct peak_span *peak, double usual,
                         double rise) {
    size_t length = peak->end - peak->start, blocks = MIN(length, USUAL_BLOCKS), low = 0;
    for (size_t i = 0; i < blocks; i++) {
        double rate = rate_of(series, peak->start + length * i / blocks,
                              peak->start + length * (i + 1) / blocks, NULL);
        low += (rate - usual) / rise < SUSTAINED_SHARE;
    }
    return 2 * low <= blocks;
}

static bool has_edge(const struct series *series, const struct peak_span *peak, double rise) {
    size_t width = CLAMP((peak->end - peak->start) / 4, 1, MAX_EDGE_STEPS);
    if (peak->end - peak->start <= 4)
        return true;
    double at_start = rate_of(series, peak->start, peak->start + width, NULL) -
                      rate_of(series, peak->start - MIN(width, peak->start), peak->start, NULL);
    double at_end = rate_of(series, peak->end - width, peak->end, NULL) -
                    rate_of(series, peak->end, peak->end + width, NULL);
    /* Chance alone makes an edge of some steps, so it has to hold for more. */
    size_t wide = MIN(4 * width, (peak->end - peak->start) / 2);
    double wide_start = rate_of(series, peak->start, peak->start + wide, NULL) -
                        rate_of(series, peak->start - MIN(wide, peak->start), peak->start, NULL);
    double wide_end = rate_of(series, peak->end - wide, peak->end, NULL) -
                      rate_of(series, peak->end, peak->end + wide, NULL);
    return (at_start / rise > EDGE_SHARE && wide_start / rise > EDGE_SHARE) ||
           (at_end / rise > EDGE_SHARE && wide_end / rise > EDGE_SHARE);
}

void series_find(struct explainer *explainer, const struct series *series,
                 struct thresholds thresholds, struct finding model) {
    const struct step *steps = series->steps.items;
    size_t count = series->steps.len;
    bool dips = thresholds.ratio < 1;
    AUTO(vec_free) struct peak_spans peaks = peaks_find(steps, count, thresholds.ratio, MAX_PEAKS);
    AUTO(vec_free) VEC(struct finding) found = {};
    AUTO(vec_free) struct occurrences occurrences = {};
    vec_foreach(peak, &peaks.all) {
        struct step sum = steps_sum(steps, peak->start, peak->end);
        struct finding finding = model;
        finding.level = (double)sum.total * USEC_PER_SEC / (double)sum.recorded_usec;
        finding.usual = usual_within(series, &peaks, peak);
        double rise = finding.level - finding.usual, limit = finding.usual * thresholds.ratio;
        /* Before its first sample, a service had not started. */
        if (!(dips ? finding.level < limit && steps_sum(steps, 0, peak->start).total
                   : finding.level > limit) ||
            !is_sustained(series, peak, finding.usual, rise) || !has_edge(series, peak, rise))
            continue;
        finding.since_usec = series_time_usec(series, peak->start);
        finding.until_usec = series_time_usec(series, peak->end);
        finding.size = fabs(rise) * (double)sum.recorded_usec / USEC_PER_SEC;
        finding.score = peak->score;
        vec_push(&occurrences.all,
                 {finding.since_usec, finding.until_usec, finding.size, (uint32_t)found.len});
        vec_push(&found, finding);
    }
    recurrence_judge(&occurrences, (int64_t)count * series->step_usec);
    for (size_t i = 0; i < found.len; i++) {
        const struct occurrence *occurrence = &occurrences.all.items[i];
        struct finding *finding = &found.items[occurrence->tag];
        finding->is_usual = occurrence->is_usual;
        finding->period_usec = occurrence->period_usec;
        /* It may fill little of its first and last steps. */
        double inner_s = (double)(finding_usec(finding) - 2 * series->step_usec) / USEC_PER_SEC;
        if (finding->size >= MAX(thresholds.least_size, thresholds.least_rate * inner_s))
            vec_push(&explainer->candidates, *finding);
    }
}

struct actor_sum {
    uint32_t actor, first_cell; /* plus one; each links to the next */
    uint64_t total;
    const char *name;
};

static int compare_actor_sums(const void *a, const void *b, void *context) {
    const struct actor_sum *left = a, *right = b;
    return COMPARE(right->total, left->total) ?: strcmp(left->name, right->name);
}

void find_load_changes(struct explainer *explainer, const struct query *query,
                       const struct profile *profile, int64_t step_usec) {
    AUTO_FREE uint32_t *actors = actors_of_labels(explainer, profile);
    AUTO_FREE uint32_t *next_cells = xnew(uint32_t, profile->cells.len);
    AUTO(vec_free) VEC(struct actor_sum) sums = {};
    for (uint32_t actor = 0; actor < explainer->actors.len; actor++)
        vec_push(&sums, {actor, .name = actor_name(explainer, actor)});
    uint32_t event = explainer_event(explainer, profile);
    for (uint32_t id = 0; id < profile->cells.len; id++) {
        const struct cell *cell = &profile->cells.items[id];
        struct actor_sum *sum = &sums.items[actors[cell->key.label]];
        if (cell->key.event != event)
            continue;
        explainer->actors.items[sum->actor].total = sum->total += cell->period;
        next_cells[id] = TAKE(sum->first_cell, id + 1);
    }
    vec_sort(&sums, compare_actor_sums, NULL);

    if (event == UINT32_MAX)
        return;
    /* Less matters where there is little in all, as under a filter, or where samples are dense. */
    const struct event_info *whole = &profile->metadata.events.items[event];
    double period = (double)whole->total / (double)MAX(whole->samples, 1);
    double rate =
        (double)whole->total * USEC_PER_SEC / (double)MAX(profile->metadata.recorded_usec, 1);
    double least_size = explainer->is_time ? MIN(LEAST_NS, DENSE_SAMPLES * period) : 0;
    double least_rate = explainer->is_time ? MIN(LEAST_CORES * NS_PER_SEC, rate) : 0;
    AUTO(series_free) struct series series = series_make(&profile->metadata, step_usec);
    for (size_t i = 0; i < sums.len && (double)sums.items[i].total > least_size; i++) {
        if (i == MAX_ACTORS) {
            explainer_warn(explainer,
                           "Spikes and dips were looked for in the %d busiest services. Name "
                           "another to look at that.",
                           MAX_ACTORS);
            break;
        }
        series_clear(&series);
        for (uint32_t id = sums.items[i].first_cell; id; id = next_cells[id - 1]) {
            const struct cell *cell = &profile->cells.items[id - 1];
            series_add(&series, bucket_time_usec(query, profile, cell->key.bucket), cell->samples,
                       cell->period);
        }
        struct finding model = {FINDING_SPIKE, .actor = sums.items[i].actor,
                                .measure = MEASURE_RATE};
        series_find(explainer, &series, (struct thresholds){SPIKE_RATIO, least_size, least_rate},
                    model);
        model.kind = FINDING_DIP;
        series_find(explainer, &series, (struct thresholds){DIP_RATIO, least_size, least_rate},
                    model);
    }
}

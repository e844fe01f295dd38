/* The body of a timeline: its columns, and its peaks with the functions that explain them. */
#include "base/clock.h"
#include "protocol/replies/replies.h"

#define LISTED_FUNCTIONS 3

/* A sliver of a step, at the window's edge or a gap's, would make a tower of one sample. */
static double per_second(const struct timeline *timeline, struct step sum) {
    int64_t least_usec =
        MIN(timeline->series.step_usec, timeline->profile->metadata.recorded_usec) / 2 + 1;
    return (double)sum.total * USEC_PER_SEC / (double)MAX(sum.recorded_usec, least_usec);
}

static json_object *add_span(json_object *list, const struct timeline *timeline, size_t start,
                             size_t end) {
    json_object *entry = json_set_object(list, NULL);
    struct step sum = steps_sum(timeline->series.steps.items, start, end);
    double average = per_second(timeline, sum), highest = average;
    for (size_t i = start; i < end; i++)
        highest = MAX(highest, per_second(timeline, timeline->series.steps.items[i]));
    json_set_int(entry, "since_usec", timeline_time(timeline, start));
    json_set_int(entry, "until_usec", timeline_time(timeline, end));
    json_set_int(entry, "recorded_ns", usec_to_ns(sum.recorded_usec));
    json_set_uint(entry, "samples", sum.samples);
    json_set_uint(entry, "total", sum.total);
    json_set_double(entry, "average", average);
    json_set_double(entry, "highest", highest);
    struct wall_times times = {};
    for (size_t i = start; i < MIN(end, timeline->times.len); i++)
        wall_times_add(&times, &timeline->times.items[i]);
    if (timeline->times.len)
        reply_add_wall_times(entry, &times);
    return entry;
}

static void add_functions(json_object *parent, const struct timeline *timeline,
                          const struct peak_span *peak) {
    json_object *list = json_set_array(parent, "functions");
    AUTO(risers_free) struct risers risers = timeline_risers(timeline, peak);
    vec_foreach(riser, &risers.all) {
        if (riser->rise <= 0 || json_length(list) == LISTED_FUNCTIONS)
            break;
        json_object *entry = json_set_object(list, NULL);
        json_set_text(entry, "dso", wait_sites_text(&risers.sites, riser->key.dso));
        json_set_text(entry, "sym", wait_sites_text(&risers.sites, riser->key.callers[0]));
        if (riser->key.call)
            json_set_text(entry, "call", wait_sites_text(&risers.sites, riser->key.call));
        json_set_uint(entry, "self", riser->self);
        if (peak)
            json_set_int(entry, "rise", riser->rise);
    }
}

static void add_peak(json_object *list, const struct timeline *timeline,
                     const struct peak *chosen) {
    const struct peak_span *peak = &chosen->span;
    json_object *entry = add_span(list, timeline, peak->start, peak->end);
    struct step inside = steps_sum(timeline->series.steps.items, peak->start, peak->end);
    struct step flanks = steps_sum_flanks(timeline->series.steps.items, peak);
    double usual = (double)flanks.total / (double)flanks.recorded_usec;
    json_set_double(entry, "usual", usual * USEC_PER_SEC);
    json_set_int(entry, "rise", timeline_rise(inside.total, usual * (double)inside.recorded_usec));
    json_set_double(entry, "score", peak->score);
    json_set_int(entry, "finding", chosen->finding - timeline->explanation.findings.items);
    add_functions(entry, timeline, peak);
}

void reply_add_timeline(json_object *reply, const struct timeline *timeline) {
    const struct metadata *metadata = &timeline->profile->metadata;
    if (timeline->event < metadata->events.len) {
        json_set_text(reply, "event", metadata->events.items[timeline->event].name);
        json_set_text(reply, "unit", metadata->events.items[timeline->event].unit);
    }
    json_set_int(reply, "interval_ns", usec_to_ns(timeline->column_usec));
    json_set_int(reply, "step_ns", usec_to_ns(timeline->series.step_usec));
    json_object *columns = json_set_array(reply, "columns");
    size_t stride = (size_t)(timeline->column_usec / timeline->series.step_usec);
    for (size_t i = 0; i < timeline->series.steps.len; i += stride)
        add_span(columns, timeline, i, MIN(i + stride, timeline->series.steps.len));
    json_object *peaks = json_set_array(reply, "peaks");
    vec_foreach(peak, &timeline->peaks)
        add_peak(peaks, timeline, peak);
    json_set_bool(reply, "more_peaks", timeline->has_more_peaks);
    add_functions(reply, timeline, NULL);
}

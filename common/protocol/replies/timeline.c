/* The body of a timeline: its columns, and its peaks with the functions that explain them. */
#include "base/clock.h"
#include "protocol/replies/replies.h"

#define LISTED_FUNCTIONS 3

/* A sliver of a step, at the window's edge or a gap's, would make a tower of one sample. */
static double per_second(const struct activity *activity, struct step sum) {
    int64_t least_usec = MIN(activity->step_usec, activity->profile->facts.recorded_usec) / 2 + 1;
    return (double)sum.total * USEC_PER_SEC / (double)MAX(sum.recorded_usec, least_usec);
}

static json_object *add_span(json_object *list, const struct activity *activity, size_t start,
                             size_t end) {
    json_object *entry = json_set_object(list, NULL);
    struct step sum = steps_sum(activity->steps.items, start, end);
    double average = per_second(activity, sum), highest = average;
    for (size_t i = start; i < end; i++)
        highest = MAX(highest, per_second(activity, activity->steps.items[i]));
    json_set_int(entry, "since_usec", activity_time(activity, start));
    json_set_int(entry, "until_usec", activity_time(activity, end));
    json_set_int(entry, "recorded_ns", usec_to_ns(sum.recorded_usec));
    json_set_uint(entry, "samples", sum.samples);
    json_set_uint(entry, "total", sum.total);
    json_set_double(entry, "average", average);
    json_set_double(entry, "highest", highest);
    return entry;
}

static void add_functions(json_object *parent, const struct activity *activity,
                          const struct peak_span *peak) {
    json_object *list = json_set_array(parent, "functions");
    AUTO(table_free) struct risers risers = activity_risers(activity, peak);
    vec_foreach(riser, &risers.all) {
        if (riser->rise <= 0 || json_length(list) == LISTED_FUNCTIONS)
            break;
        const struct site *site = profile_site(activity->profile, riser->key);
        json_object *entry = json_set_object(list, NULL);
        json_set_text(entry, "dso", profile_text(activity->profile, site->dso));
        json_set_text(entry, "sym", profile_text(activity->profile, site->sym));
        json_set_uint(entry, "self", riser->self);
        if (peak)
            json_set_int(entry, "rise", riser->rise);
    }
}

static void add_peak(json_object *list, const struct activity *activity,
                     const struct peak_span *peak) {
    json_object *entry = add_span(list, activity, peak->start, peak->end);
    struct step inside = steps_sum(activity->steps.items, peak->start, peak->end);
    struct step all = steps_sum(activity->steps.items, peak->before, peak->after);
    double usual =
        (double)(all.total - inside.total) / (double)(all.recorded_usec - inside.recorded_usec);
    json_set_double(entry, "usual", usual * USEC_PER_SEC);
    json_set_int(entry, "rise", activity_rise(inside.total, usual * (double)inside.recorded_usec));
    json_set_double(entry, "score", peak->score);
    add_functions(entry, activity, peak);
}

void reply_add_timeline(json_object *reply, const struct activity *activity) {
    const struct facts *facts = &activity->profile->facts;
    if (activity->event < facts->events.len) {
        json_set_text(reply, "event", facts->events.items[activity->event].name);
        json_set_text(reply, "unit", facts->events.items[activity->event].unit);
    }
    json_set_int(reply, "interval_ns", usec_to_ns(activity->column_usec));
    json_set_int(reply, "step_ns", usec_to_ns(activity->step_usec));
    json_object *columns = json_set_array(reply, "columns");
    size_t stride = (size_t)(activity->column_usec / activity->step_usec);
    for (size_t i = 0; i < activity->steps.len; i += stride)
        add_span(columns, activity, i, MIN(i + stride, activity->steps.len));
    json_object *peaks = json_set_array(reply, "peaks");
    vec_foreach(peak, &activity->peaks.all)
        add_peak(peaks, activity, peak);
    json_set_bool(reply, "more_peaks", activity->peaks.has_more);
    add_functions(reply, activity, NULL);
}

/* Adds to the unnamed rows of a finished reply their nearest named callers. */
#include "query/views/named_callers.h"

#include "protocol/replies/diff.h"
#include "protocol/replies/replies.h"

/* Below this share, a caller says too little about its row. */
#define MIN_PERCENT 10
/* Each peak takes queries of its own. */
#define MAX_PEAKS 5

struct annotation {
    struct named_callers callers;
    VEC(struct annotated_row {
        json_object *object;
        int position;
    }) rows;
};

static void annotation_free(struct annotation *annotation) {
    named_callers_free(&annotation->callers);
    vec_free(&annotation->rows);
}

static void want(struct annotation *annotation, json_object *row, uint32_t event, int64_t samples) {
    const struct sort_keys *keys = &annotation->callers.keys;
    const char *values[SORT_MAX_KEYS];
    if (!strstr(json_get_text(row, "sym", ""), "+0x"))
        return;
    for (size_t i = 0; i < keys->count; i++)
        values[i] = json_object_get_string(json_get(row, keys->all[i]->name)) ?: "";
    int position = named_callers_want(&annotation->callers, event, values, (uint64_t)samples);
    if (position >= 0)
        vec_push(&annotation->rows, {row, position});
}

static void want_all(struct annotation *annotation, json_object *rows, uint32_t event) {
    for (size_t i = 0; i < json_length(rows); i++)
        want(annotation, json_at(rows, i), event, json_get_int(json_at(rows, i), "samples", 0));
}

static void finish(struct annotation *annotation, struct source *source, const struct query *query,
                   uint64_t samples) {
    named_callers_find(&annotation->callers, source, query, samples);
    vec_foreach(annotated, &annotation->rows) {
        const struct unnamed_row *row = &annotation->callers.rows.items[annotated->position];
        /* Rounded down, so that 100 means all. */
        uint64_t percent =
            (uint64_t)((__uint128_t)row->under_caller * 100 / MAX(row->read.total, 1));
        if (percent < MIN_PERCENT)
            continue;
        json_object *caller = json_set_object(annotated->object, "named_caller");
        json_set_text(caller, "dso", row->dso);
        json_set_text(caller, "sym", row->sym);
        json_set_uint(caller, "percent", percent);
        if (annotation->callers.is_partial && row->read.samples < row->samples)
            json_set_uint(caller, "from_samples", row->read.samples);
    }
}

void reply_name_report_callers(json_object *reply, const struct profile *profile,
                               const struct report_options *options, struct source *source,
                               const struct query *query) {
    AUTO(annotation_free)
    struct annotation annotation = {{profile, options->keys, options->children}};
    if (options->wakers)
        sort_keys_add(&annotation.callers.keys, "waker", NULL);
    for (uint32_t event = 0; event < profile->metadata.events.len; event++)
        want_all(&annotation, json_get(reply_event(reply, profile, event), "rows"), event);
    finish(&annotation, source, query, profile->samples);
}

static struct sort_keys function_keys(void) {
    struct sort_keys keys = {};
    sort_keys_add(&keys, "dso", NULL);
    sort_keys_add(&keys, "sym", NULL);
    return keys;
}

void reply_name_function_callers(json_object *functions, const struct profile *profile,
                                 uint32_t event) {
    AUTO(annotation_free) struct annotation annotation = {{profile, function_keys()}};
    want_all(&annotation, functions, event);
    finish(&annotation, NULL, &QUERY_EVERYTHING, profile->samples);
}

void reply_name_diff_callers(json_object *reply, const struct diff *diff, enum diff_side side,
                             struct source *source, const struct query *query) {
    AUTO(annotation_free)
    struct annotation annotation = {{diff->profiles[side], .children = diff->options.children}};
    /* A comparison renames files. The title of an unnamed function has its file's name anyway. */
    for (size_t i = 0; i < diff->options.keys.count; i++)
        if (!diff->options.keys.all[i]->is_path)
            sort_keys_add(&annotation.callers.keys, diff->options.keys.all[i]->name, NULL);
    json_object *rows = json_get(reply, "rows");
    for (size_t i = 0; i < json_length(rows); i++) {
        const struct diff_row *row = &diff->rows.items[i];
        bool was_larger = row->amounts[DIFF_BEFORE] > row->amounts[DIFF_AFTER];
        if (side == (was_larger ? DIFF_BEFORE : DIFF_AFTER))
            want(&annotation, json_at(rows, i), diff->events[side], (int64_t)row->samples[side]);
    }
    finish(&annotation, source, query, diff->profiles[side]->samples);
}

void reply_name_peak_callers(json_object *reply, const struct timeline *timeline,
                             struct source *source, const struct query *query) {
    json_object *peaks = json_get(reply, "peaks");
    if (timeline->profile->needs & NEED_CALLERS)
        return; /* wall time, whose functions are given with their callers already */
    for (size_t i = 0; i < MIN(json_length(peaks), MAX_PEAKS); i++) {
        json_object *peak = json_at(peaks, i), *functions = json_get(peak, "functions");
        AUTO(annotation_free) struct annotation annotation = {{timeline->profile, function_keys()}};
        int64_t samples = json_get_int(peak, "samples", 0);
        for (size_t k = 0; k < json_length(functions); k++) {
            double share = (double)json_get_int(json_at(functions, k), "self", 0) /
                           (double)MAX(json_get_int(peak, "total", 0), 1);
            want(&annotation, json_at(functions, k), timeline->event,
                 (int64_t)(MIN(share, 1) * (double)samples));
        }
        struct query within = *query;
        within.since_usec = json_get_int(peak, "since_usec", 0);
        within.until_usec = json_get_int(peak, "until_usec", 0);
        finish(&annotation, source, &within, (uint64_t)samples);
    }
}

#include "query/views/series.h"

#include "base/clock.h"

void series_free(struct series *series) {
    vec_free(&series->steps);
}

static void add_recorded(struct series *series, int64_t since_usec, int64_t until_usec) {
    for (size_t i = series_step_at(series, since_usec);
         since_usec < until_usec && i < series->steps.len; i++) {
        int64_t end_usec = MIN(until_usec, series_time_usec(series, i + 1));
        series->steps.items[i].recorded_usec += end_usec - TAKE(since_usec, end_usec);
    }
}

void series_add_coverage(struct series *series, const struct metadata *metadata) {
    int64_t since_usec = metadata->since_usec;
    vec_foreach(gap, &metadata->gaps) {
        if (gap->partial) {
            for (size_t i = series_step_at(series, gap->since_usec);
                 series->steps.items && i <= series_step_at(series, gap->until_usec - 1); i++)
                series->steps.items[i].is_partial = true;
            continue;
        }
        add_recorded(series, since_usec, gap->since_usec);
        since_usec = MAX(since_usec, gap->until_usec);
    }
    add_recorded(series, since_usec, metadata->until_usec);
}

struct series series_make(const struct metadata *metadata, int64_t step_usec) {
    struct series series = {round_down_usec(metadata->since_usec, step_usec), step_usec};
    vec_resize(&series.steps,
               (size_t)(MAX(metadata->until_usec - series.origin_usec - 1, 0) / step_usec + 1));
    series_add_coverage(&series, metadata);
    return series;
}

void series_clear(struct series *series) {
    vec_foreach(step, &series->steps)
        step->samples = step->total = 0;
}

void series_add(struct series *series, int64_t time_usec, uint64_t samples, uint64_t total) {
    struct step *step = &series->steps.items[series_step_at(series, time_usec)];
    step->samples += samples;
    step->total += total;
}

int64_t bucket_time_usec(const struct query *query, const struct profile *profile,
                         uint32_t bucket) {
    /* Buckets wrap around, so they are counted from the window's first. */
    int64_t since_usec = profile->metadata.since_usec;
    int64_t first_usec =
        query->bucket_origin_usec +
        round_down_usec(since_usec - query->bucket_origin_usec, query->bucket_usec);
    return first_usec + (bucket - query_bucket(query, since_usec)) * query->bucket_usec;
}

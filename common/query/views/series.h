/* A window cut into equal steps, each with its samples and with how much of it was recorded. */
#pragma once

#include "analysis/peaks.h"
#include "query/profile.h"

struct series {
    int64_t origin_usec, step_usec;
    VEC(struct step) steps;
};

void series_free(struct series *series);

/* For the metadata's window. It has the time that was recorded, and no samples yet. */
struct series series_make(const struct metadata *metadata, int64_t step_usec);

/* Adds the time that was recorded in the metadata's window. */
void series_add_coverage(struct series *series, const struct metadata *metadata);

void series_clear(struct series *series);
void series_add(struct series *series, int64_t time_usec, uint64_t samples, uint64_t total);

/* The step that holds an instant, or the nearest. */
static inline size_t series_step_at(const struct series *series, int64_t time_usec) {
    int64_t step = (time_usec - series->origin_usec) / series->step_usec;
    return (size_t)CLAMP(step, 0, (int64_t)series->steps.len - 1);
}

static inline int64_t series_time_usec(const struct series *series, size_t step) {
    return series->origin_usec + (int64_t)step * series->step_usec;
}

/* When a bucket of equal length starts, for the query that gave `profile`. */
int64_t bucket_time_usec(const struct query *query, const struct profile *profile, uint32_t bucket);

/* Counts the samples of a perf.data file's chunks into a scan's histograms. */
#pragma once

#include "query/sources/perf_history.h"

struct perf_counting {
    struct scan *scan;
    const struct data_header *header;
    const struct perf_history *history;
    struct perf_modules *modules;
    struct source *source;
    const data_cookies *awaited; /* the index's */
    struct sample_worker **workers;
    atomic_size_t parked_bytes;
};

/* The caller has set all before `workers`, and zeroed the rest. */
void perf_counting_start(struct perf_counting *counting);

/* From the worker with that `index`. The history must hold all that precedes the chunk's samples.
 */
void perf_count_chunk(struct perf_counting *counting, unsigned index,
                      const struct data_chunk *chunk);

/* After all chunks: counts the samples whose deferred call chain was not in their own. */
int perf_count_parked(struct perf_counting *counting, struct error *err);

/* Adds the workers' statistics to the metadata, and frees the workers. */
void perf_counting_finish(struct perf_counting *counting);

/* A perf.data recording as a source. */
#pragma once

#include "query/sources/perf_samples.h"

/* `fd` is a file, a pipe or a directory, and stays the caller's. `name` is for messages. */
int perf_source_open(int fd, const char *name, const struct input_options *options,
                     struct source **ret, struct error *err);

/* The rest is shared with perf_batches.c. */

struct perf_source {
    struct source source;
    struct data data;
    struct data_index index;
    struct perf_modules modules;
    struct perf_history history;
    unsigned jobs;
    const struct observer *observer;
    bool begun;        /* reading has started; if it is not `surveyed` too, it failed */
    bool listed_event; /* the header, the index's totals and the history are complete */
    bool hurried;      /* some samples were counted before a record that precedes them was seen */
};

/* Decodes a streamed recording once. If it is not yet surveyed, that is done on the way. Samples
 * are counted unless `counting` is NULL. */
int perf_run_batches(struct perf_source *perf, struct scan *scan, struct perf_counting *counting,
                     struct error *err);

/* The most that is held back while earlier task records may still come. */
#define PERF_HELD_MAX_BYTES (96 * MIB)

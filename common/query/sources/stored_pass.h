/* One pass over the slices that a plan names. Only stored.c uses it. */
#pragma once

#include "query/sources/jit_logs.h"
#include "query/sources/stored.h"
#include "query/sources/stored_blocks.h"

struct stored {
    struct source source;
    struct tree *tree;
    struct archive_info origin;
    struct strings text;
    struct slice_levels levels;
    const char *tail_cause;
    int64_t known_end_usec, lost_since_usec;
    struct stored_modules modules;
    struct jit_logs jit_logs;
};

/* Opens a slice for its records alone. */
int stored_open_catalog(struct stored *stored, struct slice *slice, struct error *err);

/* Takes over the plan. The scan's metadata has its window already. */
int stored_pass_run(struct stored *stored, struct scan *scan, struct stored_plan plan,
                    struct error *err);

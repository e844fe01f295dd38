/* For rows such as "libz.so.1+0x4990": the nearest caller that has a name.
 *
 * A flat query reads no callers, so they come from further queries, and those are bounded however
 * long the window is. They read a few short parts of it, evenly spread. If a large row has no
 * sample in any of them, flat queries find when it ran, and that part is read too. */
#pragma once

#include "query/views/keys.h"

/* About this many samples are read with their callers. */
#define NAMED_CALLERS_SAMPLES 30000

struct unnamed_row {
    uint32_t key;     /* a string: its event's name and its values, each with a NUL */
    uint64_t samples; /* in the whole window */
    struct amount read;
    bool is_large, was_sought;
    const char *dso, *sym; /* of the caller that has most of what was read; NULL if none is known */
    uint64_t under_caller; /* that part of `read.total` */
};

struct caller_sum {
    struct caller_key {
        uint32_t row, dso, sym;
    } key;
    uint64_t total;
};

/* The caller sets the first three, and leaves the rest zero. */
struct named_callers {
    const struct profile *profile; /* that the rows are from */
    struct sort_keys keys;         /* that tell them apart */
    bool children;                 /* they count the time in what they call too */

    bool is_partial; /* only a part of the window was read */
    struct strings strings;
    TABLE(struct unnamed_row) rows;
    TABLE(struct caller_sum) sums;
    struct strings unnamed; /* the titles of the profile's unnamed functions */
};

/* Asks for a row. `values` has a text for each key, with numbers in decimal. Returns its position
 * in `rows`, or -1 if it has a name or its callers cannot be known. */
int named_callers_want(struct named_callers *callers, uint32_t event, const char *const *values,
                       uint64_t samples);

/* Fills in the rows, as far as it can. `query` is the one that made the profile, or that with a
 * shorter window; `samples` is how many it selects. */
void named_callers_find(struct named_callers *callers, struct source *source,
                        const struct query *query, uint64_t samples);

void named_callers_free(struct named_callers *callers);

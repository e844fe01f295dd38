/* Two profiles compared, row by row. What is compared is time and never a share of it, so more
 * work in one function leaves the others as they were. */
#pragma once

#include "analysis/noise.h"
#include "query/views/histogram.h"

/* What both queries need, beside their keys, for the basis to be chosen. */
#define DIFF_NEEDS (NEED_PID | NEED_LIFE)

enum diff_side {
    DIFF_BEFORE,
    DIFF_AFTER,
    DIFF_SIDES
};

enum diff_basis {
    DIFF_AUTO,
    DIFF_RATE,  /* for each second recorded: right for a service */
    DIFF_TOTAL, /* right for two runs of a job, which take as long as their work does */
};

struct diff_options {
    struct sort_keys keys;
    bool children;
    enum diff_basis basis;
    bool has_windows;  /* a side is only a part of its recording */
    double min_change; /* a share of what a row was; runs differ a little, however well sampled */
};

struct diff_row {
    struct key_values key; /* texts are ids in the diff's `strings` */
    uint64_t samples[DIFF_SIDES], totals[DIFF_SIDES];
    double amounts[DIFF_SIDES]; /* the totals on the basis */
    double own_growth;          /* on the basis, without what it calls */
    bool has_changed;           /* by more than noise and the least change */
};

/* The caller sets the first two members, and the diff owns the profiles. */
struct diff {
    struct profile *profiles[DIFF_SIDES];
    struct diff_options options;

    enum diff_basis basis;
    uint32_t events[DIFF_SIDES];
    double scales[DIFF_SIDES]; /* from a total to an amount */
    struct noise noise;        /* which has been told of no test */
    struct strings strings;
    struct diff_row whole;
    /* Those that grew, then those that shrank, then the rest; in each, the largest change first. */
    TABLE(struct diff_row) rows;
};

/* Renames the profiles' locations. Fails if they have no event in common. */
int diff_compare(struct diff *diff, struct error *err);
void diff_free(struct diff *diff);

/* The whole, or else the first row, that has changed by adding more than `share` of all that there
 * was before; NULL if there is none. */
const struct diff_row *diff_find_regression(const struct diff *diff, double share);

/* Counts in rows, as docs/counters.md defines them: the stored ones, or else sums of samples. */
#pragma once

#include "query/counting.h"
#include "query/profile.h"

/* Rows times counters, in one answer. */
#define STAT_MAX_COUNTS 500000

struct stat_options {
    unsigned by;
    int64_t interval_usec; /* 0 for the window as a whole */
    size_t limit;          /* of the rows in each interval; 0 for all */
    /* The query is about samples, and wants the counters beside them if there are any. */
    bool beside_samples;
    unsigned workers;
};

struct count {
    uint64_t value, raw, enabled_ns, running_ns;
    int64_t read_usec;
    bool is_present;
};

struct stat_row {
    /* What was not grouped by is 0. */
    struct stat_row_key {
        uint32_t bucket;
        struct owner_key owner;
        int32_t socket, core, cpu;
    } key;
    struct count *counts; /* one for each counter */
};

struct stat_table {
    struct stat_options options;
    struct query query; /* borrows the caller's filters */
    struct profile *profile;
    struct counting counting; /* without counters, if there is nothing to put beside samples */
    bool is_estimated;
    VEC(bool) selected; /* for each counter */
    uint64_t unattributed_ns;
    TABLE(struct stat_row) rows; /* in order, so no longer to be looked up */
    size_t row_count;            /* without the limit */
    struct arena arena;
};

/* Adds a key by its name, in any letter case; "total" adds none. */
int stat_keys_add(unsigned *by, const char *name, struct error *err);

/* NULL after the last. */
const char *stat_key_name(size_t index);

/* Fills a table of all zeroes, which must not move, and must be freed whatever the result. */
int stat_build(struct stat_table *table, struct source *source, const struct query *query,
               const struct stat_options *options, struct error *err);
void stat_free(struct stat_table *table);

/* Scales the cells, and groups them into the table's rows. For stat_build(). */
int stat_make_rows(struct stat_table *table, count_table *cells, struct error *err);

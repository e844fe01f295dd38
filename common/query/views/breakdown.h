/* One event's use over time, in equal columns, for the whole and for its largest parts. */
#pragma once

#include "query/views/series.h"
#include "query/views/wait_sites.h"

#define BREAKDOWN_MAX_COLUMNS 100000
#define BREAKDOWN_MAX_VALUES 1000000 /* columns times parts */
#define BREAKDOWN_MAX_PIDS 64        /* that are listed for a service */

enum breakdown_kind {
    BREAKDOWN_WHOLE,
    BREAKDOWN_FUNCTION,
    BREAKDOWN_SERVICE,
    BREAKDOWN_PROCESS,
    BREAKDOWN_THREAD,
};

/* As the interface spells them; NULL ends the list. */
extern const char *const breakdown_kind_names[];

struct breakdown_options {
    enum breakdown_kind kind;
    int64_t interval_usec; /* 0 for a round one that gives at most `columns` */
    size_t columns, limit;
    bool of_sizes; /* the resident sizes of processes, in place of an event */
};

/* `runnable` and `blocked` are parts of `total`, and `idle` is a part of `blocked`. */
struct breakdown_column {
    uint64_t total, runnable, blocked, idle;
};

/* The strings are ids in the breakdown's `sites`, where 0 is the empty one. */
struct breakdown_part {
    struct part_key {
        uint32_t name, dso;
        enum part_owner {
            PART_OF_NO_OWNER,
            PART_OF_UNIT,
            PART_OF_CONTAINER,
        } owner; /* what a service's name is of */
        int32_t pid, tid;
    } key;
    uint64_t total,
        rank; /* the second is its time without waits for work; of a thread, any waits */
    struct breakdown_column *columns;    /* NULL unless it is among the largest */
    TABLE(struct { int32_t key; }) pids; /* of a service that has no owner; at most one too many */
};

/* The time that a thread was blocked in one place until one waker came, in one column. */
struct breakdown_wait {
    struct breakdown_wait_key {
        uint32_t part, column;
        uint32_t call, caller; /* in `sites` */
        struct label_waker waker;
    } key;
    uint64_t total;
};

struct breakdown {
    struct profile *profile;
    uint32_t event;
    struct wait_sites sites;
    struct series series; /* the columns, with the time that was recorded in each */
    struct breakdown_part whole;
    TABLE(struct breakdown_part) parts;
    VEC(uint32_t) largest; /* ids of parts, by their rank */
    /* For threads with wall time: each column's longest wait, by part and then by column. */
    TABLE(struct breakdown_wait) waits;
};

/* Adds to the query's needs, and sets its buckets. */
int breakdown_build(struct breakdown *breakdown, struct source *source, struct query *query,
                    const struct breakdown_options *options, struct error *err);
void breakdown_free(struct breakdown *breakdown);

/* One pass over a source's samples. The source spreads its work over the scan's workers, and each
 * counts into a histogram of its own, by ids that mean nothing to the others. Nothing is named yet.
 */
#pragma once

#include "base/pool.h"
#include "query/cells.h"
#include "query/metadata.h"
#include "query/misses.h"
#include "query/spool.h"

#define NO_TITLE "[unknown]"

/* A task, and what woke it, less whatever the query does not need. The strings are ids. */
struct label {
    int32_t pid, tid;
    uint32_t comm, cgroup;
    uint32_t host, host_number; /* set in a profile; the number is a position in `metadata.hosts` */
    int64_t since_usec;
    uint32_t title, unit, container, pod;
    uint32_t uid, padding; /* UINT32_MAX if it is not known */
    struct label_waker {
        uint32_t kind;
        uint32_t name;        /* as a row shows it */
        uint32_t comm, title; /* empty unless it is a task */
        int32_t pid, tid;
    } waker;
};

/* An initializer for pointers to all the strings that a scan puts in a label. */
#define LABEL_STRINGS(label)                                                                       \
    {                                                                                              \
        &(label).comm, &(label).cgroup, &(label).title, &(label).waker.name, &(label).waker.comm,  \
            &(label).waker.title, &(label).unit, &(label).container, &(label).pod                  \
    }

/* Aligned so that no two workers write to one cache line. */
struct __attribute__((aligned(128))) worker_histogram {
    struct strings strings;
    TABLE(struct { struct label key; }) labels;
    struct stacks stacks; /* whose modules are the source's */
    cell_table cells;     /* a stack or a cell may be there more than once */
    /* For a query with tasks apart, a source may count each sample here too, without its stack, and
     * give all cells the label 0. There are then tasks plus stacks to sum, not tasks times stacks.
     */
    cell_table task_cells;
    struct misses misses;
};

struct scan {
    const struct query *query;
    unsigned workers;
    struct worker_histogram *histograms;
    struct spool *spool; /* with NEED_EACH_SAMPLE; it has a shard for each histogram */

    pthread_mutex_t lock; /* of all that follows, while workers run */
    struct metadata *metadata;
    uint64_t done, total; /* in whatever unit the source likes */
    int64_t reported_ns;
};

void scan_init(struct scan *scan, const struct query *query, unsigned workers,
               struct metadata *metadata);
void scan_free(struct scan *scan);

/* Tells of progress, which may be none. Fails if the query has been cancelled. */
int scan_advance(struct scan *scan, uint64_t done, struct error *err);

#define LABEL_FILTERED UINT32_MAX

/* The task's label, or LABEL_FILTERED if the query does not want its samples. */
uint32_t worker_histogram_label(struct worker_histogram *histogram, const struct query *query,
                                const struct task *task);

/* The label `id` with a waker. `task` is NULL if it has none. */
uint32_t worker_histogram_label_waker(struct worker_histogram *histogram, const struct query *query,
                                      uint32_t id, enum waker_kind kind, const struct task *task);

/* For a scan with a spool: keeps one sample, and returns the key to count it under. */
static inline struct cell_key scan_keep(struct scan *scan, const struct worker_histogram *histogram,
                                        const struct spooled *sample) {
    spool_add(scan->spool, (unsigned)(histogram - scan->histograms), sample);
    return (struct cell_key){scan->query->tasks_apart ? sample->key.label : 0, sample->key.stack,
                             sample->key.event};
}

/* Counts the samples of stored blocks into a histogram. For this folder only. */
#pragma once

#include "query/counting.h"
#include "query/scan.h"
#include "query/sources/stored_plan.h"
#include "query/sources/stored_stacks.h"
#include "query/sources/stored_wakers.h"
#include "store/samples.h"
#include "store/slice.h"
#include "store/spans.h"
#include "store/totals.h"

struct open_slice {
    struct slice slice;
    const struct planned_slice *plan;
    bool deleted;
    struct module_uses modules;
    VEC(uint32_t) events; /* the metadata's ids for the slice's */
    struct slice_stacks stacks;
    struct counted_slice counted;
    uint32_t state_module;      /* for wall time: the source's id for MODULE_STATE */
    uint32_t no_stack_module;   /* and for NO_STACK_MODULE */
    struct slice_wakers wakers; /* if the query needs them */
};

struct block_job {
    const struct open_slice *slice;
    const struct slice_file *file;
    const struct block_entry *entry;
    const struct catalog_interval
        *range;   /* of the time that is wanted; only of samples and spans */
    bool damaged; /* as its worker found */
};

/* One thread's. All zeroes is ready for use; `slice` must be cleared when that is freed. */
struct block_worker {
    struct block_reader reader;
    struct stored_spans spans;
    struct stored_totals totals;
    VEC(uint64_t) buckets;          /* the query's, for the first steps of a block of totals */
    const struct open_slice *slice; /* that the translations are for */
    VEC(uint32_t) labels;
    VEC(uint32_t) last_task_cells; /* for each of the histogram's labels: an id plus one, or 0 */
    struct known_stacks known;
    struct waker_cache wakers;
    uint64_t borrowed_ns;
};

/* Returns 0, or -EBADMSG if the block is damaged. */
int block_count(struct scan *scan, struct block_worker *worker, struct worker_histogram *histogram,
                const struct block_job *job);

/* The same for a block of wall time, whose one event has the id 0. */
int block_count_spans(struct scan *scan, struct block_worker *worker,
                      struct worker_histogram *histogram, const struct block_job *job);

/* The same for a block of totals of any kind. */
int block_count_totals(struct scan *scan, struct block_worker *worker,
                       struct worker_histogram *histogram, const struct block_job *job);

/* Sets the key's label and stack from a slice's ids. False if the query does not want the task. */
bool block_translate(struct block_worker *worker, struct worker_histogram *histogram,
                     const struct query *query, const struct open_slice *open, uint32_t task,
                     uint32_t stack, struct cell_key *key);

void block_worker_free(struct block_worker *worker);

/* The metadata's id for a slice's event, which is added if it is new. */
uint32_t block_number_event(struct metadata *metadata, const struct catalog_event *event);

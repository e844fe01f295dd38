/* A slice's records, read into memory: what its samples' ids stand for, and what else happened
 * during it. It does not change afterwards, so workers share it without locks. */
#pragma once

#include "base/arena.h"
#include "store/block_file.h"
#include "store/context.h"
#include "store/holdings.h"

/* Of each kind of definition, in one slice. The writer starts a new slice long before. */
#define CATALOG_MAX_IDS (UINT32_C(1) << 22)

struct catalog_event {
    const char *name, *unit;
};

struct catalog_exit {
    int64_t time_usec;
    int32_t pid, tid;
};

/* The end of a wait that was stored in pieces. */
struct catalog_wakeup {
    int64_t began_usec, woken_usec;
    int32_t tid;
    struct stored_waker waker;
};

struct catalog_loss {
    int64_t time_usec;
    uint64_t count;
    enum loss_kind kind;
    const char *cause;
};

struct catalog_mark {
    int64_t time_usec;
    const char *name;
};

struct catalog_interval {
    int64_t since_usec, until_usec;
};

static inline bool interval_holds(const struct catalog_interval *interval, int64_t time_usec) {
    return time_usec >= interval->since_usec && time_usec < interval->until_usec;
}

/* An interval of counts belongs to whatever time holds this instant. */
static inline int64_t interval_middle_usec(const struct catalog_interval *interval) {
    return interval->since_usec + (interval->until_usec - interval->since_usec) / 2;
}

struct catalog_gap {
    int64_t since_usec, until_usec;
    bool partial; /* some of that time's samples are there */
    const char *cause;
};

/* Where a damaged block has taken a definition, an event, counter, module or task has NULL strings,
 * and a stack node is a frame of no module below STACK_TRUNCATED. A node's module is always either
 * a valid index or UNWIND_NO_MODULE. */
struct catalog {
    int64_t covered_usec;
    int64_t complete_usec;   /* samples from here to `covered_usec` were still waiting */
    uint64_t covered_offset; /* of the last block that says so */
    bool continues;          /* it has the samples that were waiting when its predecessor ended */
    const char *gap_cause;   /* of the time before the slice; may be NULL or empty */
    VEC(struct catalog_event) events;
    VEC(struct counter) counters;
    VEC(struct cpu_place) places;
    VEC(struct catalog_interval) intervals; /* whose counts are all stored */
    VEC(struct catalog_interval) vacancies; /* in which the session had no task */
    VEC(struct catalog_gap) gaps;
    VEC(struct module) modules;
    VEC(struct task) tasks;
    VEC(struct stack_node) nodes;
    VEC(struct catalog_exit) exits;
    VEC(struct catalog_loss) losses;
    VEC(struct catalog_mark) marks;
    VEC(struct catalog_wakeup) wakeups; /* by thread, then by time */
    VEC(struct context_reading) readings;
    VEC(struct death) deaths;
    VEC(struct task) processes;
    VEC(struct process_size) sizes; /* of those */
    bool skips_context;             /* set beforehand, to leave those four empty */
    unsigned held_events;           /* a bit for each enum holding_event that is recorded */
    VEC(struct holding_gap) holding_gaps;
    bool skips_stacks; /* set beforehand, to define no node */
    bool has_wall_time, has_wakers, has_titles;
    unsigned damaged_blocks;
    uint64_t damage_offset; /* of the first damage that was met, or 0 */
    int64_t intact_usec;    /* with that: how far the blocks before it were complete */
    struct arena text;
};

/* Fills a catalog of all zeroes. Fails only for a later format. */
int catalog_read(struct catalog *catalog, struct cursor file, struct block_reader *reader,
                 struct error *err);

/* The same for a file whose blocks have been listed. Leaves the index's damage uncounted. The index
 * may have one block of packed stacks, of either kind. */
void catalog_read_blocks(struct catalog *catalog, struct cursor file,
                         const struct block_index *index, struct block_reader *reader);

/* NULL if damage has taken its definition. */
static inline const struct task *catalog_task(const struct catalog *catalog, size_t id) {
    return id < catalog->tasks.len && catalog->tasks.items[id].comm ? &catalog->tasks.items[id]
                                                                    : NULL;
}

/* Copies stacks out of a catalog, each node at most once. */
struct stack_copier {
    /* Returns the id of the copy of `node`, whose caller's copy is `parent`. */
    uint32_t (*add)(void *context, const struct catalog *from, uint32_t parent,
                    const struct stack_node *node);
    void *context;
    VEC(uint32_t) lineage;
};

/* `copies` has an item for each of the catalog's nodes, all 0 at first. A stack that is not defined
 * is copied as STACK_TRUNCATED. */
uint32_t catalog_copy_stack(struct stack_copier *copier, const struct catalog *from,
                            uint32_t *copies, uint32_t id);

void catalog_sort_wakeups(struct catalog *catalog);

/* The thread's first wake-up after an instant, or NULL. */
const struct catalog_wakeup *catalog_next_wakeup(const struct catalog *catalog, int32_t tid,
                                                 int64_t time_usec);

void catalog_free(struct catalog *catalog);

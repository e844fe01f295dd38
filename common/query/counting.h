/* Gathers stored counts during a scan. Slices are planned one by one, which numbers their counters
 * and tasks; the workers then add blocks, each to a table of its own. Nothing is scaled yet. */
#pragma once

#include "base/intern.h"
#include "query/query.h"
#include "store/counts.h"
#include "store/slice.h"

#define COUNTING_MAX_COUNTERS 4096
#define COUNTING_MAX_CELLS ((size_t)1 << 24)

enum stat_key {
    BY_PROCESS = 1 << 0,
    BY_THREAD = 1 << 1,
    BY_CPU = 1 << 2,
    BY_CORE = 1 << 3,
    BY_SOCKET = 1 << 4,
};

#define BY_TASK (BY_PROCESS | BY_THREAD)
#define BY_PLACE (BY_CPU | BY_CORE | BY_SOCKET)

/* The pid of the owner of per-package counts. */
#define MACHINE_PID INT32_MIN

/* A thread; a process, with a tid of 0; or all tasks, with neither. */
struct owner {
    struct owner_key {
        int32_t pid, tid;
    } key;
    const char *comm;
    bool named_by_leader;
    int64_t named_usec;
};

struct count_cell {
    struct count_key {
        uint32_t owner, bucket;
        uint16_t counter, cpu;
    } key;
    uint64_t raw, enabled_ns, running_ns;
    int64_t read_usec; /* for a gauge, when it was read; else 0 */
};

typedef TABLE(struct count_cell) count_table;

/* The stored intervals of one bucket. */
struct period {
    uint32_t key; /* the bucket */
    int64_t since_usec, until_usec, counted_usec;
};

struct __attribute__((aligned(128))) count_worker {
    count_table cells;
    struct stored_counts block;
    VEC(uint64_t) nobody_ns; /* for each counter */
    bool saw_multiplexing;
};

struct counting {
    const struct query *query;
    unsigned by;        /* what cells are told apart by */
    bool keeps_samples; /* of the slices that have counters, too */

    struct strings text;
    VEC(struct counter) counters;
    TABLE(struct owner) owners;
    TABLE(struct {
        uint32_t key;
        struct cpu_place place;
    }) places;
    TABLE(struct period) periods;
    unsigned worker_count;
    struct count_worker *workers;
};

/* One slice's ids as the counting's, and those of its intervals that are in the window. */
struct counted_slice {
    VEC(uint32_t) counters, owners;
    TABLE(struct { struct catalog_interval key; }) intervals;
};

void counting_init(struct counting *counting, const struct query *query, unsigned by,
                   unsigned workers);
void counting_free(struct counting *counting);

/* Forgets all that was counted, for the same query to be scanned again. */
void counting_restart(struct counting *counting);

#define COUNTING_SKIPPED UINT32_MAX

/* Each returns an id; a counter too many gets COUNTING_SKIPPED. */
uint32_t counting_counter(struct counting *counting, const struct counter *counter);
uint32_t counting_owner(struct counting *counting, const struct task *task);

/* Returns whether the slice's samples are wanted as well. */
bool counting_plan(struct counting *counting, const struct catalog *catalog,
                   struct counted_slice *slice);

/* Then selects the slice's intervals whose middle is in a range of time. */
void counting_plan_range(struct counting *counting, const struct catalog *catalog,
                         struct catalog_interval range, struct counted_slice *slice);
void counted_slice_free(struct counted_slice *slice);

/* Returns 0; -EBADMSG for a damaged block; or -E2BIG beyond COUNTING_MAX_CELLS. */
int counting_add_block(struct counting *counting, unsigned worker,
                       const struct counted_slice *slice, const struct slice_file *file,
                       const struct block_entry *entry, struct block_reader *reader);

/* Adds to the cell with the same key. A gauge's later reading replaces an earlier one. */
void count_table_add(count_table *table, const struct count_cell *cell);

/* What the steps of a compaction share. For this folder only. */
#pragma once

#include "compaction/schedule.h"
#include "query/sources/stored_coverage.h"
#include "query/sources/wakeups.h"
#include "store/counts.h"
#include "store/slice_writer.h"

/* A catalog, with the new id of each of its definitions; 0 until it has one. */
struct merge_ids {
    const struct catalog *catalog;
    uint32_t *tasks, *processes, *modules; /* each plus one */
    uint32_t *stacks;
};

struct merge_input {
    struct slice slice;
    struct merge_ids ids;
    VEC(uint32_t) events, counters;
};

typedef TABLE(struct stored_total) total_table;

struct merged_count {
    struct merged_count_key {
        uint32_t interval, cpu, task, counter;
    } key;
    struct stored_count count;
    int64_t read_usec; /* of a gauge */
};

struct merged_loss {
    struct merged_loss_key {
        int64_t time_usec;
        uint32_t kind, cause;
    } key;
    uint64_t count;
};

struct merged_size {
    struct merged_size_key {
        int64_t step_usec, since_usec, pid;
    } key;
    struct task process;
    struct process_size size;
};

struct merger {
    struct tree *tree;
    struct slice_name name;         /* so far */
    int64_t since_usec;             /* what is older is left out */
    int64_t samples_since_usec;     /* likewise, of single samples */
    int64_t origin_usec, step_usec; /* of its totals */
    struct slice_writer *writer;    /* NULL while all inputs are blank */
    struct buffer *file;
    struct block_reader reader;

    /* What all inputs have in common, and how the last ended. */
    bool has_wall_time, has_wakers, has_counters;
    unsigned held_events;
    int64_t covered_usec, complete_usec;

    struct metadata metadata; /* only for its gaps and its strings */
    struct coverage coverage;
    VEC(struct catalog_interval) vacancies;
    TABLE(struct merged_loss) losses;
    VEC(struct catalog_exit) exits;
    struct reading_sums readings;
    TABLE(struct merged_size) sizes;
    TABLE(struct stored_holding) holdings;
    VEC(struct holding_gap) holding_gaps;
    size_t context_count;                /* of the readings and deaths that the writer has */
    TABLE(struct { int32_t key; }) pids; /* that have totals */
    TABLE(struct {
        uint32_t key;
        struct cpu_place place;
    }) places;
    size_t task_count, input_count, input_bytes;

    struct stacks stacks;
    struct stack_copier copier;
    struct merge_ids *copying;
    VEC(uint8_t) module_roles;    /* by their new ids: an enum module_role */
    VEC(VEC(uint32_t)) stack_ids; /* of each input, for the second reading of samples */

    struct stored_totals totals, wall_totals; /* but for those of `base` */
    /* Hours that are being extended, whose totals are too many to hold. They are read again as the
     * result is written, and are in its order already. All zeroes if there are none. */
    struct merge_input base;
    struct stored_sample *samples;
    struct stored_spans spans;

    VEC(struct catalog_interval) intervals;
    TABLE(struct merged_count) counts;
};

/* How a query that reads no callers treats the frames of a module. */
enum module_role {
    MODULE_ROLE_LANGUAGE = 1 << 0,
    MODULE_ROLE_OWN = 1 << 1,
    MODULE_ROLE_NOTED = 1 << 2,
};

/* merger.c: definitions, and all that is stored as records. */
void merger_init(struct merger *merger, struct tree *tree, const struct compaction_job *job,
                 const struct slice_name *names, size_t count, struct buffer *file);
void merger_free(struct merger *merger);

/* Fills an input of all zeroes, which must be freed whatever the result. */
int merge_input_open(struct merge_input *input, struct merger *merger, struct slice_name name,
                     struct error *err);
void merge_input_free(struct merge_input *input);

void merge_ids_init(struct merge_ids *ids, const struct catalog *catalog);
void merge_ids_free(struct merge_ids *ids);

/* Whether the slice can follow the inputs so far in one file. */
bool merger_has_room(const struct merger *merger, const struct slice *slice);
void merger_add_records(struct merger *merger, struct merge_input *input);
void merger_define_events(struct merger *merger, struct merge_input *input);

/* In the order of their ids, so that the order of its totals stays what it is. */
void merger_define_all(struct merger *merger, struct merge_ids *ids);

/* Each gives the new id. A process is a task as totals have it. */
uint32_t merger_task(struct merger *merger, struct merge_ids *ids, uint32_t id);
uint32_t merger_process(struct merger *merger, struct merge_ids *ids, uint32_t id);
uint32_t merger_stack(struct merger *merger, struct merge_ids *ids, uint32_t id);

static inline uint32_t merger_event(const struct merge_input *input, uint32_t id) {
    return id < input->events.len ? input->events.items[id] : CATALOG_MAX_IDS;
}

static inline uint32_t merger_step(const struct merger *merger, int64_t time_usec) {
    return (uint32_t)(MAX(time_usec - merger->origin_usec, 0) / merger->step_usec);
}

/* Each returns how many there are in the merger's room for them, or 0 for a block that is damaged,
 * which becomes a gap. Samples of time that the slice does not cover are left out. */
size_t merger_read_samples(struct merger *merger, const struct merge_input *input,
                           const struct slice_file *file, const struct block_entry *entry);
size_t merger_read_spans(struct merger *merger, const struct slice_file *file,
                         const struct block_entry *entry);
void merger_note_damage(struct merger *merger, const struct block_entry *entry);

/* After the last input. Nothing is written before. */
void merger_begin_file(struct merger *merger);
struct slice_name merger_finish(struct merger *merger);

/* merge_samples.c: reads each input twice, since its stacks get their ids once all are known. */
int merge_stacks(struct merger *merger, struct merge_input *input, struct error *err);
int merge_samples(struct merger *merger, const struct slice_name *names, size_t count,
                  struct error *err);

/* merge_totals.c: gathers totals, from samples or from totals. */
int merge_totals(struct merger *merger, struct merge_input *input, struct error *err);

/* Replaces the contents of `ret` with a block's totals, under their new ids and steps. */
void merge_read_totals(struct merger *merger, struct merge_input *input,
                       const struct slice_file *file, const struct block_entry *entry,
                       struct stored_totals *ret);

/* merge_counts.c. The second gives all that has been gathered to the writer. */
void merge_counts(struct merger *merger, struct merge_input *input);
void merge_write_counts(struct merger *merger);

/* merge_memory.c. The first returns how many rows the block had. For single samples it writes them,
 * and needs the input's stacks under their packed ids. */
size_t merge_holdings(struct merger *merger, struct merge_input *input,
                      const struct slice_file *file, const struct block_entry *entry);
void merge_write_holdings(struct merger *merger, const uint32_t *packed);
void merge_memory_records(struct merger *merger, const struct catalog *catalog);
void merge_write_memory_records(struct merger *merger);

/* totals_tables.c: writes what has been gathered. */
void merge_write_totals(struct merger *merger);
void merge_write_table(struct merger *merger, enum block_kind kind, total_table *table);

/* leaf_table.c. `packed` has the id of each of the merger's stacks in the file, by which totals are
 * added. Writing frees the table. */
struct leaf_table *leaf_table_new(struct merger *merger, const uint32_t *packed);
void leaf_table_add(struct leaf_table *table, struct stored_total total);
void leaf_table_write(struct leaf_table *table);

static inline void total_table_add(total_table *table, const struct stored_total *total) {
    struct stored_total *sum = table_put(table, &total->key, NULL);
    sum->samples += total->samples;
    sum->total += total->total;
}

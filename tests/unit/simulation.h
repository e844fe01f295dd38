/* A daemon on a simulated clock, with a simulated kernel before it and a simulated disk behind it.
 * From the reader to the answer of a query it is the real code, on one thread, so a seed
 * always gives the same history.
 *
 * simulation_disk.c is the disk, simulation_daemon.c the daemon and its source of records,
 * simulation_compaction.c the compactor, simulation_oracle.c the judge, and test_simulation.c makes
 * the histories. */
#pragma once

#include "base/intern.h"
#include "capture/reader.h"
#include "capture/sample_losses.h"
#include "record/sample_processor.h"
#include "store/tree.h"
#include "unit.h"

#define SIM_MAX_CPUS 4
#define SIM_PROCESSES 3
#define SIM_FUNCTIONS 8
#define SIM_DEPTH 3

/* Above any real id, so that nothing looks at a real process. */
#define SIM_FIRST_PID 5000000

/* From `least` up to but not including `end`. */
static inline int64_t random_in(uint64_t *random, int64_t least, int64_t end) {
    return least + (int64_t)(test_random(random) % (uint64_t)(end - least));
}

static inline bool one_in(uint64_t *random, int64_t count) {
    return random_in(random, 0, count) == 0;
}

/* What really happened. Its times are those of the wall clock. */

struct true_sample {
    int64_t time_usec;
    uint32_t cpu, process;
};

struct stretch {
    int64_t since_usec, until_usec;
};

typedef VEC(struct stretch) stretch_list;

struct truth {
    VEC(struct true_sample) samples; /* the period of each is its index + 1 */
    stretch_list faults;             /* in which a fault may have cost samples */
    stretch_list repeated;           /* that the wall clock passed through twice */
    int64_t present_usec;            /* of a session that is live; else 0 */
    bool has_uncounted_losses;       /* a fault took the count of the samples with them */
    bool has_unsure_writes;          /* a write that failed for good may have been stored */
};

/* The function at one depth of a sample's stack, from the leaf on. */
static inline unsigned true_function(size_t index, unsigned depth) {
    return (unsigned)(index >> (depth * 2)) % SIM_FUNCTIONS;
}

/* Counts what the histories came to, so that a test can tell that they reach every case. */
struct findings {
    uint64_t samples, missing_samples, gaps, damaged_blocks;
    struct strings causes;
};

/* Puts real queries to the files, and compares their answers with the truth. Returns what is wrong
 * with them, which the caller frees, or NULL. `findings` may be NULL. */
struct sim_disk;
char *oracle_judge(const struct truth *truth, struct sim_disk *disk, uint64_t *random,
                   struct findings *findings);

/* What an answer about the whole session says of its totals, its losses and its gaps. */
char *oracle_summary(const struct truth *truth, struct sim_disk *disk);

/* Compacts the files down to hours. Returns what that has changed in an answer, or NULL. */
char *sim_compact(const struct truth *truth, struct sim_disk *disk);

/* The disk. */

struct sim_file {
    struct slice_name name;
    char path[SLICE_PATH_BYTES];
    struct buffer bytes;
    struct buffer old_header; /* what the last write at its start replaced */
    bool is_synced;
};

struct sim_disk {
    struct disk disk;
    struct tree tree; /* the same files, for queries */
    struct truth *truth;
    uint64_t *random;
    VEC(struct sim_file) files; /* oldest first */
    int error;                  /* that writes fail with, or 0 */
    int error_one_in;           /* how many of them do; one that fails may store any first part */
    int writes_left;            /* if positive: the last of these is torn, and none follows it */
    bool is_off;
};

void sim_disk_init(struct sim_disk *disk, struct truth *truth, uint64_t *random);
void sim_disk_free(struct sim_disk *disk);

void sim_disk_remove(struct sim_disk *disk, size_t file);

/* Each of these adds the time that it may have harmed to the truth's faults. */
void sim_disk_cut_power(struct sim_disk *disk);
void sim_disk_delete(struct sim_disk *disk, size_t file);

/* The daemon. */

struct ring_sample {
    int64_t time_ns;
    size_t index; /* among the truth's */
};

struct sim_ring {
    struct record_cursor cursor;
    struct sim_daemon *daemon;
    VEC(struct ring_sample) samples;
    size_t taken;
    uint64_t lost;
};

struct sim_daemon {
    struct wall_clock clock;
    int64_t offset_ns;
    struct sim_disk *disk;

    /* From a start until the stop or the kill. */
    struct writer *writer;
    struct slice_output *output;
    struct recording *recording;
    struct sample_processor *processor;
    struct record_queue queue;
    struct process *processes[SIM_PROCESSES];
    bool is_undescribed[SIM_PROCESSES]; /* so its samples wait in the processor */
    struct task_table tasks;            /* empty: the source knows each sample's process */
    struct reader reader;

    /* The kernel, as an event source. */
    struct event_source source;
    struct sim_ring rings[SIM_MAX_CPUS];
    size_t ring_samples; /* that each can hold */
    struct sample_losses losses;
    int64_t read_ns, last_data_ns;
};

void sim_daemon_start(struct sim_daemon *daemon, int64_t time_ns, size_t buffer_bytes,
                      const char *gap_cause);
void sim_daemon_stop(struct sim_daemon *daemon, int64_t time_ns);
void sim_daemon_kill(struct sim_daemon *daemon);

/* The kernel takes the truth's latest sample. False if its ring is full. */
bool sim_daemon_sample(struct sim_daemon *daemon, int64_t time_ns);

/* A round of the reader's thread. */
void sim_daemon_read(struct sim_daemon *daemon, int64_t time_ns);

/* The sample processor's thread takes at most that many messages. */
void sim_daemon_process(struct sim_daemon *daemon, size_t most_messages);

/* Sends a process's mappings, which ends the wait of its samples. */
void sim_daemon_describe(struct sim_daemon *daemon, size_t process);

/* Another session adds that many messages to the record queue. */
void sim_daemon_flood(struct sim_daemon *daemon, size_t messages);

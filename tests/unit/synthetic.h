/* A stored session made up from a seed, with the list of what went into it. Failures end the
 * program. */
#pragma once

#include "query/sources/stored.h"
#include "store/slice_writer.h"

#define SYNTHETIC_START_USEC (INT64_C(1772334720) * USEC_PER_SEC)
#define SYNTHETIC_FLUSH_USEC INT64_C(750000)
#define SYNTHETIC_MAX_DEPTH 64
#define SYNTHETIC_APP "/usr/bin/app"

struct synthetic_plan {
    uint64_t seed;
    unsigned cpus, threads, functions, stacks;
    unsigned depth; /* of the average stack */
    unsigned frequency_hz;
    int64_t slice_usec;
    bool has_idle_cpus; /* two CPUs in three get no samples */
    bool keeps_truth;
};

/* Function N is "fN". Every tenth is the kernel's, and the others are SYNTHETIC_APP's. */
struct synthetic_stack {
    unsigned depth;
    bool truncated;
    struct synthetic_frame {
        uint16_t function, call;
    } frames[SYNTHETIC_MAX_DEPTH]; /* root first */
};

/* Thread N has the tid 1000 + N and the name "tM", where M is N % 7. A process has four. */
struct synthetic_sample {
    int64_t time_usec;
    uint64_t period;
    unsigned cpu, thread, stack;
};

enum slice_flush {
    SLICE_WRITE,
    SLICE_CLOSE,
};

/* A slice that is being written, and how long its file is. */
struct synthetic_file {
    struct slice_writer *key;
    struct slice_name name;
    size_t size_bytes;
};

struct synthetic {
    struct synthetic_plan plan;
    char *path;
    int fd;
    uint64_t random, sequence, samples, written_bytes;
    struct synthetic_stack *stacks;
    VEC(struct synthetic_sample) truth;
    TABLE(struct synthetic_file) files;
};

static inline bool synthetic_in_kernel(unsigned function) {
    return function % 10 == 9;
}

static inline int32_t synthetic_tid(unsigned thread) {
    return 1000 + (int32_t)thread;
}

static inline int32_t synthetic_pid(unsigned thread) {
    return synthetic_tid(thread & ~3U);
}

/* An empty session in a new directory below `parent`, which synthetic_free() removes. */
void synthetic_init(struct synthetic *store, const char *parent, const struct synthetic_plan *plan);
void synthetic_free(struct synthetic *store);

/* Starts the next slice, for the caller to fill. */
struct slice_writer *synthetic_writer(struct synthetic *store, int64_t start_usec,
                                      int64_t late_usec, const char *gap_cause);

/* The same with any start. Its sequence is the store's next. */
struct slice_writer *synthetic_writer_at(struct synthetic *store, struct slice_start start);

/* Extends the writer's file. Returns its size. */
size_t synthetic_flush(struct synthetic *store, struct slice_writer *writer, int64_t covered_usec,
                       int64_t complete_usec, enum slice_flush how);

/* Flushes a writer for the last time, and frees it. */
void synthetic_finish(struct synthetic *store, struct slice_writer *writer, int64_t covered_usec,
                      enum slice_flush how);

/* Writes the next slice by the plan. */
struct slice_name synthetic_slice(struct synthetic *store, int64_t start_usec,
                                  const char *gap_cause, enum slice_flush how);

struct tree *synthetic_tree(const struct synthetic *store);
struct source *synthetic_source(struct tree *tree);

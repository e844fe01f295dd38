/* Tells whether the JVM may have freed code or classes since a sample.
 *
 * An address that a sample holds is read up to a quarter of a second later, by when it may belong
 * to a method that looks just the same. The JVM advances a counter before it frees either, so the
 * counters are read after each batch of samples, and compared with a reading from before the
 * sample. While they stay the same, all that is cached still holds, and needs no read. */
#pragma once

#include "runtime/runtime.h"

#define JVM_KEPT_READINGS 64

struct jvm_reading {
    int64_t began_ns, ended_ns;
    uint64_t generation; /* changes before code or a class is freed; never 0 */
    uint64_t unloaded;   /* changes before a class is */
    uint32_t compile_id; /* the latest that has been given out */
};

struct jvm_history {
    /* The counters. One that is 0 is taken to change all the time. */
    uint64_t sweeps_at, unloaded_at, compile_id_at;
    struct jvm_reading readings[JVM_KEPT_READINGS];
    uint64_t count;

    /* For the sample that is being walked. */
    int64_t sample_ns;
    struct jvm_reading before, after;
    bool has_ended; /* the process */
};

void jvm_history_start(struct runtime_process *process);
void jvm_history_select(struct runtime_process *process, int64_t sample_ns);

/* To be called after reading anything, and before trusting it. */
void jvm_history_update(struct runtime_process *process);

/* When something in the cache was last compared with the JVM's memory. */
struct jvm_check {
    uint64_t generation;
    int64_t time_ns;
};

/* For what this sample has led to, and has just been read. */
static inline struct jvm_check jvm_check_now(const struct jvm_history *history) {
    return (struct jvm_check){history->before.generation, history->after.began_ns};
}

/* Whether it need not be read again for this sample. */
static inline bool jvm_check_holds(const struct jvm_history *history, struct jvm_check check) {
    return check.time_ns >= history->sample_ns ||
           (!history->has_ended && check.generation == history->after.generation);
}

/* Real samples, with their stacks, of programs that the benchmark starts. Failures end the program.
 */
#pragma once

#include "base/table.h"
#include "kernel/record.h"

struct corpus_program {
    char comm[16];
    VEC(struct perf_event_header *) mappings; /* its MMAP2 records */
};

/* A thread of a program. Replayed threads each behave as one of these. */
struct corpus_thread {
    size_t program;
};

/* A record without the unused part of its copy of the stack. */
struct corpus_sample {
    size_t thread;
    struct perf_event_header *start;
    size_t start_bytes;
    uint64_t stack_bytes; /* the record's last word */
};

struct corpus {
    VEC(struct corpus_program) programs;
    VEC(struct corpus_thread) threads;
    VEC(struct corpus_sample) samples;
};

/* Adds `count` samples of a shell command, which is to run until its input ends. */
void corpus_record(struct corpus *corpus, struct perf_event_attr attr, const char *command,
                   size_t count);

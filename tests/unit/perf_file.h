/* Writes perf.data by hand, from the format's description and with none of the reader's code. */
#pragma once

#include <linux/perf_event.h>

#include "base/buffer.h"

enum perf_form {
    FORM_FILE,
    FORM_UNFINISHED, /* as a killed perf record leaves it */
    FORM_PIPE,
    FORM_COMPRESSED,
    FORM_COMPRESSED2_PIPE,
    FORM_COUNT
};

/* Two events, with the ids 1 and 2. The first has all the samples, and the second is only read. */
struct perf_file {
    bool untimed, has_readings;
    size_t stack_bytes; /* in each sample; a multiple of 8 */
    const void *stack;
    uint64_t readings[2];
    struct buffer records;
};

void perf_file_free(struct perf_file *file);

void perf_file_comm(struct perf_file *file, uint64_t time_ns, uint32_t pid, const char *comm);
void perf_file_map(struct perf_file *file, uint64_t time_ns, uint32_t pid, uint64_t address,
                   const char *path);
void perf_file_sample(struct perf_file *file, uint64_t time_ns, uint32_t pid, uint64_t address);
void perf_file_round(struct perf_file *file);

/* A record without a body, of any type. */
void perf_file_bare(struct perf_file *file, uint32_t type);

/* A trace, whose bytes follow its record. */
void perf_file_trace(struct perf_file *file, const void *trace, size_t size_bytes);

/* The whole recording. In the forms that are not compressed, it ends with the records. */
struct buffer perf_file_finish(const struct perf_file *file, enum perf_form form);

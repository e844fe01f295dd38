/* An open perf.data recording: a file in either form, a pipe, or the directory of --threads. */
#pragma once

#include <stdatomic.h>

#include "perfdata/header.h"

#define DATA_MAX_PARTS 4096

/* One writer's run of records. */
struct data_part {
    int fd;
    uint64_t start, end;  /* offsets in the file; `end` is UINT64_MAX in a pipe */
    const uint8_t *bytes; /* the whole file, unless the recording is streamed */
    size_t mapped_bytes;
    atomic_bool shrank; /* while it was mapped, so that some of `bytes` has turned to zeroes */
};

/* What may be wrong with a recording that can still be read in part. */
enum data_flaw {
    DATA_CUT_SHORT = 1 << 0,
    DATA_DAMAGED = 1 << 1,
};

struct data {
    char *name; /* for messages */
    struct data_header header;
    VEC(struct data_part) parts;
    uint64_t total_bytes; /* of records; 0 in a pipe */
    int64_t modified_ns;  /* when it was last written, by the wall clock; 0 in a pipe */
    unsigned flaws;
    bool is_pipe;  /* it can be read only once */
    bool streamed; /* it must be decoded in order: see data_stream.h. Else see data_index.h */
};

/* Reads the header. `fd` stays the caller's. */
int data_open(struct data *data, int fd, const char *name, struct error *err);
void data_close(struct data *data);

/* data_map.c. A mapped file that another process shortens would end this one with SIGBUS. So a
 * thread reads a part's bytes only between data_part_enter() and data_part_leave(), and then finds
 * zeroes where the file has gone. A whole record can be read from any offset in the file. */
int data_part_map(struct data_part *part);
void data_part_enter(struct data_part *part);

/* Also gives back the memory behind the offsets from `start` to `end`. */
void data_part_leave(struct data_part *part, uint64_t start, uint64_t end);

/* Memory is given back in units of this size, since the kernel may map that much at one touch. */
#define DATA_CHUNK_BYTES (2 * MIB)

/* A jitdump file, jit-PID.dump, read into the records of a JIT log. It is untrusted, and may still
 * be being written. Its code, lines and unwinding tables are passed over. */
#pragma once

#include "base/clock.h"
#include "base/table.h"
#include "runtime/jit_log.h"

/* Writers buffer, so a sample is stored before it is known which addresses had been reused by then.
 * Samples and records therefore meet in steps of this length. */
#define JIT_DUMP_STEP_NS (250 * NS_PER_MSEC)

/* Remembered, for the records that move one. Any other loses its name when it moves. */
#define JIT_DUMP_MAX_FUNCTIONS 131072

#define JIT_DUMP_HEADER_BYTES 40

/* All zeroes is at the start of a file. */
struct jit_dump {
    uint64_t position; /* of the next record; 0 until the header has been read */
    uint8_t header[JIT_DUMP_HEADER_BYTES];
    bool has_other_clock;
    int64_t latest_ns; /* of its records so far */
    TABLE(struct {
        uint64_t key;      /* the function's index */
        uint64_t position; /* of the record that loaded it */
    }) functions;
};

struct jit_dump_file {
    int (*read)(void *context, void *out, size_t size_bytes, uint64_t position);
    void *context;
    uint64_t size_bytes;
    /* A timestamp outside these is from another clock, and says nothing. */
    int64_t started_ns, now_ns;
};

/* The PID in the name of a jitdump file; 0 for any other path. */
int32_t jit_dump_pid(const char *path);

/* Appends the next part's records, which are a megabyte at most, to `log`. Returns 1 if there is
 * more to read, 0 if there is no further whole record, -EBADMSG, or the failure of `read`. A file
 * that has been rewritten is read from its start. */
int jit_dump_read(struct jit_dump *dump, const struct jit_dump_file *file, struct buffer *log);

/* It is then at the start again. */
void jit_dump_free(struct jit_dump *dump);

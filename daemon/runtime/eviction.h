/* Java's map is a list of the methods that are compiled at one moment. It does not tell of those
 * that had their addresses before or have them later. So a few bytes of the code are kept, where it
 * was sampled and in each listed method, and compared from time to time. The bytes are never
 * stored.
 *
 * For one thread at a time, which the process can hold up. */
#pragma once

#include "base/buffer.h"
#include "base/table.h"

#define PROBE_BYTES 64
#define MAX_PROBES 131072

struct probe {
    uint64_t key;        /* its address, a multiple of PROBE_BYTES */
    uint64_t start, end; /* of the code that it stands for */
    int64_t read_ns;     /* 0 until it has been read */
    uint8_t bytes[PROBE_BYTES];
};

/* All zeroes is an empty set. */
struct probes {
    TABLE(struct probe) all;
    size_t read;    /* how many of them have been */
    int64_t due_ns; /* when all are to be compared again */
};

/* Has the code between `start` and `end` watched, if there is room. */
void probes_add(struct probes *probes, uint64_t start, uint64_t end);

/* Reads the new probes, or all if that is due. Appends a line of a JIT log to `lines` for each
 * range that holds other code now, and returns an instant at which all of those still held the old.
 */
int64_t probes_compare(struct probes *probes, int32_t pid, struct buffer *lines);

/* Joins samples to their deferred user call chains.
 *
 * A chain mostly follows its sample closely, so each chunk is first searched for its own. But a
 * thread may sleep or move to another CPU before it returns to user space, and the chain is then in
 * any other chunk, earlier or later. Such a sample is copied aside, and so is a chain that the
 * index lists as awaited. They are joined when all chunks have been read, which gives the same
 * stacks however the chunks fell to the workers. */
#pragma once

#include "base/arena.h"
#include "perfdata/index.h"

/* The most that all workers copy aside in one query. */
#define PERF_PARKED_MAX_BYTES (1024 * MIB)

struct parked_sample {
    const uint8_t *record;
    uint32_t row; /* of its own event, or of one that it read */
    uint64_t position, period;
};

typedef TABLE(struct {
    uint64_t key; /* the cookie */
    const uint8_t *record;
}) chain_records;

/* One worker's. The caller sets `total_bytes`, which all share, and zeroes the rest. */
struct perf_deferred {
    atomic_size_t *total_bytes;
    chain_records present; /* those of the chunk that is being read */
    chain_records kept;
    VEC(struct parked_sample) parked;
    struct arena copies;
};

void perf_deferred_enter(struct perf_deferred *deferred, const struct data_chunk *chunk,
                         const data_cookies *awaited);

/* False if the present chunk has no chain with that cookie. */
bool perf_deferred_find(const struct perf_deferred *deferred, uint64_t cookie,
                        struct deferred_chain *ret);

/* Copies the sample's record. */
void perf_deferred_park(struct perf_deferred *deferred, struct parked_sample sample);

/* At the end: makes the chains that `other` has kept present, for as long as it lives. */
void perf_deferred_adopt(struct perf_deferred *deferred, const struct perf_deferred *other);

void perf_deferred_free(struct perf_deferred *deferred);

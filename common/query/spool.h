/* Samples one by one, in order of time, however many there are.
 *
 * A sample cannot be written when it is met: it has no name until the scan has ended, and workers
 * meet samples out of order. Nor can the source be read again, as it may be a pipe. So each worker
 * puts sorted runs of samples, by its own ids, into a temporary file, and the runs are merged. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/vec.h"
#include "query/cells.h"

/* The file then takes 10 GB. */
#define SPOOL_MAX_SAMPLES UINT64_C(250000000)

/* In place of a stack: its samples are left out. */
#define SPOOL_DROPPED UINT32_MAX

struct spooled {
    int64_t time_usec;
    uint64_t order; /* among those of the same time and CPU */
    uint64_t period;
    struct cell_key key;
};

struct spool_run {
    struct spooled first;
    uint64_t position; /* in the file, in samples */
    size_t count;
};

/* One thread's, and so on cache lines of its own. */
struct __attribute__((aligned(128))) spool_shard {
    VEC(struct spooled) pending;
    VEC(struct spool_run) runs;
    VEC(uint32_t) labels, stacks; /* what the shard's ids have become; empty if they stay */
};

struct spool {
    int fd;
    char *directory;
    uint64_t max_samples;
    bool leaves_reserve; /* of the disk */
    _Atomic uint64_t count;
    atomic_int failure;
    unsigned shard_count;
    struct spool_shard *shards;
};

/* A NULL `directory` is TMPDIR, or else /var/tmp, since /tmp is often memory. */
int spool_open(const char *directory, unsigned shards, struct spool **ret, struct error *err);

/* Lowers the limit on the file's size, and keeps it out of the disk's reserve, unless `max_bytes`
 * is 0. */
static inline void spool_limit(struct spool *spool, uint64_t max_bytes) {
    spool->leaves_reserve = max_bytes != 0;
    if (max_bytes)
        spool->max_samples = MIN(spool->max_samples, max_bytes / sizeof(struct spooled));
}

void spool_free(struct spool *spool);

void spool_add(struct spool *spool, unsigned shard, const struct spooled *sample);

/* Ends each shard's run, while none is being added to. Runs that are short in time merge fastest.
 */
void spool_flush(struct spool *spool);

/* From any thread: fails if a sample could not be kept. */
int spool_check(const struct spool *spool, struct error *err);

typedef int (*spool_visit_fn)(void *context, const struct spooled *sample, struct error *err);

int spool_replay(struct spool *spool, spool_visit_fn visit, void *context, struct error *err);

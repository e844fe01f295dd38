/* Orders the nodes of a tree into batches in which none is another's parent. Copying a tree node by
 * node waits for a cache miss at each; the misses of a batch can be fetched together. */
#pragma once

#include "base/table.h"

/* Nodes are reordered only within so many, so that neighbours stay near each other. */
#define WAVES_WINDOW 4096
#define WAVES_MAX_BATCH TABLE_PREFETCH_MAX

/* The caller sets the first four members. Each node's parent must have a lower id than itself. */
struct tree_waves {
    const uint32_t *parents; /* of node 0; the others follow `stride_bytes` apart */
    size_t stride_bytes;
    size_t next, end; /* the ids that are left */

    size_t done, count;
    uint32_t order[WAVES_WINDOW];
    uint16_t waves[WAVES_WINDOW]; /* of each in `order` */
};

/* Returns how many ids there are at `*ret_ids`, and 0 after the last. */
size_t tree_waves_next(struct tree_waves *waves, const uint32_t **ret_ids);

/* Reads the heap profile that Go's runtime keeps, from outside the process, and tells what has
 * changed since the last reading. The memory is untrusted, and changes while it is read.
 *
 * The runtime has a list of buckets, one for each stack and size that it has sampled, which count
 * allocations and frees. A bucket's growth becomes a take of a new block. Its shrinking becomes
 * releases from its blocks, the newest first, so what stays keeps the time at which it came. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#define GO_MAX_BUCKETS 262144
#define GO_MAX_BLOCKS 262144
#define GO_MAX_FRAMES 1032 /* more than the runtime can be told to keep */

/* In one reading. The next goes on from there. */
#define GO_MAX_CHANGES 4096

/* Above this, a count or a size is no runtime's. */
#define GO_MAX_BYTES (UINT64_C(1) << 48)

enum go_state {
    GO_READ,
    GO_UNFINISHED,  /* there are more changes */
    GO_CUT,         /* there are more buckets or blocks than the limits allow */
    GO_NO_PROFILE,  /* the sampling rate is 0 */
    GO_UNPUBLISHED, /* there are samples, which the runtime counts only after a collection */
    GO_UNREADABLE,
    GO_UNKNOWN_LAYOUT,
    GO_STRIPPED,
    GO_OTHER_MACHINE,
    GO_STATES,
};

struct go_change {
    uint64_t block; /* from 1, and never used again */
    uint64_t bytes;
    bool is_take;
    bool is_last; /* of a release: nothing of the block is left */

    /* Of a take. */
    bool is_initial; /* it was there at the first reading */
    bool is_whole;
    size_t frame_count;
    uint64_t frames[GO_MAX_FRAMES]; /* return addresses, leaf first */
};

/* Set the first members; the rest starts as zeroes. */
struct go_profile {
    bool (*read)(void *context, uint64_t address, void *out, size_t size_bytes);
    void *context;
    uint64_t buckets_address, rate_address; /* of runtime.mbuckets and runtime.MemProfileRate */
    uint64_t root_address;                  /* to which every goroutine's first function returns */

    uint64_t head; /* of the list, when it was last walked */
    VEC(struct go_bucket) buckets;
    size_t next_bucket, block_count;
    uint64_t last_block;
    bool has_read_all, has_published, is_cut;
};

/* Appends the changes, for go_change_take(). */
enum go_state go_profile_read(struct go_profile *profile, struct buffer *out);

void go_profile_free(struct go_profile *profile);

/* False at the end, or if it is malformed, which fails the cursor. */
bool go_change_take(struct cursor *cursor, struct go_change *ret);

/* A block of holdings, both ways. A holding is memory that a task took under a stack, and may later
 * release.
 *
 * A release names its take by the site and the instant, and has no task or stack. It counts only in
 * a window that holds the take too, and whoever reads that window has read the take. */
#pragma once

#include "base/buffer.h"
#include "store/columns.h"

/* The numbers of these enums are stored. */
enum holding_event {
    HOLDING_RESIDENT,
    HOLDING_HEAP,
    HOLDING_EVENTS,
};

enum holding_change {
    CHANGE_TAKE,
    CHANGE_FOUND, /* a take of what was held already when the recording began */
    CHANGE_RELEASE,
    CHANGE_END, /* a release by the exit of the process, or its exec */
    HOLDING_CHANGES,
};

#define HOLDING_UNIT "bytes"
#define HOLDING_SITE_BITS 49
/* Of one row, so that no sum of a file's rows can overflow by accident. */
#define HOLDING_MAX_BYTES (UINT64_C(1) << 56)

static inline const char *holding_event_name(enum holding_event event) {
    return event == HOLDING_RESIDENT ? "resident" : "heap";
}

struct stored_holding {
    struct holding_key {
        int64_t time_usec;
        int64_t taken_usec; /* of a take, the same */
        uint64_t site;      /* a hash of the event, the task and the stack; alike in all slices */
        uint32_t event, change;
    } key;
    uint32_t task, stack; /* the ids of a take's slice; 0 in a release */
    uint64_t samples, bytes;
};

struct stored_holdings {
    VEC(struct stored_holding) all;
};

static inline bool holding_is_take(const struct stored_holding *row) {
    return row->key.change < CHANGE_RELEASE;
}

/* Time in which some of one event's holdings were missed. */
struct holding_gap {
    enum holding_event event;
    int64_t since_usec, until_usec;
    const char *cause;
};

/* `first_usec` is the block's first instant. */
void holdings_encode(const struct stored_holding *rows, size_t count, int64_t first_usec,
                     struct buffer *out);

/* Replaces the contents of `rows`, leaving out those of unknown kinds. Returns 0 or -EBADMSG. */
int holdings_decode(struct cursor payload, int64_t first_usec, struct stored_holdings *rows);

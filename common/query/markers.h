/* The frames that a query adds to the stack of a wait, and the names of wakers that are no task:
 *
 *     CODE;[disk];[blocked];[woken by];WAKER;CODE OF THE WAKER
 *
 * Each is a frame of MODULE_STATE whose offset is a marker. A module with a key has that name. */
#pragma once

#include "store/model.h"

enum location_flag {
    LOCATION_KERNEL = 1 << 0,
    LOCATION_JIT = 1 << 1,
    LOCATION_UNNAMED = 1 << 2,
    LOCATION_MARKER = 1 << 3, /* no code at all; alone, it is the root of a truncated stack */
    LOCATION_RUNNABLE = 1 << 4,
    LOCATION_BLOCKED = 1 << 5,
    LOCATION_CAUSE = 1 << 6,
    LOCATION_WAKER = 1 << 7, /* any marker after "[blocked]" */
    LOCATION_LANGUAGE = 1 << 8,
    /* No frame, and in no path: it says that a stack lacks frames of a language, or with
     * LOCATION_UNNAMED a name. Its `sym` is the cause. */
    LOCATION_NOTE = 1 << 9,
};

/* The offset with which a module of MODULE_LANGUAGE stands in a stack as such a note. */
#define NOTE_OFFSET UINT64_MAX

enum marker {
    MARKER_RUNNABLE = WALL_RUNNABLE,
    MARKER_BLOCKED = WALL_BLOCKED,
    MARKER_DISK,
    MARKER_THROTTLED,
    MARKER_WOKEN_BY,
    MARKER_WAKER_TRUNCATED,
    MARKER_WAKER, /* plus its kind */
};

const char *marker_name(uint64_t marker);
uint32_t marker_flags(uint64_t marker);

/* As the interface spells it. */
const char *waker_kind_word(enum waker_kind kind);

/* The waker's name if it has no task, or if that task was lost. */
static inline const char *waker_kind_name(enum waker_kind kind) {
    return marker_name(MARKER_WAKER + kind);
}

#include "query/markers.h"

static const struct {
    const char *name;
    uint32_t flag;
} markers[MARKER_WAKER] = {
    [MARKER_RUNNABLE] = {"[runnable]", LOCATION_RUNNABLE},
    [MARKER_BLOCKED] = {"[blocked]", LOCATION_BLOCKED},
    [MARKER_DISK] = {"[disk]", LOCATION_CAUSE},
    [MARKER_THROTTLED] = {"[throttled]", LOCATION_CAUSE},
    [MARKER_WOKEN_BY] = {"[woken by]", LOCATION_WAKER},
    [MARKER_WAKER_TRUNCATED] = {"[truncated]", LOCATION_WAKER},
};

static const struct {
    const char *word, *name;
} wakers[WAKER_KINDS] = {
    [WAKER_UNKNOWN] = {"unknown", "[unknown]"},
    [WAKER_THREAD] = {"thread", "[unknown]"},
    [WAKER_OUTSIDE] = {"outside", "[unknown]"},
    [WAKER_HIDDEN] = {"hidden", "[outside the session]"},
    [WAKER_TIMER] = {"timer", "[timer]"},
    [WAKER_DISK] = {"disk", "[disk interrupt]"},
    [WAKER_NETWORK] = {"network", "[network]"},
    [WAKER_INTERRUPT] = {"interrupt", "[interrupt]"},
    [WAKER_PENDING] = {"pending", "[still waiting]"},
    [WAKER_NONE] = {"none", "[not blocked]"},
};

const char *marker_name(uint64_t marker) {
    return marker < MARKER_WAKER ? markers[marker].name : wakers[marker - MARKER_WAKER].name;
}

uint32_t marker_flags(uint64_t marker) {
    return LOCATION_MARKER | (marker < MARKER_WAKER ? markers[marker].flag : LOCATION_WAKER);
}

const char *waker_kind_word(enum waker_kind kind) {
    return wakers[kind].word;
}

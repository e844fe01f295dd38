/* A segment of wall time, both ways. */
#pragma once

#include "store/columns.h"
#include "store/model.h"

/* `total_ns` that one thread spent in one state under one stack, taken to be spread evenly from
 * `since_usec` to `until_usec`. The ids are those of its slice. */
struct stored_span {
    int64_t since_usec, until_usec;
    uint64_t total_ns;
    uint32_t task, stack;
    enum wall_state state;
    bool borrowed;        /* the stack is that of a similar wait of the thread */
    int64_t sampled_usec; /* when the stack was taken; 0 if the thread had it throughout */
    enum wait_cause cause;
    struct stored_waker waker; /* only of WALL_BLOCKED */
    /* Not 0 in each piece but the last of a wait that is stored in pieces: an instant by which the
     * wait had begun. Only that it is not 0 is stored, and it reads as `since_usec`: the piece is
     * matched with its wake-up by thread and time, so an idle thread costs no more for it. */
    int64_t began_usec;
};

/* The module of the one frame that stands in for a span's stack. */
#define NO_STACK_MODULE                                                                            \
    ((struct module){MODULE_UNKNOWN, "[no stack]", "",                                             \
                     "no stack was sampled during that wall time"})

/* A span's time may reach into a window though its stack was taken outside it. That stack is no
 * part of the window, and the time there has none. */
static inline bool span_has_stack_in(const struct stored_span *span, int64_t since_usec,
                                     int64_t until_usec) {
    return !span->sampled_usec ||
           (span->sampled_usec >= since_usec && span->sampled_usec < until_usec);
}

struct stored_spans {
    VEC(struct stored_span) all;
};

/* Its state, cause, kind of waker and so on as one number, and back. The second leaves the instants
 * alone, and is false if the number has no state. */
uint32_t span_flags(const struct stored_span *span);
bool span_set_flags(struct stored_span *span, uint64_t flags);

/* `first_usec` is the block's first instant. */
void spans_encode(const struct stored_span *spans, size_t count, int64_t first_usec,
                  struct buffer *out);

/* Replaces the contents of `spans`. Returns 0 or -EBADMSG. */
int spans_decode(struct cursor payload, int64_t first_usec, struct stored_spans *spans);

/* The part of a span's time that lies before an instant. Differences of this add up exactly. */
uint64_t span_ns_before(const struct stored_span *span, int64_t time_usec);

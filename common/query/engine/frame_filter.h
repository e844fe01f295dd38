/* The filters that look at a stack's frames: dsos, syms and under. Each location is judged once,
 * and a stack's verdict follows from its caller's and its innermost frame's. For profile.c. */
#pragma once

#include "query/profile.h"

enum frame_match {
    MATCH_DSO = 1 << 0,
    MATCH_SYM = 1 << 1, /* in a file that matches too */
    MATCH_UNDER = 1 << 2,
    MATCH_TRUNCATED = 1 << 3, /* the marker at the root of a truncated stack */
};

struct frame_filter {
    const struct query *query;
    const struct profile *profile;
    VEC(uint8_t) of_location;
};

/* All zeroes is a stack without frames. */
struct stack_match {
    uint8_t leaf, anywhere;
};

struct frame_filter frame_filter_make(const struct query *query, const struct profile *profile);
void frame_filter_free(struct frame_filter *filter);

/* The stack with one more frame. A marker is no code, so it does not take the leaf's place. */
static inline struct stack_match frame_filter_add(const struct frame_filter *filter,
                                                  struct stack_match stack, uint32_t location) {
    uint8_t own = filter->of_location.items[location];
    if (profile_location(filter->profile, location)->flags & LOCATION_MARKER &&
        !(own & MATCH_TRUNCATED))
        return (struct stack_match){stack.leaf, stack.anywhere | (own & MATCH_UNDER)};
    return (struct stack_match){own, stack.anywhere | own};
}

/* The first filter that rejects the stack; FILTER_KINDS if none does. */
static inline enum filter_kind frame_filter_rejects(const struct frame_filter *filter,
                                                    struct stack_match stack) {
    uint8_t own = filter->query->filter_callers ? stack.anywhere : stack.leaf;
    if (!(own & MATCH_SYM))
        return own & MATCH_DSO ? FILTER_SYMS : FILTER_DSOS;
    return stack.anywhere & MATCH_UNDER ? FILTER_KINDS : FILTER_UNDER;
}

/* Counts a rejected cell among its event's `in_callees` or `undecided`, if it is either. */
void frame_filter_weigh(const struct frame_filter *filter, struct stack_match stack,
                        const struct cell *cell, struct left_out *of_event);

/* Notes the names that `kind` rejected. `samples` has the count for each of the `count` paths that
 * it rejected, and is overwritten. */
void frame_filter_add_misses(const struct frame_filter *filter, enum filter_kind kind,
                             const struct path *paths, uint64_t *samples, size_t count,
                             struct misses *misses);

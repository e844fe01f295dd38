/* Names a wait by what the program called and from where, and tells a wait for work from one that
 * holds work up. Both go by the stack alone, so they are the same in any window, under any filter
 * and from either event source. docs/waits.md has the rule. */
#pragma once

#include "query/profile.h"

#define SITE_CALLERS 2

/* The strings are ids in `struct wait_sites`, where 0 is the empty one. */
struct site_name {
    uint32_t call;
    uint32_t callers[SITE_CALLERS]; /* the program's own, innermost first, without mere wrappers */
    uint32_t dso;                   /* of the first of them */
};

struct wait_site {
    struct site_name name;
    bool is_idle;       /* a thread that is blocked here waits for work */
    bool is_lock;       /* for a lock or for storage, beyond doubt */
    bool lacks_callers; /* it would be idle, but its stack is truncated */
};

struct wait_sites {
    const struct profile *profile;
    struct strings text;
    uint32_t *traits; /* of each location; 0 until they are needed */
    TABLE(struct {
        uint32_t key; /* the path */
        struct wait_site site;
    }) of_path;
    VEC(uint32_t) frames;
};

struct wait_sites wait_sites_make(const struct profile *profile);
void wait_sites_free(struct wait_sites *sites);

/* Of the frames from the leaf of `path` up to the first marker: a thread's code, or a waker's. */
struct wait_site wait_sites_find(struct wait_sites *sites, uint32_t path);

static inline const char *wait_sites_text(const struct wait_sites *sites, uint32_t id) {
    return strings_text(&sites->text, id);
}

/* Whether a location is a named function of the program: of no kernel, C library, runtime or
 * language's own library. Sets `*ret_traits` to those of its name. */
bool location_is_own_code(const struct profile *profile, const struct code_location *location,
                          unsigned *ret_traits);

/* Its function's, but "[no stack]" for the frame that stands in for a stack. */
const char *location_name(const struct profile *profile, const struct code_location *location);

int site_names_compare(const struct wait_sites *sites, const struct site_name *left,
                       const struct site_name *right);

static inline bool wait_is_idle(struct wait_sites *sites, struct stack_state wait) {
    return wait.state == WALL_BLOCKED && wait.cause == WAIT_PLAIN &&
           wait_sites_find(sites, wait.code).is_idle;
}

/* Wall time by state. `throttled` is a part of `runnable`; `disk` and `idle` are of `blocked`. */
struct wall_times {
    uint64_t running, runnable, blocked, throttled, disk, idle;
};

struct wall_times wall_times_of(struct wait_sites *sites, struct stack_state wait,
                                uint64_t time_ns);
void wall_times_add(struct wall_times *sum, const struct wall_times *part);

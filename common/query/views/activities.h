/* Wall time as what threads were doing: blocked in a call, waiting for a CPU, or running a
 * function. Threads that did the same share a row, whatever their names. */
#pragma once

#include "query/views/wakers.h"

#define ACTIVITY_NEEDS (NEED_HOST | NEED_COMM | NEED_TID | WAKER_DETAIL_NEEDS)

enum activity_group {
    ACTIVITY_BUSY,
    /* A wait for no lock that filled the window and that nothing but a timer ended, as that of a
     * thread without work does; or an event loop whose callers are missing. */
    ACTIVITY_UNSURE,
    ACTIVITY_IDLE,
    ACTIVITY_GROUPS,
};

struct activity {
    struct activity_key {
        enum wall_state state;
        enum wait_cause cause;
        uint16_t is_idle, lacks_callers;
        /* Running has its function as `call`, and a wait for a CPU has no name. */
        struct site_name name;
    } key;
    uint32_t id; /* its row in `wakers` */
    uint64_t time_ns, threads;
    uint32_t comm; /* the name with the most of the time */
    uint64_t comm_ns, comms;
    bool is_lock;
    bool has_waker; /* other than a timer */
    enum activity_group group;
};

struct activities {
    struct wait_sites sites;
    struct wall_times times;
    uint64_t idle_threads;
    TABLE(struct activity) all; /* by group, and then the longest first */
    struct waker_sums wakers;
};

void activities_build(struct activities *activities, const struct profile *profile);
void activities_free(struct activities *activities);

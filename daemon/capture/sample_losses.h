/* Shares out the losses of one event's rings among its sessions, as counts and as gaps.
 *
 * The kernel counts the lost records of all tasks as one. A session cannot have lost more samples
 * of a clock than its own tasks' CPU time would have given, less those that it got; and it has lost
 * nothing of any event if they did not run. */
#pragma once

#include "capture/event_source.h"

/* Set the first three members; the rest starts as zeroes. */
struct sample_losses {
    enum loss_kind kind;
    uint64_t period_ns; /* 0 unless the event is a clock */
    const char *cause;  /* static; NULL for the usual one */

    /* Since they were last shared out. */
    uint64_t lost;
    bool is_uncounted; /* the kernel has yet to say how many */
    int64_t first_lost_ns;
    int64_t since_ns, until_ns; /* when rings were full; 0 if none was */
    session_mask affected;      /* that are known to have lost something then */
    struct cpu_usage usage;
    uint64_t taken[MAX_LIVE_SESSIONS];
};

void losses_add_count(struct sample_losses *losses, struct source_context *context, uint64_t count,
                      int64_t time_ns);

/* A ring was full from one instant until it was given room. */
void losses_add_time(struct sample_losses *losses, struct source_context *context, int64_t since_ns,
                     int64_t until_ns);

/* For a drain that has the CPU usage. `last_data_ns` has, for each slot, the time of the session's
 * last data of any kind: its gap is partial up to then, and total afterwards. */
void losses_settle(struct sample_losses *losses, struct source_context *context,
                   const struct drain *drain, session_mask sessions, const int64_t *last_data_ns);

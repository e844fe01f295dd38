/* Shares out one CPU's counters among threads.
 *
 * A group is read at every context switch, and the difference from the reading before belongs to
 * the thread that leaves. The group's leader counts the switches, so a missed one always shows. If
 * its reading was lost, the difference is nobody's, and is reported. If the group was merely
 * multiplexed off the hardware, the difference is dropped, and the threads that ran meanwhile are
 * given the time enabled without time running, which is what scaling needs. */
#pragma once

#include "tasks/task_table.h"

struct attribution_cell {
    struct attribution_key {
        int32_t pid, tid;
        session_mask sessions;
    } key;
    struct counts_message counts;
    struct group_reading sum;
};

/* Set the first four members; the rest starts as zeroes, as the counters do. */
struct counter_attribution {
    size_t count;     /* of values in a reading */
    bool per_package; /* it has no leader and no switches, and is only polled */
    bool is_gauge;
    bool led_by_second; /* so the kernel gives the first two values in the other order */

    struct group_reading last;
    int64_t slice_ns; /* since when the present thread's time has been in no cell */
    struct record_origin running;
    bool knows_running;
    bool read_at_switch; /* a reading has come for the switch that is about to be announced */
    bool was_inactive;   /* the next difference spans a switch at which the group was off */

    /* Switches since the last reading that were seen to have none, and whose threads left at them.
     */
    uint64_t unread_switches;
    session_mask unread_sessions;

    struct group_reading polled;
    int64_t polled_ns; /* 0 if there is none to use */

    TABLE(struct attribution_cell) cells;
};

void attribution_free(struct counter_attribution *attribution);

/* False if `cursor` does not hold a reading of this group. */
bool attribution_parse(const struct counter_attribution *attribution, uint64_t read_format,
                       struct cursor cursor, struct group_reading *ret);

/* These three take a CPU's records, in order. `sessions` are those that use the group. */
void attribution_reading(struct counter_attribution *attribution, struct task_table *tasks,
                         session_mask sessions, const struct record_origin *leaving,
                         const struct group_reading *reading);
void attribution_switch(struct counter_attribution *attribution, struct task_table *tasks,
                        session_mask sessions, const struct sideband_record *sideband);
void attribution_lost(struct counter_attribution *attribution, int64_t time_ns);

/* Ends an interval, once every record up to the poll has been taken: brings the thread that is
 * still running up to date, and sends all cells. `sampled` tells who that is if no switch has; it
 * may be NULL. */
void attribution_close(struct counter_attribution *attribution, struct task_table *tasks,
                       session_mask sessions, const struct record_origin *sampled, uint32_t stream,
                       uint32_t cpu);

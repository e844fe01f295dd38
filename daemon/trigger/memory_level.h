/* Turns a session's memory into the running total that an alarm takes. Sizes are stored in steps,
 * so a growth is measured over a longer time than the alarm's second. It has no clock of its own.
 */
#pragma once

#include "tasks/process_sizes.h"
#include "trigger/alarm.h"

#define MEMORY_LEVEL_POINTS 16

/* All zeroes is ready for use. */
struct memory_level {
    struct metric_reading last;
    struct {
        int64_t time_ns, grown_bytes;
    } points[MEMORY_LEVEL_POINTS + 1]; /* the latest first, and evenly over the growth's time */
};

/* `reading` has its series and its time, and gets its total. */
void memory_level_read(struct memory_level *level, const struct condition *condition,
                       struct session_memory memory, struct metric_reading *reading);

/* When a trigger fires. It has no clock of its own.
 *
 * A rate is taken over each second or so, and a condition with a length must hold for every one of
 * those, so one high second is no substitute for five. It fires once for each spell in which it
 * holds: a state that never ends must not push out the snapshot of how it began. A spell that
 * begins during the cool-down fires afterwards, if it lasts. */
#pragma once

#include "base/clock.h"
#include "condition/condition.h"

/* A running total, whose growth in a second is in the unit of the condition's threshold. */
struct metric_reading {
    int64_t series;  /* readings of different series cannot be compared; never 0 */
    int64_t time_ns; /* 0 if the series has yet to begin */
    double total;
    uint64_t lost; /* samples that may be missing from it */
};

/* All zeroes is ready to fire. */
struct alarm {
    int64_t ready_ns; /* the end of the cool-down */
    uint64_t skipped; /* spells and signals that came and went without a firing */

    struct alarm_spell {
        struct metric_reading last;
        bool has_rate, has_fired, is_overdue;
        double rate;
        int64_t held_ns;
    } spell;
};

/* These two return whether it fires. `is_busy` has the effect of a cool-down. */
bool alarm_read(struct alarm *alarm, const struct condition *condition,
                struct metric_reading reading, bool is_busy);
bool alarm_signal(struct alarm *alarm, const struct condition *condition, int number,
                  int64_t time_ns, bool is_busy);

/* There are no readings for now. */
void alarm_interrupt(struct alarm *alarm);

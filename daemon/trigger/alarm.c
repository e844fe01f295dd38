#include "trigger/alarm.h"

/* A little under a second, which is how often counters are read. */
#define SHORTEST_STEP_NS (850 * NS_PER_MSEC)

/* The average over a longer silence says too little about each of its seconds. */
#define LONGEST_STEP_NS (10 * NS_PER_SEC)

static void end_spell(struct alarm *alarm) {
    struct alarm_spell *spell = &alarm->spell;
    alarm->skipped += spell->is_overdue;
    spell->has_fired = spell->is_overdue = false;
    spell->held_ns = 0;
}

void alarm_interrupt(struct alarm *alarm) {
    end_spell(alarm);
    alarm->spell = (struct alarm_spell){};
}

bool alarm_read(struct alarm *alarm, const struct condition *condition,
                struct metric_reading reading, bool is_busy) {
    struct alarm_spell *spell = &alarm->spell;
    int64_t step_ns = reading.time_ns - spell->last.time_ns;
    /* A loss lowers the rate, which must not pass for a fall. */
    bool is_unknown =
        step_ns > LONGEST_STEP_NS || (condition->is_below && reading.lost != spell->last.lost);
    if (reading.series != spell->last.series || !spell->last.time_ns || is_unknown) {
        alarm_interrupt(alarm);
        spell->last = reading;
        return false;
    }
    if (step_ns < SHORTEST_STEP_NS)
        return false;
    spell->rate = (reading.total - spell->last.total) * NS_PER_SEC / (double)step_ns;
    spell->has_rate = true;
    spell->last = reading;
    if (!condition_holds(condition, spell->rate)) {
        end_spell(alarm);
        return false;
    }
    spell->held_ns += step_ns;
    if (spell->has_fired || spell->held_ns < condition->for_ns)
        return false;
    spell->is_overdue = is_busy || reading.time_ns < alarm->ready_ns;
    spell->has_fired = !spell->is_overdue;
    return spell->has_fired;
}

bool alarm_signal(struct alarm *alarm, const struct condition *condition, int number,
                  int64_t time_ns, bool is_busy) {
    if (!condition_has_signal(condition, number))
        return false;
    bool fires = !is_busy && time_ns >= alarm->ready_ns;
    alarm->skipped += !fires;
    return fires;
}

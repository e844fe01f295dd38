#include "capture/perf/period_levels.h"

/* Each period is about this many times the next. */
#define RATIO 8

/* The periods are primes, so that none keeps in step with a loop over a round number of pages. The
 * coarser levels fill a ring slowly, so they can have several budgets each. */
static const struct {
    uint32_t period, budgets;
} table[SPEC_MAX_PERIODS] = {{26737, 0}, {3343, 8}, {419, 8}, {53, 3}, {7, 1}, {1, 1}};

struct periods level_periods(uint32_t budget) {
    struct periods periods = {.count = ARRAY_LEN(table), .budget = budget};
    for (size_t i = 0; i < ARRAY_LEN(table); i++)
        periods.all[i] = table[i].period;
    return periods;
}

void levels_note_counts(struct period_levels *levels, const struct periods *periods,
                        const uint64_t *counts) {
    for (size_t i = 0; i < periods->count; i++)
        levels->all[i].count = MAX(levels->all[i].count, counts[i]);
}

/* The kernel gives an event to a group's members from the last to the first. So when several levels
 * sample one event, the finest comes first, and the coarser ones have not counted it yet. A
 * sample's id would not tell its level: the kernel may fill that in once for all who sample the
 * event. */
uint64_t levels_weigh(struct period_levels *levels, const struct periods *periods,
                      const uint64_t *counts) {
    levels_note_counts(levels, periods, counts);
    size_t own = periods->count;
    for (size_t i = 0; i < periods->count; i++) {
        uint64_t number = counts[i] / periods->all[i];
        bool is_new = number > TAKE(levels->all[i].sampled, number);
        /* Any other that is new was lost. */
        if (is_new && counts[i] % periods->all[i] == 0)
            own = i;
    }
    if (own == periods->count)
        return 0;

    uint64_t before = counts[0] - (own == 0);
    levels->all[own].covered = before + periods->all[own];
    for (size_t finer = own + 1; finer < periods->count; finer++)
        if (before < levels->all[finer].covered)
            return 0;
    return periods->all[own];
}

void levels_refill(struct period_levels *levels, const struct periods *periods,
                   uint32_t ret_grants[SPEC_MAX_PERIODS]) {
    /* Were the budget always the same, a level would always take over at the same point of its
     * period, and equal bursts would all be rounded the same way. */
    uint32_t extra = levels->refills * 5 % RATIO;
    struct period_level *coarsest = levels->all;
    bool any_events = coarsest->count > TAKE(coarsest->refilled_count, coarsest->count);
    levels->refills += any_events;
    ret_grants[0] = 0;
    for (size_t i = 1; i < periods->count; i++) {
        struct period_level *level = &levels->all[i];
        int64_t left = (int64_t)(level->granted - level->count / periods->all[i]);
        /* The kernel turns a level off a moment after its last sample, which can undo a refill. */
        bool is_off = level->count == TAKE(level->refilled_count, level->count) && any_events;
        int64_t budget = (int64_t)periods->budget * table[i].budgets + extra;
        bool is_low = left < budget / 2;
        ret_grants[i] = is_low || is_off ? (uint32_t)CLAMP(budget - left, 1, INT32_MAX) : 0;
        level->granted += ret_grants[i];
    }
}

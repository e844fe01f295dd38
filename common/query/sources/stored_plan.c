#include "query/sources/stored_plan.h"

#include "query/counting.h"

/* Totals have their stacks read whole, so for less than this part of their time it is quicker to
 * take all from the slices that have to be read anyway. */
#define LEAST_PART 6

/* Of a slice whose totals for each second are worth a look. */
#define MAX_SECONDS_EXTENT_USEC (2 * HOUR_USEC)

bool time_ranges_hold(const struct time_ranges *ranges, int64_t time_usec) {
    vec_foreach(range, &ranges->all) {
        if (time_usec < range->until_usec)
            return time_usec >= range->since_usec;
    }
    return false;
}

static void add_range(struct time_ranges *ranges, int64_t since_usec, int64_t until_usec) {
    struct catalog_interval *last = ranges->all.len ? vec_last(&ranges->all) : NULL;
    if (since_usec >= until_usec)
        return;
    if (last && since_usec <= last->until_usec)
        last->until_usec = MAX(last->until_usec, until_usec);
    else
        vec_push(&ranges->all, {since_usec, until_usec});
}

/* The part of a window that only this slice's totals have. It may be empty. */
static struct catalog_interval coarse_part(const struct listed_slice *slice, int64_t since_usec,
                                           int64_t until_usec) {
    return (struct catalog_interval){MAX(since_usec, slice_since_usec(&slice->name)),
                                     MIN(until_usec, slice->coarse_until_usec)};
}

int64_t stored_plan_widen(const struct slice_levels *levels, int64_t *since_usec,
                          int64_t *until_usec) {
    int64_t resolution_usec = 0;
    for (bool has_grown = true; TAKE(has_grown, false);) {
        vec_foreach(slice, &levels->all) {
            struct catalog_interval part = coarse_part(slice, *since_usec, *until_usec);
            int64_t step_usec = level_resolution_usec(slice->name.level);
            if (part.since_usec >= part.until_usec || !step_usec)
                continue;
            int64_t first_usec = round_down_usec(part.since_usec, step_usec);
            int64_t end_usec = round_up_usec(part.until_usec, step_usec);
            resolution_usec = MAX(resolution_usec, step_usec);
            has_grown |= first_usec < *since_usec || end_usec > *until_usec;
            *since_usec = MIN(*since_usec, first_usec);
            *until_usec = MAX(*until_usec, end_usec);
        }
    }
    return resolution_usec;
}

bool query_needs_threads(const struct query *query) {
    return query->needs & (query->threads_are_optional ? NEED_CPU : NEED_TID | NEED_CPU) ||
           (query->counting && query->counting->by & (BY_THREAD | BY_PLACE));
}

static bool totals_can_answer(const struct query *query) {
    return !(query->needs & NEED_EACH_SAMPLE) && !query->tids.sorted.len && !query->cpus.sorted.len;
}

/* Totals lack the waker of a wait that ended long after they were made. And a release in them
 * does not say on which side of a window's edge its take was. */
static bool totals_suffice(const struct query *query) {
    return totals_can_answer(query) && !query_needs_threads(query) &&
           !(query->needs & (NEED_ANY_WAKER | NEED_HOLDINGS));
}

static enum block_kind cheapest_table(const struct query *query) {
    return query->ignores_code && !(query->needs & (NEED_WALL | NEED_HOLDINGS))
               ? BLOCK_TASK_TOTALS
               : BLOCK_STACK_TOTALS;
}

/* Totals by leaf are for all of their slice's time at once. */
static bool leaves_suffice(const struct slice_name *name, const struct query *query,
                           const struct time_ranges *own) {
    int64_t first_usec = slice_since_usec(name), last_usec = slice_until_usec(name) - 1;
    return cheapest_table(query) == BLOCK_STACK_TOTALS && !(query->needs & NEED_CALLERS) &&
           own->all.len == 1 && interval_holds(own->all.items, first_usec) &&
           interval_holds(own->all.items, last_usec) &&
           query_bucket(query, first_usec) == query_bucket(query, last_usec);
}

/* Divides `ranges` between a slice's totals and something finer. The totals get each step that
 * starts before `taken_until_usec`; and with `may_choose`, each that the query would not cut. */
static void divide(const struct stored_plan *plan, const struct slice_name *name,
                   const struct query *query, const struct time_ranges *ranges,
                   int64_t taken_until_usec, bool may_choose, struct time_ranges *own,
                   struct time_ranges *rest) {
    int64_t step_usec = level_step_usec(name->level);
    int64_t first_usec = slice_since_usec(name), end_usec = slice_until_usec(name);
    own->all.len = rest->all.len = 0;
    vec_foreach(range, &ranges->all) {
        for (int64_t at = round_down_usec(MAX(range->since_usec, first_usec), step_usec);
             at < MIN(range->until_usec, end_usec); at += step_usec) {
            int64_t since_usec = MAX(at, first_usec), until_usec = MIN(at + step_usec, end_usec);
            bool is_whole = may_choose && MAX(range->since_usec, plan->start_usec) <= since_usec &&
                            range->until_usec >= until_usec &&
                            query_bucket(query, since_usec) == query_bucket(query, until_usec - 1);
            if (is_whole || at < taken_until_usec)
                add_range(own, at, at + step_usec);
            else
                add_range(rest, MAX(at, range->since_usec), MIN(at + step_usec, range->until_usec));
        }
    }
}

static int64_t length_of(const struct time_ranges *ranges) {
    int64_t length_usec = 0;
    vec_foreach(range, &ranges->all)
        length_usec += range->until_usec - range->since_usec;
    return length_usec;
}

/* Takes over the ranges. Returns false if there are none. */
static bool add_slice(struct stored_plan *plan, struct slice_name name, enum block_kind table,
                      struct time_ranges *ranges, bool tells_gaps) {
    bool has_any = ranges->all.len;
    if (has_any)
        vec_push(&plan->slices, {name, table, TAKE(*ranges, (struct time_ranges){}), tells_gaps});
    return has_any;
}

/* Returns whether the slice is read. If so, `rest` is what is left for its finer slices. */
static bool plan_hours(struct stored_plan *plan, const struct listed_slice *slice,
                       const struct query *query, const struct time_ranges *window,
                       struct time_ranges *rest) {
    const struct slice_name *name = &slice->name;
    struct catalog_interval part = coarse_part(slice, plan->since_usec, plan->until_usec);
    int64_t taken_until_usec = part.since_usec < part.until_usec ? part.until_usec : INT64_MIN;
    AUTO(vec_free) struct time_ranges own = {};
    divide(plan, name, query, window, taken_until_usec, totals_suffice(query), &own, rest);
    if (rest->all.len && length_of(&own) < name->length_usec / LEAST_PART &&
        cheapest_table(query) == BLOCK_STACK_TOTALS && taken_until_usec == INT64_MIN)
        return false;
    return add_slice(plan, *name,
                     leaves_suffice(name, query, &own) ? BLOCK_LEAF_TOTALS : cheapest_table(query),
                     &own, true);
}

static void plan_finer(struct stored_plan *plan, const struct slice_name *name,
                       const struct query *query, const struct time_ranges *ranges,
                       bool tells_gaps) {
    AUTO(vec_free) struct time_ranges own = {}, rest = {};
    if (name->level == LEVEL_SAMPLES && totals_suffice(query) && !query->counting &&
        cheapest_table(query) == BLOCK_TASK_TOTALS &&
        name->late_usec + name->length_usec <= MAX_SECONDS_EXTENT_USEC) {
        divide(plan, name, query, ranges, INT64_MIN, true, &own, &rest);
        tells_gaps &= !add_slice(plan, *name, BLOCK_TASK_TOTALS, &own, tells_gaps);
    } else {
        vec_foreach(range, &ranges->all) {
            if (slice_may_meet(name, range->since_usec, range->until_usec))
                vec_push(&rest.all, *range);
        }
    }
    add_slice(plan, *name, name->level == LEVEL_MINUTES ? cheapest_table(query) : BLOCK_SAMPLES,
              &rest, tells_gaps);
}

static int compare_starts(const void *a, const void *b, void *context) {
    const struct planned_slice *left = a, *right = b;
    return COMPARE(left->name.start_usec, right->name.start_usec)
               ?: COMPARE(left->name.sequence, right->name.sequence)
               ?: COMPARE(right->tells_gaps, left->tells_gaps);
}

struct stored_plan stored_plan_make(const struct slice_levels *levels, const struct query *query) {
    struct stored_plan plan = {query->since_usec, query->until_usec,
                               .start_usec = levels_start_usec(levels)};
    bool takes_totals = totals_can_answer(query);
    if (takes_totals)
        plan.resolution_usec = stored_plan_widen(levels, &plan.since_usec, &plan.until_usec);
    AUTO(vec_free) struct time_ranges window = {}, rest = {};
    add_range(&window, plan.since_usec, plan.until_usec);

    size_t read_hours = NO_ROLL_UP; /* the last slice of hours, if it is read */
    vec_foreach(slice, &levels->all) {
        const struct slice_name *name = &slice->name;
        if (slice->is_superseded || !slice_may_meet(name, plan.since_usec, plan.until_usec))
            continue;
        struct catalog_interval part = coarse_part(slice, plan.since_usec, plan.until_usec);
        if (part.since_usec < part.until_usec)
            plan.coarse_until_usec = MAX(plan.coarse_until_usec, slice->coarse_until_usec);
        if (!takes_totals && level_resolution_usec(name->level))
            continue;
        if (name->level == LEVEL_HOURS) {
            bool is_read = plan_hours(&plan, slice, query, &window, &rest);
            read_hours = is_read ? (size_t)(slice - levels->all.items) : NO_ROLL_UP;
        } else {
            bool is_edge = read_hours != NO_ROLL_UP && slice->roll_up == read_hours;
            plan_finer(&plan, name, query, is_edge ? &rest : &window, !is_edge);
        }
    }
    vec_sort(&plan.slices, compare_starts, NULL);
    return plan;
}

void stored_plan_free(struct stored_plan *plan) {
    vec_foreach(slice, &plan->slices)
        vec_free(&slice->ranges.all);
    vec_free(&plan->slices);
}

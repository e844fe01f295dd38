#include "query/views/diff.h"

#include <math.h>

#include "base/clock.h"
#include "query/views/diff_matching.h"

/* A job may leave a helper behind. */
#define FINISHED_SHARE 0.9

static const struct event_info *event_of(const struct diff *diff, enum diff_side side) {
    return &diff->profiles[side]->metadata.events.items[diff->events[side]];
}

/* cpu-clock and task-clock both measure CPU time, and "cycles:u" is a kind of "cycles". */
static bool are_alike(const struct event_info *one, const struct event_info *other) {
    size_t length = strcspn(one->name, ":");
    if (streq(one->unit, "ns") && streq(other->unit, "ns"))
        return true;
    return strspn(one->name + length, ":ukhpPGH") == strlen(one->name + length) &&
           length == strcspn(other->name, ":") && strncmp(one->name, other->name, length) == 0;
}

static int choose_events(struct diff *diff, struct error *err) {
    const struct metadata *before = &diff->profiles[DIFF_BEFORE]->metadata;
    struct metadata *after = &diff->profiles[DIFF_AFTER]->metadata;
    if (before->events.len == 0 || after->events.len == 0)
        return error_set(err, ERROR_NO_DATA, "one of the recordings samples no event");
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        diff->events[side] = profile_main_event(diff->profiles[side]);
    const struct event_info *wanted = event_of(diff, DIFF_AFTER);
    vec_foreach(event, &before->events) {
        if (event->selected && streq(event->name, wanted->name))
            diff->events[DIFF_BEFORE] = (uint32_t)(event - before->events.items);
    }
    const struct event_info *found = event_of(diff, DIFF_BEFORE);
    if (!streq(found->name, wanted->name) && !are_alike(found, wanted))
        return error_set(err, ERROR_UNSUPPORTED,
                         "%s before cannot be compared with %s after; record the same event, or "
                         "choose one that both have with --event",
                         found->name, wanted->name);
    if (!streq(found->name, wanted->name))
        metadata_warn(after, "this is %s, and it is compared with %s", wanted->name, found->name);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        metadata_warn_of_other_events(&diff->profiles[side]->metadata, diff->events[side]);
    return 0;
}

/* Whether the time is that of processes which ended during the recording. */
static bool is_finished_job(const struct profile *profile) {
    AUTO(table_free) TABLE(struct { int32_t key; }) ended = {};
    vec_foreach(exit, &profile->metadata.exits) {
        if (exit->key.tid == 0 || exit->key.tid == exit->key.pid)
            table_put(&ended, &exit->key.pid, NULL);
    }
    uint64_t samples = 0;
    vec_foreach(cell, &profile->cells) {
        if (table_find(&ended, &profile_label(profile, cell->key.label)->pid))
            samples += cell->samples;
    }
    return samples && (double)samples >= FINISHED_SHARE * (double)profile->samples;
}

static int choose_basis(struct diff *diff, struct error *err) {
    bool are_jobs = !diff->options.has_windows, are_timed = true;
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        are_jobs = are_jobs && is_finished_job(diff->profiles[side]);
        are_timed = are_timed && diff->profiles[side]->metadata.recorded_usec > 1;
    }
    diff->basis = diff->options.basis ?: are_jobs || !are_timed ? DIFF_TOTAL : DIFF_RATE;
    if (diff->basis == DIFF_RATE && !are_timed)
        return error_parameter(err, "basis", "a recording without timestamps has no rate");

    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        double seconds = (double)diff->profiles[side]->metadata.recorded_usec / USEC_PER_SEC;
        diff->scales[side] = diff->basis == DIFF_RATE ? 1 / seconds : 1;
        /* A side that was idle is taken to have been sampled like the other. */
        const struct event_info *event = event_of(diff, event_of(diff, side)->total ? side : !side);
        double period = event->total ? (double)event->total / (double)event->samples : 1;
        diff->noise.worth[side] = period * diff->scales[side];
    }
    return 0;
}

static void add_rows(struct diff *diff, enum diff_side side) {
    const struct profile *profile = diff->profiles[side];
    const struct sort_keys *keys = &diff->options.keys;
    AUTO(histogram_free) struct histogram histogram;
    histogram_build(&histogram, profile, keys, diff->options.children);
    vec_foreach(row, &histogram.rows) {
        if (row->key.event != diff->events[side])
            continue;
        struct key_values values = {};
        for (size_t i = 0; i < keys->count; i++) {
            values.of[i] = grouping_value(&histogram.grouping, row->key.task_group,
                                          row->key.location_group, i);
            if (keys->all[i]->is_text)
                values.of[i] = (int32_t)strings_intern(
                    &diff->strings, profile_text(profile, (uint32_t)values.of[i]));
        }
        struct diff_row *both = table_put(&diff->rows, &values, NULL);
        both->totals[side] = row->children;
        both->amounts[side] = (double)row->children * diff->scales[side];
        both->samples[side] =
            row->children == row->self
                ? row->samples
                : (uint64_t)llround(both->amounts[side] / diff->noise.worth[side]);
        both->own_growth += (side == DIFF_AFTER ? 1 : -1) * (double)row->self * diff->scales[side];
    }
    diff->whole.samples[side] = event_of(diff, side)->samples;
    diff->whole.totals[side] = event_of(diff, side)->total;
    diff->whole.amounts[side] = (double)diff->whole.totals[side] * diff->scales[side];
}

static double growth(const struct diff_row *row) {
    return row->amounts[DIFF_AFTER] - row->amounts[DIFF_BEFORE];
}

static void judge(const struct diff *diff, struct diff_row *rows, size_t count) {
    struct noise noise = diff->noise;
    for (size_t i = 0; i < count; i++)
        noise_add_test(&noise, rows[i].amounts);
    double limit = noise_limit(&noise);
    for (size_t i = 0; i < count; i++)
        rows[i].has_changed =
            noise_evidence(&noise, rows[i].amounts) > limit &&
            fabs(growth(&rows[i])) >= diff->options.min_change * rows[i].amounts[DIFF_BEFORE];
}

static int compare_keys(const struct diff *diff, const int32_t *left, const int32_t *right) {
    for (size_t i = 0; i < diff->options.keys.count; i++)
        if (left[i] != right[i])
            return diff->options.keys.all[i]->is_text
                       ? strcmp(strings_text(&diff->strings, (uint32_t)left[i]),
                                strings_text(&diff->strings, (uint32_t)right[i]))
                       : COMPARE(left[i], right[i]);
    return 0;
}

static int compare_rows(const void *a, const void *b, void *diff) {
    const struct diff_row *left = a, *right = b;
    int order = COMPARE(right->has_changed, left->has_changed);
    if (order == 0 && left->has_changed)
        order = COMPARE(growth(right) > 0, growth(left) > 0);
    if (order == 0)
        order = COMPARE(fabs(growth(right)), fabs(growth(left)));
    if (order == 0)
        order = COMPARE(fabs(right->own_growth), fabs(left->own_growth));
    return order ?: compare_keys(diff, left->key.of, right->key.of);
}

int diff_compare(struct diff *diff, struct error *err) {
    int r = choose_events(diff, err);
    if (r >= 0)
        r = choose_basis(diff, err);
    if (r < 0)
        return r;
    matching_rename(diff->profiles);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        add_rows(diff, side);
    judge(diff, &diff->whole, 1);
    judge(diff, diff->rows.items, diff->rows.len);
    vec_sort(&diff->rows, compare_rows, diff);
    return 0;
}

void diff_free(struct diff *diff) {
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        profile_freep(&diff->profiles[side]);
    strings_free(&diff->strings);
    table_free(&diff->rows);
}

/* A busy thread's time for each second cannot grow, and its regression shows only in a row. */
const struct diff_row *diff_find_regression(const struct diff *diff, double share) {
    const struct diff_row *candidates[] = {&diff->whole, diff->rows.len ? diff->rows.items : NULL};
    for (size_t i = 0; i < ARRAY_LEN(candidates); i++)
        if (candidates[i] && candidates[i]->has_changed &&
            growth(candidates[i]) > share * diff->whole.amounts[DIFF_BEFORE])
            return candidates[i];
    return NULL;
}

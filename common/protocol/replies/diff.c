#include "protocol/replies/diff.h"

#include "base/clock.h"
#include "protocol/replies/replies.h"

const char *const diff_side_names[DIFF_SIDES] = {"before", "after"};

/* Without a format, JSON would show all 17 digits. */
static void set_rounded(json_object *object, const char *key, double value) {
    AUTO_FREE char *text = xasprintf("%.3f", value);
    json_set(object, key, json_object_new_double_s(value, text));
}

static void set_change(json_object *object, const char *key, const double values[DIFF_SIDES]) {
    if (values[DIFF_BEFORE] > 0)
        set_rounded(object, key, 100 * (values[DIFF_AFTER] / values[DIFF_BEFORE] - 1));
}

json_object *reply_diff_row(const struct diff *diff, const struct diff_row *row) {
    json_object *object = json_object_new_object();
    for (size_t i = 0; row != &diff->whole && i < diff->options.keys.count; i++) {
        const struct sort_key *key = diff->options.keys.all[i];
        if (key->is_text)
            json_set_text(object, key->name,
                          strings_text(&diff->strings, (uint32_t)row->key.of[i]));
        else
            json_set_int(object, key->name, row->key.of[i]);
    }
    double totals[DIFF_SIDES], rates[DIFF_SIDES];
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        totals[side] = (double)row->totals[side];
        rates[side] = totals[side] * USEC_PER_SEC /
                      (double)MAX(diff->profiles[side]->metadata.recorded_usec, 1);
        json_object *measure = json_set_object(object, diff_side_names[side]);
        json_set_uint(measure, "samples", row->samples[side]);
        json_set_uint(measure, "total", row->totals[side]);
        set_rounded(measure, "rate", rates[side]);
    }
    set_change(object, "change_percent", row->amounts);
    set_change(object, "rate_percent", rates);
    set_change(object, "total_percent", totals);
    json_set_bool(object, "changed", row->has_changed);
    return object;
}

void reply_add_diff(json_object *reply, const struct diff *diff, size_t limit) {
    const struct event_info *event =
        &diff->profiles[DIFF_AFTER]->metadata.events.items[diff->events[DIFF_AFTER]];
    json_set_text(reply, "event", event->name);
    json_set_text(reply, "unit", event->unit);
    json_set_text(reply, "basis", diff->basis == DIFF_RATE ? "rate" : "total");
    json_set(reply, "whole", reply_diff_row(diff, &diff->whole));
    size_t changed = 0;
    json_object *rows = json_set_array(reply, "rows");
    vec_foreach(row, &diff->rows) {
        changed += row->has_changed;
        if (!limit || json_length(rows) < limit)
            json_set(rows, NULL, reply_diff_row(diff, row));
    }
    json_set_uint(reply, "row_count", diff->rows.len);
    json_set_uint(reply, "changed_count", changed);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        reply_add_common(json_set_object(reply, diff_side_names[side]), diff->profiles[side]);
}

/* Counts, and the figures that are derived from them. */
#include <math.h>

#include "base/clock.h"
#include "protocol/replies/replies.h"

/* An event is divided by the one with the same modifiers, which the figure's name then ends in. */
static const struct ratio {
    const char *name, *dividend, *divisor;
    double factor;
} ratios[] = {
    {"instructions_per_cycle", "instructions", "cycles", 1},
    {"branch_miss_percent", "branch-misses", "branches", 100},
    {"cache_miss_percent", "cache-misses", "cache-references", 100},
    {"l1d_miss_percent", "L1-dcache-load-misses", "L1-dcache-loads", 100},
    {"l1i_miss_percent", "L1-icache-load-misses", "L1-icache-loads", 100},
    {"llc_miss_percent", "LLC-load-misses", "LLC-loads", 100},
    {"dtlb_miss_percent", "dTLB-load-misses", "dTLB-loads", 100},
    {"itlb_miss_percent", "iTLB-load-misses", "iTLB-loads", 100},
    {"frontend_stall_percent", "stalled-cycles-frontend", "cycles", 100},
    {"backend_stall_percent", "stalled-cycles-backend", "cycles", 100},
    {"ghz", "cycles", "task-clock", 1},
};

static void set_figure(json_object *derived, const char *name, const char *ending, double value) {
    AUTO_FREE char *key = xasprintf("%s%s", name, ending);
    if (isfinite(value) && !json_get(derived, key))
        json_set_double(derived, key, value);
}

static void derive_ratios(json_object *derived, const json_object *counts, const char *name,
                          double value) {
    for (const struct ratio *ratio = ratios; ratio < ratios + ARRAY_LEN(ratios); ratio++) {
        const char *modifiers = after_prefix(name, ratio->dividend);
        if (!modifiers || (*modifiers && *modifiers != ':'))
            continue;
        AUTO_FREE char *divisor_name = xasprintf("%s%s", ratio->divisor, modifiers);
        int64_t divisor = json_get_int(json_get(counts, divisor_name), "value", 0);
        if (divisor > 0)
            set_figure(derived, ratio->name, modifiers, ratio->factor * value / (double)divisor);
    }
}

static void derive(json_object *derived, const json_object *counts, const struct counter *counter,
                   const char *name, int64_t counted_usec) {
    json_object *known = json_get(json_get(counts, name), "value");
    if (!known || counter->flags & COUNTER_GAUGE)
        return;
    double value = json_object_get_double(known);
    derive_ratios(derived, counts, name, value);
    if (counted_usec <= 0)
        return;
    double rate = value * counter->scale / ((double)counted_usec / USEC_PER_SEC);
    if (after_prefix(name, "task-clock") || after_prefix(name, "cpu-clock"))
        set_figure(derived, "cpus_used", "", rate / NS_PER_SEC);
    else
        set_figure(derived, name, "_per_second", rate);
}

static bool belongs_in_row(const struct stat_table *table, const struct stat_row *row, size_t id) {
    if (!table->selected.items[id])
        return false;
    if (table->counting.counters.items[id].flags & COUNTER_PER_PACKAGE)
        return row->counts[id].is_present || table->options.by == 0;
    return row->key.owner.pid != MACHINE_PID;
}

static void set_count(json_object *object, const struct stat_table *table,
                      const struct counter *counter, const struct count *count) {
    /* A thread that did not run has counted 0, but a package always runs. */
    bool is_unread = !count->is_present && counter->flags & (COUNTER_PER_PACKAGE | COUNTER_GAUGE);
    if (counter->flags & COUNTER_UNSUPPORTED) {
        json_set_text(object, "missing", "not_supported");
    } else if (is_unread || (count->enabled_ns && !count->running_ns && !count->value)) {
        json_set_text(object, "missing", "not_counted");
    } else if (table->is_estimated) {
        json_set_uint(object, "value", count->value);
    } else {
        json_set_uint(object, "value", count->value);
        json_set_uint(object, "raw", count->raw);
        json_set_uint(object, "enabled", count->enabled_ns);
        json_set_uint(object, "running", count->running_ns);
    }
}

static void set_keys(json_object *object, const struct stat_table *table,
                     const struct stat_row_key *key) {
    unsigned by = table->options.by;
    if (by & BY_TASK && key->owner.pid != MACHINE_PID) {
        json_set_int(object, "pid", key->owner.pid);
        if (by & BY_THREAD)
            json_set_int(object, "tid", key->owner.tid);
        json_set_text(object, "comm", table_find(&table->counting.owners, &key->owner)->comm);
    }
    if (by & BY_CPU)
        json_set_int(object, "cpu", key->cpu);
    if (by & BY_CORE)
        json_set_int(object, "core", key->core);
    if (by & BY_SOCKET)
        json_set_int(object, "socket", key->socket);
}

static void set_row(json_object *object, const struct stat_table *table, const struct stat_row *row,
                    const json_object *counters) {
    const struct period *period = table_find(&table->counting.periods, &row->key.bucket);
    if (table->options.interval_usec || table->options.beside_samples) {
        json_set_int(object, "since_usec", period->since_usec);
        json_set_int(object, "until_usec", period->until_usec);
    }
    set_keys(object, table, &row->key);
    json_object *counts = json_set_object(object, "counts");
    json_object *derived = json_set_object(object, "derived");
    /* A figure may need any count, so they are all set first. Their names are those in `counters`,
     * which have been made valid UTF-8. */
    for (int deriving = 0; deriving < 2; deriving++)
        for (size_t id = 0, listed = 0; id < table->selected.len; id++) {
            const struct counter *counter = &table->counting.counters.items[id];
            size_t index = listed;
            listed += table->selected.items[id];
            if (!belongs_in_row(table, row, id))
                continue;
            const char *name = json_get_text(json_at(counters, index), "name", "");
            if (deriving)
                derive(derived, counts, counter, name, period->counted_usec);
            else
                set_count(json_set_object(counts, name), table, counter, &row->counts[id]);
        }
}

static json_object *add_counters(json_object *reply, const struct stat_table *table) {
    json_set_uint(json_get(reply, "quality"), "unattributed_ns", table->unattributed_ns);
    json_object *list = json_set_array(reply, "counters");
    vec_foreach(counter, &table->counting.counters) {
        if (!table->selected.items[counter - table->counting.counters.items])
            continue;
        json_object *entry = json_set_object(list, NULL);
        json_set_text(entry, "name", counter->name);
        json_set_text(entry, "unit", counter->unit);
        json_set_double(entry, "scale", counter->scale);
        json_set_bool(entry, "supported", !(counter->flags & COUNTER_UNSUPPORTED));
        json_set_bool(entry, "per_package", counter->flags & COUNTER_PER_PACKAGE);
        json_set_bool(entry, "gauge", counter->flags & COUNTER_GAUGE);
    }
    return list;
}

static void snap_window(json_object *reply, const struct counting *counting) {
    struct period whole = {0, INT64_MAX, INT64_MIN};
    vec_foreach(period, &counting->periods) {
        whole.since_usec = MIN(whole.since_usec, period->since_usec);
        whole.until_usec = MAX(whole.until_usec, period->until_usec);
        whole.counted_usec =
            MIN(whole.counted_usec + period->counted_usec, INT64_MAX / NS_PER_USEC);
    }
    json_set_int(json_get(reply, "window"), "since_usec", whole.since_usec);
    json_set_int(json_get(reply, "window"), "until_usec", whole.until_usec);
    json_set_int(reply, "recorded_ns", whole.counted_usec * NS_PER_USEC);
}

void reply_add_stat(json_object *reply, const struct stat_table *table) {
    json_object_object_del(reply, "events");
    if (!table->is_estimated)
        snap_window(reply, &table->counting);
    json_set_bool(reply, "estimated", table->is_estimated);
    const json_object *counters = add_counters(reply, table);
    json_set_uint(reply, "row_count", table->row_count);
    json_object *rows = json_set_array(reply, "rows");
    vec_foreach(row, &table->rows)
        set_row(json_set_object(rows, NULL), table, row, counters);
}

void reply_add_totals(json_object *reply, const struct stat_table *table) {
    if (table->rows.len == 0)
        return;
    const json_object *counters = add_counters(reply, table);
    set_row(json_set_object(reply, "totals"), table, table->rows.items, counters);
}

/* Scaling needs a cell for each event, CPU and thread, and most recordings need no scaling. So the
 * first scan keeps apart only what the rows do, and a finer one follows if it met multiplexing. */
#include "query/views/stat.h"

#include <strings.h>

#include "base/human.h"

#define BY_CELL (BY_THREAD | BY_CPU)

static const struct {
    const char *name, *alias;
    unsigned by;
} keys[] = {
    {"thread", "tid", BY_THREAD},          {"process", "pid", BY_PROCESS}, {"cpu", "cpu", BY_CPU},
    {"core", "core", BY_CORE | BY_SOCKET}, /* each socket numbers its own cores */
    {"socket", "package", BY_SOCKET},      {"total", "total", 0},
};

const char *stat_key_name(size_t index) {
    return index < ARRAY_LEN(keys) ? keys[index].name : NULL;
}

int stat_keys_add(unsigned *by, const char *name, struct error *err) {
    AUTO(buffer_free) struct buffer known = {};
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        if (strcasecmp(name, keys[i].name) == 0 || strcasecmp(name, keys[i].alias) == 0) {
            *by |= keys[i].by;
            return 0;
        }
        buffer_printf(&known, "%s%s", i ? ", " : "", keys[i].name);
    }
    return error_parameter(err, "by", "cannot group by \"%.64s\"; the keys are %s", name,
                           buffer_text(&known));
}

static void prepare_query(struct stat_table *table, struct source *source) {
    struct query *query = &table->query;
    unsigned by = table->options.by;
    /* Counts belong to no function, so only samples can answer for one. */
    if (!query_filters_frames(query))
        query->counting = &table->counting;
    if (table->options.beside_samples)
        return;
    query->ignores_code = query->counting != NULL;
    query->counters = TAKE(query->events, (struct pattern_filter){});
    query->needs = (by & BY_TASK ? NEED_PID | NEED_TID | NEED_COMM | NEED_LIFE : 0) |
                   (by & BY_PLACE ? NEED_CPU : 0);
    query->bucket_usec = table->options.interval_usec;
    /* A stream's start is not known beforehand. */
    int64_t since_usec = 0, until_usec;
    if (query->bucket_usec && source_span(source, &since_usec, &until_usec, NULL) < 0)
        since_usec = 0;
    query->bucket_origin_usec = MAX(query->since_usec, since_usec);
    query->threads_are_optional = !(by & (BY_THREAD | BY_PLACE));

    since_usec = query->since_usec;
    until_usec = query->until_usec;
    int64_t step_usec = query->bucket_usec ? source_widen(source, &since_usec, &until_usec) : 0;
    if (step_usec) {
        table->options.interval_usec = query->bucket_usec =
            round_up_usec(query->bucket_usec, step_usec);
        query->bucket_origin_usec = round_down_usec(query->bucket_origin_usec, step_usec);
    }
}

static int scan_cells_if_multiplexed(struct stat_table *table, struct source *source,
                                     struct error *err) {
    struct counting *counting = &table->counting;
    bool is_multiplexed = false;
    for (unsigned i = 0; i < counting->worker_count; i++)
        is_multiplexed |= counting->workers[i].saw_multiplexing;
    if (!is_multiplexed || (counting->by & BY_CELL) == BY_CELL)
        return 0;
    counting_free(counting);
    counting_init(counting, &table->query, BY_CELL, table->options.workers);
    AUTO(profile_freep) struct profile *profile = NULL;
    return profile_build_with(source, &table->query, table->options.workers, &profile, err);
}

static void merge_workers(struct stat_table *table) {
    struct counting *counting = &table->counting;
    for (unsigned i = 1; i < counting->worker_count; i++) {
        vec_foreach(cell, &counting->workers[i].cells)
            count_table_add(&counting->workers[0].cells, cell);
        table_free(&counting->workers[i].cells);
    }
    /* The same lost time is recorded for every counter. */
    for (size_t counter = 0; counter < counting->counters.len; counter++) {
        uint64_t sum_ns = 0;
        for (unsigned i = 0; i < counting->worker_count; i++)
            if (counter < counting->workers[i].nobody_ns.len)
                sum_ns += counting->workers[i].nobody_ns.items[counter];
        table->unattributed_ns = MAX(table->unattributed_ns, sum_ns);
    }
}

static void add_periods(struct stat_table *table, int64_t since_usec, int64_t until_usec) {
    const struct query *query = &table->query;
    while (since_usec < until_usec && table->counting.periods.len <= STAT_MAX_COUNTS) {
        int64_t end_usec = until_usec;
        if (query->bucket_usec) {
            int64_t into_usec = (since_usec - query->bucket_origin_usec) % query->bucket_usec;
            end_usec = MIN(end_usec, since_usec - into_usec + query->bucket_usec);
        }
        uint32_t bucket = query_bucket(query, since_usec);
        bool added;
        struct period *period = table_put(&table->counting.periods, &bucket, &added);
        if (added)
            period->since_usec = since_usec;
        period->until_usec = end_usec;
        period->counted_usec += end_usec - since_usec;
        since_usec = end_usec;
    }
}

/* Every sampled event becomes a counter, and the first clock stands for CPU time. */
static void estimate(struct stat_table *table) {
    const struct profile *profile = table->profile;
    const struct metadata *metadata = &profile->metadata;
    struct counting *counting = &table->counting;
    table->is_estimated = true;
    if (table->query.ignores_code) {
        table->profile->unnamed_samples = table->profile->truncated_stacks = 0;
        table_clear(&table->profile->unnamed_files);
        vec_foreach(event, &table->profile->metadata.events)
            event->truncated_total = event->unnamed_total = 0;
    }
    table_clear(&counting->periods);
    int64_t since_usec = metadata->since_usec;
    vec_foreach(gap, &metadata->gaps) {
        if (gap->partial)
            continue;
        add_periods(table, since_usec, gap->since_usec);
        since_usec = MAX(since_usec, gap->until_usec);
    }
    add_periods(table, since_usec, metadata->until_usec);

    AUTO_FREE uint32_t *counters = xnew(uint32_t, metadata->events.len);
    bool has_clock = false;
    for (size_t i = 0; i < metadata->events.len; i++) {
        const struct event_info *event = &metadata->events.items[i];
        bool is_clock = !has_clock && streq(event->unit, "ns");
        const char *name = is_clock ? "task-clock" : event->name;
        size_t id = counting->counters.len;
        has_clock |= is_clock;
        /* A second event of the same name saw the same time again. */
        bool is_new = counting_counter(counting, &(struct counter){name, event->unit, 1}) == id;
        counters[i] = is_new ? (uint32_t)id : COUNTING_SKIPPED;
    }
    if (metadata->events.len == 0)
        counting_counter(counting, &(struct counter){"task-clock", "ns", 1});

    vec_foreach(cell, &profile->cells) {
        if (counters[cell->key.event] == COUNTING_SKIPPED)
            continue;
        const struct label *label = profile_label(profile, cell->key.label);
        struct task task = {label->pid, label->tid, label->since_usec,
                            profile_text(profile, label->comm), ""};
        struct count_key key = {counting_owner(counting, &task), cell->key.bucket,
                                (uint16_t)counters[cell->key.event], cell->key.cpu};
        count_table_add(&counting->workers[0].cells, &(struct count_cell){key, cell->period});
        /* A sample may lie in a gap, or at the very end. */
        bool added;
        struct period *period = table_put(&counting->periods, &key.bucket, &added);
        if (added) {
            uint32_t steps = key.bucket - query_bucket(&table->query, metadata->since_usec);
            period->since_usec = period->until_usec =
                MIN(metadata->since_usec + steps * table->query.bucket_usec, metadata->until_usec);
        }
    }
}

/* A per-package count is no task's. */
static int select_counters(struct stat_table *table, const struct query *query, struct error *err) {
    bool picks_tasks = query_filters_tasks(query);
    AUTO(buffer_free) struct buffer names = {};
    bool any = table->options.beside_samples;
    vec_foreach(counter, &table->counting.counters) {
        bool is_named =
            table->options.beside_samples || event_filter_passes(&query->events, counter->name);
        vec_push(&table->selected,
                 is_named && !(picks_tasks && counter->flags & COUNTER_PER_PACKAGE));
        any |= is_named;
        buffer_printf(&names, "%s%s", names.len ? ", " : "", counter->name);
    }
    return any ? 0
               : error_parameter(err, "events", "no such event was counted; there is %s",
                                 buffer_text(&names));
}

int stat_build(struct stat_table *table, struct source *source, const struct query *query,
               const struct stat_options *options, struct error *err) {
    struct counting *counting = &table->counting;
    table->options = *options;
    table->query = *query;
    prepare_query(table, source);
    counting_init(counting, &table->query, options->by, options->workers);
    counting->keeps_samples = options->beside_samples;
    int r = profile_build_with(source, &table->query, options->workers, &table->profile, err);
    if (r >= 0)
        r = scan_cells_if_multiplexed(table, source, err);
    if (r < 0)
        return r;
    if (table->options.interval_usec != options->interval_usec)
        metadata_warn(&table->profile->metadata,
                      "The interval is %s, since only totals are kept of some of this window.",
                      human_duration(usec_to_ns(table->options.interval_usec)).text);

    merge_workers(table);
    if (options->beside_samples && counting->periods.len == 0)
        return 0;
    if (counting->counters.len == 0 && !options->beside_samples)
        estimate(table);
    size_t unsupported = 0;
    vec_foreach(counter, &counting->counters)
        unsupported += (counter->flags & COUNTER_UNSUPPORTED) != 0;
    if (counting->periods.len == 0 && unsupported && unsupported == counting->counters.len)
        return error_set(err, ERROR_NO_DATA,
                         "the machine could count none of these events; 'perfctl events' lists "
                         "those that it has");
    if (counting->periods.len == 0)
        return error_set(err, ERROR_NO_DATA,
                         "no counts belong to that window; they are stored once a second, so ask "
                         "about a longer one");
    r = select_counters(table, query, err);
    return r < 0 ? r : stat_make_rows(table, &counting->workers[0].cells, err);
}

void stat_free(struct stat_table *table) {
    profile_freep(&table->profile);
    counting_free(&table->counting);
    vec_free(&table->selected);
    table_free(&table->rows);
    arena_free(&table->arena);
}

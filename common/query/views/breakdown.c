#include "query/views/breakdown.h"

#include "base/clock.h"
#include "query/views/size_cells.h"

#define NO_PART UINT32_MAX

const char *const breakdown_kind_names[] = {"whole",   "function", "service",
                                            "process", "thread",   NULL};

/* From a second up they are whole seconds, minutes or hours, which stored totals can answer. */
static int64_t round_interval(int64_t least_usec) {
    static const int64_t lengths_msec[] = {
        1,      2,      5,       10,      20,       50,       100,      200,
        500,    1000,   2000,    5000,    10000,    30000,    60000,    120000,
        300000, 600000, 1800000, 3600000, 10800000, 21600000, 43200000,
    };
    for (size_t i = 0; i < ARRAY_LEN(lengths_msec); i++)
        if (lengths_msec[i] * 1000 >= least_usec)
            return lengths_msec[i] * 1000;
    return round_up_usec(least_usec, DAY_USEC);
}

static int check_size(int64_t length_usec, int64_t interval_usec,
                      const struct breakdown_options *options, struct error *err) {
    int64_t most = MIN(BREAKDOWN_MAX_COLUMNS,
                       BREAKDOWN_MAX_VALUES / (options->kind ? (int64_t)options->limit : 1));
    if (length_usec / interval_usec <= most)
        return 0;
    return error_parameter(err, "interval_ns",
                           "that makes over %" PRId64 " columns; give a longer interval, a "
                           "shorter window or a lower limit",
                           most);
}

static int choose_interval(struct source *source, struct query *query,
                           const struct breakdown_options *options, struct error *err) {
    int64_t since_usec = query->since_usec, until_usec = query->until_usec, first_usec, end_usec;
    int64_t resolution_usec = source_widen(source, &since_usec, &until_usec);
    int r = source_span(source, &first_usec, &end_usec, err);
    if (r == -ESPIPE) {
        query->bucket_usec = options->interval_usec ?: USEC_PER_SEC;
        return 0;
    }
    if (r < 0)
        return r;
    since_usec = MAX(since_usec, first_usec);
    until_usec = MIN(until_usec, end_usec);
    int64_t length_usec = until_usec > since_usec ? until_usec - since_usec : 0;
    /* The window may begin within a column. */
    int64_t interval_usec =
        options->interval_usec ?: round_interval(length_usec / ((int64_t)options->columns - 1) + 1);
    query->bucket_usec = round_up_usec(interval_usec, resolution_usec ?: 1);
    return check_size(length_usec, query->bucket_usec, options, err);
}

static void add_needs(struct query *query, enum breakdown_kind kind) {
    bool is_wall = query->needs & NEED_WALL;
    if (kind >= BREAKDOWN_SERVICE)
        query->needs |= NEED_COMM | NEED_PID | NEED_TID;
    if (kind == BREAKDOWN_SERVICE)
        query->needs |= NEED_UNIT | NEED_CONTAINER;
    if (kind == BREAKDOWN_THREAD && is_wall)
        query->needs |= NEED_WAKER | NEED_WAKER_IDS;
    query->threads_are_optional = kind != BREAKDOWN_THREAD;
    query->wakers_are_optional = true;
    query->ignores_code = kind != BREAKDOWN_FUNCTION && !is_wall && !query_filters_frames(query);
}

static uint32_t keep(struct breakdown *breakdown, uint32_t profile_string) {
    return strings_intern(&breakdown->sites.text, profile_text(breakdown->profile, profile_string));
}

/* A container, or else a unit. Where there is none, the text is in brackets. */
static struct part_key owner_of(struct breakdown *breakdown, const struct label *label) {
    if (!strchr("[", profile_text(breakdown->profile, label->container)[0]))
        return (struct part_key){keep(breakdown, label->container), .owner = PART_OF_CONTAINER};
    if (!strchr("[", profile_text(breakdown->profile, label->unit)[0]))
        return (struct part_key){keep(breakdown, label->unit), .owner = PART_OF_UNIT};
    return (struct part_key){};
}

/* What a process or a thread is called: by the first thread if that ran, and by its busiest name.
 */
struct task_name {
    struct task_ids {
        int32_t pid, tid;
    } key;
    const struct label *label;
    uint64_t total;
};

static bool names_better(const struct profile *profile, const struct label *label, uint64_t total,
                         const struct task_name *known) {
    const struct label *other = known->label;
    return !other || (COMPARE(label->pid == label->tid, other->pid == other->tid)
                          ?: COMPARE(total, known->total)
                          ?: strcmp(profile_text(profile, other->comm),
                                    profile_text(profile, label->comm))) > 0;
}

static struct task_ids ids_of(const struct label *label, enum breakdown_kind kind) {
    return (struct task_ids){label->pid, kind == BREAKDOWN_THREAD ? label->tid : 0};
}

/* Returns each label's part, to be freed. One unit or container for all tells nothing apart, so
 * its processes are then the services. */
static uint32_t *find_task_parts(struct breakdown *breakdown, enum breakdown_kind kind) {
    const struct profile *profile = breakdown->profile;
    AUTO_FREE uint64_t *totals = xnew(uint64_t, profile->labels.len);
    vec_foreach(cell, &profile->cells)
        totals[cell->key.label] += cell->key.event == breakdown->event ? cell->period : 0;
    AUTO(table_free) TABLE(struct task_name) names = {};
    AUTO(table_free) TABLE(struct { struct part_key key; }) owners = {};
    for (uint32_t id = 0; id < profile->labels.len; id++) {
        const struct label *label = profile_label(profile, id);
        if (!totals[id])
            continue;
        struct task_ids ids = ids_of(label, kind);
        struct part_key owner = owner_of(breakdown, label);
        struct task_name *name = table_put(&names, &ids, NULL);
        if (names_better(profile, label, totals[id], name))
            *name = (struct task_name){ids, label, totals[id]};
        table_put(&owners, &owner, NULL);
    }

    uint32_t *of_label = xnew(uint32_t, profile->labels.len);
    for (uint32_t id = 0; id < profile->labels.len; id++) {
        const struct label *label = profile_label(profile, id);
        of_label[id] = NO_PART;
        if (!totals[id])
            continue;
        struct task_ids ids = ids_of(label, kind);
        struct part_key key = owners.len > 1 ? owner_of(breakdown, label) : (struct part_key){};
        if (!key.owner)
            key.name = keep(breakdown, table_put(&names, &ids, NULL)->label->comm);
        if (kind != BREAKDOWN_SERVICE)
            key = (struct part_key){key.name, .pid = ids.pid, .tid = ids.tid};
        of_label[id] = table_intern(&breakdown->parts, &key);
        struct breakdown_part *part = &breakdown->parts.items[of_label[id]];
        if (kind == BREAKDOWN_SERVICE && !key.owner && part->pids.len <= BREAKDOWN_MAX_PIDS)
            table_put(&part->pids, &label->pid, NULL);
    }
    return of_label;
}

/* A wait goes by the call that waited. */
static uint32_t find_function_part(struct breakdown *breakdown, uint32_t path) {
    const struct profile *profile = breakdown->profile;
    struct stack_state state = profile_state(profile, path);
    struct part_key key = {};
    if (state.state == WALL_BLOCKED)
        key.name = wait_sites_find(&breakdown->sites, state.code).name.call;
    else if (state.state == WALL_RUNNABLE)
        key.name = strings_intern(&breakdown->sites.text, marker_name(MARKER_RUNNABLE));
    if (!key.name) {
        const struct code_location *leaf =
            profile_location(profile, profile_path(profile, state.code)->location);
        key = (struct part_key){keep(breakdown, leaf->sym), keep(breakdown, leaf->dso)};
    }
    return table_intern(&breakdown->parts, &key);
}

/* Returns each cell's part, to be freed. */
static uint32_t *find_parts(struct breakdown *breakdown, enum breakdown_kind kind) {
    const struct profile *profile = breakdown->profile;
    AUTO_FREE uint32_t *of_label =
        kind >= BREAKDOWN_SERVICE ? find_task_parts(breakdown, kind) : NULL;
    AUTO_FREE uint32_t *of_path = xnew(uint32_t, profile->paths.len); /* plus one */
    uint32_t *of_cell = xnew(uint32_t, profile->cells.len);
    for (size_t i = 0; i < profile->cells.len; i++) {
        const struct cell_key *key = &profile->cells.items[i].key;
        if (key->event != breakdown->event || kind == BREAKDOWN_WHOLE) {
            of_cell[i] = NO_PART;
        } else if (of_label) {
            of_cell[i] = of_label[key->label];
        } else {
            if (!of_path[key->stack])
                of_path[key->stack] = find_function_part(breakdown, key->stack) + 1;
            of_cell[i] = of_path[key->stack] - 1;
        }
    }
    return of_cell;
}

static struct breakdown_column column_of(struct breakdown *breakdown, const struct cell *cell) {
    struct stack_state state = profile_state(breakdown->profile, cell->key.stack);
    struct wall_times times = wall_times_of(&breakdown->sites, state, cell->period);
    return (struct breakdown_column){cell->period, times.runnable, times.blocked, times.idle};
}

static void add_column(struct breakdown_column *sum, struct breakdown_column part) {
    sum->total += part.total;
    sum->runnable += part.runnable;
    sum->blocked += part.blocked;
    sum->idle += part.idle;
}

static int compare_texts(const struct breakdown *breakdown, uint32_t left, uint32_t right) {
    return strcmp(wait_sites_text(&breakdown->sites, left),
                  wait_sites_text(&breakdown->sites, right));
}

static int compare_parts(const void *a, const void *b, void *context) {
    const struct breakdown *breakdown = context;
    const struct breakdown_part *left = &breakdown->parts.items[*(const uint32_t *)a],
                                *right = &breakdown->parts.items[*(const uint32_t *)b];
    return COMPARE(right->rank, left->rank)
               ?: COMPARE(right->total, left->total)
               ?: compare_texts(breakdown, left->key.name, right->key.name)
               ?: compare_texts(breakdown, left->key.dso, right->key.dso)
               ?: COMPARE(left->key.owner, right->key.owner)
               ?: COMPARE(left->key.pid, right->key.pid) ?: COMPARE(left->key.tid, right->key.tid);
}

static void choose_largest(struct breakdown *breakdown, const uint32_t *of_cell,
                           const struct breakdown_options *options) {
    const cell_table *cells = &breakdown->profile->cells;
    for (size_t i = 0; i < cells->len; i++) {
        if (of_cell[i] == NO_PART)
            continue;
        struct breakdown_column column = column_of(breakdown, &cells->items[i]);
        breakdown->parts.items[of_cell[i]].total += column.total;
        breakdown->parts.items[of_cell[i]].rank +=
            column.total - (options->kind == BREAKDOWN_THREAD ? column.blocked : column.idle);
    }
    for (uint32_t id = 0; id < breakdown->parts.len; id++)
        vec_push(&breakdown->largest, id);
    vec_sort(&breakdown->largest, compare_parts, breakdown);
    breakdown->largest.len = MIN(breakdown->largest.len, options->limit);
    vec_foreach(id, &breakdown->largest)
        breakdown->parts.items[*id].columns =
            xnew(struct breakdown_column, breakdown->series.steps.len);
}

static void add_wait(struct breakdown *breakdown, const struct cell *cell, uint32_t part,
                     uint32_t column) {
    const struct profile *profile = breakdown->profile;
    struct site_name site =
        wait_sites_find(&breakdown->sites, profile_state(profile, cell->key.stack).code).name;
    struct breakdown_wait_key key = {part, column, site.call, site.callers[0],
                                     profile_label(profile, cell->key.label)->waker};
    table_put(&breakdown->waits, &key, NULL)->total += cell->period;
}

static int compare_waits(const void *a, const void *b, void *context) {
    const struct breakdown *breakdown = context;
    const struct breakdown_wait *left = a, *right = b;
    return COMPARE(left->key.part, right->key.part) ?: COMPARE(left->key.column, right->key.column)
               ?: COMPARE(right->total, left->total)
               ?: compare_texts(breakdown, left->key.call, right->key.call)
               ?: compare_texts(breakdown, left->key.caller, right->key.caller)
               ?: strcmp(profile_text(breakdown->profile, left->key.waker.name),
                         profile_text(breakdown->profile, right->key.waker.name));
}

static void keep_longest_waits(struct breakdown *breakdown) {
    vec_sort(&breakdown->waits, compare_waits, breakdown);
    struct breakdown_wait *waits = breakdown->waits.items;
    size_t kept = 0;
    for (size_t i = 0; i < breakdown->waits.len; i++)
        if (!kept || waits[kept - 1].key.part != waits[i].key.part ||
            waits[kept - 1].key.column != waits[i].key.column)
            waits[kept++] = waits[i];
    breakdown->waits.len = kept;
}

static void fill_columns(struct breakdown *breakdown, const struct query *query,
                         const uint32_t *of_cell) {
    const struct profile *profile = breakdown->profile;
    breakdown->whole.columns = xnew(struct breakdown_column, breakdown->series.steps.len);
    for (size_t i = 0; i < profile->cells.len; i++) {
        const struct cell *cell = &profile->cells.items[i];
        if (cell->key.event != breakdown->event)
            continue;
        size_t at =
            series_step_at(&breakdown->series, bucket_time_usec(query, profile, cell->key.bucket));
        struct breakdown_column column = column_of(breakdown, cell);
        breakdown->whole.total += column.total;
        add_column(&breakdown->whole.columns[at], column);
        if (of_cell[i] == NO_PART || !breakdown->parts.items[of_cell[i]].columns)
            continue;
        add_column(&breakdown->parts.items[of_cell[i]].columns[at], column);
        if (column.blocked && profile->needs & NEED_WAKER)
            add_wait(breakdown, cell, of_cell[i], (uint32_t)at);
    }
    keep_longest_waits(breakdown);
}

/* No stack was read, which is not the same as that none has a name. */
static void forget_code(struct profile *profile) {
    profile->unnamed_samples = 0;
    table_clear(&profile->unnamed_files);
    vec_foreach(event, &profile->metadata.events)
        event->unnamed_total = 0;
}

int breakdown_build(struct breakdown *breakdown, struct source *source, struct query *query,
                    const struct breakdown_options *options, struct error *err) {
    if (options->of_sizes &&
        (query->needs || query_filters_frames(query) || query->cpus.sorted.len ||
         options->kind == BREAKDOWN_FUNCTION || options->kind == BREAKDOWN_THREAD))
        return error_parameter(
            err, "sizes", "the sizes of processes have no wall time, functions, threads or CPUs");
    add_needs(query, options->kind);
    int r = choose_interval(source, query, options, err);
    if (r >= 0)
        r = (options->of_sizes ? size_cells_build : profile_build)(source, query,
                                                                   &breakdown->profile, err);
    if (r < 0)
        return r;
    const struct metadata *metadata = &breakdown->profile->metadata;
    r = check_size(metadata->until_usec - metadata->since_usec, query->bucket_usec, options, err);
    if (r < 0)
        return r;
    if (query->ignores_code)
        forget_code(breakdown->profile);
    breakdown->event = profile_main_event(breakdown->profile);
    breakdown->sites = wait_sites_make(breakdown->profile);
    breakdown->series = series_make(metadata, query->bucket_usec);
    AUTO_FREE uint32_t *of_cell = find_parts(breakdown, options->kind);
    choose_largest(breakdown, of_cell, options);
    fill_columns(breakdown, query, of_cell);
    return 0;
}

void breakdown_free(struct breakdown *breakdown) {
    vec_foreach(part, &breakdown->parts) {
        free(part->columns);
        table_free(&part->pids);
    }
    free(breakdown->whole.columns);
    table_free(&breakdown->parts);
    table_free(&breakdown->waits);
    vec_free(&breakdown->largest);
    series_free(&breakdown->series);
    wait_sites_free(&breakdown->sites);
    profile_freep(&breakdown->profile);
}

#include "query/views/named_callers.h"

#include "base/clock.h"
#include "base/text.h"

#define SPREAD_PARTS 3
#define MAX_SEARCHES 2
#define MAX_COARSE_SAMPLES 500000
/* With a filter, the samples that passed do not tell how many have to be read. */
#define FILTERED_PART_MAX_USEC (2 * MINUTE_USEC)
/* A row is searched for if it has at least one in this many of its event's samples. */
#define LARGE_ROW_DIVISOR 50
#define NO_ROW UINT32_MAX

struct window {
    int64_t since_usec, until_usec;
};

static bool is_file_offset(const struct profile *profile, const struct code_location *location) {
    return location->flags == LOCATION_UNNAMED &&
           strstr(profile_text(profile, location->sym), "+0x");
}

/* The rows' texts have been through JSON, which takes only UTF-8. */
static void put_value(struct buffer *key, const char *text) {
    text_append_utf8(key, text);
    buffer_put_u8(key, 0);
}

static void list_unnamed(struct named_callers *callers) {
    const struct profile *profile = callers->profile;
    AUTO(buffer_free) struct buffer title = {};
    strings_intern(&callers->unnamed, "+"); /* so that the list is made only once */
    vec_foreach(location, &profile->locations) {
        if (!is_file_offset(profile, &location->key))
            continue;
        title.len = 0;
        text_append_utf8(&title, profile_text(profile, location->key.sym));
        strings_intern(&callers->unnamed, buffer_text(&title));
    }
}

static bool is_unnamed(struct named_callers *callers, const char *const *values) {
    for (size_t i = 0; i < callers->keys.count; i++) {
        if (!streq(callers->keys.all[i]->name, "sym") || !strstr(values[i], "+0x"))
            continue;
        if (callers->unnamed.all.len == 0)
            list_unnamed(callers);
        return strings_find(&callers->unnamed, values[i]) != UINT32_MAX;
    }
    return false;
}

int named_callers_want(struct named_callers *callers, uint32_t event, const char *const *values,
                       uint64_t samples) {
    const struct event_info *info = &callers->profile->metadata.events.items[event];
    if (info->may_skip_callers || !is_unnamed(callers, values))
        return -1;
    AUTO(buffer_free) struct buffer key = {};
    put_value(&key, info->name);
    for (size_t i = 0; i < callers->keys.count; i++)
        put_value(&key, values[i]);
    uint32_t id = strings_intern_bytes(&callers->strings, key.data, key.len);
    struct unnamed_row *row = table_put(&callers->rows, &id, NULL);
    row->samples += samples;
    row->is_large = row->samples > info->samples / LARGE_ROW_DIVISOR;
    return (int)(row - callers->rows.items);
}

struct group_key {
    uint32_t event, task_group, location_group;
};

/* Finds the wanted rows in one profile. */
struct matcher {
    struct named_callers *callers;
    struct grouping grouping;
    TABLE(struct {
        struct group_key key;
        uint32_t row;
    }) known;
};

static void matcher_free(struct matcher *matcher) {
    grouping_free(&matcher->grouping);
    table_free(&matcher->known);
}

static uint32_t look_up_row(const struct matcher *matcher, struct group_key group) {
    const struct grouping *grouping = &matcher->grouping;
    AUTO(buffer_free) struct buffer key = {};
    put_value(&key, grouping->profile->metadata.events.items[group.event].name);
    for (size_t i = 0; i < grouping->keys.count; i++) {
        int32_t value = grouping_value(grouping, group.task_group, group.location_group, i);
        if (grouping->keys.all[i]->is_text)
            put_value(&key, profile_text(grouping->profile, (uint32_t)value));
        else if (grouping->keys.all[i]->is_unsigned && value != -1)
            buffer_printf(&key, "%" PRIu32 "%c", (uint32_t)value, '\0');
        else
            buffer_printf(&key, "%" PRId32 "%c", value, '\0');
    }
    uint32_t id = strings_find_bytes(&matcher->callers->strings, key.data, key.len);
    const struct unnamed_row *row = table_find(&matcher->callers->rows, &id);
    return row ? (uint32_t)(row - matcher->callers->rows.items) : NO_ROW;
}

/* The row of the frame `path` in the cell's stack. */
static uint32_t match_row(struct matcher *matcher, const struct cell *cell, uint32_t path) {
    struct grouping *grouping = &matcher->grouping;
    struct group_key group = {
        cell->key.event, grouping_of_cell(grouping, cell),
        grouping->of_location[profile_path(grouping->profile, path)->location]};
    bool added;
    __auto_type known = table_put(&matcher->known, &group, &added);
    if (added)
        known->row = look_up_row(matcher, group);
    return known->row;
}

/* For each path, the nearest frame of each kind among it and its callers, or PATH_ROOT. */
struct nearest {
    uint32_t named, unnamed;
};

static struct nearest *find_nearest(const struct profile *profile) {
    struct nearest *all = xnew(struct nearest, profile->paths.len);
    for (uint32_t id = PATH_ROOT + 1; id < profile->paths.len; id++) {
        uint32_t flags = profile_path_flags(profile, id);
        all[id] = all[profile_path(profile, id)->parent];
        if (flags == LOCATION_UNNAMED)
            all[id].unnamed = id;
        else if (flags & LOCATION_MARKER)
            all[id].named = PATH_ROOT;
        else if (!(flags & LOCATION_UNNAMED))
            all[id].named = id;
    }
    return all;
}

static void add_caller(struct named_callers *callers, const struct profile *profile, uint32_t row,
                       uint32_t path, const struct cell *cell) {
    amount_add(&callers->rows.items[row].read, (struct amount){cell->samples, cell->period});
    if (path == PATH_ROOT)
        return;
    const struct code_location *caller =
        profile_location(profile, profile_path(profile, path)->location);
    struct caller_key key = {row,
                             strings_intern(&callers->strings, profile_text(profile, caller->dso)),
                             strings_intern(&callers->strings, profile_text(profile, caller->sym))};
    table_put(&callers->sums, &key, NULL)->total += cell->period;
}

/* Where a function is in a stack several times, its innermost frame counts. */
static void add_callers(struct named_callers *callers, const struct profile *profile) {
    AUTO(matcher_free) struct matcher matcher = {callers};
    grouping_init(&matcher.grouping, profile, &callers->keys);
    AUTO_FREE struct nearest *nearest = find_nearest(profile);
    AUTO_FREE const struct cell **last_cell = xnew(const struct cell *, callers->rows.len);
    vec_foreach(cell, &profile->cells) {
        uint32_t leaf = profile_state(profile, cell->key.stack).code;
        for (uint32_t id = nearest[leaf].unnamed;
             id != PATH_ROOT && (id == leaf || callers->children);
             id = nearest[profile_path(profile, id)->parent].unnamed) {
            uint32_t row = match_row(&matcher, cell, id);
            if (row != NO_ROW && TAKE(last_cell[row], cell) != cell)
                add_caller(callers, profile, row, nearest[id].named, cell);
        }
    }
}

struct reader {
    struct named_callers *callers;
    struct source *source;
    struct query query;
    int64_t part_usec;
};

/* NULL on failure, which costs the answer only its callers. */
static struct profile *read_window(const struct reader *reader, struct window window,
                                   int64_t bucket_usec) {
    struct query query = reader->query;
    query.since_usec = MAX(query.since_usec, window.since_usec);
    query.until_usec = MIN(query.until_usec, window.until_usec);
    query.needs |= bucket_usec ? 0 : NEED_CALLERS;
    query.bucket_usec = bucket_usec;
    query.bucket_origin_usec = bucket_usec ? window.since_usec : 0;
    struct profile *profile = NULL;
    profile_build(reader->source, &query, &profile, &(struct error){});
    return profile;
}

static void read_callers(const struct reader *reader, struct window window) {
    AUTO(profile_freep) struct profile *profile = read_window(reader, window, 0);
    if (profile)
        add_callers(reader->callers, profile);
}

static bool is_missed(const struct unnamed_row *row) {
    return row->is_large && !row->read.samples && !row->was_sought;
}

/* The largest row that no part had, or NO_ROW. */
static uint32_t choose_missed(const struct named_callers *callers) {
    const struct unnamed_row *largest = NULL;
    vec_foreach(row, &callers->rows) {
        if (is_missed(row) && (!largest || row->samples > largest->samples))
            largest = row;
    }
    return largest ? (uint32_t)(largest - callers->rows.items) : NO_ROW;
}

/* Cuts the window to the bucket in which the row has most samples. False if it has none. */
static bool narrow(const struct reader *reader, uint32_t row, int64_t bucket_usec,
                   struct window *window) {
    window->since_usec -= window->since_usec % bucket_usec;
    AUTO(profile_freep) struct profile *profile = read_window(reader, *window, bucket_usec);
    if (!profile)
        return false;
    AUTO(matcher_free) struct matcher matcher = {reader->callers};
    grouping_init(&matcher.grouping, profile, &reader->callers->keys);
    AUTO(table_free)
    TABLE(struct {
        uint32_t key;
        uint64_t samples;
    }) buckets = {};
    vec_foreach(cell, &profile->cells) {
        if (match_row(&matcher, cell, cell->key.stack) == row)
            table_put(&buckets, &cell->key.bucket, NULL)->samples += cell->samples;
    }
    __auto_type best = buckets.items;
    vec_foreach(bucket, &buckets) {
        if ((COMPARE(bucket->samples, best->samples) ?: COMPARE(best->key, bucket->key)) > 0)
            best = bucket;
    }
    if (!best)
        return false;
    window->since_usec += best->key * bucket_usec;
    window->until_usec = window->since_usec + bucket_usec;
    return true;
}

/* Stored totals are for whole minutes and hours, so the buckets are too. */
static void search(const struct reader *reader, uint32_t row, struct window window) {
    static const int64_t lengths_usec[] = {MINUTE_USEC * 60 * 24, MINUTE_USEC * 60, MINUTE_USEC,
                                           USEC_PER_SEC, USEC_PER_SEC / 50};
    bool is_found = false;
    for (size_t i = 0; i < ARRAY_LEN(lengths_usec); i++) {
        int64_t length_usec = window.until_usec - window.since_usec;
        if (length_usec <= MAX(reader->part_usec, 2 * lengths_usec[i]))
            continue;
        /* What is coarser than the buckets stays in the window that was found before. */
        struct window narrower = window;
        if (!narrow(reader, row, lengths_usec[i], &narrower))
            break;
        window = narrower;
        is_found = true;
    }
    reader->callers->rows.items[row].was_sought = true;
    if (is_found)
        read_callers(reader, window);
}

static void read_parts(struct reader *reader, uint64_t samples) {
    struct named_callers *callers = reader->callers;
    const struct profile *profile = callers->profile;
    struct window whole = {MAX(profile->metadata.since_usec, reader->query.since_usec),
                           MIN(profile->metadata.until_usec, reader->query.until_usec)};
    int64_t length_usec = whole.until_usec - whole.since_usec;
    bool reads_once = source_is_merged(reader->source) || reader->source->scans_everything;
    int64_t parts = reads_once ? 1 : SPREAD_PARTS;
    double share = (double)NAMED_CALLERS_SAMPLES / (double)MAX(samples, 1);
    int64_t part_usec = (int64_t)((double)length_usec * MIN(share, 1) / (double)parts) + 1;
    if (profile->is_filtered)
        part_usec = MIN(part_usec, FILTERED_PART_MAX_USEC);
    /* Parts that would be half of the window save too little. */
    if (2 * parts * part_usec >= length_usec) {
        read_callers(reader, (struct window){INT64_MIN, INT64_MAX});
        return;
    }

    callers->is_partial = true;
    reader->part_usec = part_usec;
    /* Totals cannot be read for less than their step. The window's end is kept in most detail. */
    if (profile->metadata.resolution_usec) {
        struct window last = {whole.until_usec - part_usec, whole.until_usec};
        source_widen(reader->source, &last.since_usec, &last.until_usec);
        if ((double)(last.until_usec - last.since_usec) / (double)length_usec * (double)samples >
            MAX_COARSE_SAMPLES)
            return;
        if ((double)profile->metadata.resolution_usec / (double)length_usec * (double)samples >
            MAX_COARSE_SAMPLES) {
            read_callers(reader, last);
            return;
        }
    }
    int64_t grain_usec = part_usec >= MINUTE_USEC ? MINUTE_USEC : 1;
    for (int64_t i = 0; i < parts; i++) {
        int64_t since_usec =
            whole.since_usec + length_usec / (2 * parts) * (2 * i + 1) - part_usec / 2;
        since_usec -= since_usec % grain_usec;
        read_callers(reader,
                     (struct window){since_usec, since_usec + part_usec - part_usec % grain_usec});
    }
    for (int i = 0; !reads_once && i < MAX_SEARCHES && choose_missed(callers) != NO_ROW; i++)
        search(reader, choose_missed(callers), whole);
}

/* These call every function, so they tell nothing about one. */
static bool is_start_up_code(const char *sym) {
    static const char *const names[] = {
        "_start",  "__libc_start_main", "__libc_start_call_main", "start_thread", "clone", "clone3",
        "__clone", "__clone3"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (streq(sym, names[i]))
            return true;
    return false;
}

static void choose_callers(struct named_callers *callers) {
    vec_foreach(sum, &callers->sums) {
        struct unnamed_row *row = &callers->rows.items[sum->key.row];
        const char *dso = strings_text(&callers->strings, sum->key.dso);
        const char *sym = strings_text(&callers->strings, sum->key.sym);
        if (is_start_up_code(sym))
            continue;
        if (row->sym && (COMPARE(sum->total, row->under_caller)
                             ?: strcmp(row->sym, sym) ?: strcmp(row->dso, dso)) <= 0)
            continue;
        row->dso = dso;
        row->sym = sym;
        row->under_caller = sum->total;
    }
}

void named_callers_find(struct named_callers *callers, struct source *source,
                        const struct query *query, uint64_t samples) {
    if (callers->rows.len == 0)
        return;
    struct observer quiet = {.cancelled = query->observer ? query->observer->cancelled : NULL};
    struct reader reader = {callers, source, *query};
    reader.query.observer = &quiet;
    reader.query.points_to_under = false;
    if (callers->profile->needs & NEED_CALLERS)
        add_callers(callers, callers->profile);
    else
        read_parts(&reader, samples);
    choose_callers(callers);
}

void named_callers_free(struct named_callers *callers) {
    strings_free(&callers->strings);
    strings_free(&callers->unnamed);
    table_free(&callers->rows);
    table_free(&callers->sums);
}

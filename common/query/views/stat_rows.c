/* A value is settled for each event, CPU and thread over the whole window, and then shared out
 * among its buckets without a remainder. Rows only add these integers, so any grouping of them has
 * the same sum. */
#include "query/views/stat.h"

/* Brings together the buckets of each event, CPU and thread. */
static int compare_series(const struct count_key *left, const struct count_key *right) {
    return COMPARE(left->counter, right->counter)
               ?: COMPARE(left->owner, right->owner) ?: COMPARE(left->cpu, right->cpu);
}

static int compare_cells(const void *a, const void *b, void *context) {
    const struct count_cell *left = a, *right = b;
    return compare_series(&left->key, &right->key) ?: COMPARE(left->key.bucket, right->key.bucket);
}

static uint64_t scale(const struct count_cell *cell) {
    if (cell->running_ns == 0 || cell->running_ns >= cell->enabled_ns || cell->read_usec)
        return cell->raw;
    __uint128_t value =
        ((__uint128_t)cell->raw * cell->enabled_ns + cell->running_ns / 2) / cell->running_ns;
    return (uint64_t)MIN(value, UINT64_MAX);
}

static struct stat_row *row_for(struct stat_table *table, const struct stat_row_key *key) {
    struct stat_row *row = table_put(&table->rows, key, NULL);
    size_t size_bytes = MAX(table->counting.counters.len, 1) * sizeof(struct count);
    if (!row->counts)
        row->counts = memset(arena_alloc(&table->arena, size_bytes), 0, size_bytes);
    return row;
}

static struct stat_row_key key_of(struct stat_table *table, const struct count_key *cell) {
    unsigned by = table->options.by;
    struct owner_key owner = table->counting.owners.items[cell->owner].key;
    uint32_t cpu = cell->cpu;
    __auto_type known = table_find(&table->counting.places, &cpu);
    struct cpu_place place = known ? known->place : (struct cpu_place){cpu, -1, -1};
    return (struct stat_row_key){
        .bucket = cell->bucket,
        .owner = {by & BY_TASK ? owner.pid : 0, by & BY_THREAD ? owner.tid : 0},
        .socket = by & BY_SOCKET ? place.socket : 0,
        .core = by & BY_CORE ? place.core : 0,
        .cpu = by & BY_CPU ? (cpu == CELL_NO_CPU ? -1 : (int32_t)cpu) : 0,
    };
}

static void add_to_row(struct stat_table *table, const struct count_cell *cell, uint64_t value) {
    struct stat_row_key key = key_of(table, &cell->key);
    struct count *count = &row_for(table, &key)->counts[cell->key.counter];
    if (cell->read_usec < count->read_usec)
        return;
    if (cell->read_usec > count->read_usec)
        *count = (struct count){.read_usec = cell->read_usec};
    count->is_present = true;
    count->value += value;
    count->raw += cell->raw;
    count->enabled_ns += cell->enabled_ns;
    count->running_ns += cell->running_ns;
}

/* Each bucket's share is in proportion to what scaling it alone would give. */
static void add_series(struct stat_table *table, const struct count_cell *first,
                       const struct count_cell *end) {
    struct count_cell whole = {.read_usec = first->read_usec};
    uint64_t weight = 0;
    for (const struct count_cell *cell = first; cell < end; cell++) {
        whole.raw += cell->raw;
        whole.enabled_ns += cell->enabled_ns;
        whole.running_ns += cell->running_ns;
        weight += scale(cell);
    }
    if (whole.enabled_ns && !whole.running_ns)
        metadata_warn(&table->profile->metadata,
                      "%s never had its turn while some threads ran, so sums that include them are "
                      "too low. Count fewer events at once.",
                      table->counting.counters.items[first->key.counter].name);
    uint64_t value = scale(&whole), passed = 0, given = 0;
    for (const struct count_cell *cell = first; cell < end; cell++) {
        passed += scale(cell);
        uint64_t due = weight ? (uint64_t)((__uint128_t)value * passed / weight) : 0;
        add_to_row(table, cell, due - given);
        given = due;
    }
}

/* Tasks come busiest first, by the first counter. */
static int compare_rows(const void *a, const void *b, void *context) {
    const struct stat_table *table = context;
    const struct stat_row *left = a, *right = b;
    const struct stat_row_key *one = &left->key, *other = &right->key;
    if (one->bucket != other->bucket)
        return COMPARE(table_find(&table->counting.periods, &one->bucket)->since_usec,
                       table_find(&table->counting.periods, &other->bucket)->since_usec)
                   ?: COMPARE(one->bucket, other->bucket);
    for (size_t i = 0; table->options.by & BY_TASK && i < table->counting.counters.len; i++)
        if (left->counts[i].value != right->counts[i].value)
            return COMPARE(right->counts[i].value, left->counts[i].value);
    const int32_t first[] = {one->owner.pid, one->owner.tid, one->socket, one->core, one->cpu};
    const int32_t second[] = {other->owner.pid, other->owner.tid, other->socket, other->core,
                              other->cpu};
    for (size_t i = 0; i < ARRAY_LEN(first); i++)
        if (first[i] != second[i])
            return COMPARE(first[i], second[i]);
    return 0;
}

static void apply_limit(struct stat_table *table) {
    size_t kept = 0, rank = 0;
    uint32_t bucket = 0;
    vec_foreach(row, &table->rows) {
        rank = row->key.bucket == bucket ? rank + 1 : 1;
        bucket = row->key.bucket;
        if (!table->options.limit || rank <= table->options.limit)
            table->rows.items[kept++] = *row;
    }
    table->row_count = TAKE(table->rows.len, kept);
}

static int refuse_size(struct error *err) {
    return error_set(err, ERROR_LIMIT,
                     "the answer would have over %d counts; ask for a shorter window, a longer "
                     "interval, fewer keys or a limit",
                     STAT_MAX_COUNTS);
}

int stat_make_rows(struct stat_table *table, count_table *cells, struct error *err) {
    const struct counting *counting = &table->counting;
    if (counting->periods.len > STAT_MAX_COUNTS)
        return refuse_size(err);
    /* A total has a row even for a time in which nothing ran. */
    vec_foreach(period, &counting->periods) {
        if (table->options.by == 0)
            row_for(table, &(struct stat_row_key){period->key});
    }
    vec_sort(cells, compare_cells, NULL);
    for (size_t first = 0, end = 0; first < cells->len; first = end) {
        while (end < cells->len &&
               compare_series(&cells->items[first].key, &cells->items[end].key) == 0)
            end++;
        if (table->selected.items[cells->items[first].key.counter])
            add_series(table, cells->items + first, cells->items + end);
        if (table->rows.len * counting->counters.len > COUNTING_MAX_CELLS)
            return refuse_size(err);
    }
    table_free(cells);
    vec_sort(&table->rows, compare_rows, table);
    apply_limit(table);

    size_t selected = 0;
    vec_foreach(flag, &table->selected)
        selected += *flag;
    if (table->options.by & BY_SOCKET && counting->places.len == 0)
        metadata_warn(&table->profile->metadata,
                      "The recording does not say which core and socket each CPU belongs to.");
    return table->rows.len * selected > STAT_MAX_COUNTS ? refuse_size(err) : 0;
}

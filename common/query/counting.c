#include "query/counting.h"

#define MACHINE_ID 0

void counting_init(struct counting *counting, const struct query *query, unsigned by,
                   unsigned workers) {
    size_t size_bytes = workers * sizeof(struct count_worker);
    *counting = (struct counting){
        .query = query,
        .by = by,
        .worker_count = workers,
        .workers = aligned_alloc(_Alignof(struct count_worker), size_bytes),
    };
    if (!counting->workers)
        abort();
    memset(counting->workers, 0, size_bytes);
    table_put(&counting->owners, &(struct owner_key){MACHINE_PID}, NULL);
}

void counting_free(struct counting *counting) {
    for (unsigned i = 0; i < counting->worker_count; i++) {
        table_free(&counting->workers[i].cells);
        vec_free(&counting->workers[i].block.all);
        vec_free(&counting->workers[i].nobody_ns);
    }
    free(counting->workers);
    strings_free(&counting->text);
    vec_free(&counting->counters);
    table_free(&counting->owners);
    table_free(&counting->places);
    table_free(&counting->periods);
    *counting = (struct counting){};
}

void counting_restart(struct counting *counting) {
    struct counting old = *counting;
    counting_free(counting);
    counting_init(counting, old.query, old.by, old.worker_count);
    counting->keeps_samples = old.keeps_samples;
}

uint32_t counting_counter(struct counting *counting, const struct counter *counter) {
    struct counter kept = {strings_keep(&counting->text, counter->name),
                           strings_keep(&counting->text, counter->unit), counter->scale,
                           counter->flags};
    vec_foreach(known, &counting->counters) {
        if (known->name != kept.name)
            continue;
        if (known->flags & COUNTER_UNSUPPORTED)
            *known = kept;
        return (uint32_t)(known - counting->counters.items);
    }
    if (counting->counters.len == COUNTING_MAX_COUNTERS)
        return COUNTING_SKIPPED;
    vec_push(&counting->counters, kept);
    return (uint32_t)counting->counters.len - 1;
}

/* A process goes by its main thread's name, and a thread by the last that it had in the window. */
static uint32_t name_owner(struct counting *counting, struct owner_key key,
                           const struct task *task) {
    struct owner *owner = table_put(&counting->owners, &key, NULL);
    bool is_leader = task->tid == task->pid;
    int64_t named_usec =
        task->since_usec < counting->query->until_usec ? task->since_usec : INT64_MIN;
    if (!owner->comm ||
        (COMPARE(is_leader, owner->named_by_leader)
             ?: COMPARE(named_usec, owner->named_usec) ?: strcmp(owner->comm, task->comm)) > 0)
        *owner =
            (struct owner){key, strings_keep(&counting->text, task->comm), is_leader, named_usec};
    return (uint32_t)(owner - counting->owners.items);
}

uint32_t counting_owner(struct counting *counting, const struct task *task) {
    struct owner_key key = {counting->by & BY_TASK ? MAX(task->pid, -1) : 0};
    uint32_t id = name_owner(counting, key, task);
    key.tid = task->tid;
    return counting->by & BY_THREAD ? name_owner(counting, key, task) : id;
}

static void plan_interval(struct counting *counting, const struct catalog_interval *interval) {
    uint32_t bucket = query_bucket(counting->query, interval_middle_usec(interval));
    bool added;
    struct period *period = table_put(&counting->periods, &bucket, &added);
    if (added)
        *period = (struct period){bucket, interval->since_usec, interval->until_usec};
    period->since_usec = MIN(period->since_usec, interval->since_usec);
    period->until_usec = MAX(period->until_usec, interval->until_usec);
    period->counted_usec =
        MIN(period->counted_usec + (interval->until_usec - interval->since_usec), INT64_MAX / 4);
}

bool counting_plan(struct counting *counting, const struct catalog *catalog,
                   struct counted_slice *slice) {
    static const struct task lost = {-1, -1, 0, "[unknown]", ""};
    const struct query *query = counting->query;
    vec_foreach(place, &catalog->places)
        table_put(&counting->places, &place->cpu, NULL)->place = *place;
    if (catalog->counters.len == 0)
        return true;

    vec_foreach(counter, &catalog->counters)
        vec_push(&slice->counters,
                 counter->name ? counting_counter(counting, counter) : COUNTING_SKIPPED);
    /* One more, for the ids whose definitions were lost. */
    for (size_t i = 0; i <= catalog->tasks.len; i++) {
        const struct task *task = i < catalog->tasks.len && catalog->tasks.items[i].comm
                                      ? &catalog->tasks.items[i]
                                      : &lost;
        vec_push(&slice->owners,
                 query_wants_task(query, task) ? counting_owner(counting, task) : COUNTING_SKIPPED);
    }
    return counting->keeps_samples;
}

void counting_plan_range(struct counting *counting, const struct catalog *catalog,
                         struct catalog_interval range, struct counted_slice *slice) {
    vec_foreach(interval, &catalog->intervals) {
        if (catalog->counters.len && interval_holds(&range, interval_middle_usec(interval))) {
            table_put(&slice->intervals, interval, NULL);
            plan_interval(counting, interval);
        }
    }
}

void counted_slice_free(struct counted_slice *slice) {
    vec_free(&slice->counters);
    vec_free(&slice->owners);
    table_free(&slice->intervals);
}

void count_table_add(count_table *table, const struct count_cell *cell) {
    struct count_cell *sum = table_put(table, &cell->key, NULL);
    if (cell->read_usec > sum->read_usec) {
        *sum = *cell;
    } else if (cell->read_usec == sum->read_usec) {
        sum->raw += cell->raw;
        sum->enabled_ns += cell->enabled_ns;
        sum->running_ns += cell->running_ns;
    }
}

int counting_add_block(struct counting *counting, unsigned worker,
                       const struct counted_slice *slice, const struct slice_file *file,
                       const struct block_entry *entry, struct block_reader *reader) {
    struct count_worker *own = &counting->workers[worker];
    struct catalog_interval interval = {entry->first_usec, entry->last_usec};
    if (!table_find(&slice->intervals, &interval))
        return 0;
    int r = counts_decode(block_file_read(file->contents.bytes, entry, reader), &own->block);
    if (r < 0)
        return r;

    vec_resize(&own->nobody_ns, counting->counters.len);
    uint32_t bucket = query_bucket(counting->query, interval_middle_usec(&interval));
    vec_foreach(count, &own->block.all) {
        uint32_t counter = count->counter < slice->counters.len
                               ? slice->counters.items[count->counter]
                               : COUNTING_SKIPPED;
        if (counter == COUNTING_SKIPPED)
            continue;
        if (count->task == COUNT_NOBODY) {
            own->nobody_ns.items[counter] += count->enabled_ns;
            continue;
        }
        uint32_t owner = count->task == COUNT_MACHINE
                             ? MACHINE_ID
                             : slice->owners.items[MIN(count->task, slice->owners.len - 1)];
        if (owner == COUNTING_SKIPPED)
            continue;
        bool is_gauge = counting->counters.items[counter].flags & COUNTER_GAUGE;
        uint16_t cpu = counting->by & BY_PLACE ? (uint16_t)entry->cpu : 0;
        own->saw_multiplexing |= count->running_ns < count->enabled_ns;
        count_table_add(&own->cells, &(struct count_cell){{owner, bucket, (uint16_t)counter, cpu},
                                                          count->value,
                                                          count->enabled_ns,
                                                          count->running_ns,
                                                          is_gauge ? interval.until_usec : 0});
    }
    return own->cells.len > COUNTING_MAX_CELLS ? -E2BIG : 0;
}

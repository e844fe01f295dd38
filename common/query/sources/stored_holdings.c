#include "query/sources/stored_holdings.h"

#include "base/human.h"

static bool is_wanted(const struct query *query, enum holding_event event) {
    return query->needs & (event == HOLDING_RESIDENT ? NEED_RESIDENT : NEED_HEAP);
}

static const char *option_of(enum holding_event event) {
    return event == HOLDING_RESIDENT ? "--memory" : "--heap";
}

static uint16_t number_event(struct metadata *metadata, enum holding_event event) {
    return (uint16_t)block_number_event(
        metadata, &(struct catalog_event){holding_event_name(event), HOLDING_UNIT});
}

/* A release knows the instant of its take, of which only the minute or the hour may be left. */
static struct open_key key_of(const struct stored_plan *plan, const struct holding_key *key) {
    int64_t step_usec = plan->resolution_usec;
    bool is_coarse =
        step_usec && key->taken_usec < round_up_usec(plan->coarse_until_usec, step_usec);
    return (struct open_key){key->site, is_coarse ? round_down_usec(key->taken_usec, step_usec)
                                                  : key->taken_usec};
}

/* A take that the query does not want counts too, so that its release cancels it. */
static void add_take(struct stored_held *held, struct block_worker *worker,
                     const struct open_slice *open, const struct stored_holding *row,
                     struct open_holding *sum) {
    struct scan *scan = held->scan;
    const struct task *task = catalog_task(&open->slice.catalog, row->task);
    sum->has_take = true;
    sum->was_found = row->key.change == CHANGE_FOUND;
    sum->pid = task ? task->pid : 0;
    sum->time_usec = MAX(row->key.time_usec, scan->metadata->since_usec);
    sum->cell = (struct cell_key){.event = number_event(scan->metadata, row->key.event),
                                  .cpu = scan->query->needs & NEED_CPU ? CELL_NO_CPU : 0,
                                  .bucket = query_bucket(scan->query, sum->time_usec)};
    block_translate(worker, scan->histograms, scan->query, open, row->task, row->stack, &sum->cell);
}

static void add_row(struct stored_held *held, struct block_worker *worker,
                    const struct open_slice *open, const struct stored_holding *row) {
    struct open_key key = key_of(held->plan, &row->key);
    struct open_holding *sum = table_put(&held->open, &key, NULL);
    int64_t sign = holding_is_take(row) ? 1 : -1;
    if (holding_is_take(row) && !sum->has_take)
        add_take(held, worker, open, row, sum);
    if (row->key.change == CHANGE_END && sum->has_take && sum->cell.label != LABEL_FILTERED) {
        struct ended_process *ended = table_put(&held->ended, &sum->pid, NULL);
        if (TAKE(ended->time_usec, row->key.time_usec) != row->key.time_usec)
            ended->bytes = 0;
        __builtin_add_overflow(ended->bytes, row->bytes, &ended->bytes);
    }
    /* Only a forged file overflows these. */
    __builtin_add_overflow(sum->samples, sign * (int64_t)(uint32_t)row->samples, &sum->samples);
    __builtin_add_overflow(sum->bytes, sign * (int64_t)row->bytes, &sum->bytes);
    if (sum->bytes == 0)
        table_remove(&held->open, sum);
}

static void add_block(struct stored_held *held, struct block_worker *worker,
                      const struct open_slice *open, const struct slice_file *file,
                      const struct block_entry *entry) {
    struct metadata *metadata = held->scan->metadata;
    if (holdings_decode(block_file_read(file->contents.bytes, entry, &worker->reader),
                        entry->first_usec, &held->rows) < 0) {
        metadata_add_partial_gap(metadata, entry->first_usec,
                                 MIN(entry->last_usec, INT64_MAX - 1) + 1, DAMAGE_GAP);
        metadata->damaged_blocks++;
    }
    vec_foreach(row, &held->rows.all) {
        if (is_wanted(held->scan->query, row->key.event) &&
            row->key.taken_usec >= held->plan->since_usec &&
            row->key.time_usec < open->slice.limit_usec &&
            time_ranges_hold(&open->plan->ranges, row->key.time_usec))
            add_row(held, worker, open, row);
    }
}

static void add_sizes(struct stored_held *held, const struct open_slice *open) {
    const struct catalog *catalog = &open->slice.catalog;
    vec_foreach(size, &catalog->sizes) {
        const struct task *task = &catalog->processes.items[size->process];
        if (!time_ranges_hold(&open->plan->ranges, size->time_usec) ||
            !query_wants_task(held->scan->query, task))
            continue;
        bool added;
        struct sized_process *sized = table_put(&held->sizes, &task->pid, &added);
        if (added || sized->last.has_ended)
            sized->earlier_bytes = task->since_usec < held->scan->metadata->since_usec
                                       ? size_own_bytes(size)
                                       : size->inherited_bytes;
        size_add(&sized->last, size);
        if (size->has_ended)
            sized->ended_usec = size->time_usec;
    }
}

void stored_held_add_slice(struct stored_held *held, struct block_worker *worker,
                           const struct open_slice *open) {
    const struct slice *slice = &open->slice;
    const struct query *query = held->scan->query;
    struct metadata *metadata = held->scan->metadata;
    for (enum holding_event event = 0; event < HOLDING_EVENTS; event++) {
        if (is_wanted(query, event) && slice->catalog.held_events & 1U << event)
            number_event(metadata, event);
        else if (is_wanted(query, event))
            metadata_add_gap(metadata, slice->name.start_usec, slice->catalog.covered_usec,
                             "no memory was recorded then");
    }
    vec_foreach(gap, &slice->catalog.holding_gaps) {
        if (is_wanted(query, gap->event))
            metadata_add_partial_gap(metadata, gap->since_usec, gap->until_usec, gap->cause);
    }
    vec_foreach(file, &slice->files) {
        vec_foreach(entry, &file->index.blocks) {
            if (entry->kind == BLOCK_HOLDINGS)
                add_block(held, worker, open, file, entry);
        }
    }
    add_sizes(held, open);
}

static void count(struct stored_held *held, const struct open_holding *left) {
    struct scan *scan = held->scan;
    struct worker_histogram *histogram = scan->histograms;
    uint64_t samples = (uint64_t)MAX(left->samples, 1), bytes = (uint64_t)left->bytes;
    struct cell_key key = left->cell;
    if (scan->spool)
        key = scan_keep(scan, histogram,
                        &(struct spooled){left->time_usec, left->key.site, bytes, key});
    struct cell_key keys[] = {key, {key.label, 0, key.event, key.cpu}};
    keys[0].label = scan->query->tasks_apart ? 0 : key.label;
    for (size_t i = 0; i <= scan->query->tasks_apart; i++) {
        struct cell *cell =
            table_put(i ? &histogram->task_cells : &histogram->cells, &keys[i], NULL);
        cell->samples += samples;
        cell->period += bytes;
    }
    struct sized_process *sized = table_find(&held->sizes, &left->pid);
    if (sized)
        sized->held_bytes += bytes;
}

/* When the window's last reboot was over; else 0. */
static int64_t booted_usec(const struct metadata *metadata) {
    int64_t usec = 0;
    vec_foreach(gap, &metadata->gaps) {
        if (streq(gap->cause, REBOOT_GAP) && gap->until_usec < metadata->until_usec)
            usec = MAX(usec, gap->until_usec);
    }
    return usec;
}

/* A restart of perfd forgets what was held, and so the end of a process may have no releases. */
static bool has_ended(const struct stored_held *held, const struct open_holding *left) {
    const struct sized_process *sized = table_find(&held->sizes, &left->pid);
    return sized && sized->ended_usec - held->plan->resolution_usec > left->time_usec;
}

/* The stacks stand for a sample of the pages, so they can also come to a little more than there is.
 */
static void balance(const struct stored_held *held) {
    const struct query *query = held->scan->query;
    struct memory_balance *sum = &held->scan->metadata->balance;
    if ((query->needs & NEED_HOLDINGS) != NEED_RESIDENT || query_filters_frames(query) ||
        query->tids.sorted.len)
        return;
    const struct metadata *metadata = held->scan->metadata;
    int64_t aged_usec = metadata->until_usec - SIZE_MAX_AGE_USEC - metadata->resolution_usec;
    int64_t boot_usec = booted_usec(metadata);
    vec_foreach(sized, &held->sizes) {
        if (sized->last.has_ended || sized->last.time_usec < MAX(aged_usec, boot_usec))
            continue;
        uint64_t own_bytes = size_own_bytes(&sized->last);
        uint64_t rest_bytes = own_bytes - MIN(sized->held_bytes, own_bytes);
        uint64_t earlier_bytes = MIN(sized->earlier_bytes, rest_bytes);
        sum->processes++;
        sum->anonymous_bytes += own_bytes;
        sum->file_bytes += sized->last.file_bytes;
        sum->earlier_bytes += earlier_bytes;
        sum->unexplained_bytes += rest_bytes - earlier_bytes;
    }
}

static void warn_of_end(const struct stored_held *held, uint64_t held_bytes) {
    struct ended_process most = {};
    vec_foreach(ended, &held->ended) {
        if (ended->bytes > most.bytes)
            most = *ended;
    }
    if ((uint64_t)most.bytes > held_bytes)
        metadata_warn(held->scan->metadata,
                      "Process %" PRId32 " exited or called exec at %s, which released %s of what "
                      "it took in this window. To see that, add --until @%" PRId64 ".%06" PRId64,
                      most.key, human_instant(most.time_usec).text, human_size(most.bytes).text,
                      most.time_usec / USEC_PER_SEC, most.time_usec % USEC_PER_SEC);
}

/* Whatever stopped the recording may have ended perfd's knowledge of what was held. */
static void warn_of_gap(struct metadata *metadata, int64_t oldest_usec) {
    int64_t since_usec = INT64_MAX;
    vec_foreach(gap, &metadata->gaps) {
        if (!gap->partial && gap->since_usec > oldest_usec)
            since_usec = MIN(since_usec, gap->since_usec);
    }
    if (since_usec < INT64_MAX)
        metadata_warn(metadata,
                      "Releases were not recorded from %s on, so what was taken before that may "
                      "since have been released.",
                      human_instant(since_usec).text);
}

int stored_held_finish(struct stored_held *held, struct error *err) {
    const struct query *query = held->scan->query;
    struct metadata *metadata = held->scan->metadata;
    for (enum holding_event event = 0; event < HOLDING_EVENTS; event++) {
        if (is_wanted(query, event) && held->plan->slices.len &&
            !(metadata->held_events & 1U << event))
            return error_set(err, ERROR_NO_DATA,
                             "no stacks of %s memory were recorded; attach with %s for that",
                             holding_event_name(event), option_of(event));
    }
    uint64_t held_bytes = 0, found_bytes = 0;
    int64_t oldest_usec = INT64_MAX, boot_usec = booted_usec(metadata);
    vec_foreach(left, &held->open) {
        if (!left->has_take || left->bytes <= 0 || left->cell.label == LABEL_FILTERED ||
            has_ended(held, left) || left->time_usec < boot_usec - held->plan->resolution_usec)
            continue;
        count(held, left);
        held_bytes += (uint64_t)left->bytes;
        found_bytes += left->was_found ? (uint64_t)left->bytes : 0;
        oldest_usec = MIN(oldest_usec, left->time_usec);
    }
    balance(held);
    warn_of_end(held, held_bytes);
    warn_of_gap(metadata, oldest_usec);
    if (found_bytes)
        metadata_warn(metadata,
                      "This includes %s that was held already when the recording began; start the "
                      "window later to leave it out.",
                      human_size((int64_t)MIN(found_bytes, INT64_MAX)).text);
    return 0;
}

void stored_held_free(struct stored_held *held) {
    table_free(&held->open);
    vec_free(&held->rows.all);
    table_free(&held->ended);
    table_free(&held->sizes);
}

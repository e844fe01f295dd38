/* A worker translates a slice's tasks as it first meets them. Samples and totals are decoded a
 * chunk at a time, and each chunk is counted as a whole. */
#include "query/sources/stored_blocks.h"

#include "query/markers.h"

#define UNTRANSLATED (UINT32_MAX - 1)

_Static_assert(CHUNK_ROWS <= KNOWN_MAX_CELLS, "a chunk is counted at once");

uint32_t block_number_event(struct metadata *metadata, const struct catalog_event *event) {
    const char *name = event->name ? event->name : "[unknown]";
    vec_foreach(known, &metadata->events) {
        if (streq(known->name, name))
            return (uint32_t)(known - metadata->events.items);
    }
    if (metadata->events.len == METADATA_MAX_EVENTS)
        return METADATA_MAX_EVENTS - 1;
    return metadata_add_event(metadata, name, event->unit ? event->unit : "events");
}

static void enter_slice(struct block_worker *worker, const struct open_slice *open) {
    if (TAKE(worker->slice, open) == open)
        return;
    table_clear(&worker->wakers.keys);
    /* One more, for the ids whose definitions were lost. */
    vec_resize(&worker->labels, open->slice.catalog.tasks.len + 1);
    vec_foreach(label, &worker->labels)
        *label = UNTRANSLATED;
}

/* Its label, or LABEL_FILTERED. */
static inline uint32_t translate_task(struct block_worker *worker,
                                      struct worker_histogram *histogram, const struct query *query,
                                      uint64_t id) {
    static const struct task lost = {-1, -1, 0, "[unknown]", ""};
    uint32_t *label = &worker->labels.items[MIN(id, worker->labels.len - 1)];
    if (unlikely(*label == UNTRANSLATED))
        *label = worker_histogram_label(histogram, query,
                                        catalog_task(&worker->slice->slice.catalog, id) ?: &lost);
    return *label;
}

static uint32_t lost_event(struct scan *scan) {
    pthread_mutex_lock(&scan->lock);
    uint32_t event = block_number_event(scan->metadata, &(struct catalog_event){});
    pthread_mutex_unlock(&scan->lock);
    return event;
}

static inline uint16_t translate_event(struct scan *scan, const struct open_slice *open,
                                       uint64_t event) {
    return (uint16_t)(likely(event < open->events.len) ? open->events.items[event]
                                                       : lost_event(scan));
}

/* `position` is the item's in its block. Returns the key to count it under. */
static struct cell_key keep(struct scan *scan, struct worker_histogram *histogram,
                            const struct block_job *job, ptrdiff_t position, int64_t time_usec,
                            uint64_t period, struct cell_key key) {
    uint64_t order =
        job->entry->offset * COLUMNS_MAX_ROWS + job->entry->segment_offset + (uint64_t)position;
    return scan_keep(scan, histogram, &(struct spooled){time_usec, order, period, key});
}

/* False if the query does not want the task. */
static inline bool translate(struct block_worker *worker, struct worker_histogram *histogram,
                             const struct query *query, uint32_t task_id, uint32_t stack_id,
                             struct cell_key *key) {
    const struct slice_stacks *stacks = &worker->slice->stacks;
    key->label = translate_task(worker, histogram, query, task_id);
    if (key->label == LABEL_FILTERED)
        return false;
    key->stack = known_stacks_translate(&worker->known, histogram, stacks,
                                        slice_stacks_node(stacks, stack_id));
    return true;
}

bool block_translate(struct block_worker *worker, struct worker_histogram *histogram,
                     const struct query *query, const struct open_slice *open, uint32_t task,
                     uint32_t stack, struct cell_key *key) {
    enter_slice(worker, open);
    return translate(worker, histogram, query, task, stack, key);
}

/* Takes the labels off the cells. */
static void count_tasks(struct block_worker *worker, struct worker_histogram *histogram,
                        struct cell *cells, size_t count) {
    cell_table *sums = &histogram->task_cells;
    vec_resize(&worker->last_task_cells, histogram->labels.len);
    for (struct cell *cell = cells; cell < cells + count; cell++) {
        uint32_t label = TAKE(cell->key.label, 0), *id = &worker->last_task_cells.items[label];
        if (!*id || sums->items[*id - 1].key.event != cell->key.event ||
            sums->items[*id - 1].key.cpu != cell->key.cpu)
            *id =
                table_intern(sums, (&(struct cell_key){label, 0, cell->key.event, cell->key.cpu})) +
                1;
        sums->items[*id - 1].samples += cell->samples;
        sums->items[*id - 1].period += cell->period;
    }
}

/* The cells' stacks are nodes of the slice's. */
static void count_cells(const struct query *query, struct block_worker *worker,
                        struct worker_histogram *histogram, struct cell *cells, size_t count) {
    if (query->tasks_apart)
        count_tasks(worker, histogram, cells, count);
    known_stacks_count(&worker->known, histogram, &worker->slice->stacks, cells, count);
}

/* The chunk's samples as cells, whether they are wanted or not, in the bucket of the block's start.
 */
static void read_cells(struct scan *scan, const struct block_worker *worker,
                       const struct block_job *job, const struct column_chunks *chunks, int rows,
                       struct cell *restrict cells) {
    const struct open_slice *open = job->slice;
    uint16_t cpu = scan->query->needs & NEED_CPU ? (uint16_t)job->entry->cpu : 0;
    uint32_t bucket = query_bucket(scan->query, job->entry->first_usec);
    bool has_stacks = !(chunks->skipped & 1U << SAMPLE_STACK);
    for (int i = 0; i < rows; i++)
        cells[i] = (struct cell){
            {worker->labels.items[MIN(chunks->values[SAMPLE_TASK][i], worker->labels.len - 1)],
             slice_stacks_node(&open->stacks, has_stacks ? chunks->values[SAMPLE_STACK][i] : 0),
             translate_event(scan, open, chunks->values[SAMPLE_EVENT][i]), cpu, bucket},
            1,
            chunks->values[SAMPLE_PERIOD][i]};
}

static void set_buckets(const struct query *query, struct catalog_interval wanted,
                        const uint64_t *times_usec, int rows, struct cell *cells) {
    for (int i = 0; i < rows; i++) {
        if (interval_holds(&wanted, (int64_t)times_usec[i]))
            cells[i].key.bucket = query_bucket(query, (int64_t)times_usec[i]);
        else
            cells[i].key.label = LABEL_FILTERED;
    }
}

/* Leaves in the cell what it is to be counted under. */
static void keep_sample(struct scan *scan, struct block_worker *worker,
                        struct worker_histogram *histogram, const struct block_job *job,
                        ptrdiff_t position, int64_t time_usec, struct cell *cell) {
    struct cell_key key = cell->key;
    key.stack = known_stacks_translate(&worker->known, histogram, &job->slice->stacks, key.stack);
    key = keep(scan, histogram, job, position, time_usec, cell->period, key);
    key.stack = cell->key.stack;
    cell->key = key;
}

int block_count(struct scan *scan, struct block_worker *worker, struct worker_histogram *histogram,
                const struct block_job *job) {
    const struct query *query = scan->query;
    const struct block_entry *entry = job->entry;
    enter_slice(worker, job->slice);

    /* Samples of time that does not count as recorded would inflate every rate. */
    struct catalog_interval wanted = {MAX(scan->metadata->since_usec, job->range->since_usec),
                                      MIN(job->range->until_usec, job->slice->slice.limit_usec)};
    bool needs_time =
        scan->spool || !interval_holds(&wanted, entry->first_usec) ||
        !interval_holds(&wanted, entry->last_usec) ||
        query_bucket(query, entry->first_usec) != query_bucket(query, entry->last_usec);
    struct column_chunks chunks;
    samples_open(&chunks, block_file_read(job->file->contents.bytes, entry, &worker->reader),
                 entry->first_usec,
                 (needs_time ? 0 : 1U << SAMPLE_TIME) |
                     (query->ignores_code ? 1U << SAMPLE_STACK : 0));
    int rows;
    for (ptrdiff_t done = 0; (rows = column_chunks_next(&chunks)) > 0; done += rows) {
        struct cell cells[CHUNK_ROWS];
        read_cells(scan, worker, job, &chunks, rows, cells);
        if (needs_time)
            set_buckets(query, wanted, chunks.values[SAMPLE_TIME], rows, cells);
        size_t count = 0;
        for (int i = 0; i < rows; i++) {
            if (unlikely(cells[i].key.label == UNTRANSLATED))
                cells[i].key.label =
                    translate_task(worker, histogram, query, chunks.values[SAMPLE_TASK][i]);
            bool is_wanted = cells[i].key.label != LABEL_FILTERED;
            if (unlikely(scan->spool) && is_wanted)
                keep_sample(scan, worker, histogram, job, done + i,
                            (int64_t)chunks.values[SAMPLE_TIME][i], &cells[i]);
            if (count < (size_t)i)
                cells[count] = cells[i];
            count += is_wanted;
        }
        count_cells(query, worker, histogram, cells, count);
    }
    return rows;
}

/* Where the bucket that holds an instant ends. */
static int64_t bucket_end_usec(const struct query *query, int64_t time_usec) {
    if (!query->bucket_usec) {
        uint32_t passed = query_edges_passed(query, time_usec);
        return passed < query->bucket_edge_count ? query->bucket_edges[passed] : INT64_MAX;
    }
    int64_t passed_usec = MAX(time_usec - query->bucket_origin_usec, 0);
    return query->bucket_origin_usec + (passed_usec / query->bucket_usec + 1) * query->bucket_usec;
}

/* Adds what the span says of its time to the stack and the label. */
static void add_state(struct block_worker *worker, struct worker_histogram *histogram,
                      const struct query *query, const struct stored_span *span,
                      struct cell_key *key) {
    const struct open_slice *open = worker->slice;
    if (span->cause != WAIT_PLAIN)
        key->stack = stacks_child(&histogram->stacks, key->stack, open->state_module,
                                  span->cause == WAIT_DISK ? MARKER_DISK : MARKER_THROTTLED);
    if (span->state != WALL_RUNNING)
        key->stack = stacks_child(&histogram->stacks, key->stack, open->state_module, span->state);
    if (query->needs & NEED_ANY_WAKER)
        stored_wakers_add(&worker->wakers, histogram, query, &open->wakers, span, key);
}

int block_count_spans(struct scan *scan, struct block_worker *worker,
                      struct worker_histogram *histogram, const struct block_job *job) {
    const struct query *query = scan->query;
    if (spans_decode(block_file_read(job->file->contents.bytes, job->entry, &worker->reader),
                     job->entry->first_usec, &worker->spans) < 0)
        return -EBADMSG;
    enter_slice(worker, job->slice);

    struct cell_queue queue = {&histogram->cells};
    struct cell_key key = {.cpu = query->needs & NEED_CPU ? (uint16_t)job->entry->cpu : 0};
    vec_foreach(span, &worker->spans.all) {
        int64_t first_usec = MAX(span->since_usec, scan->metadata->since_usec);
        int64_t since_usec = MAX(first_usec, job->range->since_usec);
        int64_t end_usec =
            MIN(MIN(span->until_usec, scan->metadata->until_usec), job->range->until_usec);
        bool has_stack =
            query->keeps_outside_stacks ||
            span_has_stack_in(span, scan->metadata->since_usec, scan->metadata->until_usec);
        if (since_usec >= end_usec || !translate(worker, histogram, query, span->task,
                                                 has_stack ? span->stack : STACK_TRUNCATED, &key))
            continue;
        if (!has_stack && !query->ignores_code)
            key.stack =
                stacks_child(&histogram->stacks, STACK_TRUNCATED, job->slice->no_stack_module, 0);
        add_state(worker, histogram, query, span, &key);
        /* A span is one sample, however many buckets and ranges share its time. */
        uint64_t samples = since_usec == first_usec;
        for (int64_t until_usec; since_usec < end_usec; since_usec = until_usec) {
            until_usec = MIN(bucket_end_usec(query, since_usec), end_usec);
            uint64_t part_ns = span_ns_before(span, until_usec) - span_ns_before(span, since_usec);
            key.bucket = query_bucket(query, since_usec);
            struct cell_key counted = key;
            if (scan->spool)
                counted = keep(scan, histogram, job, span - worker->spans.all.items, since_usec,
                               part_ns, key);
            cell_queue_add(&queue, counted, TAKE(samples, 0), part_ns);
            worker->borrowed_ns += span->borrowed && has_stack ? part_ns : 0;
        }
    }
    cell_queue_flush(&queue);
    return 0;
}

#define NO_BUCKET UINT64_MAX
#define KNOWN_BUCKETS 4096

static uint64_t find_bucket(const struct scan *scan, const struct block_job *job, uint32_t step) {
    const struct slice_name *name = &job->slice->slice.name;
    int64_t time_usec = total_time_usec(job->entry, name->level, step);
    if (!time_ranges_hold(&job->slice->plan->ranges, time_usec))
        return NO_BUCKET;
    time_usec = MAX(MAX(time_usec, slice_since_usec(name)), scan->metadata->since_usec);
    return query_bucket(scan->query, time_usec);
}

static uint64_t learn_bucket(const struct scan *scan, struct block_worker *worker,
                             const struct block_job *job, uint32_t step) {
    while (step < KNOWN_BUCKETS && worker->buckets.len <= step)
        vec_push(&worker->buckets, find_bucket(scan, job, (uint32_t)worker->buckets.len));
    return find_bucket(scan, job, step);
}

/* NO_BUCKET if the step is not wanted. `worker->buckets` must be emptied for each block. */
static inline uint64_t bucket_of_step(const struct scan *scan, struct block_worker *worker,
                                      const struct block_job *job, uint32_t step) {
    return likely(step < worker->buckets.len) ? worker->buckets.items[step]
                                              : learn_bucket(scan, worker, job, step);
}

static int count_wall_totals(struct scan *scan, struct block_worker *worker,
                             struct worker_histogram *histogram, const struct block_job *job,
                             struct cursor payload) {
    const struct query *query = scan->query;
    if (totals_decode(payload, true, &worker->totals) < 0)
        return -EBADMSG;
    struct cell_queue queue = {&histogram->cells};
    struct cell_key key = {.cpu = query->needs & NEED_CPU ? CELL_NO_CPU : 0};
    struct stored_span span = {};
    bool is_wanted = false;
    vec_foreach(total, &worker->totals.all) {
        if (total == worker->totals.all.items ||
            memcmp(total, total - 1, offsetof(struct total_key, step)) != 0) {
            is_wanted = total_as_span(total, &span);
            key.stack = UNTRANSLATED;
        }
        uint64_t bucket = bucket_of_step(scan, worker, job, total->key.step);
        if (!is_wanted || bucket == NO_BUCKET)
            continue;
        if (key.stack == UNTRANSLATED) {
            is_wanted = translate(worker, histogram, query, span.task, span.stack, &key);
            if (!is_wanted)
                continue;
            add_state(worker, histogram, query, &span, &key);
        }
        key.bucket = (uint32_t)bucket;
        worker->borrowed_ns += span.borrowed ? total->total : 0;
        cell_queue_add(&queue, key, total->samples, total->total);
    }
    cell_queue_flush(&queue);
    return 0;
}

/* Totals come in the order of their stacks and tasks, so most are the steps of a run that becomes
 * one cell. Where a run ends cannot be foreseen, so nothing here branches on it. Returns the number
 * of cells. */
static size_t join_steps(struct scan *scan, struct block_worker *worker,
                         struct worker_histogram *histogram, const struct block_job *job,
                         const struct column_chunks *chunks, int rows, struct cell *cells) {
    __auto_type values = chunks->values;
    uint64_t places[CHUNK_ROWS], kinds[CHUNK_ROWS];
    uint8_t kept[CHUNK_ROWS];
    size_t wanted = 0;
    for (int i = 0; i < rows; i++) {
        uint64_t bucket = bucket_of_step(scan, worker, job, (uint32_t)values[TOTAL_STEP][i]);
        uint32_t label = worker->labels.items[MIN(values[TOTAL_TASK][i], worker->labels.len - 1)];
        if (unlikely(label == UNTRANSLATED) && bucket != NO_BUCKET)
            label = translate_task(worker, histogram, scan->query, values[TOTAL_TASK][i]);
        places[wanted] = values[TOTAL_STACK][i] << 32 | label;
        kinds[wanted] = bucket << 32 | (uint32_t)values[TOTAL_KIND][i];
        kept[wanted] = (uint8_t)i;
        wanted += (bucket != NO_BUCKET) & (label != LABEL_FILTERED);
    }

    struct run_end {
        uint64_t place, kind, samples, total;
    } ends[CHUNK_ROWS + 1], end = {};
    size_t count = 0;
    ends[0] = end;
    for (size_t i = 0; i < wanted; i++) {
        count += !i | (places[i] != end.place) | (kinds[i] != end.kind);
        end = (struct run_end){places[i], kinds[i], end.samples + values[TOTAL_SAMPLES][kept[i]],
                               end.total + total_in_chunk(chunks, kept[i])};
        ends[count] = end;
    }
    for (const struct run_end *at = ends + 1; at <= ends + count; at++)
        *cells++ = (struct cell){
            {(uint32_t)at->place, slice_stacks_node(&job->slice->stacks, at->place >> 32),
             translate_event(scan, job->slice, (uint32_t)at->kind),
             scan->query->needs & NEED_CPU ? CELL_NO_CPU : 0, (uint32_t)(at->kind >> 32)},
            at->samples - at[-1].samples,
            at->total - at[-1].total};
    return count;
}

int block_count_totals(struct scan *scan, struct block_worker *worker,
                       struct worker_histogram *histogram, const struct block_job *job) {
    struct cursor payload = block_file_read(job->file->contents.bytes, job->entry, &worker->reader);
    enter_slice(worker, job->slice);
    worker->buckets.len = 0;
    if (job->entry->kind == BLOCK_WALL_TOTALS)
        return count_wall_totals(scan, worker, histogram, job, payload);

    struct column_chunks chunks;
    struct cell cells[KNOWN_MAX_CELLS + CHUNK_ROWS];
    size_t count = 0;
    int rows;
    totals_open(&chunks, payload, false, 0);
    while ((rows = column_chunks_next(&chunks)) > 0) {
        count += join_steps(scan, worker, histogram, job, &chunks, rows, cells + count);
        if (count >= KNOWN_MAX_CELLS) {
            count -= KNOWN_MAX_CELLS;
            count_cells(scan->query, worker, histogram, cells, KNOWN_MAX_CELLS);
            memmove(cells, cells + KNOWN_MAX_CELLS, count * sizeof(*cells));
        }
    }
    count_cells(scan->query, worker, histogram, cells, count);
    return rows;
}

void block_worker_free(struct block_worker *worker) {
    vec_free(&worker->totals.all);
    vec_free(&worker->buckets);
    block_reader_free(&worker->reader);
    vec_free(&worker->spans.all);
    vec_free(&worker->labels);
    vec_free(&worker->last_task_cells);
    known_stacks_free(&worker->known);
    waker_cache_free(&worker->wakers);
}

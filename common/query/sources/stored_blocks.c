/* A worker translates a slice's ids into its histogram's as it first meets them, so a sample costs
 * two array lookups and one probe. */
#include "query/sources/stored_blocks.h"

#include "query/markers.h"

#define UNTRANSLATED (UINT32_MAX - 1)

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
    const struct catalog *catalog = &open->slice.catalog;
    worker->slice = open;
    table_clear(&worker->wakers.keys);
    /* One more of each, for the ids whose definitions were lost. */
    vec_resize(&worker->labels, catalog->tasks.len + 1);
    vec_resize(&worker->stacks, catalog->nodes.len + 1);
    vec_foreach(label, &worker->labels)
        *label = UNTRANSLATED;
    vec_foreach(stack, &worker->stacks)
        *stack = UNTRANSLATED;
    vec_resize(&worker->partial, open->modules.is_plain ? 0 : catalog->nodes.len);
    vec_foreach(partial, &worker->partial)
        partial->stack = UNTRANSLATED;
}

static uint32_t translate_task(struct block_worker *worker, struct worker_histogram *histogram,
                               const struct query *query, size_t id) {
    static const struct task lost = {-1, -1, 0, "[unknown]", ""};
    const struct task *task = catalog_task(&worker->slice->slice.catalog, id);
    return worker->labels.items[id] = worker_histogram_label(histogram, query, task ?: &lost);
}

static uint32_t add_node(const struct open_slice *open, struct worker_histogram *histogram,
                         uint32_t parent, size_t id) {
    const struct stack_node *node = &open->slice.catalog.nodes.items[id];
    return stacks_child(&histogram->stacks, parent, module_use_of(&open->modules, node).id,
                        node->offset);
}

static uint32_t add_note(struct stacks *stacks, uint32_t stack, uint32_t module) {
    const struct stack_node *last = &stacks->nodes.items[stack].key;
    return last->module == module && last->offset == NOTE_OFFSET
               ? stack
               : stacks_child(stacks, stack, module, NOTE_OFFSET);
}

/* For a slice with frames to leave out or to note, of which any can be anywhere in a stack. */
static uint32_t select_frames(struct block_worker *worker, struct worker_histogram *histogram,
                              bool with_callers, uint32_t id) {
    const struct open_slice *open = worker->slice;
    const struct stack_node *nodes = open->slice.catalog.nodes.items;
    struct partial_stack *known = worker->partial.items;
    for (; id >= STACK_FIRST && known[id].stack == UNTRANSLATED; id = nodes[id].parent)
        vec_push(&worker->lineage, id);
    struct partial_stack partial = id < STACK_FIRST ? (struct partial_stack){id, id} : known[id];
    while (worker->lineage.len) {
        id = worker->lineage.items[--worker->lineage.len];
        struct module_use use = module_use_of(&open->modules, &nodes[id]);
        if (use.is_noted)
            partial.stack = add_note(&histogram->stacks, partial.stack, use.id);
        if (use.is_shown)
            partial.leaf = id;
        if (use.is_shown && with_callers)
            partial.stack = add_node(open, histogram, partial.stack, id);
        known[id] = partial;
    }
    if (partial.leaf < STACK_FIRST)
        return stacks_child(&histogram->stacks, partial.stack, UNWIND_NO_MODULE, 0);
    return with_callers ? partial.stack : add_node(open, histogram, partial.stack, partial.leaf);
}

static uint32_t translate_stack(struct block_worker *worker, struct worker_histogram *histogram,
                                const struct query *query, uint32_t id) {
    const struct open_slice *open = worker->slice;
    const struct catalog *catalog = &open->slice.catalog;
    uint32_t *known = worker->stacks.items;
    if (query->ignores_code)
        return known[id] = stacks_child(&histogram->stacks, STACK_WHOLE, UNWIND_NO_MODULE, 0);
    if (id < STACK_FIRST || id >= catalog->nodes.len)
        return known[id] = stacks_child(&histogram->stacks, STACK_TRUNCATED, UNWIND_NO_MODULE, 0);
    if (!open->modules.is_plain)
        return known[id] = select_frames(worker, histogram, query->needs & NEED_CALLERS, id);
    if (!(query->needs & NEED_CALLERS))
        return known[id] = add_node(open, histogram,
                                    open->truncated.items[id] ? STACK_TRUNCATED : STACK_WHOLE, id);

    for (; id >= STACK_FIRST && known[id] == UNTRANSLATED; id = catalog->nodes.items[id].parent)
        vec_push(&worker->lineage, id);
    uint32_t stack = id < STACK_FIRST ? id : known[id];
    while (worker->lineage.len) {
        id = worker->lineage.items[--worker->lineage.len];
        stack = known[id] = add_node(open, histogram, stack, id);
    }
    return stack;
}

static uint32_t lost_event(struct scan *scan) {
    pthread_mutex_lock(&scan->lock);
    uint32_t event = block_number_event(scan->metadata, &(struct catalog_event){});
    pthread_mutex_unlock(&scan->lock);
    return event;
}

static inline uint16_t translate_event(struct scan *scan, const struct open_slice *open,
                                       uint32_t event) {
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
    size_t task = MIN(task_id, worker->labels.len - 1);
    key->label = worker->labels.items[task];
    if (unlikely(key->label == UNTRANSLATED))
        key->label = translate_task(worker, histogram, query, task);
    if (key->label == LABEL_FILTERED)
        return false;
    uint32_t stack = MIN(stack_id, (uint32_t)worker->stacks.len - 1);
    key->stack = worker->stacks.items[stack];
    if (unlikely(key->stack == UNTRANSLATED))
        key->stack = translate_stack(worker, histogram, query, stack);
    return true;
}

int block_count(struct scan *scan, struct block_worker *worker, struct worker_histogram *histogram,
                const struct block_job *job) {
    const struct query *query = scan->query;
    const struct open_slice *open = job->slice;
    if (!worker->samples)
        worker->samples = xreallocarray(NULL, COLUMNS_MAX_ROWS, sizeof(*worker->samples));
    int count =
        samples_decode(block_file_read(job->file->contents.bytes, job->entry, &worker->reader),
                       job->entry->first_usec, worker->samples);
    if (count < 0)
        return -EBADMSG;
    if (worker->slice != open)
        enter_slice(worker, open);

    /* Samples of time that does not count as recorded would inflate every rate. */
    int64_t since_usec = MAX(scan->metadata->since_usec, job->range->since_usec),
            until_usec = MIN(job->range->until_usec, open->slice.limit_usec);
    bool apart = query->tasks_apart;
    struct cell_queue queue = {&histogram->cells}, tasks = {&histogram->task_cells};
    struct cell_key key = {.cpu = query->needs & NEED_CPU ? (uint16_t)job->entry->cpu : 0};
    for (const struct stored_sample *sample = worker->samples; sample < worker->samples + count;
         sample++) {
        if (sample->time_usec < since_usec || sample->time_usec >= until_usec ||
            !translate(worker, histogram, query, sample->task, sample->stack, &key))
            continue;
        key.event = translate_event(scan, open, sample->event);
        key.bucket = query_bucket(query, sample->time_usec);
        struct cell_key counted = key;
        if (unlikely(scan->spool))
            counted = keep(scan, histogram, job, sample - worker->samples, sample->time_usec,
                           sample->period, key);
        if (apart)
            cell_queue_add(&tasks, (struct cell_key){TAKE(counted.label, 0), 0, key.event, key.cpu},
                           1, sample->period);
        cell_queue_add(&queue, counted, 1, sample->period);
    }
    cell_queue_flush(&queue);
    cell_queue_flush(&tasks);
    return 0;
}

/* Where the bucket that holds an instant ends. */
static int64_t bucket_end_usec(const struct query *query, int64_t time_usec) {
    if (!query->bucket_usec)
        return INT64_MAX;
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
    if (worker->slice != job->slice)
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

static uint64_t bucket_of_step(const struct scan *scan, const struct block_job *job,
                               uint32_t step) {
    const struct slice_name *name = &job->slice->slice.name;
    int64_t time_usec = total_time_usec(job->entry, name->level, step);
    if (!time_ranges_hold(&job->slice->plan->ranges, time_usec))
        return NO_BUCKET;
    time_usec = MAX(MAX(time_usec, slice_since_usec(name)), scan->metadata->since_usec);
    return query_bucket(scan->query, time_usec);
}

/* Totals come in the order of their stacks and tasks, so a run of them mostly has one key. */
static inline void add_to_run(struct cell_queue *queue, struct cell_key key,
                              const struct stored_total *total) {
    struct cell *last = &queue->items[queue->len - (queue->len != 0)];
    if (!queue->len || memcmp(&last->key, &key, sizeof(key)) != 0) {
        cell_queue_add(queue, key, total->samples, total->total);
        return;
    }
    last->samples += total->samples;
    last->period += total->total;
}

int block_count_totals(struct scan *scan, struct block_worker *worker,
                       struct worker_histogram *histogram, const struct block_job *job) {
    const struct query *query = scan->query;
    bool is_wall = job->entry->kind == BLOCK_WALL_TOTALS;
    if (totals_decode(block_file_read(job->file->contents.bytes, job->entry, &worker->reader),
                      is_wall, &worker->totals) < 0)
        return -EBADMSG;
    if (worker->slice != job->slice)
        enter_slice(worker, job->slice);
    for (worker->buckets.len = 0; worker->buckets.len < MIN(worker->totals.all.len, KNOWN_BUCKETS);)
        vec_push(&worker->buckets, bucket_of_step(scan, job, (uint32_t)worker->buckets.len));

    bool apart = query->tasks_apart && !is_wall;
    struct cell_queue queue = {&histogram->cells}, tasks = {&histogram->task_cells};
    struct cell_key key = {.cpu = query->needs & NEED_CPU ? CELL_NO_CPU : 0};
    vec_foreach(total, &worker->totals.all) {
        uint32_t step = total->key.step;
        uint64_t bucket = likely(step < worker->buckets.len) ? worker->buckets.items[step]
                                                             : bucket_of_step(scan, job, step);
        struct stored_span span;
        if (bucket == NO_BUCKET || (is_wall && !total_as_span(total, &span)) ||
            !translate(worker, histogram, query, total->key.task, total->key.stack, &key))
            continue;
        key.bucket = (uint32_t)bucket;
        if (is_wall) {
            add_state(worker, histogram, query, &span, &key);
            worker->borrowed_ns += span.borrowed ? total->total : 0;
        } else {
            key.event = translate_event(scan, job->slice, total->key.kind);
        }
        if (apart)
            add_to_run(&tasks, (struct cell_key){TAKE(key.label, 0), 0, key.event, key.cpu}, total);
        add_to_run(&queue, key, total);
    }
    cell_queue_flush(&queue);
    cell_queue_flush(&tasks);
    return 0;
}

void block_worker_free(struct block_worker *worker) {
    vec_free(&worker->totals.all);
    vec_free(&worker->buckets);
    block_reader_free(&worker->reader);
    free(worker->samples);
    vec_free(&worker->spans.all);
    vec_free(&worker->labels);
    vec_free(&worker->stacks);
    vec_free(&worker->lineage);
    vec_free(&worker->partial);
    waker_cache_free(&worker->wakers);
}

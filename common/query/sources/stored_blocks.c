/* A worker translates a slice's ids into its histogram's as it first meets them, so a sample costs
 * two array lookups and one probe. */
#include "query/sources/stored_blocks.h"

#include "query/markers.h"

#define UNTRANSLATED (UINT32_MAX - 1)
#define LOOKAHEAD TABLE_PREFETCH_MAX
#define CACHED_NODES 16384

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

/* Takes one frame further a stack that may have frames to leave out or to note. */
static struct partial_stack select_frame(const struct open_slice *open,
                                         struct worker_histogram *histogram, bool with_callers,
                                         struct partial_stack partial, uint32_t id) {
    struct module_use use = module_use_of(&open->modules, &open->slice.catalog.nodes.items[id]);
    if (use.is_noted)
        partial.stack = add_note(&histogram->stacks, partial.stack, use.id);
    if (use.is_shown)
        partial.leaf = id;
    if (use.is_shown && with_callers)
        partial.stack = add_node(open, histogram, partial.stack, id);
    return partial;
}

/* What a node has become on the way to a leaf, or UNTRANSLATED. */
static inline struct partial_stack partial_of(const struct block_worker *worker, uint32_t id) {
    if (id < STACK_FIRST)
        return (struct partial_stack){id, id};
    return worker->slice->modules.is_plain ? (struct partial_stack){worker->stacks.items[id], id}
                                           : worker->partial.items[id];
}

/* Its parent has been translated. */
static inline void translate_node(struct block_worker *worker, struct worker_histogram *histogram,
                                  bool with_callers, uint32_t id) {
    const struct open_slice *open = worker->slice;
    struct partial_stack partial = partial_of(worker, open->slice.catalog.nodes.items[id].parent);
    if (open->modules.is_plain)
        worker->stacks.items[id] = add_node(open, histogram, partial.stack, id);
    else
        worker->partial.items[id] = select_frame(open, histogram, with_callers, partial, id);
}

/* Adds to `lineage` a node and its callers, as far as they have not been translated. */
static inline void list_untranslated(struct block_worker *worker, uint32_t id) {
    const struct stack_node *nodes = worker->slice->slice.catalog.nodes.items;
    for (; partial_of(worker, id).stack == UNTRANSLATED; id = nodes[id].parent)
        vec_push(&worker->lineage, id);
}

static inline bool is_its_leaf(const struct open_slice *open, uint32_t id) {
    return !(open->traits.items[id] & (STACK_HAS_NOTE | STACK_HIDES_LEAF));
}

static inline uint32_t root_of(const struct open_slice *open, uint32_t id) {
    return open->traits.items[id] & STACK_IS_TRUNCATED ? STACK_TRUNCATED : STACK_WHOLE;
}

static uint32_t translate_stack(struct block_worker *worker, struct worker_histogram *histogram,
                                const struct query *query, uint32_t id) {
    const struct open_slice *open = worker->slice;
    uint32_t *known = worker->stacks.items;
    bool with_callers = query->needs & NEED_CALLERS;
    if (query->ignores_code)
        return known[id] = stacks_child(&histogram->stacks, STACK_WHOLE, UNWIND_NO_MODULE, 0);
    if (id < STACK_FIRST || id >= open->slice.catalog.nodes.len)
        return known[id] = stacks_child(&histogram->stacks, STACK_TRUNCATED, UNWIND_NO_MODULE, 0);
    if (!with_callers && is_its_leaf(open, id))
        return known[id] = add_node(open, histogram, root_of(open, id), id);

    list_untranslated(worker, id);
    while (worker->lineage.len)
        translate_node(worker, histogram, with_callers,
                       worker->lineage.items[--worker->lineage.len]);
    struct partial_stack partial = partial_of(worker, id);
    if (partial.leaf < STACK_FIRST)
        return known[id] = stacks_child(&histogram->stacks, partial.stack, UNWIND_NO_MODULE, 0);
    return known[id] = with_callers ? partial.stack
                                    : add_node(open, histogram, partial.stack, partial.leaf);
}

static inline struct stack_node key_of(const struct open_slice *open, uint32_t parent,
                                       uint32_t id) {
    const struct stack_node *node = &open->slice.catalog.nodes.items[id];
    return stack_node_make(parent, module_use_of(&open->modules, node).id, node->offset);
}

/* Translates the callers of several stacks side by side, a frame of each at a time. */
static void translate_callers(struct block_worker *worker, struct worker_histogram *histogram,
                              const uint32_t *ids, size_t count) {
    const struct stack_node *nodes = worker->slice->slice.catalog.nodes.items;
    struct {
        size_t first, end;
    } lanes[LOOKAHEAD];
    for (size_t i = 0; i < count; i++) {
        lanes[i].first = worker->lineage.len;
        list_untranslated(worker, ids[i]);
        lanes[i].end = worker->lineage.len;
    }
    const uint32_t *lineage = worker->lineage.items;
    while (count) {
        struct stack_node keys[LOOKAHEAD];
        uint32_t next[LOOKAHEAD];
        size_t left = 0;
        for (size_t i = 0; i < count; i++) {
            while (lanes[i].end > lanes[i].first &&
                   partial_of(worker, lineage[lanes[i].end - 1]).stack != UNTRANSLATED)
                lanes[i].end--;
            if (lanes[i].end == lanes[i].first)
                continue;
            uint32_t id = next[left] = lineage[lanes[i].end - 1];
            keys[left] = key_of(worker->slice, partial_of(worker, nodes[id].parent).stack, id);
            lanes[left++] = lanes[i];
        }
        count = left;
        table_prefetch(&histogram->stacks.nodes, keys, sizeof(*keys), count);
        for (size_t i = 0; i < count; i++)
            translate_node(worker, histogram, true, next[i]);
    }
    worker->lineage.len = 0;
}

/* The stacks of a large host outgrow the processor's caches. So those that the next items will need
 * are looked up together, and their misses overlap. Items are `stride` words apart. */
static void look_ahead(struct block_worker *worker, struct worker_histogram *histogram,
                       const struct query *query, const uint32_t *tasks, const uint32_t *stacks,
                       size_t stride, size_t count) {
    const struct open_slice *open = worker->slice;
    const struct catalog *catalog = &open->slice.catalog;
    uint32_t ids[LOOKAHEAD];
    size_t found = 0;
    if (histogram->stacks.nodes.len < CACHED_NODES)
        return;
    for (size_t i = 0; i < MIN(count, LOOKAHEAD); i++) {
        uint32_t task = tasks[i * stride], id = stacks[i * stride];
        if (id < STACK_FIRST || id >= catalog->nodes.len || task >= worker->labels.len)
            continue;
        ids[found] = id;
        found += worker->labels.items[task] < UNTRANSLATED &&
                 worker->stacks.items[id] == UNTRANSLATED && (!found || ids[found - 1] != id);
    }
    for (size_t i = 0; i < found; i++)
        __builtin_prefetch(&catalog->nodes.items[ids[i]]);
    if (query->needs & NEED_CALLERS) {
        translate_callers(worker, histogram, ids, found);
        return;
    }
    struct stack_node keys[LOOKAHEAD];
    for (size_t i = 0; i < found; i++)
        keys[i] = key_of(open, root_of(open, ids[i]), ids[i]);
    table_prefetch(&histogram->stacks.nodes, keys, sizeof(*keys), found);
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

bool block_translate(struct block_worker *worker, struct worker_histogram *histogram,
                     const struct query *query, const struct open_slice *open, uint32_t task,
                     uint32_t stack, struct cell_key *key) {
    if (worker->slice != open)
        enter_slice(worker, open);
    return translate(worker, histogram, query, task, stack, key);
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
        if (sample->time_usec < since_usec || sample->time_usec >= until_usec)
            continue;
        if ((sample - worker->samples) % LOOKAHEAD == 0)
            look_ahead(worker, histogram, query, &sample->task, &sample->stack,
                       sizeof(*sample) / sizeof(uint32_t),
                       (size_t)(worker->samples + count - sample));
        if (!translate(worker, histogram, query, sample->task, sample->stack, &key))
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

/* Leaves the totals that are wanted, each with its bucket for its step. They come in the order of
 * their stacks and tasks, so most are the steps of a run that becomes one. */
static void join_steps(const struct scan *scan, struct block_worker *worker,
                       const struct block_job *job) {
    for (worker->buckets.len = 0; worker->buckets.len < MIN(worker->totals.all.len, KNOWN_BUCKETS);)
        vec_push(&worker->buckets, bucket_of_step(scan, job, (uint32_t)worker->buckets.len));
    struct stored_total *all = worker->totals.all.items;
    size_t kept = 0;
    vec_foreach(total, &worker->totals.all) {
        uint32_t step = total->key.step;
        uint64_t bucket = likely(step < worker->buckets.len) ? worker->buckets.items[step]
                                                             : bucket_of_step(scan, job, step);
        if (bucket == NO_BUCKET)
            continue;
        struct stored_total *last = &all[kept - (kept != 0)];
        if (kept && last->key.step == bucket &&
            memcmp(&last->key, &total->key, offsetof(struct total_key, step)) == 0) {
            last->samples += total->samples;
            last->total += total->total;
        } else {
            all[kept] = *total;
            all[kept++].key.step = (uint32_t)bucket;
        }
    }
    worker->totals.all.len = kept;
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
    join_steps(scan, worker, job);

    bool apart = query->tasks_apart && !is_wall;
    struct cell_queue queue = {&histogram->cells}, tasks = {&histogram->task_cells};
    struct cell_key key = {.cpu = query->needs & NEED_CPU ? CELL_NO_CPU : 0};
    vec_foreach(total, &worker->totals.all) {
        size_t done = (size_t)(total - worker->totals.all.items);
        if (done % LOOKAHEAD == 0)
            look_ahead(worker, histogram, query, &total->key.task, &total->key.stack,
                       sizeof(*total) / sizeof(uint32_t), worker->totals.all.len - done);
        struct stored_span span;
        if ((is_wall && !total_as_span(total, &span)) ||
            !translate(worker, histogram, query, total->key.task, total->key.stack, &key))
            continue;
        key.bucket = total->key.step;
        if (is_wall) {
            add_state(worker, histogram, query, &span, &key);
            worker->borrowed_ns += span.borrowed ? total->total : 0;
        } else {
            key.event = translate_event(scan, job->slice, total->key.kind);
        }
        if (apart)
            cell_queue_add(&tasks, (struct cell_key){TAKE(key.label, 0), 0, key.event, key.cpu},
                           total->samples, total->total);
        cell_queue_add(&queue, key, total->samples, total->total);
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

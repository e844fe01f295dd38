#include "query/sources/perf_samples.h"

#include "query/sources/perf_chains.h"
#include "query/sources/perf_deferred.h"
#include "query/sources/perf_leaves.h"

#define KNOWN_TASKS 256
#define PREFETCH_BYTES 1024
#define LINE_BYTES 64
#define NEED_EXACT_FRAMES (NEED_INLINE | NEED_LINES | NEED_ADDRESSES | NEED_EACH_SAMPLE)
#define HOT_LEAF_BITS 13
#define HOT_LEAF_CODE_BITS 8 /* neighbouring addresses share an entry */

/* What holds for a thread's samples over a span of time. */
struct known_task {
    int32_t pid, tid;
    uint64_t cgroup;
    int64_t since_ns, until_ns;
    struct chain_task code;
    uint32_t label;
};

/* A sample whose callers have their node. Leaves vary the most, and so miss the processor's caches
 * the most: they wait in a queue, and are looked up together. */
struct leaf {
    struct stack_node node;
    struct cell_key key;
    uint64_t period;
};

/* A recent cell, and the code around its leaf that belongs in it too. Most samples are summed here,
 * in one cache line, and skip the search for their function, their node and their cell. */
struct hot_leaf {
    struct stack_node node;
    uint64_t size_bytes; /* from the node's offset; 0 in an empty entry */
    struct cell cell;
    uint64_t padding;
};

struct sample_worker {
    const struct perf_counting *counting;
    const struct query *query;
    struct worker_histogram *histogram;
    bool apart;
    struct spooled present; /* for a spool: the time and the place of the record being read */
    uint64_t invalid_chains, unknown_records;
    data_counters counters;
    size_t leaf_count;
    struct leaf leaves[CELL_QUEUE_LENGTH];
    struct cell_queue cells, task_cells;
    struct known_task tasks[KNOWN_TASKS]; /* by tid; good for one chunk, as the history may grow */
    struct perf_deferred deferred;
    struct perf_chains chains;
    struct hot_leaf *hot_leaves; /* NULL if the query needs more of a sample than its cell */
};

static int image_of(void *context, uint32_t module, struct image **ret) {
    *ret = perf_modules_load(context, module)->image;
    return 0;
}

static struct sample_worker *worker_new(struct perf_counting *counting, unsigned index) {
    const struct query *query = counting->scan->query;
    struct sample_worker *worker = xnew(struct sample_worker, 1);
    worker->counting = counting;
    worker->query = query;
    worker->histogram = &counting->scan->histograms[index];
    worker->apart = query->tasks_apart;
    worker->cells.table = &worker->histogram->cells;
    worker->task_cells.table = &worker->histogram->task_cells;
    worker->deferred.total_bytes = &counting->parked_bytes;
    worker->chains.header = counting->header;
    worker->chains.tracer.image_of = image_of;
    worker->chains.tracer.context = worker->chains.modules = counting->modules;
    if (!worker->apart && !counting->scan->spool) {
        size_t size_bytes = sizeof(struct hot_leaf) << HOT_LEAF_BITS;
        worker->hot_leaves = aligned_alloc(LINE_BYTES, size_bytes);
        if (worker->hot_leaves)
            memset(worker->hot_leaves, 0, size_bytes);
    }
    return worker;
}

static void look_up_task(struct sample_worker *worker, const struct sample *sample,
                         int64_t order_ns, struct known_task *ret) {
    const struct perf_history *history = worker->counting->history;
    const struct data_header *header = worker->counting->header;
    int32_t pid = sample->origin.pid, tid = sample->origin.tid;
    struct task_view view = task_history_view(&history->task_history, pid, tid, order_ns);
    struct task_view kernel =
        task_history_view(&history->task_history, TASK_HISTORY_KERNEL, -1, order_ns);
    __auto_type cgroup = table_find(&history->cgroups, &sample->cgroup);
    char spare[COMM_BYTES];
    struct task task = {pid, tid, 0, task_history_comm(view.thread, tid, spare),
                        cgroup ? cgroup->path : ""};
    if (view.thread && view.thread->since_ns && !header->changes_untimed)
        task.since_usec = perf_time_usec(header, view.thread->since_ns);
    *ret = (struct known_task){
        .pid = pid,
        .tid = tid,
        .cgroup = sample->cgroup,
        .since_ns = MAX(view.since_ns, kernel.since_ns),
        .until_ns = MIN(view.until_ns, kernel.until_ns),
        .code.process = pid == TASK_HISTORY_KERNEL ? NULL : view.process,
        .code.nature = perf_history_nature(history, &view, pid, order_ns),
        .code.kernel = kernel.process ? kernel.process->space : NULL,
        .label = worker_histogram_label(worker->histogram, worker->query, &task),
    };
}

/* NULL if the query does not want the sample. */
static inline const struct known_task *select_task(struct sample_worker *worker,
                                                   const struct sample *sample, uint64_t position) {
    const struct data_header *header = worker->counting->header;
    const struct record_origin *origin = &sample->origin;
    const struct query *query = worker->query;
    if (!query_in_window(query, perf_time_usec(header, origin->time_ns)))
        return NULL;
    if (query->cpus.sorted.len && !number_filter_passes(&query->cpus, origin->cpu)) {
        misses_add_cpu(&worker->histogram->misses, origin->cpu);
        return NULL;
    }
    int64_t order_ns = data_order(header, origin->time_ns, position);
    struct known_task *task = &worker->tasks[(uint32_t)origin->tid % KNOWN_TASKS];
    if (unlikely(task->tid != origin->tid || task->pid != origin->pid ||
                 task->cgroup != sample->cgroup || order_ns < task->since_ns ||
                 order_ns >= task->until_ns))
        look_up_task(worker, sample, order_ns, task);
    return task->label == LABEL_FILTERED ? NULL : task;
}

/* A leaf is made in its place in the queue, since copying one that was just written stalls. */
static inline struct leaf *next_leaf(struct sample_worker *worker) {
    return &worker->leaves[worker->leaf_count];
}

/* Where the kernel was entered is no call site, so it can be moved as a leaf can. All the kernel's
 * frames above it are then shared by the whole function. */
static void round_interrupted(struct sample_worker *worker, struct unwind_frame *frame) {
    struct stack_node node = {frame->offset, frame->module};
    perf_leaf_round(worker->counting->source, worker->counting->modules, &node);
    frame->offset = node.offset;
}

/* Fills in the next leaf, but for its event and its period. */
static inline void trace(struct sample_worker *worker, const struct data_event *event,
                         const struct sample *sample, const struct deferred_chain *deferred,
                         const struct known_task *task) {
    struct tracer *tracer = &worker->chains.tracer;
    unsigned needs = worker->query->needs;
    enum trace_end end = perf_chains_trace(&worker->chains, event, sample, deferred, &task->code);
    worker->invalid_chains += end == TRACE_INVALID;
    uint32_t parent = end == TRACE_WHOLE ? STACK_WHOLE : STACK_TRUNCATED;
    if ((needs & (NEED_CALLERS | NEED_EXACT_FRAMES)) == NEED_CALLERS && tracer->kernel_count &&
        tracer->count > tracer->kernel_count)
        round_interrupted(worker, &tracer->frames[tracer->kernel_count]);
    if (needs & NEED_CALLERS && tracer->count > 1)
        parent = stacks_add(&worker->histogram->stacks, tracer->frames + 1, tracer->count - 1,
                            end != TRACE_WHOLE);
    struct leaf *leaf = next_leaf(worker);
    leaf->node = stack_node_make(parent, tracer->frames[0].module, tracer->frames[0].offset);
    leaf->key.label = task->label;
    leaf->key.bucket = query_bucket(
        worker->query, perf_time_usec(worker->counting->header, sample->origin.time_ns));
    leaf->key.cpu = needs & NEED_CPU ? (uint16_t)MIN(sample->origin.cpu, CELL_NO_CPU) : 0;
}

static inline struct hot_leaf *hot_leaf_of(const struct sample_worker *worker,
                                           const struct leaf *leaf) {
    uint64_t code = leaf->node.offset >> HOT_LEAF_CODE_BITS ^ (uint64_t)leaf->node.module << 24 ^
                    (uint64_t)leaf->node.parent << 32;
    uint64_t cell =
        leaf->key.label ^ (uint64_t)leaf->key.cpu << 20 ^ (uint64_t)leaf->key.event << 8;
    return &worker->hot_leaves[hash_mix(code, cell << 40) >> (64 - HOT_LEAF_BITS)];
}

static inline void retire(struct sample_worker *worker, const struct hot_leaf *hot) {
    if (hot->size_bytes)
        cell_queue_add(&worker->cells, hot->cell.key, hot->cell.samples, hot->cell.period);
}

/* Sums the leaves that are hot, and leaves the others in the queue, with their entries in `ret`.
 * Which a leaf is cannot be predicted, so nothing branches on it. */
static size_t sum_hot_leaves(struct sample_worker *worker, size_t count, struct hot_leaf **ret) {
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(ret[i] = hot_leaf_of(worker, &worker->leaves[i]), 1);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct leaf leaf = worker->leaves[i];
        struct hot_leaf *hot = ret[i];
        const struct cell_key *key = &hot->cell.key;
        uint32_t differences =
            (leaf.node.module ^ hot->node.module) | (leaf.node.parent ^ hot->node.parent) |
            (leaf.key.label ^ key->label) | (leaf.key.bucket ^ key->bucket) |
            (uint32_t)(leaf.key.event ^ key->event) | (uint32_t)(leaf.key.cpu ^ key->cpu);
        uint64_t is_hot = (uint64_t)(differences == 0) &
                          (uint64_t)(leaf.node.offset - hot->node.offset < hot->size_bytes);
        hot->cell.samples += is_hot;
        hot->cell.period += leaf.period & -is_hot;
        worker->leaves[kept] = leaf;
        ret[kept] = hot;
        kept += 1 - is_hot;
    }
    return kept;
}

static void flush_leaves(struct sample_worker *worker) {
    struct stacks *stacks = &worker->histogram->stacks;
    struct hot_leaf *entries[ARRAY_LEN(worker->leaves)] = {};
    uint32_t sizes_bytes[ARRAY_LEN(worker->leaves)];
    size_t count = TAKE(worker->leaf_count, 0);
    if (worker->hot_leaves)
        count = sum_hot_leaves(worker, count, entries);
    for (size_t i = 0; i < count; i++)
        sizes_bytes[i] = worker->query->needs & (NEED_INLINE | NEED_LINES | NEED_ADDRESSES)
                             ? 1
                             : perf_leaf_round(worker->counting->source, worker->counting->modules,
                                               &worker->leaves[i].node);
    table_prefetch(&stacks->nodes, &worker->leaves[0].node, sizeof(struct leaf), count);
    for (size_t i = 0; i < count; i++) {
        const struct leaf *leaf = &worker->leaves[i];
        struct cell_key key = leaf->key;
        if (worker->apart)
            cell_queue_add(&worker->task_cells,
                           (struct cell_key){TAKE(key.label, 0), 0, key.event, key.cpu}, 1,
                           leaf->period);
        key.stack = table_intern(&stacks->nodes, &leaf->node);
        if (entries[i]) {
            retire(worker, entries[i]);
            *entries[i] = (struct hot_leaf){leaf->node, sizes_bytes[i], {key, 1, leaf->period}};
        } else {
            cell_queue_add(&worker->cells, key, 1, leaf->period);
        }
    }
}

static inline void add(struct sample_worker *worker, uint32_t row, uint64_t period) {
    struct leaf *leaf = &worker->leaves[worker->leaf_count++];
    leaf->key.event = (uint16_t)row;
    leaf->period = period;
    struct scan *scan = worker->counting->scan;
    if (unlikely(scan->spool)) {
        worker->present.period = period;
        worker->present.key = leaf->key;
        worker->present.key.stack = table_intern(&worker->histogram->stacks.nodes, &leaf->node);
        leaf->key = scan_keep(scan, worker->histogram, &worker->present);
    }
    if (worker->leaf_count == ARRAY_LEN(worker->leaves))
        flush_leaves(worker);
}

/* A sample on its way to being counted, which it may be for several events. */
struct visit {
    const uint8_t *record;
    uint64_t position;
    bool is_parked; /* it waits for its deferred call chain, and has no leaf yet */
};

/* False if the query does not want the sample. */
static inline bool begin_visit(struct sample_worker *worker, const struct data_event *event,
                               const struct sample *sample, bool may_park, struct visit *visit) {
    const struct known_task *task = select_task(worker, sample, visit->position);
    if (!task)
        return false;
    if (unlikely(worker->counting->scan->spool))
        worker->present = (struct spooled){
            perf_time_usec(worker->counting->header, sample->origin.time_ns), visit->position};
    struct deferred_chain chain;
    uint64_t cookie = sample_cookie(sample);
    bool found = cookie && perf_deferred_find(&worker->deferred, cookie, &chain);
    visit->is_parked = cookie && !found && may_park;
    if (likely(!visit->is_parked))
        trace(worker, event, sample, found ? &chain : NULL, task);
    return true;
}

static inline void credit(struct sample_worker *worker, const struct visit *visit,
                          const struct data_event *event, uint64_t period) {
    if (event->row == DATA_NO_ROW)
        return;
    if (unlikely(visit->is_parked))
        perf_deferred_park(&worker->deferred, (struct parked_sample){visit->record, event->row,
                                                                     visit->position, period});
    else
        add(worker, event->row, period);
}

/* Each counter that has moved since its last reading gets a sample, weighing the difference. A
 * sample that the query does not want still moves the counters on. */
static void add_readings(struct sample_worker *worker, const struct data_event *event,
                         const struct sample *sample, bool wanted, struct visit visit) {
    struct leaf leaf = *next_leaf(worker);
    uint64_t format = event->layout.read_format;
    struct readings readings = readings_open(format, sample->readings);
    for (struct reading reading; readings_next(&readings, &reading);) {
        struct data_counter_key key = data_counter_key(event, sample, reading.id);
        uint64_t before = TAKE(table_put(&worker->counters, &key, NULL)->value, reading.value);
        const struct data_event *member = data_event_by_id(worker->counting->header, reading.id);
        *next_leaf(worker) = leaf;
        /* A counter that has gone back is a new thread's, under an old thread's id. */
        if (wanted && member && reading.value != before)
            credit(worker, &visit, member, reading.value - (reading.value > before ? before : 0));
    }
}

static inline void count_sample(struct sample_worker *worker, const uint8_t *record,
                                struct perf_event_header head, uint64_t position) {
    const struct data_event *event = data_event_of(worker->counting->header, record, head);
    if (unlikely(!event || event->time_offset + 8 > head.size))
        return; /* the index has counted it */
    struct sample sample;
    bool whole = sample_parse(&event->layout, record, &sample);
    if (unlikely(!whole)) {
        /* Its head is still good, and is counted as a sample whose chain is invalid. */
        static const uint64_t invalid = UINT64_MAX;
        if (!sample_parse_origin(&event->layout, record, &sample.origin)) {
            worker->unknown_records++;
            return;
        }
        sample.chain = &invalid;
        sample.chain_length = 1;
        sample.branch_count = 0;
    }
    struct visit visit = {record, position};
    bool wanted = begin_visit(worker, event, &sample, true, &visit);
    if (unlikely(event->layout.sample_type & PERF_SAMPLE_READ) &&
        event->layout.read_format & PERF_FORMAT_ID && whole)
        add_readings(worker, event, &sample, wanted, visit);
    else if (wanted)
        credit(worker, &visit, event, sample.period);
}

/* Of a record with a copied stack, only the start and the last word are sure to be read. The next
 * record is mostly about as long as this one. */
static inline void prefetch_next(const uint8_t *record, size_t size_bytes) {
    if (size_bytes <= PREFETCH_BYTES)
        return data_prefetch(record, size_bytes);
    const uint8_t *next = record + size_bytes;
    for (size_t at = 0; at < PREFETCH_BYTES; at += LINE_BYTES)
        __builtin_prefetch(next + at);
    for (int line = -2; line <= 2; line++)
        __builtin_prefetch(next + size_bytes + (ptrdiff_t)line * LINE_BYTES);
}

/* A sample in the window may have its deferred call chain at any time after it. */
static bool may_meet(const struct perf_counting *counting, const struct data_chunk *chunk) {
    const struct query *query = counting->scan->query;
    return perf_time_usec(counting->header, chunk->last_ns) >= query->since_usec &&
           (chunk->has_deferred_chains ||
            (chunk->samples &&
             perf_time_usec(counting->header, chunk->first_ns) < query->until_usec));
}

static struct sample_worker *begin_work(struct perf_counting *counting, unsigned index) {
    if (!counting->workers[index])
        counting->workers[index] = worker_new(counting, index);
    struct sample_worker *worker = counting->workers[index];
    const char *arch = counting->header->arch;
    worker->chains.tracer.arch = arch ? unwind_arch_from_name(arch) : unwind_arch_native();
    memset(worker->tasks, 0, sizeof(worker->tasks));
    return worker;
}

static void end_work(struct sample_worker *worker) {
    flush_leaves(worker);
    cell_queue_flush(&worker->cells);
    cell_queue_flush(&worker->task_cells);
}

void perf_count_chunk(struct perf_counting *counting, unsigned index,
                      const struct data_chunk *chunk) {
    if (!may_meet(counting, chunk))
        return;
    struct sample_worker *worker = begin_work(counting, index);
    vec_foreach(counter, &chunk->counters)
        *table_put(&worker->counters, &counter->key, NULL) = *counter;

    if (chunk->part)
        data_part_enter(chunk->part);
    perf_deferred_enter(&worker->deferred, chunk, counting->awaited);
    for (size_t at = 0; at < chunk->size_bytes;) {
        const uint8_t *record = chunk->bytes + at;
        struct perf_event_header head = record_header(record);
        if (unlikely(head.size < sizeof(head)) && chunk->part) {
            chunk->part->shrank = true; /* the index saw a record here */
            break;
        }
        prefetch_next(record, head.size);
        if (likely(head.type == PERF_RECORD_SAMPLE))
            count_sample(worker, record, head, chunk->position + at);
        at += head.size;
    }
    if (chunk->part) {
        uint64_t start = (uint64_t)(chunk->bytes - chunk->part->bytes);
        data_part_leave(chunk->part, start, start + chunk->size_bytes);
    }
    end_work(worker);
}

static void count_parked(struct sample_worker *worker, const struct parked_sample *parked) {
    const uint8_t *record = parked->record;
    const struct data_event *event =
        data_event_of(worker->counting->header, record, record_header(record));
    struct sample sample;
    struct visit visit = {record, parked->position};
    if (event && sample_parse(&event->layout, record, &sample) &&
        begin_visit(worker, event, &sample, false, &visit))
        add(worker, parked->row, parked->period);
}

int perf_count_parked(struct perf_counting *counting, struct error *err) {
    if (counting->parked_bytes == 0)
        return 0;
    if (counting->parked_bytes > PERF_PARKED_MAX_BYTES)
        return error_set(err, ERROR_LIMIT,
                         "more than %zu MiB of samples wait for their deferred call chains; choose "
                         "a shorter window",
                         PERF_PARKED_MAX_BYTES / MIB);
    struct sample_worker *worker = begin_work(counting, 0), **all = counting->workers;
    struct sample_worker **end = all + counting->scan->workers;
    table_free(&worker->deferred.present);
    for (struct sample_worker **other = all; other < end; other++)
        if (*other)
            perf_deferred_adopt(&worker->deferred, &(*other)->deferred);
    for (struct sample_worker **other = all; other < end; other++)
        for (size_t i = 0; *other && i < (*other)->deferred.parked.len; i++)
            count_parked(worker, &(*other)->deferred.parked.items[i]);
    end_work(worker);
    return scan_advance(counting->scan, 0, err);
}

void perf_counting_start(struct perf_counting *counting) {
    counting->workers = xnew(struct sample_worker *, counting->scan->workers);
}

void perf_counting_finish(struct perf_counting *counting) {
    bool met[FLAW_KINDS] = {};
    for (unsigned i = 0; i < counting->scan->workers; i++) {
        struct sample_worker *worker = counting->workers[i];
        if (!worker)
            continue;
        for (size_t k = 0; worker->hot_leaves && k < (size_t)1 << HOT_LEAF_BITS; k++)
            retire(worker, &worker->hot_leaves[k]);
        cell_queue_flush(&worker->cells);
        free(worker->hot_leaves);
        metadata_add_loss(counting->scan->metadata, LOSS_INVALID_CHAINS, worker->invalid_chains,
                          "");
        metadata_add_loss(counting->scan->metadata, LOSS_UNKNOWN_RECORDS, worker->unknown_records,
                          "");
        for (enum chain_flaw flaw = 0; flaw < FLAW_KINDS; flaw++)
            met[flaw] |= worker->chains.met[flaw];
        perf_chains_free(&worker->chains);
        perf_deferred_free(&worker->deferred);
        table_free(&worker->counters);
        free(worker);
    }
    free(counting->workers);
    /* The others explain truncated stacks, which every view counts. */
    met[FLAW_USER_ONLY] &= (counting->scan->query->needs & NEED_CALLERS) != 0;
    for (enum chain_flaw flaw = 0; flaw < FLAW_KINDS; flaw++)
        if (met[flaw])
            perf_chains_explain(flaw, counting->scan->metadata);
}

/* A recording is surveyed once, which gives its span and the history of its tasks, and its samples
 * are then counted for each query. A streamed one with a single writer does both in one pass. */
#include "query/sources/perf_source.h"

#include "base/huge_heap.h"

/* A smaller recording has too few distinct stacks to gain from huge pages. */
#define HUGE_HEAP_MIN_BYTES (32 * MIB)

struct pass {
    struct perf_source *perf;
    struct scan *scan;
    struct perf_counting *counting;
};

static struct perf_source *perf_of(struct source *source) {
    return container_of(source, struct perf_source, source);
}

/* Indexing a byte takes far less time than counting it, and the progress bar should show that. */
#define INDEX_PROGRESS_DIVISOR 8

static int advance_index(void *context, uint64_t done_bytes, struct error *err) {
    const struct pass *pass = context;
    return scan_advance(pass->scan, done_bytes / INDEX_PROGRESS_DIVISOR, err);
}

static int check_whole(const struct perf_source *perf, struct error *err) {
    vec_foreach(part, &perf->data.parts) {
        if (part->shrank)
            return error_set(err, ERROR_FAILED,
                             "%s was shortened, or could not be read, during the query",
                             perf->data.name);
    }
    return 0;
}

/* A streamed recording's samples are counted on the way, unless `counting` is NULL. */
static int event_list(struct perf_source *perf, struct scan *scan, struct perf_counting *counting,
                      struct error *err) {
    if (TAKE(perf->begun, true))
        return error_set(err, ERROR_FAILED, "%s cannot be read a second time", perf->data.name);
    int r;
    if (perf->data.streamed) {
        r = perf_run_batches(perf, scan, counting, err);
    } else {
        struct pass pass = {perf, scan};
        struct data_indexing how = {scan->workers, &pass, advance_index};
        r = data_index_build(&perf->index, &perf->data, &how, err) ?: check_whole(perf, err);
        if (r >= 0)
            perf_history_advance(&perf->history, &perf->index, &perf->modules, INT64_MAX);
    }
    if (r >= 0 && perf->data.header.events.len == 0)
        r = error_set(err, ERROR_FAILED, "%s is cut short or damaged: it describes no event",
                      perf->data.name);
    perf->listed_event = r >= 0;
    return r;
}

static void get_span(const struct perf_source *perf, int64_t *ret_since_usec,
                     int64_t *ret_until_usec) {
    *ret_since_usec = perf_time_usec(&perf->data.header, perf->index.first_ns);
    *ret_until_usec = perf_time_usec(&perf->data.header, perf->index.last_ns) + 1;
}

static int perf_span(struct source *source, int64_t *ret_since_usec, int64_t *ret_until_usec,
                     struct error *err) {
    struct perf_source *perf = perf_of(source);
    if (!perf->listed_event && perf->data.is_pipe) {
        error_set(err, ERROR_INVALID,
                  "%s is a pipe, whose end is not known beforehand; save it to a file first",
                  perf->data.name);
        return -ESPIPE;
    }
    if (!perf->listed_event) {
        struct query query = {.observer = perf->observer};
        AUTO(scan_free) struct scan scan;
        scan_init(&scan, &query, query_workers(perf->jobs), NULL);
        scan.total = perf->data.total_bytes / (perf->data.streamed ? 1 : INDEX_PROGRESS_DIVISOR);
        int r = event_list(perf, &scan, NULL, err);
        if (r < 0)
            return r;
    }
    get_span(perf, ret_since_usec, ret_until_usec);
    return 0;
}

/* Reading the kernel's symbols is one long step, so it is the first job and overlaps the others. */
static int count_chunk(void *context, unsigned worker, size_t job, struct error *err) {
    const struct pass *pass = context;
    if (job == 0) {
        perf_kernel_prepare(&pass->perf->modules);
        return 0;
    }
    const struct data_chunk *chunk = &pass->perf->index.chunks.items[job - 1];
    perf_count_chunk(pass->counting, worker, chunk);
    return scan_advance(pass->scan, chunk->size_bytes, err);
}

static int count(struct perf_source *perf, struct perf_counting *counting, struct error *err) {
    const struct data *data = &perf->data;
    struct scan *scan = counting->scan;
    scan->total = data->total_bytes;
    /* The writers of a directory mark no rounds, so any of them may hold the earliest record. */
    if (data->is_pipe || (data->streamed && data->parts.len == 1 && !perf->listed_event))
        return event_list(perf, scan, counting, err);
    if (!perf->listed_event) {
        scan->total += data->total_bytes / (data->streamed ? 1 : INDEX_PROGRESS_DIVISOR);
        int r = event_list(perf, scan, NULL, err);
        if (r < 0)
            return r;
    }
    if (data->streamed)
        return perf_run_batches(perf, scan, counting, err);
    struct pass pass = {perf, scan, counting};
    return pool_run(scan->workers, perf->index.chunks.len + 1, count_chunk, &pass, err)
               ?: check_whole(perf, err);
}

static void add_events(struct data_header *header, struct metadata *metadata) {
    AUTO_FREE const char **names = data_event_names(header);
    for (size_t i = 0; i < header->events.len; i++) {
        const struct data_event *event = &header->events.items[i];
        if (event->row == DATA_NO_ROW)
            continue;
        uint32_t id = metadata_add_event(metadata, names[i], event->is_clock ? "ns" : "events");
        uint32_t leader = header->events.items[data_event_leader(header, i)].row;
        if (leader != DATA_NO_ROW)
            metadata->events.items[id].leader = leader;
        metadata->events.items[id].lacks_stacks = event->stacks == DATA_STACKS_NONE;
        metadata->events.items[id].may_skip_callers =
            event->stacks != DATA_STACKS_COPY && event->stacks != DATA_STACKS_LBR;
    }
}

static void add_warnings(const struct perf_source *perf, struct metadata *metadata) {
    const struct data_header *header = &perf->data.header;
    unsigned flaws = perf->data.flaws | perf->index.flaws;
    if (header->unfinished)
        metadata_warn(metadata,
                      "the recording is unfinished: perf record was killed, or is still running; "
                      "this is what it has written");
    else if (flaws & DATA_CUT_SHORT)
        metadata_warn(metadata, "the recording is cut short; this is what it holds");
    else if (header->features_lost)
        metadata_warn(metadata,
                      "the recording is cut short after its samples, so build ids and the "
                      "names of events may be missing");
    if (flaws & DATA_DAMAGED)
        metadata_warn(metadata, "the recording is damaged; what follows the damage was not read");
    if (header->changes_untimed)
        metadata_warn(metadata,
                      "records have no timestamps, so they were taken in file order, and some "
                      "samples may have an earlier or later name or mapping of their task");
    if (perf->hurried)
        metadata_warn(
            metadata,
            "records came more than %zu MiB out of order, so some samples may have an earlier "
            "name or mapping of their task; record to a plain file",
            PERF_HELD_MAX_BYTES / MIB);
}

static int perf_scan(struct source *source, struct scan *scan, struct error *err) {
    struct perf_source *perf = perf_of(source);
    const struct data_header *header = &perf->data.header;
    const struct query *query = scan->query;
    struct metadata *metadata = scan->metadata;
    struct perf_counting counting = {scan,           header, &perf->history,
                                     &perf->modules, source, &perf->index.awaited};
    perf_counting_start(&counting);
    int r = count(perf, &counting, err);
    if (r >= 0)
        r = perf_count_parked(&counting, err);
    perf_counting_finish(&counting);
    if (r < 0)
        return r;
    if (header->samples_untimed && (query->since_usec > INT64_MIN || query->until_usec < INT64_MAX))
        return error_set(err, ERROR_INVALID,
                         "the samples of %s have no timestamps, so no window can be chosen",
                         perf->data.name);

    get_span(perf, &metadata->since_usec, &metadata->until_usec);
    metadata->since_usec = MAX(metadata->since_usec, query->since_usec);
    metadata->until_usec = MIN(metadata->until_usec, query->until_usec);
    metadata->no_wall_clock = !header->has_wall_clock;
    metadata_set_machine(metadata, header->hostname, header->release, header->arch);
    add_events(&perf->data.header, metadata);
    add_warnings(perf, metadata);
    perf_history_add_metadata(&perf->history, header, query, metadata);
    metadata_add_loss(metadata, LOSS_UNKNOWN_RECORDS, perf->index.unknown_records, "");
    return 0;
}

static void perf_load(struct source *source, uint32_t module, struct code *ret) {
    struct perf_modules *modules = &perf_of(source)->modules;
    *ret = *perf_modules_load(modules, module);
    const uint8_t *id = perf_module_build_id(modules, modules->all.items[module]);
    if (id)
        ret->build_id = perf_build_id(id);
}

static void perf_free(struct source *source) {
    struct perf_source *perf = perf_of(source);
    perf_history_free(&perf->history);
    perf_modules_free(&perf->modules);
    data_index_free(&perf->index);
    data_close(&perf->data);
    free(perf);
}

int perf_source_open(int fd, const char *name, const struct input_options *options,
                     struct source **ret, struct error *err) {
    static const struct source_ops ops = {perf_span, perf_scan, perf_load, perf_free};
    struct perf_source *perf = xnew(struct perf_source, 1);
    AUTO(source_freep) struct source *source = &perf->source;
    perf->source.ops = &ops;
    perf->jobs = options->jobs;
    perf->observer = options->observer;
    int r = data_open(&perf->data, fd, name, err);
    if (r >= 0 && perf->data.total_bytes >= HUGE_HEAP_MIN_BYTES)
        huge_heap_enable(query_workers(options->jobs));
    if (r >= 0)
        r = perf_modules_init(&perf->modules, &perf->data, &perf->index, options, err);
    perf->source.scans_everything = perf->data.streamed;
    perf->source.resolver.cache = perf->modules.cache;
    if (r >= 0)
        *ret = TAKE_PTR(source);
    return r;
}

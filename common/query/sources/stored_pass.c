/* Slices are taken in batches, so that memory does not grow with the window. The workers first open
 * a batch's slices, and then share out runs of its index entries. */
#include "query/sources/stored_pass.h"

#include "base/human.h"
#include "query/context.h"
#include "query/engine/unmatched.h"
#include "query/sources/stored_coverage.h"
#include "query/sources/stored_holdings.h"

#define BATCH_SLICES_PER_WORKER 4
#define RUNS_PER_WORKER 8
#define ESTIMATE_MARGIN 2
#define COARSE_GAP "only totals by process are kept of this time, without threads, CPUs or instants"
#define NO_WALL_GAP "no wall time was recorded then"

struct pass {
    struct stored *stored;
    struct scan *scan;
    struct block_worker *workers;
    struct stored_plan plan;
    VEC(struct open_slice) batch;
    VEC(struct block_job) jobs;
    struct coverage coverage;
    struct later_wakeups later;
    struct waker_modules later_modules;
    struct stored_held held;
    size_t run_length;
    uint32_t imported_events; /* if there are any, they are every slice's */
    bool lacks_wall_time;     /* that was asked for, in some of them */
    bool had_tasks;           /* in the window, in some of them */
};

static uint32_t number_module(struct stored *stored, const struct module *module) {
    return stored_modules_add(&stored->modules, module);
}

static int open_slice(void *context, unsigned worker, size_t job, struct error *err) {
    struct pass *pass = context;
    const struct query *query = pass->scan->query;
    struct open_slice *open = &pass->batch.items[job];
    const struct time_ranges *ranges = &open->plan->ranges;
    open->slice = (struct slice){open->plan->name, open->plan->table,
                                 query->ignores_code && !(query->needs & NEED_WAKER_STACKS)};
    open->slice.reads_context = query->context || query->needs & NEED_HOLDINGS;
    int r = slice_open(&open->slice, pass->stored->tree, ranges->all.items[0].since_usec,
                       vec_last(&ranges->all)->until_usec, &pass->workers[worker].reader, err);
    open->deleted = r == -ENOENT;
    if (r < 0 && !open->deleted)
        return r;

    struct catalog *catalog = &open->slice.catalog;
    module_uses_find(&open->modules, &pass->stored->modules, catalog, query->frames);
    slice_stacks_make(&open->stacks, catalog, &open->modules, query, pass->stored->modules.seed);
    return scan_advance(pass->scan, 0, err);
}

static bool had_tasks(const struct slice *slice, const struct metadata *metadata) {
    int64_t since_usec = MAX(slice->name.start_usec, metadata->since_usec);
    vec_foreach(vacancy, &slice->catalog.vacancies) {
        if (vacancy->since_usec <= since_usec)
            since_usec = MAX(since_usec, vacancy->until_usec);
    }
    return since_usec < MIN(slice->catalog.covered_usec, metadata->until_usec);
}

/* For a slice that was to fill in what another's totals were not read for. */
static void add_gap_to_ranges(struct metadata *metadata, const struct planned_slice *plan,
                              const char *cause) {
    vec_foreach(range, &plan->ranges.all)
        metadata_add_partial_gap(metadata, MAX(range->since_usec, slice_since_usec(&plan->name)),
                                 MIN(range->until_usec, slice_until_usec(&plan->name)), cause);
}

static void gather_context(const struct query *query, const struct open_slice *open) {
    const struct catalog *catalog = &open->slice.catalog;
    vec_foreach(reading, &catalog->readings) {
        if (time_ranges_hold(&open->plan->ranges, reading_last_usec(reading)))
            context_add_reading(query->context, reading);
    }
    vec_foreach(death, &catalog->deaths) {
        if (time_ranges_hold(&open->plan->ranges, death->time_usec) &&
            query_wants_task(query, &death->task))
            context_add_death(query->context, death);
    }
    vec_foreach(size, &catalog->sizes) {
        const struct task *task = &catalog->processes.items[size->process];
        if (query->context->wants_sizes && time_ranges_hold(&open->plan->ranges, size->time_usec) &&
            query_wants_task(query, task))
            context_add_size(query->context, task, size);
    }
}

static void gather_metadata(struct pass *pass, const struct open_slice *open) {
    const struct slice *slice = &open->slice;
    const struct query *query = pass->scan->query;
    const struct catalog *catalog = &slice->catalog;
    struct metadata *metadata = pass->scan->metadata;

    if (open->plan->tells_gaps)
        coverage_add_slice(&pass->coverage, slice);
    else if (slice->damaged_blocks)
        add_gap_to_ranges(metadata, open->plan, DAMAGE_GAP);
    metadata->damaged_blocks += slice->damaged_blocks;
    metadata->held_events |= catalog->held_events;
    metadata->has_titles |= catalog->has_titles;
    metadata->has_wall_time |= catalog->has_wall_time;
    pass->had_tasks |= had_tasks(slice, metadata);
    vec_foreach(loss, &catalog->losses) {
        if (time_ranges_hold(&open->plan->ranges, loss->time_usec))
            metadata_add_loss(metadata, loss->kind, loss->count, loss->cause);
    }
    vec_foreach(exit, &catalog->exits) {
        if ((query->needs & NEED_LIFE) && time_ranges_hold(&open->plan->ranges, exit->time_usec))
            metadata_add_exit(metadata, exit->pid, exit->tid, exit->time_usec);
    }
    if (query->context)
        gather_context(query, open);
}

static void number_wakers(struct pass *pass, const struct catalog *catalog,
                          struct waker_modules *modules) {
    unsigned needs = pass->scan->query->needs;
    if (!(needs & NEED_WAKER_STACKS))
        return;
    module_uses_find(&modules->uses, &pass->stored->modules, catalog, pass->scan->query->frames);
    module_uses_finish(&modules->uses, &pass->stored->modules, catalog);
    vec_foreach(task, &catalog->tasks) {
        const char *name =
            needs & NEED_TITLE && task->title && task->title[0] ? task->title : task->comm;
        vec_push(
            &modules->of_task,
            number_module(pass->stored, &(struct module){MODULE_STATE, "[state]", name ?: "", ""}));
    }
}

/* Once a slice turns out to have wakers, so that a recording without any is read only once. */
static int gather_wakeups(struct pass *pass, struct error *err) {
    bool has_wakers = false;
    vec_foreach(open, &pass->batch)
        has_wakers |= open->slice.catalog.has_wakers;
    if (!has_wakers || pass->later.is_gathered || !(pass->scan->query->needs & NEED_ANY_WAKER))
        return 0;
    int r = later_wakeups_gather(&pass->later, pass->stored->tree, pass->scan->query, err);
    number_wakers(pass, &pass->later.catalog, &pass->later_modules);
    if (pass->later.is_incomplete)
        metadata_warn(pass->scan->metadata,
                      "there are too many long waits to find the wakers of all; "
                      "ask for a shorter window");
    return r;
}

static void plan_wall_time(struct pass *pass, struct open_slice *open) {
    const struct slice *slice = &open->slice;
    struct metadata *metadata = pass->scan->metadata;
    open->state_module =
        number_module(pass->stored, &(struct module){MODULE_STATE, "[state]", "", ""});
    open->no_stack_module = number_module(pass->stored, &NO_STACK_MODULE);
    if (slice->catalog.has_wall_time)
        block_number_event(metadata, &(struct catalog_event){WALL_EVENT, "ns"});
    else
        metadata_add_gap(metadata, slice->name.start_usec, slice->catalog.covered_usec,
                         NO_WALL_GAP);
    pass->lacks_wall_time |= !slice->catalog.has_wall_time;
    metadata->lacks_wakers |= slice->catalog.has_wall_time && !slice->catalog.has_wakers;
    open->wakers = (struct slice_wakers){&slice->catalog, .later = &pass->later,
                                         &pass->later_modules, open->state_module};
    if (slice->catalog.has_wakers)
        number_wakers(pass, &slice->catalog, &open->wakers.modules);
}

static void add_jobs(struct pass *pass, struct block_job job) {
    if (job.entry->kind != BLOCK_SAMPLES && job.entry->kind != BLOCK_SPANS) {
        vec_push(&pass->jobs, job);
        return;
    }
    vec_foreach(range, &job.slice->plan->ranges.all) {
        if (job.entry->last_usec >= range->since_usec && job.entry->first_usec < range->until_usec)
            vec_push(&pass->jobs, job)->range = range;
    }
}

/* In the order of the slices, so that ids do not depend on which worker was first. */
static void plan_slice(struct pass *pass, struct open_slice *open) {
    const struct slice *slice = &open->slice;
    const struct query *query = pass->scan->query;
    gather_metadata(pass, open);
    module_uses_finish(&open->modules, &pass->stored->modules, &slice->catalog);
    pass->scan->metadata->languages |= open->modules.languages;
    if (query->needs & NEED_HOLDINGS) {
        stored_held_add_slice(&pass->held, pass->workers, open);
        return;
    }
    for (uint32_t event = 0; event < pass->imported_events; event++)
        vec_push(&open->events, event);
    bool wall = query->needs & NEED_WALL;
    if (wall)
        plan_wall_time(pass, open);
    else
        vec_foreach(event, &slice->catalog.events)
            vec_push(&open->events, block_number_event(pass->scan->metadata, event));
    struct counting *counting = query->counting;
    bool wants_samples = !counting || counting_plan(counting, &slice->catalog, &open->counted);
    /* Intervals after the window's end were stored after the query began. */
    vec_foreach(range, &open->plan->ranges.all) {
        if (counting)
            counting_plan_range(
                counting, &slice->catalog,
                (struct catalog_interval){range->since_usec,
                                          MIN(range->until_usec, pass->scan->metadata->until_usec)},
                &open->counted);
    }
    struct misses *misses = &pass->scan->histograms[0].misses; /* no worker runs now */
    bool has_counts = false;
    vec_foreach(file, &slice->files) {
        vec_foreach(entry, &file->index.blocks) {
            bool is_wall = entry->kind == BLOCK_SPANS || entry->kind == BLOCK_WALL_TOTALS;
            if (!(entry->kind == slice->table && wants_samples && !wall) &&
                !(is_wall && wall && slice->catalog.has_wall_time) &&
                !(entry->kind == BLOCK_COUNTS && counting))
                continue;
            bool cpu_passes = number_filter_passes(&query->cpus, entry->cpu);
            if (cpu_passes)
                add_jobs(pass, (struct block_job){open, file, entry});
            else if (entry->kind != BLOCK_COUNTS || !wants_samples)
                misses_add_cpu(misses, entry->cpu);
            has_counts |= cpu_passes && !wants_samples;
        }
    }
    vec_foreach(task, &slice->catalog.tasks) {
        if (has_counts && task->comm)
            misses_try_task(misses, query, task);
    }
}

static int run_job(struct scan *scan, struct block_worker *worker, unsigned index,
                   struct block_job *job, struct error *err) {
    size_t cells_before = scan->histograms[index].cells.len;
    int r;
    if (job->entry->kind == BLOCK_SAMPLES)
        r = block_count(scan, worker, &scan->histograms[index], job);
    else if (job->entry->kind == BLOCK_SPANS)
        r = block_count_spans(scan, worker, &scan->histograms[index], job);
    else if (block_has_totals(job->entry->kind))
        r = block_count_totals(scan, worker, &scan->histograms[index], job);
    else
        r = counting_add_block(scan->query->counting, index, &job->slice->counted, job->file,
                               job->entry, &worker->reader);
    job->damaged = r == -EBADMSG;
    size_t most = scan->query->max_cells ?: COUNTING_MAX_CELLS;
    size_t cells = scan->histograms[index].cells.len;
    /* Each block of totals has other stacks, so one shows if the slice has far too many. */
    if (scan->query->max_cells && job->entry->kind == BLOCK_STACK_TOTALS)
        cells = MAX(cells, (cells - cells_before) * job->file->index.blocks.len / scan->workers /
                               ESTIMATE_MARGIN);
    if (r == -E2BIG || (scan->query->bucket_usec && cells > most))
        return error_set(err, ERROR_LIMIT,
                         "there are over %zu counts to keep apart; ask for a shorter window, a "
                         "longer interval or fewer keys",
                         most);
    return 0;
}

static int count_run(void *context, unsigned index, size_t run, struct error *err) {
    struct pass *pass = context;
    struct block_worker worker =
        pass->workers[index]; /* a copy, off the other workers' cache lines */
    size_t end = MIN((run + 1) * pass->run_length, pass->jobs.len);
    int r = 0;
    for (size_t i = run * pass->run_length; r >= 0 && i < end; i++)
        r = run_job(pass->scan, &worker, index, &pass->jobs.items[i], err);
    pass->workers[index] = worker;
    return r < 0 ? r : scan_advance(pass->scan, 0, err);
}

/* The jobs for the segments of one block are next to each other. */
static void report_damage(struct pass *pass) {
    const struct block_job *last = NULL;
    vec_foreach(job, &pass->jobs) {
        if (!job->damaged ||
            (last && last->file == job->file && last->entry->offset == job->entry->offset))
            continue;
        last = job;
        metadata_add_partial_gap(pass->scan->metadata, job->entry->first_usec,
                                 MIN(job->entry->last_usec, INT64_MAX - 1) + 1, DAMAGE_GAP);
        pass->scan->metadata->damaged_blocks++;
    }
}

static int run_batch(struct pass *pass, struct error *err) {
    unsigned workers = pass->scan->workers;
    int r = pool_run(workers, pass->batch.len, open_slice, pass, err);
    if (r >= 0)
        r = gather_wakeups(pass, err);
    if (r >= 0) {
        vec_foreach(open, &pass->batch) {
            if (!open->deleted)
                plan_slice(pass, open);
            if (open->plan->tells_gaps)
                pass->coverage.after_deleted = open->deleted;
            else if (open->deleted)
                add_gap_to_ranges(pass->scan->metadata, open->plan, DELETED_GAP);
        }
        pass->run_length = pass->jobs.len / ((size_t)workers * RUNS_PER_WORKER) + 1;
        r = pool_run(workers, (pass->jobs.len + pass->run_length - 1) / pass->run_length, count_run,
                     pass, err);
        report_damage(pass);
    }
    if (r >= 0)
        r = scan_advance(pass->scan, pass->batch.len, err);

    vec_foreach(open, &pass->batch) {
        slice_free(&open->slice);
        vec_free(&open->modules.of_module);
        vec_free(&open->events);
        slice_stacks_free(&open->stacks);
        counted_slice_free(&open->counted);
        waker_modules_free(&open->wakers.modules);
    }
    for (unsigned i = 0; i < workers; i++)
        pass->workers[i].slice = NULL;
    pass->batch.len = pass->jobs.len = 0;
    return r;
}

/* A compacted slice has many more stacks than a recorded one. */
static int run_batches(struct pass *pass, struct error *err) {
    size_t weight = 0;
    int r = 0;
    pass->scan->total = pass->plan.slices.len;
    vec_foreach(planned, &pass->plan.slices) {
        vec_push(&pass->batch, {.plan = planned});
        weight += planned->name.level ? BATCH_SLICES_PER_WORKER : 1;
        if (weight < (size_t)pass->scan->workers * BATCH_SLICES_PER_WORKER)
            continue;
        weight = 0;
        r = run_batch(pass, err);
        if (r < 0)
            return r;
    }
    return run_batch(pass, err);
}

static int compare_starts(const void *a, const void *b, void *context) {
    const struct slice_name *left = a, *right = b;
    return COMPARE(left->start_usec, right->start_usec) ?: COMPARE(left->sequence, right->sequence);
}

/* If the window ends in a gap, the slice after it knows the cause. */
static void finish_coverage(struct pass *pass) {
    struct stored *stored = pass->stored;
    int64_t until_usec = pass->scan->metadata->until_usec;
    AUTO(vec_free) struct slice_names later = {};
    vec_foreach(slice, &stored->levels.all) {
        if (pass->coverage.end_usec < until_usec && slice->name.start_usec >= until_usec &&
            !slice->is_superseded)
            vec_push(&later.all, slice->name);
    }
    vec_sort(&later.all, compare_starts, NULL);
    AUTO(slice_free) struct slice next = {};
    vec_foreach(name, &later.all) {
        slice_free(&next);
        next = (struct slice){.name = *name};
        stored_open_catalog(stored, &next, NULL);
        if (next.catalog.gap_cause) /* else not even its start was written */
            break;
    }
    coverage_finish(&pass->coverage, later.all.len ? &next : NULL, stored->tail_cause);
}

int stored_pass_run(struct stored *stored, struct scan *scan, struct stored_plan plan,
                    struct error *err) {
    const struct query *query = scan->query;
    struct metadata *metadata = scan->metadata;
    struct pass pass = {stored,
                        scan,
                        xnew(struct block_worker, scan->workers),
                        plan,
                        .imported_events = (uint32_t)metadata->events.len,
                        .coverage = {metadata}};
    pass.held = (struct stored_held){scan, &pass.plan};
    if (stored->lost_since_usec)
        coverage_add_lost(&pass.coverage, stored->lost_since_usec,
                          levels_start_usec(&stored->levels));
    if (plan.coarse_until_usec && !plan.resolution_usec) {
        metadata_add_gap(metadata, pass.coverage.end_usec, plan.coarse_until_usec, COARSE_GAP);
        pass.coverage.end_usec = plan.coarse_until_usec;
    }
    if (query->context)
        context_free(query->context);
    int r = run_batches(&pass, err);
    if (query->context)
        context_finish(query->context);
    if (query->context && query->context->least_bytes)
        metadata_warn(scan->metadata,
                      "There were so many processes that the sizes of those under %s are left out.",
                      human_size((int64_t)MIN(query->context->least_bytes, INT64_MAX)).text);
    finish_coverage(&pass);
    if (r >= 0 && query->needs & NEED_HOLDINGS)
        r = stored_held_finish(&pass.held, err);
    stored_held_free(&pass.held);
    if (!pass.had_tasks)
        metadata->vacant_target = unmatched_read_target(stored->tree, metadata);
    if (r >= 0 && pass.lacks_wall_time && metadata->events.len == 0) {
        error_set(err, ERROR_FAILED, "no wall time was recorded; attach with --off-cpu for that");
        r = -ENOMSG;
    }

    for (struct block_worker *worker = pass.workers; worker < pass.workers + scan->workers;
         worker++) {
        metadata->borrowed_ns += worker->borrowed_ns;
        block_worker_free(worker);
    }
    free(pass.workers);
    stored_plan_free(&pass.plan);
    vec_free(&pass.batch);
    vec_free(&pass.jobs);
    later_wakeups_free(&pass.later);
    waker_modules_free(&pass.later_modules);
    return r;
}

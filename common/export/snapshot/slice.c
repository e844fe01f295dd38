/* Nothing is copied: each block is decoded, and what lies in the window is written anew. A task, a
 * stack or a module is defined only when something that is kept refers to it, so whatever this
 * file does not know of stays out. Memory holds one compressed slice at a time. */
#include "export/snapshot/slice.h"

#include "store/counts.h"

#define HIDDEN_NAME "[outside the window]"

/* Samples and spans are encoded whenever this many have been gathered. */
#define GATHERED_ROWS 65536

struct thread_key {
    int32_t pid, tid;
};

/* What the slice tells of a thread. With a tid of 0, of a process. */
struct thread {
    struct thread_key key;
    int64_t named_usec; /* when it took the name that it had at the window's start */
    int64_t ended_usec; /* when it exited, if that was before the window */
    bool is_counted;
};

/* One entry of one of the slice's files. */
struct stored_block {
    const struct slice_file *file;
    const struct block_entry *entry;
};

struct cutter {
    const struct slice *slice;
    const struct catalog *catalog;
    int64_t since_usec, until_usec;
    const struct snapshot_cut *cut;
    struct slice_writer *writer;

    /* By the slice's ids: the new id plus one, or 0 while there is none. */
    uint32_t *events, *counters, *tasks, *untitled, *stacks, *later_stacks;
    TABLE(struct { const struct catalog_wakeup *key; }) wakeups; /* that have been kept */
    struct stack_copier copier;
    TABLE(struct thread) threads;
    TABLE(struct {
        struct catalog_interval key;
        VEC(struct stored_block) blocks;
    }) intervals;

    struct block_reader reader;
    struct buffer *file;
    size_t gathered_rows;
    struct stored_sample *samples;
    struct stored_counts counts;
    struct stored_spans spans;
    struct stored_totals totals;
    struct stored_holdings holdings;
};

static bool in_window(const struct cutter *cutter, int64_t time_usec) {
    return time_usec >= cutter->since_usec && time_usec < cutter->until_usec;
}

static const struct task *find_task(const struct cutter *cutter, uint32_t id) {
    return catalog_task(cutter->catalog, id);
}

static uint32_t put_task(struct cutter *cutter, struct task task, bool with_title) {
    task.title = with_title ? task.title : NULL;
    return slice_writer_task(cutter->writer, &task);
}

static uint32_t keep_task(struct cutter *cutter, uint32_t id) {
    const struct task *task = find_task(cutter, id);
    if (!task)
        return CATALOG_MAX_IDS;
    if (!cutter->tasks[id])
        cutter->tasks[id] = put_task(cutter, *task, cutter->cut->keeps_titles) + 1;
    return cutter->tasks[id] - 1;
}

/* Counts need no title, and this one may be from outside the window. */
static uint32_t keep_untitled(struct cutter *cutter, uint32_t id) {
    if (!cutter->untitled[id])
        cutter->untitled[id] = put_task(cutter, *find_task(cutter, id), false) + 1;
    return cutter->untitled[id] - 1;
}

static uint32_t keep_frame(void *context, const struct catalog *catalog, uint32_t parent,
                           const struct stack_node *node) {
    struct cutter *cutter = context;
    struct unwind_frame frame = {node->offset, UNWIND_NO_MODULE};
    if (node->module != UNWIND_NO_MODULE) {
        struct module stored = snapshot_names_add(
            cutter->cut->names, &catalog->modules.items[node->module], node->offset);
        frame.module = slice_writer_module(cutter->writer, &stored);
    }
    return slice_writer_call(cutter->writer, parent, frame);
}

/* `catalog` is the slice's, or that of the later wake-ups. */
static uint32_t keep_stack(struct cutter *cutter, const struct catalog *catalog, uint32_t id) {
    return catalog_copy_stack(&cutter->copier, catalog,
                              catalog == cutter->catalog ? cutter->stacks : cutter->later_stacks,
                              id);
}

static uint32_t no_stack(struct cutter *cutter) {
    struct unwind_frame none = {0, slice_writer_module(cutter->writer, &NO_STACK_MODULE)};
    return slice_writer_call(cutter->writer, STACK_TRUNCATED, none);
}

/* Who ended a wait is a fact about that wait. What the waker was doing outside the window is not,
 * so it then has no stack, no title and no name that it took later. */
static struct stored_waker keep_waker(struct cutter *cutter, const struct found_waker *found,
                                      bool is_inside) {
    struct stored_waker waker = {found->waker.kind};
    if (!waker_has_task(waker.kind))
        return waker;
    const struct task *known = catalog_task(found->catalog, found->waker.task);
    if (!known)
        return (struct stored_waker){WAKER_UNKNOWN};
    struct task task = *known;
    if (!is_inside)
        task = (struct task){task.pid, task.tid, MIN(task.since_usec, cutter->until_usec),
                             task.since_usec < cutter->until_usec ? task.comm : HIDDEN_NAME, ""};
    waker.task = put_task(cutter, task, cutter->cut->keeps_titles);
    if (waker.kind == WAKER_THREAD)
        waker.stack =
            is_inside ? keep_stack(cutter, found->catalog, found->waker.stack) : STACK_TRUNCATED;
    return waker;
}

/* Each slice of the file has the wake-ups of its own waits. One after the window is not stored as
 * such, since its instant is no part of the window: the span itself gets the waker. */
static void cut_waker(struct cutter *cutter, const struct stored_span *whole,
                      struct stored_span *span) {
    struct found_waker found = wakeups_find(cutter->cut->later, cutter->catalog, whole);
    const struct catalog_wakeup *wakeup = found.wakeup;
    span->waker = (struct stored_waker){};
    if (found.waker.kind == WAKER_PENDING || found.waker.kind == WAKER_NONE)
        return;
    if (!wakeup || wakeup->woken_usec > cutter->until_usec) {
        bool is_inside = !wakeup && (whole->sampled_usec && !whole->borrowed
                                         ? in_window(cutter, whole->sampled_usec)
                                         : whole->until_usec <= cutter->until_usec);
        span->waker = keep_waker(cutter, &found, is_inside);
        span->began_usec = 0;
        return;
    }
    bool added;
    table_put(&cutter->wakeups, &wakeup, &added);
    if (!added)
        return;
    struct stored_waker waker = keep_waker(cutter, &found, true);
    slice_writer_wakeup(cutter->writer, wakeup->tid, MAX(wakeup->began_usec, cutter->since_usec),
                        wakeup->woken_usec, &waker);
}

static struct thread *thread_of(struct cutter *cutter, int32_t pid, int32_t tid) {
    bool added;
    struct thread *thread = table_put(&cutter->threads, (&(struct thread_key){pid, tid}), &added);
    if (added)
        thread->named_usec = thread->ended_usec = INT64_MIN;
    return thread;
}

static void note_lives(struct cutter *cutter) {
    vec_foreach(task, &cutter->catalog->tasks) {
        if (task->comm && task->since_usec <= cutter->since_usec) {
            struct thread *thread = thread_of(cutter, task->pid, task->tid);
            thread->named_usec = MAX(thread->named_usec, task->since_usec);
        }
    }
    vec_foreach(exit, &cutter->catalog->exits) {
        if (exit->time_usec < cutter->since_usec) {
            struct thread *thread = thread_of(cutter, exit->pid, exit->tid);
            thread->ended_usec = MAX(thread->ended_usec, exit->time_usec);
        }
    }
}

static bool lived_in_window(struct cutter *cutter, const struct task *task) {
    int64_t process_ended_usec = thread_of(cutter, task->pid, 0)->ended_usec;
    const struct thread *thread = thread_of(cutter, task->pid, task->tid);
    return task->since_usec < cutter->until_usec && task->since_usec >= thread->named_usec &&
           task->since_usec > MAX(thread->ended_usec, process_ended_usec);
}

/* An interval cannot be split, so one at the window's edge may count a task that ended before the
 * window or began after it. Its counts are part of the window's totals; its name is not kept. */
static uint32_t keep_owner(struct cutter *cutter, uint32_t id) {
    const struct task *task = find_task(cutter, id);
    if (!task)
        return id == COUNT_NOBODY || id == COUNT_MACHINE ? id : CATALOG_MAX_IDS;
    thread_of(cutter, task->pid, task->tid)->is_counted = true;
    thread_of(cutter, task->pid, task->pid)->is_counted = true;
    if (cutter->tasks[id] || lived_in_window(cutter, task))
        return keep_untitled(cutter, id);
    return slice_writer_task(
        cutter->writer, &(struct task){task->pid, task->tid, task->since_usec, HIDDEN_NAME, ""});
}

/* Counts go by their thread's last name and by its main thread's, though those have none. */
static void keep_owners_names(struct cutter *cutter) {
    for (uint32_t id = 0; id < cutter->catalog->tasks.len; id++) {
        const struct task *task = find_task(cutter, id);
        if (task && thread_of(cutter, task->pid, task->tid)->is_counted &&
            lived_in_window(cutter, task))
            keep_untitled(cutter, id);
    }
}

/* Each of these five gives the writer what it keeps of an entry, and fails if that is damaged. */

static int cut_samples(struct cutter *cutter, struct cursor stored,
                       const struct block_entry *block) {
    int count = samples_decode(stored, block->first_usec, cutter->samples);
    if (count < 0)
        return count;
    for (int i = 0; i < count; i++) {
        struct stored_sample sample = cutter->samples[i];
        if (!in_window(cutter, sample.time_usec) || sample.time_usec >= cutter->slice->limit_usec)
            continue;
        /* The slices of perf.data define no events, and their samples keep the file's ids. */
        if (sample.event < cutter->catalog->events.len)
            sample.event = cutter->events[sample.event] - 1;
        sample.task = keep_task(cutter, sample.task);
        sample.stack = keep_stack(cutter, cutter->catalog, sample.stack);
        slice_writer_sample(cutter->writer, block->cpu, &sample);
        cutter->gathered_rows++;
    }
    return 0;
}

static int cut_spans(struct cutter *cutter, struct cursor stored, const struct block_entry *block) {
    int r = spans_decode(stored, block->first_usec, &cutter->spans);
    if (r < 0)
        return r;
    vec_foreach(whole, &cutter->spans.all) {
        struct stored_span span = *whole;
        span.since_usec = MAX(span.since_usec, cutter->since_usec);
        span.until_usec = MIN(span.until_usec, cutter->until_usec);
        if (span.since_usec >= span.until_usec)
            continue;
        span.total_ns =
            span_ns_before(whole, span.until_usec) - span_ns_before(whole, span.since_usec);
        span.task = keep_task(cutter, span.task);
        if (span_has_stack_in(&span, cutter->since_usec, cutter->until_usec)) {
            span.stack = keep_stack(cutter, cutter->catalog, span.stack);
        } else {
            span.stack = no_stack(cutter);
            span.sampled_usec = 0;
            span.borrowed = false;
        }
        cut_waker(cutter, whole, &span);
        slice_writer_span(cutter->writer, block->cpu, &span);
        cutter->gathered_rows++;
    }
    return 0;
}

/* The window has whole steps wherever it has totals. */
static int cut_totals(struct cutter *cutter, struct cursor stored,
                      const struct block_entry *block) {
    bool is_wall = block->kind == BLOCK_WALL_TOTALS;
    int r = totals_decode(stored, is_wall, &cutter->totals);
    if (r < 0)
        return r;
    size_t kept = 0;
    vec_foreach(whole, &cutter->totals.all) {
        struct stored_total total = *whole;
        struct total_key *key = &total.key;
        struct stored_span span = {};
        int64_t time_usec = total_time_usec(block, cutter->slice->name.level, key->step);
        if (!in_window(cutter, MAX(time_usec, slice_since_usec(&cutter->slice->name))) ||
            (is_wall && !total_as_span(whole, &span)))
            continue;
        if (!is_wall && key->kind < cutter->catalog->events.len)
            key->kind = cutter->events[key->kind] - 1;
        key->task = keep_task(cutter, key->task);
        key->stack = keep_stack(cutter, cutter->catalog, key->stack);
        key->waker_task = waker_has_task(span.waker.kind) ? keep_task(cutter, key->waker_task) : 0;
        key->waker_stack = span.waker.kind == WAKER_THREAD
                               ? keep_stack(cutter, cutter->catalog, key->waker_stack)
                               : 0;
        cutter->totals.all.items[kept++] = total;
    }
    cutter->totals.all.len = kept;
    slice_writer_totals(cutter->writer, block->kind, total_time_usec(block, LEVEL_HOURS, 0),
                        &cutter->totals, cutter->file);
    return 0;
}

/* A release of what was taken before the window changes no answer about it. */
static int cut_holdings(struct cutter *cutter, struct cursor stored,
                        const struct block_entry *block) {
    int r = holdings_decode(stored, block->first_usec, &cutter->holdings);
    int64_t step_usec = level_resolution_usec(cutter->slice->name.level) ?: 1;
    int64_t since_usec = round_down_usec(cutter->since_usec, step_usec);
    vec_foreach(row, &cutter->holdings.all) {
        if (row->key.taken_usec < since_usec ||
            row->key.time_usec >= MIN(cutter->until_usec, cutter->slice->limit_usec))
            continue;
        if (holding_is_take(row)) {
            row->task = keep_task(cutter, row->task);
            row->stack = keep_stack(cutter, cutter->catalog, row->stack);
        }
        slice_writer_holding(cutter->writer, row);
        cutter->gathered_rows++;
    }
    return r;
}

static int cut_counts(struct cutter *cutter, struct cursor stored,
                      const struct block_entry *block) {
    int r = counts_decode(stored, &cutter->counts);
    if (r < 0)
        return r;
    vec_foreach(whole, &cutter->counts.all) {
        struct stored_count count = *whole;
        if (count.counter >= cutter->catalog->counters.len || !cutter->counters[count.counter])
            continue;
        count.counter = cutter->counters[count.counter] - 1;
        count.task = keep_owner(cutter, count.task);
        slice_writer_count(cutter->writer, block->cpu, &count);
        cutter->gathered_rows++;
    }
    return 0;
}

static void cut_block(struct cutter *cutter, struct stored_block block) {
    static int (*const cuts[])(struct cutter *, struct cursor, const struct block_entry *) = {
        [BLOCK_SAMPLES] = cut_samples,    [BLOCK_COUNTS] = cut_counts,
        [BLOCK_SPANS] = cut_spans,        [BLOCK_STACK_TOTALS] = cut_totals,
        [BLOCK_WALL_TOTALS] = cut_totals, [BLOCK_HOLDINGS] = cut_holdings};
    struct cursor stored =
        block_file_read(block.file->contents.bytes, block.entry, &cutter->reader);
    if (cuts[block.entry->kind](cutter, stored, block.entry) < 0)
        slice_writer_damaged_entry(cutter->writer, block.entry);
    if (cutter->gathered_rows >= GATHERED_ROWS) {
        cutter->gathered_rows = 0;
        slice_writer_encode_data(cutter->writer, cutter->file);
    }
}

/* The writer takes counts an interval at a time, so those wait for a second round. */
static void cut_blocks(struct cutter *cutter) {
    vec_foreach(file, &cutter->slice->files) {
        vec_foreach(entry, &file->index.blocks) {
            struct catalog_interval key = {entry->first_usec, entry->last_usec};
            typeof(cutter->intervals.items) interval = table_find(&cutter->intervals, &key);
            if (entry->kind != BLOCK_COUNTS)
                cut_block(cutter, (struct stored_block){file, entry});
            else if (interval)
                vec_push(&interval->blocks, {file, entry});
        }
    }
    vec_foreach(interval, &cutter->intervals) {
        vec_foreach(block, &interval->blocks)
            cut_block(cutter, *block);
        vec_free(&interval->blocks);
        slice_writer_end_interval(cutter->writer, interval->key.since_usec,
                                  interval->key.until_usec);
    }
}

static void keep_settings(struct cutter *cutter) {
    const struct catalog *catalog = cutter->catalog;
    for (size_t id = 0; id < catalog->events.len; id++) {
        const struct catalog_event *event = &catalog->events.items[id];
        cutter->events[id] = 1 + slice_writer_event(cutter->writer, event->name ?: "[unknown]",
                                                    event->unit ?: "events");
    }
    for (size_t id = 0; id < catalog->counters.len; id++) {
        const struct counter *counter = &catalog->counters.items[id];
        cutter->counters[id] =
            counter->name ? slice_writer_counter(cutter->writer, counter) + 1 : 0;
    }
    if (catalog->places.len)
        slice_writer_places(cutter->writer, catalog->places.items, catalog->places.len);
    if (catalog->has_wall_time)
        slice_writer_begin_wall(cutter->writer, catalog->has_wakers);
    slice_writer_begin_holdings(cutter->writer, catalog->held_events);
}

static void keep_incidents(struct cutter *cutter) {
    const struct catalog *catalog = cutter->catalog;
    vec_foreach(interval, &catalog->intervals) {
        if (in_window(cutter, interval_middle_usec(interval)))
            table_put(&cutter->intervals, interval, NULL);
    }
    vec_foreach(gap, &catalog->gaps) {
        if (gap->since_usec < cutter->until_usec && gap->until_usec > cutter->since_usec)
            slice_writer_gap(cutter->writer, gap->since_usec, gap->until_usec, gap->partial,
                             gap->cause);
    }
    vec_foreach(gap, &catalog->holding_gaps) {
        if (gap->since_usec < cutter->until_usec && gap->until_usec > cutter->since_usec)
            slice_writer_holding_gap(cutter->writer, gap);
    }
    vec_foreach(vacancy, &catalog->vacancies) {
        int64_t since_usec = MAX(vacancy->since_usec, cutter->since_usec);
        int64_t until_usec = MIN(vacancy->until_usec, cutter->until_usec);
        if (since_usec < until_usec)
            slice_writer_vacant(cutter->writer, since_usec, until_usec);
    }
    vec_foreach(exit, &catalog->exits) {
        if (in_window(cutter, exit->time_usec))
            slice_writer_exit(cutter->writer, exit->time_usec, exit->pid, exit->tid);
    }
    vec_foreach(loss, &catalog->losses) {
        if (in_window(cutter, loss->time_usec))
            slice_writer_loss(cutter->writer, loss->time_usec, loss->kind, loss->count,
                              loss->cause);
    }
}

static void keep_context(struct cutter *cutter) {
    vec_foreach(reading, &cutter->catalog->readings) {
        if (in_window(cutter, reading_last_usec(reading)))
            slice_writer_reading(cutter->writer, reading);
    }
    vec_foreach(size, &cutter->catalog->sizes) {
        if (in_window(cutter, size->time_usec))
            slice_writer_size(cutter->writer, &cutter->catalog->processes.items[size->process],
                              size);
    }
    vec_foreach(whole, &cutter->catalog->deaths) {
        struct death death = *whole;
        death.task.title = cutter->cut->keeps_titles ? death.task.title : NULL;
        if (in_window(cutter, death.time_usec))
            slice_writer_death(cutter->writer, &death);
    }
}

static void cutter_free(struct cutter *cutter) {
    slice_writer_free(cutter->writer);
    free(cutter->events);
    free(cutter->counters);
    free(cutter->tasks);
    free(cutter->untitled);
    free(cutter->stacks);
    free(cutter->later_stacks);
    table_free(&cutter->wakeups);
    vec_free(&cutter->copier.lineage);
    vec_free(&cutter->totals.all);
    vec_free(&cutter->holdings.all);
    table_free(&cutter->threads);
    table_free(&cutter->intervals);
    block_reader_free(&cutter->reader);
    free(cutter->samples);
    vec_free(&cutter->counts.all);
    vec_free(&cutter->spans.all);
}

void snapshot_cut_slice(const struct slice *slice, const struct snapshot_cut *cut,
                        struct buffer *file) {
    int64_t since_usec = cut->since_usec, until_usec = cut->until_usec;
    const struct catalog *catalog = &slice->catalog;
    const char *gap_cause = slice->name.start_usec > since_usec ? catalog->gap_cause : NULL;
    struct cutter cutter = {
        .slice = slice,
        .catalog = catalog,
        .since_usec = since_usec,
        .until_usec = until_usec,
        .cut = cut,
        .writer = slice_writer_new(
            &(struct slice_start){cut->name, 0, "", gap_cause ?: "", catalog->continues}),
        .events = xnew(uint32_t, catalog->events.len),
        .counters = xnew(uint32_t, catalog->counters.len),
        .tasks = xnew(uint32_t, catalog->tasks.len),
        .stacks = xnew(uint32_t, catalog->nodes.len),
        .untitled = xnew(uint32_t, catalog->tasks.len),
        .later_stacks = xnew(uint32_t, cut->later->catalog.nodes.len),
        .file = file,
        .samples = xreallocarray(NULL, COLUMNS_MAX_ROWS, sizeof(struct stored_sample)),
    };
    cutter.copier = (struct stack_copier){keep_frame, &cutter};
    keep_settings(&cutter);
    keep_incidents(&cutter);
    keep_context(&cutter);
    note_lives(&cutter);
    cut_blocks(&cutter);
    keep_owners_names(&cutter);
    if (slice->damaged_blocks)
        slice_writer_damage(cutter.writer, slice->damaged_blocks);
    slice_writer_finish_file(cutter.writer,
                             MIN(catalog->covered_usec, slice_until_usec(&cut->name)),
                             catalog->complete_usec, file);
    cutter_free(&cutter);
}

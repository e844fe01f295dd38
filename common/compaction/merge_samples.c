#include "compaction/merger.h"

/* Rows are encoded once there are this many, or this much time. Longer blocks compress better, and
 * a query of a few seconds decodes them whole. */
#define GATHERED_ROWS (512 * 1024)
#define GATHERED_USEC (15 * MINUTE_USEC)

int merge_stacks(struct merger *merger, struct merge_input *input, struct error *err) {
    const struct catalog *catalog = &input->slice.catalog;
    vec_resize(&merger->stack_ids, merger->input_count);
    for (uint32_t id = 0; id < catalog->nodes.len; id++)
        vec_push(vec_last(&merger->stack_ids), merger_stack(merger, &input->ids, id));
    merger->task_count += catalog->tasks.len;
    return 0;
}

struct copy {
    struct merger *merger;
    struct merge_input input;
    total_table *seconds;
    size_t rows;
};

static uint32_t stack_of(const struct merge_input *input, uint32_t id) {
    return id < input->slice.catalog.nodes.len ? input->ids.stacks[id] : STACK_TRUNCATED;
}

static void copy_waker(struct copy *copy, struct stored_waker *waker) {
    if (waker_has_task(waker->kind))
        waker->task = merger_task(copy->merger, &copy->input.ids, waker->task);
    if (waker->kind == WAKER_THREAD)
        waker->stack = stack_of(&copy->input, waker->stack);
}

static void copy_samples(struct copy *copy, const struct slice_file *file,
                         const struct block_entry *entry) {
    struct merger *merger = copy->merger;
    struct merge_input *input = &copy->input;
    size_t count = merger_read_samples(merger, input, file, entry);
    for (struct stored_sample *sample = merger->samples; sample < merger->samples + count;
         sample++) {
        sample->event = merger_event(input, sample->event);
        struct total_key key = {.task = merger_process(merger, &input->ids, sample->task),
                                .kind = sample->event,
                                .step = merger_step(merger, sample->time_usec)};
        total_table_add(copy->seconds, &(struct stored_total){key, 1, sample->period});
        sample->task = merger_task(merger, &input->ids, sample->task);
        sample->stack = stack_of(input, sample->stack);
        slice_writer_sample(merger->writer, entry->cpu, sample);
    }
    copy->rows += count;
}

static void copy_spans(struct copy *copy, const struct slice_file *file,
                       const struct block_entry *entry) {
    struct merger *merger = copy->merger;
    copy->rows += merger_read_spans(merger, file, entry);
    vec_foreach(span, &merger->spans.all) {
        span->task = merger_task(merger, &copy->input.ids, span->task);
        span->stack = stack_of(&copy->input, span->stack);
        copy_waker(copy, &span->waker);
        slice_writer_span(merger->writer, entry->cpu, span);
    }
}

static void copy_slice(struct copy *copy) {
    struct merger *merger = copy->merger;
    const struct slice *slice = &copy->input.slice;
    merger_define_events(merger, &copy->input);
    /* A task without samples may still give its process a name. */
    for (uint32_t id = 0; id < slice->catalog.tasks.len; id++)
        merger_task(merger, &copy->input.ids, id);
    vec_foreach(file, &slice->files) {
        vec_foreach(entry, &file->index.blocks) {
            if (entry->kind == BLOCK_SAMPLES)
                copy_samples(copy, file, entry);
            else if (entry->kind == BLOCK_SPANS)
                copy_spans(copy, file, entry);
            else if (entry->kind == BLOCK_HOLDINGS)
                copy->rows += merge_holdings(merger, &copy->input, file, entry);
        }
    }
    vec_foreach(wakeup, &slice->catalog.wakeups) {
        struct stored_waker waker = wakeup->waker;
        copy_waker(copy, &waker);
        slice_writer_wakeup(merger->writer, wakeup->tid, wakeup->began_usec, wakeup->woken_usec,
                            &waker);
    }
    merge_counts(merger, &copy->input);
    merge_write_counts(merger);
}

int merge_samples(struct merger *merger, const struct slice_name *names, size_t count,
                  struct error *err) {
    AUTO_FREE uint32_t *packed =
        slice_writer_pack_stacks(merger->writer, BLOCK_STACKS, &merger->stacks, merger->file);
    stacks_free(&merger->stacks);
    AUTO(table_free) total_table seconds = {};
    struct copy copy = {merger, .seconds = &seconds};
    vec_resize(&merger->stack_ids, count);
    int64_t encoded_usec = names->start_usec;
    int r = 0;
    for (const struct slice_name *name = names; r >= 0 && name < names + count; name++) {
        r = merge_input_open(&copy.input, merger, *name, err);
        __auto_type ids = &merger->stack_ids.items[name - names];
        if (r >= 0 && ids->len && ids->len != copy.input.slice.catalog.nodes.len)
            r = error_set(err, ERROR_FAILED, "a slice has changed while it was being compacted");
        if (r >= 0 && ids->len) {
            for (size_t id = 0; id < ids->len; id++)
                copy.input.ids.stacks[id] = packed[ids->items[id]];
            copy_slice(&copy);
        }
        merge_input_free(&copy.input);
        copy.input = (struct merge_input){};
        if (copy.rows < GATHERED_ROWS && name->start_usec - encoded_usec < GATHERED_USEC)
            continue;
        slice_writer_encode_data(merger->writer, merger->file);
        copy.rows = 0;
        encoded_usec = name->start_usec;
    }
    merge_write_table(merger, BLOCK_TASK_TOTALS, &seconds);
    return r;
}

#include "compaction/merger.h"

struct gathering {
    struct merger *merger;
    struct merge_input *input;
    total_table samples, wall;
    struct stored_totals read;
    struct later_wakeups later;
    struct merge_ids later_ids;
};

static void add_samples(struct gathering *gathering, const struct slice_file *file,
                        const struct block_entry *entry) {
    struct merger *merger = gathering->merger;
    struct merge_input *input = gathering->input;
    size_t count = merger_read_samples(merger, input, file, entry);
    for (const struct stored_sample *sample = merger->samples; sample < merger->samples + count;
         sample++) {
        struct total_key key = {merger_stack(merger, &input->ids, sample->stack),
                                merger_process(merger, &input->ids, sample->task),
                                merger_event(input, sample->event),
                                .step = merger_step(merger, sample->time_usec)};
        total_table_add(&gathering->samples, &(struct stored_total){key, 1, sample->period});
    }
}

static struct total_key key_of_span(struct merger *merger, struct merge_ids *ids,
                                    struct merge_ids *waker_ids, const struct stored_span *span) {
    struct total_key key = {merger_stack(merger, ids, span->stack),
                            merger_process(merger, ids, span->task), total_kind_of(span)};
    if (waker_has_task(span->waker.kind))
        key.waker_task = merger_process(merger, waker_ids, span->waker.task);
    if (span->waker.kind == WAKER_THREAD)
        key.waker_stack = merger_stack(merger, waker_ids, span->waker.stack);
    return key;
}

static void add_spans(struct gathering *gathering, const struct slice_file *file,
                      const struct block_entry *entry) {
    struct merger *merger = gathering->merger;
    struct merge_ids *ids = &gathering->input->ids;
    merger_read_spans(merger, file, entry);
    vec_foreach(span, &merger->spans.all) {
        struct found_waker found = wakeups_find(&gathering->later, ids->catalog, span);
        span->waker = found.waker.kind < WAKER_PENDING ? found.waker : (struct stored_waker){};
        struct stored_total total = {
            key_of_span(merger, ids, found.catalog == ids->catalog ? ids : &gathering->later_ids,
                        span),
            1};
        for (int64_t since_usec = span->since_usec, until_usec; since_usec < span->until_usec;
             since_usec = until_usec, total.samples = 0) {
            until_usec = round_down_usec(since_usec, merger->step_usec) + merger->step_usec;
            total.key.step = merger_step(merger, since_usec);
            total.total = span_ns_before(span, until_usec) - span_ns_before(span, since_usec);
            total_table_add(&gathering->wall, &total);
        }
    }
}

void merge_read_totals(struct merger *merger, struct merge_input *input,
                       const struct slice_file *file, const struct block_entry *entry,
                       struct stored_totals *ret) {
    bool is_wall = entry->kind == BLOCK_WALL_TOTALS;
    if (totals_decode(block_file_read(file->contents.bytes, entry, &merger->reader), is_wall, ret) <
        0) {
        merger_note_damage(merger, entry);
        ret->all.len = 0;
    }
    size_t kept = 0;
    vec_foreach(total, &ret->all) {
        int64_t time_usec = total_time_usec(entry, input->slice.name.level, total->key.step);
        struct stored_span span;
        if (time_usec < merger->since_usec || (is_wall && !total_as_span(total, &span)))
            continue;
        total->key = is_wall
                         ? key_of_span(merger, &input->ids, &input->ids, &span)
                         : (struct total_key){merger_stack(merger, &input->ids, total->key.stack),
                                              merger_process(merger, &input->ids, total->key.task),
                                              merger_event(input, total->key.kind)};
        total->key.step = merger_step(merger, time_usec);
        ret->all.items[kept++] = *total;
    }
    ret->all.len = kept;
}

/* Of hours, this only defines what their totals refer to. */
static void add_totals(struct gathering *gathering, const struct slice_file *file,
                       const struct block_entry *entry) {
    struct merger *merger = gathering->merger;
    merge_read_totals(merger, gathering->input, file, entry, &gathering->read);
    vec_foreach(total, &gathering->read.all) {
        if (gathering->input->slice.name.level != LEVEL_HOURS)
            total_table_add(
                entry->kind == BLOCK_WALL_TOTALS ? &gathering->wall : &gathering->samples, total);
    }
}

static void take_table(struct stored_totals *sums, total_table *table) {
    vec_foreach(total, table)
        vec_push(&sums->all, *total);
    table_free(table);
}

int merge_totals(struct merger *merger, struct merge_input *input, struct error *err) {
    const struct slice *slice = &input->slice;
    struct gathering gathering = {merger, input};
    struct query own_time = {slice->name.start_usec, slice_until_usec(&slice->name), .jobs = 1};
    int r = slice->catalog.has_wakers && slice->name.level == LEVEL_SAMPLES
                ? later_wakeups_gather(&gathering.later, merger->tree, &own_time, err)
                : 0;
    merge_ids_init(&gathering.later_ids, &gathering.later.catalog);
    bool is_base = slice->name.level == LEVEL_HOURS;
    bool keeps_all = is_base && merger->since_usec <= slice_since_usec(&slice->name);
    if (keeps_all)
        merger_define_all(merger, &input->ids);
    vec_foreach(file, &slice->files) {
        vec_foreach(entry, &file->index.blocks) {
            if (entry->kind == BLOCK_SAMPLES)
                add_samples(&gathering, file, entry);
            else if (entry->kind == BLOCK_SPANS)
                add_spans(&gathering, file, entry);
            else if (entry->kind == BLOCK_HOLDINGS)
                merge_holdings(merger, input, file, entry);
            else if (block_has_totals(entry->kind) && !keeps_all)
                add_totals(&gathering, file, entry);
        }
    }
    merge_counts(merger, input);
    take_table(&merger->totals, &gathering.samples);
    take_table(&merger->wall_totals, &gathering.wall);
    vec_free(&gathering.read.all);
    merge_ids_free(&gathering.later_ids);
    later_wakeups_free(&gathering.later);
    if (is_base) {
        merger->base = TAKE(*input, (struct merge_input){});
        merger->base.ids.catalog = &merger->base.slice.catalog;
    }
    return r;
}

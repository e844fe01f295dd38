/* Holdings, and the sizes of processes. Single samples keep both as they are. In totals, holdings
 * are summed by their step and that of their take, and what was released within the step that took
 * it is left out. A process keeps its last size of each step. */
#include "compaction/merger.h"

/* Among which a gap looks for one to join. */
#define RECENT_GAPS ((size_t)16)

static void add_to_step(struct merger *merger, struct merge_input *input,
                        struct stored_holding row) {
    struct holding_key *key = &row.key;
    key->time_usec = round_down_usec(key->time_usec, merger->step_usec);
    key->taken_usec = round_down_usec(key->taken_usec, merger->step_usec);
    if (key->taken_usec < merger->since_usec)
        return;
    if (holding_is_take(&row)) {
        row.task = merger_process(merger, &input->ids, row.task);
        row.stack = merger_stack(merger, &input->ids, row.stack);
    }
    struct stored_holding *sum = table_put(&merger->holdings, key, NULL);
    row.samples += sum->samples;
    row.bytes += sum->bytes;
    *sum = row;
}

size_t merge_holdings(struct merger *merger, struct merge_input *input,
                      const struct slice_file *file, const struct block_entry *entry) {
    AUTO(vec_free) struct stored_holdings rows = {};
    if (holdings_decode(block_file_read(file->contents.bytes, entry, &merger->reader),
                        entry->first_usec, &rows) < 0)
        merger_note_damage(merger, entry);
    vec_foreach(row, &rows.all) {
        if (row->key.time_usec >= input->slice.limit_usec)
            continue;
        if (merger->name.level != LEVEL_SAMPLES) {
            add_to_step(merger, input, *row);
            continue;
        }
        if (holding_is_take(row)) {
            row->task = merger_task(merger, &input->ids, row->task);
            row->stack = row->stack < input->slice.catalog.nodes.len ? input->ids.stacks[row->stack]
                                                                     : STACK_TRUNCATED;
        }
        slice_writer_holding(merger->writer, row);
    }
    return rows.all.len;
}

static void cancel(struct merger *merger, struct stored_holding *release,
                   enum holding_change change) {
    struct holding_key key = release->key;
    key.change = change;
    struct stored_holding *take = table_find(&merger->holdings, &key);
    if (!take)
        return;
    uint64_t bytes = MIN(take->bytes, release->bytes);
    uint64_t samples = MIN(take->samples, release->samples);
    take->bytes -= bytes;
    take->samples -= samples;
    release->bytes -= bytes;
    release->samples -= samples;
}

void merge_write_holdings(struct merger *merger, const uint32_t *packed) {
    vec_foreach(row, &merger->holdings) {
        if (!holding_is_take(row) && row->key.time_usec == row->key.taken_usec) {
            cancel(merger, row, CHANGE_TAKE);
            cancel(merger, row, CHANGE_FOUND);
        }
    }
    vec_foreach(row, &merger->holdings) {
        row->stack = holding_is_take(row) ? packed[row->stack] : 0;
        if (row->bytes)
            slice_writer_holding(merger->writer, row);
    }
    table_free(&merger->holdings);
}

static const char *keep(struct merger *merger, const char *text) {
    return strings_keep(&merger->metadata.text, text);
}

static void add_size(struct merger *merger, const struct task *task,
                     const struct process_size *size) {
    struct merged_size_key key = {round_down_usec(size->time_usec, merger->step_usec),
                                  task->since_usec, task->pid};
    struct merged_size *sum = table_put(&merger->sizes, &key, NULL);
    size_add(&sum->size, size);
    sum->process = *task;
    const char **texts[] = {&sum->process.comm, &sum->process.cgroup, &sum->process.title,
                            &sum->process.owner.container, &sum->process.owner.pod};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        *texts[i] = keep(merger, *texts[i]);
}

/* Totals cannot tell apart gaps that lie within a step of each other. */
static void add_gap(struct merger *merger, struct holding_gap gap) {
    int64_t near_usec =
        merger->name.level == LEVEL_SAMPLES ? USEC_PER_SEC / 1000 : merger->step_usec;
    gap.cause = keep(merger, gap.cause);
    for (size_t back = 1; back <= MIN(merger->holding_gaps.len, RECENT_GAPS); back++) {
        struct holding_gap *known = &merger->holding_gaps.items[merger->holding_gaps.len - back];
        if (known->event == gap.event && known->cause == gap.cause &&
            gap.since_usec - near_usec <= known->until_usec &&
            known->since_usec - near_usec <= gap.until_usec) {
            known->since_usec = MIN(known->since_usec, gap.since_usec);
            known->until_usec = MAX(known->until_usec, gap.until_usec);
            return;
        }
    }
    vec_push(&merger->holding_gaps, gap);
}

void merge_memory_records(struct merger *merger, const struct catalog *catalog) {
    vec_foreach(size, &catalog->sizes) {
        const struct task *task = &catalog->processes.items[size->process];
        if (size->time_usec < merger->since_usec)
            continue;
        if (merger->name.level != LEVEL_SAMPLES) {
            add_size(merger, task, size);
            continue;
        }
        slice_writer_size(merger->writer, task, size);
        merger->context_count++;
    }
    vec_foreach(gap, &catalog->holding_gaps) {
        if (gap->until_usec > merger->since_usec)
            add_gap(merger, *gap);
    }
}

void merge_write_memory_records(struct merger *merger) {
    vec_foreach(sum, &merger->sizes)
        slice_writer_size(merger->writer, &sum->process, &sum->size);
    vec_foreach(gap, &merger->holding_gaps)
        slice_writer_holding_gap(merger->writer, gap);
}

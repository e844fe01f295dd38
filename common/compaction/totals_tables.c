/* The same samples are written up to three times: by stack, by the code that they hit, and by task
 * alone. Each table is far smaller than the one before, and answers fewer questions. */
#include "compaction/merger.h"

static int compare_totals(const void *a, const void *b, void *context) {
    const struct total_key *left = a, *right = b;
    return COMPARE(left->stack, right->stack) ?: COMPARE(left->task, right->task)
               ?: COMPARE(left->kind, right->kind) ?: COMPARE(left->waker_task, right->waker_task)
               ?: COMPARE(left->waker_stack, right->waker_stack) ?: COMPARE(left->step, right->step);
}

struct table_writer {
    struct merger *merger;
    enum block_kind kind;
    struct stored_totals block;
    /* With BLOCK_STACK_TOTALS: the other two tables, which are summed on the way. */
    total_table *by_task;
    struct leaf_table *by_leaf;
};

static void flush(struct table_writer *writer) {
    struct stored_total leaf = {};
    for (size_t i = 0; writer->by_task && i < writer->block.all.len; i++) {
        struct stored_total total = writer->block.all.items[i];
        uint32_t stack = TAKE(total.key.stack, 0);
        total_table_add(writer->by_task, &total);
        if (!writer->by_leaf)
            continue;
        leaf.key = (struct total_key){stack, total.key.task, total.key.kind};
        leaf.samples += total.samples;
        leaf.total += total.total;
        const struct total_key *next = &writer->block.all.items[i + 1].key;
        if (i + 1 < writer->block.all.len && next->stack == stack && next->task == total.key.task &&
            next->kind == total.key.kind)
            continue;
        leaf_table_add(writer->by_leaf, leaf);
        leaf = (struct stored_total){};
    }
    slice_writer_totals(writer->merger->writer, writer->kind, writer->merger->origin_usec,
                        &writer->block, writer->merger->file);
    writer->block.all.len = 0;
}

static void put(struct table_writer *writer, const struct stored_total *total) {
    struct stored_total *last = writer->block.all.len ? vec_last(&writer->block.all) : NULL;
    if (last && memcmp(&last->key, &total->key, sizeof(last->key)) == 0) {
        last->samples += total->samples;
        last->total += total->total;
        return;
    }
    if (writer->block.all.len == COLUMNS_MAX_ROWS)
        flush(writer);
    vec_push(&writer->block.all, *total);
}

static void renumber(struct stored_totals *totals, const uint32_t *packed) {
    vec_foreach(total, &totals->all) {
        total->key.stack = packed[total->key.stack];
        total->key.waker_stack = packed[total->key.waker_stack];
    }
}

/* Merges `totals`, which it frees, with the base's of the same kind. */
static void write_merged(struct table_writer writer, struct stored_totals *totals,
                         const uint32_t *packed) {
    struct merge_input *base = &writer.merger->base;
    AUTO(vec_free) struct stored_totals older = {};
    renumber(totals, packed);
    vec_sort(&totals->all, compare_totals, NULL);
    size_t done = 0;
    vec_foreach(file, &base->slice.files) {
        vec_foreach(entry, &file->index.blocks) {
            if (entry->kind != writer.kind)
                continue;
            merge_read_totals(writer.merger, base, file, entry, &older);
            renumber(&older, packed);
            vec_foreach(total, &older.all) {
                while (done < totals->all.len &&
                       compare_totals(&totals->all.items[done], total, NULL) < 0)
                    put(&writer, &totals->all.items[done++]);
                put(&writer, total);
            }
        }
    }
    while (done < totals->all.len)
        put(&writer, &totals->all.items[done++]);
    flush(&writer);
    vec_free(&writer.block.all);
    vec_free(&totals->all);
}

void merge_write_table(struct merger *merger, enum block_kind kind, total_table *table) {
    vec_sort(table, compare_totals, NULL);
    slice_writer_totals(merger->writer, kind, merger->origin_usec,
                        &(struct stored_totals){{table->items, table->len}}, merger->file);
    table_free(table);
}

void merge_write_totals(struct merger *merger) {
    hash_index_free(&merger->stacks.nodes.index);
    merge_write_counts(merger);
    AUTO_FREE uint32_t *packed =
        slice_writer_pack_stacks(merger->writer, BLOCK_STACKS, &merger->stacks, merger->file);
    merge_write_holdings(merger, packed);
    bool has_leaves = merger->name.level == LEVEL_HOURS;
    struct leaf_table *by_leaf = has_leaves ? leaf_table_new(merger, packed) : NULL;
    total_table by_task = {};
    write_merged((struct table_writer){merger, BLOCK_STACK_TOTALS, .by_task = &by_task, by_leaf},
                 &merger->totals, packed);
    write_merged((struct table_writer){merger, BLOCK_WALL_TOTALS}, &merger->wall_totals, packed);
    merge_write_table(merger, BLOCK_TASK_TOTALS, &by_task);
    if (by_leaf)
        leaf_table_write(by_leaf);
}

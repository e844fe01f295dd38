/* Single samples keep their counts as they are. In totals, the intervals of one step that follow
 * each other become one, whose middle is then in that step too. */
#include "compaction/merger.h"

static uint32_t add_interval(struct merger *merger, struct catalog_interval interval) {
    size_t count = merger->intervals.len;
    struct catalog_interval *all = merger->intervals.items;
    if (merger->name.level != LEVEL_SAMPLES && count &&
        all[count - 1].until_usec == interval.since_usec &&
        merger_step(merger, interval_middle_usec(&all[count - 1])) ==
            merger_step(merger, interval_middle_usec(&interval)))
        all[count - 1].until_usec = interval.until_usec;
    else
        vec_push(&merger->intervals, interval);
    return (uint32_t)merger->intervals.len - 1;
}

static void add_count(struct merger *merger, struct merge_input *input, uint32_t interval,
                      const struct block_entry *entry, const struct stored_count *count) {
    if (count->counter >= input->counters.len)
        return;
    bool is_gauge = input->slice.catalog.counters.items[count->counter].flags & COUNTER_GAUGE;
    struct merged_count_key key = {interval, entry->cpu, count->task,
                                   input->counters.items[count->counter]};
    if (count->task < COUNT_MACHINE && merger->name.level == LEVEL_SAMPLES) {
        key.task = merger_task(merger, &input->ids, count->task);
    } else if (count->task < COUNT_MACHINE) {
        key.task = merger_process(merger, &input->ids, count->task);
        key.cpu = is_gauge ? key.cpu : STORE_NO_CPU;
    }
    struct merged_count *sum = table_put(&merger->counts, &key, NULL);
    if (is_gauge && TAKE(sum->read_usec, entry->last_usec) != entry->last_usec)
        sum->count = (struct stored_count){};
    sum->count = (struct stored_count){key.counter, key.task, sum->count.value + count->value,
                                       sum->count.enabled_ns + count->enabled_ns,
                                       sum->count.running_ns + count->running_ns};
}

void merge_counts(struct merger *merger, struct merge_input *input) {
    AUTO(table_free)
    TABLE(struct {
        struct catalog_interval key;
        uint32_t merged;
    }) intervals = {};
    vec_foreach(interval, &input->slice.catalog.intervals) {
        if (interval_middle_usec(interval) >= merger->since_usec)
            table_put(&intervals, interval, NULL)->merged = add_interval(merger, *interval);
    }
    /* A process goes by its first thread's name, though that may have no counts. */
    vec_foreach(task, &input->slice.catalog.tasks) {
        if (intervals.len && task->tid == task->pid)
            merger_process(merger, &input->ids,
                           (uint32_t)(task - input->slice.catalog.tasks.items));
    }
    AUTO(vec_free) struct stored_counts counts = {};
    vec_foreach(file, &input->slice.files) {
        vec_foreach(entry, &file->index.blocks) {
            struct catalog_interval key = {entry->first_usec, entry->last_usec};
            __auto_type interval =
                entry->kind == BLOCK_COUNTS ? table_find(&intervals, &key) : NULL;
            if (!interval)
                continue;
            if (counts_decode(block_file_read(file->contents.bytes, entry, &merger->reader),
                              &counts) < 0) {
                merger_note_damage(merger, entry);
                continue;
            }
            vec_foreach(count, &counts.all)
                add_count(merger, input, interval->merged, entry, count);
        }
    }
}

static int compare_counts(const void *a, const void *b, void *context) {
    const struct merged_count_key *left = a, *right = b;
    return COMPARE(left->interval, right->interval);
}

void merge_write_counts(struct merger *merger) {
    vec_sort(&merger->counts, compare_counts, NULL);
    size_t done = 0;
    for (uint32_t id = 0; id < merger->intervals.len; id++) {
        for (; done < merger->counts.len && merger->counts.items[done].key.interval == id; done++)
            slice_writer_count(merger->writer, merger->counts.items[done].key.cpu,
                               &merger->counts.items[done].count);
        slice_writer_end_interval(merger->writer, merger->intervals.items[id].since_usec,
                                  merger->intervals.items[id].until_usec);
    }
    merger->intervals.len = 0;
    table_clear(&merger->counts);
}

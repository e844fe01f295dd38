#include "store/slice_writer.h"

#include "base/clock.h"
#include "base/intern.h"
#include "store/block_file.h"
#include "store/counts.h"
#include "store/packed_stacks.h"

/* The segments of several CPUs share a block until it has this many rows. That spreads the cost of
 * a header and of a call to zstd, while a query of one CPU still skips most blocks. */
#define BLOCK_ROWS 1024

/* A day's definitions can be more than a reader takes in one block. So a record has at most so
 * many, and a block ends with the record that takes it past this size. */
#define RECORD_DEFINITIONS 4096
#define RECORDS_BYTES (BLOCK_MAX_BYTES / 4)

/* A compacted slice is written once, in the background, and kept for long. */
#define COMPACTED_COMPRESSION_LEVEL 6

/* Definitions are interned in their stored form, so those beyond `written` are ready to copy. */
struct definitions {
    struct strings items;
    size_t written;
};

struct frame_key {
    uint64_t offset, module;
};

struct interval {
    int64_t since_usec, until_usec;
};

/* The counts of one interval, on some of the CPUs. */
struct count_block {
    struct interval interval;
    struct block_segments segments;
};

struct cpu_segment {
    uint32_t key; /* the CPU */
    VEC(struct stored_sample) samples;
    struct stored_spans spans;
    struct stored_counts counts; /* of the interval that has not ended */
};

/* Some consecutive samples or spans of one CPU. */
struct run {
    const struct cpu_segment *cpu;
    size_t first, count;
};

struct slice_writer {
    ZSTD_CCtx *zstd;
    enum slice_level level;

    struct definitions events, counters, modules, tasks, cgroups, processes;
    struct stored_holdings holdings;
    VEC(struct interval) intervals; /* that have ended, and are not written */
    VEC(struct count_block) count_blocks;
    VEC(struct block_entry) damaged;
    struct stacks stacks;
    size_t written_nodes;
    TABLE(struct { struct frame_key key; }) frames;

    struct buffer records; /* for the next block of records */
    struct buffer context; /* those of readings and deaths */
    struct buffer scratch;
    VEC(struct run) runs; /* for the next block of samples or spans */
    struct block_segments segments;
    struct block_writer file;
    TABLE(struct cpu_segment) cpus;
    uint64_t unwritten_samples;
    bool has_unwritten_spans;
};

/* Makes a record of the scratch buffer, and empties that. A compacted slice has its context in
 * blocks of their own, which most queries skip. */
static void end_record(struct slice_writer *writer, enum record_type type) {
    bool is_context = type == RECORD_CGROUPS || type == RECORD_READING || type == RECORD_DEATH ||
                      type == RECORD_PROCESSES || type == RECORD_SIZE;
    struct buffer *records = is_context && writer->level ? &writer->context : &writer->records;
    buffer_put_varint(records, type);
    buffer_put_varint(records, writer->scratch.len);
    buffer_put(records, writer->scratch.data, writer->scratch.len);
    writer->scratch.len = 0;
}

static uint32_t end_definition(struct slice_writer *writer, struct definitions *definitions) {
    return strings_intern_bytes(&definitions->items, writer->scratch.data,
                                TAKE(writer->scratch.len, 0));
}

struct slice_writer *slice_writer_new(const struct slice_start *start) {
    struct slice_writer *writer = xnew(struct slice_writer, 1);
    writer->zstd = ZSTD_createCCtx();
    if (!writer->zstd)
        abort();
    stacks_init(&writer->stacks);
    writer->written_nodes = STACK_FIRST;
    writer->level = start->name.level;
    writer->file.compression_level = writer->level ? COMPACTED_COMPRESSION_LEVEL : 0;
    if (!start->gap_cause)
        return writer;

    buffer_put_zigzag(&writer->scratch, start->name.start_usec);
    buffer_put_zigzag(&writer->scratch, start->wall_offset_ns);
    buffer_put_string(&writer->scratch, start->boot_id);
    buffer_put_string(&writer->scratch, start->gap_cause);
    buffer_put_varint(&writer->scratch, start->continues);
    end_record(writer, RECORD_START);
    return writer;
}

static void free_segments(struct block_segments *segments) {
    buffer_free(&segments->payload);
    buffer_free(&segments->table);
}

void slice_writer_free(struct slice_writer *writer) {
    if (!writer)
        return;
    vec_foreach(cpu, &writer->cpus) {
        vec_free(&cpu->samples);
        vec_free(&cpu->spans.all);
        vec_free(&cpu->counts.all);
    }
    vec_foreach(block, &writer->count_blocks)
        free_segments(&block->segments);
    vec_free(&writer->count_blocks);
    vec_free(&writer->damaged);
    vec_free(&writer->runs);
    free_segments(&writer->segments);
    table_free(&writer->cpus);
    strings_free(&writer->events.items);
    vec_free(&writer->intervals);
    strings_free(&writer->counters.items);
    strings_free(&writer->modules.items);
    strings_free(&writer->tasks.items);
    strings_free(&writer->cgroups.items);
    strings_free(&writer->processes.items);
    vec_free(&writer->holdings.all);
    buffer_free(&writer->context);
    stacks_free(&writer->stacks);
    table_free(&writer->frames);
    buffer_free(&writer->records);
    buffer_free(&writer->scratch);
    buffer_free(&writer->file.index);
    ZSTD_freeCCtx(writer->zstd);
    free(writer);
}

uint32_t slice_writer_event(struct slice_writer *writer, const char *name, const char *unit) {
    buffer_put_string(&writer->scratch, name);
    buffer_put_string(&writer->scratch, unit);
    return end_definition(writer, &writer->events);
}

uint32_t slice_writer_counter(struct slice_writer *writer, const struct counter *counter) {
    buffer_put_string(&writer->scratch, counter->name);
    buffer_put_string(&writer->scratch, counter->unit);
    buffer_put(&writer->scratch, &counter->scale, sizeof(counter->scale));
    buffer_put_varint(&writer->scratch, counter->flags);
    return end_definition(writer, &writer->counters);
}

uint32_t slice_writer_module(struct slice_writer *writer, const struct module *module) {
    buffer_put_varint(&writer->scratch, module->kind | (module->is_own ? MODULE_IS_OWN : 0));
    buffer_put_string(&writer->scratch, module->path);
    buffer_put_string(&writer->scratch, module->key);
    buffer_put_string(&writer->scratch, module->failure);
    if (module->kind == MODULE_ANONYMOUS)
        buffer_put_zigzag(&writer->scratch, module->epoch_ns);
    if (module->kind == MODULE_LANGUAGE) {
        buffer_put_varint(&writer->scratch, module->language);
        buffer_put_varint(&writer->scratch, module->first_line);
    }
    return end_definition(writer, &writer->modules);
}

uint32_t slice_writer_task(struct slice_writer *writer, const struct task *task) {
    /* The title and the owner tell tasks apart, but record_some_tasks() stores each by itself. */
    if (task->title)
        buffer_put(&writer->scratch, task->title, strnlen(task->title, TITLE_MAX_BYTES));
    buffer_put_string(&writer->scratch, "");
    buffer_put_varint(&writer->scratch, task->owner.has_uid ? (uint64_t)task->owner.uid + 1 : 0);
    buffer_put_string(&writer->scratch, task->owner.container ?: "");
    buffer_put_string(&writer->scratch, task->owner.pod ?: "");
    buffer_put_zigzag(&writer->scratch, task->pid);
    buffer_put_zigzag(&writer->scratch, task->tid);
    buffer_put_zigzag(&writer->scratch, task->since_usec);
    buffer_put_string(&writer->scratch, task->comm);
    buffer_put_string(&writer->scratch, task->cgroup);
    return end_definition(writer, &writer->tasks);
}

uint32_t slice_writer_stack(struct slice_writer *writer, const struct unwind_frame *frames,
                            size_t count, bool truncated) {
    return stacks_add(&writer->stacks, frames, count, truncated);
}

uint32_t slice_writer_call(struct slice_writer *writer, uint32_t parent,
                           struct unwind_frame frame) {
    return stacks_child(&writer->stacks, parent, frame.module, frame.offset);
}

void slice_writer_sample(struct slice_writer *writer, uint32_t cpu,
                         const struct stored_sample *sample) {
    struct cpu_segment *segment = table_put(&writer->cpus, &cpu, NULL);
    vec_push(&segment->samples, *sample);
    writer->unwritten_samples++;
}

void slice_writer_begin_wall(struct slice_writer *writer, bool has_wakers) {
    if (has_wakers)
        buffer_put_varint(&writer->scratch, WALL_HAS_WAKERS);
    end_record(writer, RECORD_WALL);
}

void slice_writer_span(struct slice_writer *writer, uint32_t cpu, const struct stored_span *span) {
    struct cpu_segment *segment = table_put(&writer->cpus, &cpu, NULL);
    vec_push(&segment->spans.all, *span);
    writer->has_unwritten_spans = true;
}

void slice_writer_wakeup(struct slice_writer *writer, int32_t tid, int64_t began_usec,
                         int64_t woken_usec, const struct stored_waker *waker) {
    buffer_put_zigzag(&writer->scratch, woken_usec);
    buffer_put_zigzag(&writer->scratch, woken_usec - began_usec);
    buffer_put_zigzag(&writer->scratch, tid);
    buffer_put_varint(&writer->scratch, waker->kind);
    buffer_put_varint(&writer->scratch, waker_has_task(waker->kind) ? waker->task : 0);
    buffer_put_varint(&writer->scratch, waker->kind == WAKER_THREAD ? waker->stack : 0);
    end_record(writer, RECORD_WAKEUP);
}

void slice_writer_places(struct slice_writer *writer, const struct cpu_place *places,
                         size_t count) {
    buffer_put_varint(&writer->scratch, count);
    for (const struct cpu_place *place = places; place < places + count; place++) {
        buffer_put_varint(&writer->scratch, place->cpu);
        buffer_put_zigzag(&writer->scratch, place->core);
        buffer_put_zigzag(&writer->scratch, place->socket);
    }
    end_record(writer, RECORD_PLACES);
}

void slice_writer_count(struct slice_writer *writer, uint32_t cpu,
                        const struct stored_count *count) {
    struct cpu_segment *segment = table_put(&writer->cpus, &cpu, NULL);
    vec_push(&segment->counts.all, *count);
}

void slice_writer_end_interval(struct slice_writer *writer, int64_t since_usec,
                               int64_t until_usec) {
    struct interval interval = {since_usec, until_usec};
    vec_push(&writer->intervals, interval);
    size_t rows = BLOCK_ROWS;
    vec_foreach(cpu, &writer->cpus) {
        counts_sort(&cpu->counts);
        size_t count = TAKE(cpu->counts.all.len, 0);
        for (size_t done = 0; done < count; done += COLUMNS_MAX_ROWS) {
            if (rows >= BLOCK_ROWS) {
                vec_push(&writer->count_blocks, {interval});
                rows = 0;
            }
            struct block_segments *segments = &vec_last(&writer->count_blocks)->segments;
            size_t part = MIN(count - done, COLUMNS_MAX_ROWS);
            counts_encode(cpu->counts.all.items + done, part, &segments->payload);
            block_segments_end(segments, cpu->key);
            rows += part;
        }
    }
}

void slice_writer_exit(struct slice_writer *writer, int64_t time_usec, int32_t pid, int32_t tid) {
    buffer_put_zigzag(&writer->scratch, time_usec);
    buffer_put_zigzag(&writer->scratch, pid);
    buffer_put_zigzag(&writer->scratch, tid);
    end_record(writer, RECORD_EXIT);
}

void slice_writer_loss(struct slice_writer *writer, int64_t time_usec, enum loss_kind kind,
                       uint64_t count, const char *cause) {
    buffer_put_zigzag(&writer->scratch, time_usec);
    buffer_put_varint(&writer->scratch, kind);
    buffer_put_varint(&writer->scratch, count);
    buffer_put_string(&writer->scratch, cause);
    end_record(writer, RECORD_LOSS);
}

void slice_writer_vacant(struct slice_writer *writer, int64_t since_usec, int64_t until_usec) {
    buffer_put_zigzag(&writer->scratch, since_usec);
    buffer_put_zigzag(&writer->scratch, until_usec - since_usec);
    end_record(writer, RECORD_VACANT);
}

void slice_writer_gap(struct slice_writer *writer, int64_t since_usec, int64_t until_usec,
                      bool partial, const char *cause) {
    buffer_put_zigzag(&writer->scratch, since_usec);
    buffer_put_zigzag(&writer->scratch, until_usec);
    buffer_put_varint(&writer->scratch, partial);
    buffer_put_string(&writer->scratch, cause);
    end_record(writer, RECORD_GAP);
}

void slice_writer_damage(struct slice_writer *writer, unsigned blocks) {
    buffer_put_varint(&writer->scratch, blocks);
    end_record(writer, RECORD_DAMAGE);
}

void slice_writer_damaged_entry(struct slice_writer *writer, const struct block_entry *entry) {
    vec_push(&writer->damaged, *entry);
}

struct slice_load slice_writer_load(const struct slice_writer *writer) {
    return (struct slice_load){
        .unwritten = writer->unwritten_samples || writer->has_unwritten_spans ||
                     writer->records.len || writer->intervals.len || writer->holdings.all.len,
        .unwritten_samples = writer->unwritten_samples,
        .definitions =
            writer->stacks.nodes.len + writer->tasks.items.all.len + writer->modules.items.all.len,
    };
}

static bool has_unwritten(const struct definitions *definitions) {
    return definitions->written < definitions->items.all.len;
}

/* Puts the head of a record of the next definitions, and returns the id at which they end. */
static size_t begin_definitions(struct slice_writer *writer,
                                const struct definitions *definitions) {
    size_t count = MIN(definitions->items.all.len - definitions->written, RECORD_DEFINITIONS);
    buffer_put_varint(&writer->scratch, definitions->written);
    buffer_put_varint(&writer->scratch, count);
    return definitions->written + count;
}

static void record_definitions(struct slice_writer *writer, enum record_type type,
                               struct definitions *definitions) {
    while (has_unwritten(definitions)) {
        for (size_t end = begin_definitions(writer, definitions); definitions->written < end;) {
            const struct string *item = &definitions->items.all.items[definitions->written++];
            buffer_put(&writer->scratch, item->text, item->length);
        }
        end_record(writer, type);
    }
}

void slice_writer_reading(struct slice_writer *writer, const struct context_reading *reading) {
    buffer_put_string(&writer->scratch, reading->cgroup);
    uint32_t cgroup = end_definition(writer, &writer->cgroups);
    record_definitions(writer, RECORD_CGROUPS, &writer->cgroups);
    buffer_put_zigzag(&writer->scratch, reading->until_usec);
    buffer_put_zigzag(&writer->scratch, reading->until_usec - reading->since_usec);
    buffer_put_varint(&writer->scratch, cgroup);
    buffer_put_varint(&writer->scratch, reading->throttled_ns / NS_PER_USEC);
    buffer_put_varint(&writer->scratch, reading->steal_ns / NS_PER_USEC);
    buffer_put_varint(&writer->scratch, reading->cpu_pressure_ns / NS_PER_USEC);
    buffer_put_varint(&writer->scratch, reading->io_pressure_ns / NS_PER_USEC);
    buffer_put_varint(&writer->scratch, reading->memory_pressure_ns / NS_PER_USEC);
    buffer_put_varint(&writer->scratch, reading->oom_kills);
    buffer_put_varint(&writer->scratch, reading->memory_bytes / KIB);
    buffer_put_varint(&writer->scratch, reading->memory_limit_bytes / KIB);
    end_record(writer, RECORD_READING);
}

/* Deaths and sizes have no ids of tasks, so that those stay in the order of the rows that use them.
 */
static void put_process(struct slice_writer *writer, const struct task *task) {
    buffer_put_zigzag(&writer->scratch, task->pid);
    buffer_put_zigzag(&writer->scratch, task->since_usec);
    buffer_put_string(&writer->scratch, task->comm);
    buffer_put_string(&writer->scratch, task->cgroup);
    buffer_put_string(&writer->scratch, task->title ?: "");
    buffer_put_varint(&writer->scratch, task->owner.has_uid ? (uint64_t)task->owner.uid + 1 : 0);
    buffer_put_string(&writer->scratch, task->owner.container ?: "");
    buffer_put_string(&writer->scratch, task->owner.pod ?: "");
}

void slice_writer_death(struct slice_writer *writer, const struct death *death) {
    buffer_put_zigzag(&writer->scratch, death->time_usec);
    buffer_put_varint(&writer->scratch, (uint8_t)death->signal);
    buffer_put_varint(&writer->scratch, (uint8_t)death->exit_code);
    buffer_put_varint(&writer->scratch, death->is_oom_kill ? DEATH_IS_OOM_KILL : 0);
    put_process(writer, &death->task);
    end_record(writer, RECORD_DEATH);
}

void slice_writer_size(struct slice_writer *writer, const struct task *process,
                       const struct process_size *size) {
    put_process(writer, process);
    uint32_t id = end_definition(writer, &writer->processes);
    record_definitions(writer, RECORD_PROCESSES, &writer->processes);
    uint64_t resident_bytes = size_resident_bytes(size);
    buffer_put_zigzag(&writer->scratch, size->time_usec);
    buffer_put_varint(&writer->scratch, id);
    buffer_put_varint(&writer->scratch, size->has_ended ? SIZE_HAS_ENDED : 0);
    buffer_put_varint(&writer->scratch, size->anonymous_bytes / KIB);
    buffer_put_varint(&writer->scratch, size->file_bytes / KIB);
    buffer_put_varint(&writer->scratch, size->swapped_bytes / KIB);
    buffer_put_varint(&writer->scratch, size->inherited_bytes / KIB);
    buffer_put_varint(&writer->scratch,
                      (MAX(size->peak_bytes, resident_bytes) - resident_bytes) / KIB);
    end_record(writer, RECORD_SIZE);
}

void slice_writer_begin_holdings(struct slice_writer *writer, unsigned events) {
    if (!events)
        return;
    buffer_put_varint(&writer->scratch, events);
    end_record(writer, RECORD_HELD);
}

void slice_writer_holding(struct slice_writer *writer, const struct stored_holding *row) {
    vec_push(&writer->holdings.all, *row);
}

void slice_writer_holding_gap(struct slice_writer *writer, const struct holding_gap *gap) {
    buffer_put_varint(&writer->scratch, gap->event);
    buffer_put_zigzag(&writer->scratch, gap->since_usec);
    buffer_put_zigzag(&writer->scratch, gap->until_usec);
    buffer_put_string(&writer->scratch, gap->cause);
    end_record(writer, RECORD_HOLDING_GAP);
}

/* A record of one more thing about each of some tasks. It is left out if all its bytes are 0. */
static void record_task_details(struct slice_writer *writer, enum record_type type, size_t first,
                                const struct buffer *details) {
    size_t zeroes = 0;
    while (zeroes < details->len && !details->data[zeroes])
        zeroes++;
    if (zeroes == details->len)
        return;
    buffer_put_varint(&writer->scratch, first);
    buffer_put_varint(&writer->scratch, writer->tasks.written - first);
    buffer_put(&writer->scratch, details->data, details->len);
    end_record(writer, type);
}

static void record_some_tasks(struct slice_writer *writer) {
    struct definitions *tasks = &writer->tasks;
    size_t first = tasks->written;
    AUTO(buffer_free) struct buffer titles = {}, owners = {};
    for (size_t end = begin_definitions(writer, tasks); tasks->written < end;) {
        const struct string *item = &tasks->items.all.items[tasks->written++];
        struct cursor rest = cursor_over(item->text, item->length);
        buffer_put_string(&titles, cursor_string(&rest));
        buffer_put_varint(&owners, cursor_varint(&rest));
        buffer_put_string(&owners, cursor_string(&rest));
        buffer_put_string(&owners, cursor_string(&rest));
        buffer_put(&writer->scratch, rest.at, rest.left);
    }
    end_record(writer, RECORD_TASKS);
    record_task_details(writer, RECORD_TITLES, first, &titles);
    record_task_details(writer, RECORD_OWNERS, first, &owners);
}

static void record_stacks(struct slice_writer *writer) {
    size_t count = writer->stacks.nodes.len, first_frame = writer->frames.len;
    if (writer->written_nodes == count)
        return;
    AUTO(buffer_free) struct buffer nodes = {};
    buffer_put_varint(&nodes, writer->written_nodes);
    buffer_put_varint(&nodes, count - writer->written_nodes);
    for (int64_t previous = 0; writer->written_nodes < count; writer->written_nodes++) {
        const struct stack_node *node = &writer->stacks.nodes.items[writer->written_nodes].key;
        struct frame_key key = {node->offset, node->module};
        int64_t frame = table_intern(&writer->frames, &key);
        buffer_put_varint(&nodes, writer->written_nodes - node->parent);
        buffer_put_zigzag(&nodes, frame - previous);
        previous = frame;
    }

    buffer_put_varint(&writer->scratch, first_frame);
    buffer_put_varint(&writer->scratch, writer->frames.len - first_frame);
    for (size_t i = first_frame; i < writer->frames.len; i++) {
        buffer_put_varint(&writer->scratch, writer->frames.items[i].key.module);
        buffer_put_varint(&writer->scratch, writer->frames.items[i].key.offset);
    }
    end_record(writer, RECORD_FRAMES);
    buffer_put(&writer->scratch, nodes.data, nodes.len);
    end_record(writer, RECORD_STACKS);
}

static void encode_blocks(struct slice_writer *writer, enum block_kind kind, struct buffer *records,
                          struct buffer *out) {
    for (struct cursor rest = cursor_over(records->data, TAKE(records->len, 0)); rest.left;) {
        struct buffer block = {(uint8_t *)rest.at};
        for (; rest.left && block.len < RECORDS_BYTES; block.len = (size_t)(rest.at - block.data)) {
            cursor_varint(&rest); /* its type */
            cursor_take(&rest, cursor_varint(&rest));
        }
        block_file_add(&writer->file, writer->zstd, kind, 0, 0, &block, out);
    }
}

static void encode_records(struct slice_writer *writer, struct buffer *out) {
    encode_blocks(writer, BLOCK_RECORDS, &writer->records, out);
    encode_blocks(writer, BLOCK_CONTEXT, &writer->context, out);
}

/* Makes one block of the gathered runs, and forgets them. */
static void encode_runs(struct slice_writer *writer, enum block_kind kind, struct buffer *out) {
    int64_t first_usec = INT64_MAX, last_usec = INT64_MIN;
    vec_foreach(run, &writer->runs) {
        const struct stored_sample *samples = run->cpu->samples.items;
        const struct stored_span *spans = run->cpu->spans.all.items;
        for (size_t i = run->first; i < run->first + run->count; i++) {
            first_usec =
                MIN(first_usec, kind == BLOCK_SPANS ? spans[i].since_usec : samples[i].time_usec);
            last_usec =
                MAX(last_usec, kind == BLOCK_SPANS ? spans[i].until_usec : samples[i].time_usec);
        }
    }
    struct buffer *payload = &writer->segments.payload;
    vec_foreach(run, &writer->runs) {
        if (kind == BLOCK_SPANS)
            spans_encode(run->cpu->spans.all.items + run->first, run->count, first_usec, payload);
        else
            samples_encode(run->cpu->samples.items + run->first, run->count, first_usec, payload);
        block_segments_end(&writer->segments, run->cpu->key);
    }
    if (TAKE(writer->runs.len, 0))
        block_file_add_segments(&writer->file, writer->zstd, kind, first_usec, last_usec,
                                &writer->segments, out);
}

static void encode_rows(struct slice_writer *writer, enum block_kind kind, struct buffer *out) {
    size_t rows = 0;
    vec_foreach(cpu, &writer->cpus) {
        size_t count =
            kind == BLOCK_SPANS ? TAKE(cpu->spans.all.len, 0) : TAKE(cpu->samples.len, 0);
        for (size_t done = 0; done < count; done += COLUMNS_MAX_ROWS) {
            rows +=
                vec_push(&writer->runs, {cpu, done, MIN(count - done, COLUMNS_MAX_ROWS)})->count;
            if (rows >= BLOCK_ROWS) {
                encode_runs(writer, kind, out);
                rows = 0;
            }
        }
    }
    encode_runs(writer, kind, out);
}

static int compare_holdings(const void *a, const void *b, void *context) {
    const struct holding_key *left = a, *right = b;
    return COMPARE(left->time_usec, right->time_usec) ?: COMPARE(left->change, right->change)
               ?: COMPARE(left->taken_usec, right->taken_usec) ?: COMPARE(left->site, right->site);
}

/* In totals, a row's instant stands for all of its step. */
static void encode_holdings(struct slice_writer *writer, struct buffer *out) {
    AUTO(buffer_free) struct buffer payload = {};
    __auto_type rows = &writer->holdings.all;
    vec_sort(rows, compare_holdings, NULL);
    for (size_t done = 0; done < rows->len; done += COLUMNS_MAX_ROWS) {
        const struct stored_holding *first = rows->items + done;
        size_t count = MIN(rows->len - done, COLUMNS_MAX_ROWS);
        int64_t last_usec =
            first[count - 1].key.time_usec + MAX(level_resolution_usec(writer->level) - 1, 0);
        payload.len = 0;
        holdings_encode(first, count, first->key.time_usec, &payload);
        block_file_add(&writer->file, writer->zstd, BLOCK_HOLDINGS, first->key.time_usec, last_usec,
                       &payload, out);
    }
    vec_free(rows);
}

/* A count of rows without any columns cannot be decoded. */
static void encode_damaged(struct slice_writer *writer, struct buffer *out) {
    vec_foreach(entry, &writer->damaged) {
        buffer_put_varint(&writer->segments.payload, 1);
        block_segments_end(&writer->segments, entry->cpu);
        if (entry == vec_last(&writer->damaged) ||
            entry[1].segment_offset <= entry->segment_offset || entry[1].offset != entry->offset)
            block_file_add_segments(&writer->file, writer->zstd, entry->kind, entry->first_usec,
                                    entry->last_usec, &writer->segments, out);
    }
    writer->damaged.len = 0;
}

void slice_writer_encode_data(struct slice_writer *writer, struct buffer *out) {
    if (writer->file.size_bytes == 0)
        block_file_add_summary(&writer->file, &(struct summary){}, out);

    /* Definitions come first, so that no sample on the disk refers to one that is not there. */
    record_definitions(writer, RECORD_EVENTS, &writer->events);
    record_definitions(writer, RECORD_COUNTERS, &writer->counters);
    record_definitions(writer, RECORD_MODULES, &writer->modules);
    while (has_unwritten(&writer->tasks))
        record_some_tasks(writer);
    record_stacks(writer);
    encode_records(writer, out);

    encode_rows(writer, BLOCK_SAMPLES, out);
    encode_rows(writer, BLOCK_SPANS, out);
    encode_holdings(writer, out);
    encode_damaged(writer, out);
    vec_foreach(block, &writer->count_blocks) {
        block_file_add_segments(&writer->file, writer->zstd, BLOCK_COUNTS,
                                block->interval.since_usec, block->interval.until_usec,
                                &block->segments, out);
        free_segments(&block->segments);
    }
    writer->count_blocks.len = writer->unwritten_samples = 0;
    writer->has_unwritten_spans = false;
}

uint32_t *slice_writer_pack_stacks(struct slice_writer *writer, enum block_kind kind,
                                   const struct stacks *stacks, struct buffer *out) {
    AUTO(buffer_free) struct buffer payload = {};
    slice_writer_encode_data(writer, out);
    uint32_t *ids = stacks_pack(stacks, &payload);
    block_file_add(&writer->file, writer->zstd, kind, 0, 0, &payload, out);
    return ids;
}

void slice_writer_totals(struct slice_writer *writer, enum block_kind kind, int64_t origin_usec,
                         const struct stored_totals *totals, struct buffer *out) {
    AUTO(buffer_free) struct buffer payload = {};
    slice_writer_encode_data(writer, out);
    for (size_t done = 0; done < totals->all.len; done += COLUMNS_MAX_ROWS) {
        const struct stored_total *first = totals->all.items + done;
        size_t count = MIN(totals->all.len - done, COLUMNS_MAX_ROWS);
        int64_t steps = 0;
        for (size_t i = 0; i < count; i++)
            steps = MAX(steps, (int64_t)first[i].key.step + 1);
        payload.len = 0;
        totals_encode(first, count, kind == BLOCK_WALL_TOTALS, &payload);
        block_file_add(&writer->file, writer->zstd, kind, origin_usec,
                       origin_usec + steps * level_step_usec(writer->level) - 1, &payload, out);
    }
}

void slice_writer_encode(struct slice_writer *writer, int64_t covered_usec, int64_t complete_usec,
                         struct buffer *out) {
    slice_writer_encode_data(writer, out);
    /* These come last, so that a crash or a full disk never leaves time claimed without its data.
     */
    vec_foreach(interval, &writer->intervals) {
        buffer_put_zigzag(&writer->scratch, interval->since_usec);
        buffer_put_zigzag(&writer->scratch, interval->until_usec - interval->since_usec);
        end_record(writer, RECORD_INTERVAL);
    }
    writer->intervals.len = 0;
    buffer_put_zigzag(&writer->scratch, covered_usec);
    buffer_put_zigzag(&writer->scratch, covered_usec - MIN(complete_usec, covered_usec));
    end_record(writer, RECORD_COVERED);
    encode_records(writer, out);
}

void slice_writer_finish(struct slice_writer *writer, int64_t covered_usec, int64_t complete_usec,
                         struct buffer *out, struct buffer *header) {
    slice_writer_encode(writer, covered_usec, complete_usec, out);
    struct summary summary = {writer->file.size_bytes - out->len, covered_usec,
                              level_resolution_usec(writer->level), writer->level};
    block_file_close(&writer->file, writer->zstd, out);
    summary.size_bytes += out->len;
    block_file_add_summary(&writer->file, &summary, header);
}

void slice_writer_finish_file(struct slice_writer *writer, int64_t covered_usec,
                              int64_t complete_usec, struct buffer *file) {
    AUTO(buffer_free) struct buffer header = {};
    slice_writer_finish(writer, covered_usec, complete_usec, file, &header);
    memcpy(file->data, header.data, header.len);
}

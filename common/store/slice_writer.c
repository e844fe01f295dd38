#include "store/slice_writer.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/intern.h"
#include "store/counts.h"
#include "store/segment.h"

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

struct count_block {
    struct interval interval;
    struct buffer payload;
};

struct cpu_segment {
    uint32_t key; /* the CPU */
    struct segment_writer segment;
    VEC(struct stored_sample) samples;
    struct stored_spans spans;
    struct stored_counts counts; /* of the interval that has not ended */
    VEC(struct count_block) count_blocks;
};

struct slice_writer {
    int session_fd;
    struct slice_name name;
    ZSTD_CCtx *zstd;
    slice_sink_fn sink; /* in place of the disk */
    void *sink_context;

    struct definitions events, counters, modules, tasks;
    VEC(struct interval) intervals; /* that have ended, and are not written */
    struct stacks stacks;
    size_t written_nodes;
    TABLE(struct { struct frame_key key; }) frames;

    struct buffer records; /* for the next block of the task segment */
    struct buffer scratch, bytes;
    struct segment_writer task_segment;
    TABLE(struct cpu_segment) cpus;
    uint64_t unwritten_samples, written_bytes;
    bool has_unwritten_spans;
};

/* Makes a record of the scratch buffer, and empties that. */
static void end_record(struct slice_writer *writer, enum record_type type) {
    buffer_put_varint(&writer->records, type);
    buffer_put_varint(&writer->records, writer->scratch.len);
    buffer_put(&writer->records, writer->scratch.data, writer->scratch.len);
    writer->scratch.len = 0;
}

static uint32_t end_definition(struct slice_writer *writer, struct definitions *definitions) {
    return strings_intern_bytes(&definitions->items, writer->scratch.data,
                                TAKE(writer->scratch.len, 0));
}

struct slice_writer *slice_writer_new(int session_fd, const struct slice_start *start) {
    struct slice_writer *writer = xnew(struct slice_writer, 1);
    writer->session_fd = session_fd;
    writer->name = start->name;
    stacks_init(&writer->stacks);
    writer->written_nodes = STACK_FIRST;

    buffer_put_zigzag(&writer->scratch, start->name.start_usec);
    buffer_put_zigzag(&writer->scratch, start->wall_offset_ns);
    buffer_put_string(&writer->scratch, start->boot_id);
    buffer_put_string(&writer->scratch, start->gap_cause);
    end_record(writer, RECORD_START);
    return writer;
}

void slice_writer_free(struct slice_writer *writer) {
    if (!writer)
        return;
    vec_foreach(cpu, &writer->cpus) {
        buffer_free(&cpu->segment.index);
        vec_free(&cpu->samples);
        vec_free(&cpu->spans.all);
        vec_free(&cpu->counts.all);
        vec_foreach(block, &cpu->count_blocks)
            buffer_free(&block->payload);
        vec_free(&cpu->count_blocks);
    }
    table_free(&writer->cpus);
    strings_free(&writer->events.items);
    vec_free(&writer->intervals);
    strings_free(&writer->counters.items);
    strings_free(&writer->modules.items);
    strings_free(&writer->tasks.items);
    stacks_free(&writer->stacks);
    table_free(&writer->frames);
    buffer_free(&writer->records);
    buffer_free(&writer->scratch);
    buffer_free(&writer->bytes);
    buffer_free(&writer->task_segment.index);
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
    buffer_put_varint(&writer->scratch, module->kind);
    buffer_put_string(&writer->scratch, module->path);
    buffer_put_string(&writer->scratch, module->key);
    buffer_put_string(&writer->scratch, module->failure);
    if (module->kind == MODULE_ANONYMOUS)
        buffer_put_zigzag(&writer->scratch, module->epoch_ns);
    return end_definition(writer, &writer->modules);
}

uint32_t slice_writer_task(struct slice_writer *writer, const struct task *task) {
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

void slice_writer_begin_wall(struct slice_writer *writer) {
    end_record(writer, RECORD_WALL);
}

void slice_writer_span(struct slice_writer *writer, uint32_t cpu, const struct stored_span *span) {
    struct cpu_segment *segment = table_put(&writer->cpus, &cpu, NULL);
    vec_push(&segment->spans.all, *span);
    writer->has_unwritten_spans = true;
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
    vec_foreach(cpu, &writer->cpus) {
        counts_sort(&cpu->counts);
        size_t count = TAKE(cpu->counts.all.len, 0);
        for (size_t done = 0; done < count; done += COUNTS_MAX_PER_BLOCK) {
            struct count_block *block = vec_push(&cpu->count_blocks, {interval});
            counts_encode(cpu->counts.all.items + done, MIN(count - done, COUNTS_MAX_PER_BLOCK),
                          &block->payload);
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

void slice_writer_damage(struct slice_writer *writer, unsigned blocks) {
    buffer_put_varint(&writer->scratch, blocks);
    end_record(writer, RECORD_DAMAGE);
}

struct slice_load slice_writer_load(const struct slice_writer *writer) {
    return (struct slice_load){
        .unwritten = writer->unwritten_samples || writer->has_unwritten_spans ||
                     writer->records.len || writer->intervals.len,
        .unwritten_samples = writer->unwritten_samples,
        .definitions =
            writer->stacks.nodes.len + writer->tasks.items.all.len + writer->modules.items.all.len,
        .written_bytes = writer->written_bytes,
    };
}

static void record_definitions(struct slice_writer *writer, enum record_type type,
                               struct definitions *definitions) {
    size_t count = definitions->items.all.len;
    if (definitions->written == count)
        return;
    buffer_put_varint(&writer->scratch, definitions->written);
    buffer_put_varint(&writer->scratch, count - definitions->written);
    for (; definitions->written < count; definitions->written++) {
        const struct string *item = &definitions->items.all.items[definitions->written];
        buffer_put(&writer->scratch, item->text, item->length);
    }
    end_record(writer, type);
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

/* Extends `file` by the gathered bytes, and empties them. */
static int append(struct slice_writer *writer, const char *file, struct segment_writer *segment,
                  enum slice_flush how) {
    if (how == SLICE_CLOSE)
        segment_close(segment, writer->zstd, &writer->bytes);
    char path[SLICE_PATH_BYTES];
    slice_path(writer->name, file, path);
    if (writer->sink)
        writer->sink(writer->sink_context, path, &writer->bytes);
    size_t size_bytes = TAKE(writer->bytes.len, 0);
    if (writer->sink || (size_bytes == 0 && how == SLICE_WRITE))
        return 0;

    AUTO_CLOSE int fd =
        openat(writer->session_fd, path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int r = file_write_all(fd, writer->bytes.data, size_bytes);
    if (r < 0)
        return r;
    writer->written_bytes += size_bytes;
    return how != SLICE_WRITE && fdatasync(fd) < 0 ? -errno : 0;
}

static int flush_records(struct slice_writer *writer, int64_t covered_usec, enum slice_flush how) {
    if (writer->records.len == 0)
        return 0;
    segment_add_block(&writer->task_segment, writer->zstd, BLOCK_RECORDS, covered_usec,
                      covered_usec, &writer->records, &writer->bytes);
    writer->records.len = 0;
    return append(writer, TASKS_FILE, &writer->task_segment, how);
}

static void record_all_definitions(struct slice_writer *writer) {
    record_definitions(writer, RECORD_EVENTS, &writer->events);
    record_definitions(writer, RECORD_COUNTERS, &writer->counters);
    record_definitions(writer, RECORD_MODULES, &writer->modules);
    record_definitions(writer, RECORD_TASKS, &writer->tasks);
    record_stacks(writer);
}

static int flush_covered(struct slice_writer *writer, int64_t covered_usec, enum slice_flush how) {
    vec_foreach(interval, &writer->intervals) {
        buffer_put_zigzag(&writer->scratch, interval->since_usec);
        buffer_put_zigzag(&writer->scratch, interval->until_usec - interval->since_usec);
        end_record(writer, RECORD_INTERVAL);
    }
    writer->intervals.len = 0;
    buffer_put_zigzag(&writer->scratch, covered_usec);
    end_record(writer, RECORD_COVERED);
    return flush_records(writer, covered_usec, how);
}

static void encode_spans(struct slice_writer *writer, struct cpu_segment *cpu) {
    size_t all = TAKE(cpu->spans.all.len, 0);
    for (size_t done = 0; done < all; done += SPANS_MAX_PER_BLOCK) {
        const struct stored_span *spans = cpu->spans.all.items + done;
        size_t count = MIN(all - done, SPANS_MAX_PER_BLOCK);
        int64_t first_usec = INT64_MAX, last_usec = INT64_MIN;
        for (size_t i = 0; i < count; i++) {
            first_usec = MIN(first_usec, spans[i].since_usec);
            last_usec = MAX(last_usec, spans[i].until_usec);
        }
        spans_encode(spans, count, first_usec, &writer->scratch);
        segment_add_block(&cpu->segment, writer->zstd, BLOCK_SPANS, first_usec, last_usec,
                          &writer->scratch, &writer->bytes);
        writer->scratch.len = 0;
    }
    writer->has_unwritten_spans = false;
}

static int flush_cpu(struct slice_writer *writer, struct cpu_segment *cpu, enum slice_flush how) {
    for (size_t done = 0; done < cpu->samples.len; done += COLUMNS_MAX_SAMPLES) {
        const struct stored_sample *samples = cpu->samples.items + done;
        size_t count = MIN(cpu->samples.len - done, COLUMNS_MAX_SAMPLES);
        int64_t first_usec = INT64_MAX, last_usec = INT64_MIN;
        for (size_t i = 0; i < count; i++) {
            first_usec = MIN(first_usec, samples[i].time_usec);
            last_usec = MAX(last_usec, samples[i].time_usec);
        }
        columns_encode(samples, count, first_usec, &writer->scratch);
        segment_add_block(&cpu->segment, writer->zstd, BLOCK_SAMPLES, first_usec, last_usec,
                          &writer->scratch, &writer->bytes);
        writer->scratch.len = 0;
    }
    vec_foreach(block, &cpu->count_blocks) {
        segment_add_block(&cpu->segment, writer->zstd, BLOCK_COUNTS, block->interval.since_usec,
                          block->interval.until_usec, &block->payload, &writer->bytes);
        buffer_free(&block->payload);
    }
    cpu->count_blocks.len = 0;
    encode_spans(writer, cpu);
    char file[sizeof(CPU_FILE_PREFIX) + 10];
    snprintf(file, sizeof(file), CPU_FILE_PREFIX "%" PRIu32, cpu->key);
    int r = append(writer, file, &cpu->segment, how);
    if (r >= 0)
        writer->unwritten_samples -= TAKE(cpu->samples.len, 0);
    return r;
}

static int sync_directory(int session_fd, const char *path) {
    AUTO_CLOSE int fd = openat(session_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int slice_writer_flush(struct slice_writer *writer, int64_t covered_usec, enum slice_flush how) {
    char path[SLICE_PATH_BYTES];
    slice_path(writer->name, NULL, path);
    if (!writer->zstd) {
        if ((mkdirat(writer->session_fd, SLICES_DIR, 0700) < 0 && errno != EEXIST) ||
            mkdirat(writer->session_fd, path, 0700) < 0)
            return -errno;
        writer->zstd = ZSTD_createCCtx();
        if (!writer->zstd)
            return -ENOMEM;
    }

    /* Definitions first, so that no sample on the disk refers to one that is not. */
    record_all_definitions(writer);
    int r = flush_records(writer, covered_usec, SLICE_WRITE);
    vec_foreach(cpu, &writer->cpus) {
        if (r >= 0)
            r = flush_cpu(writer, cpu, how);
    }
    /* Last, so that a crash or a full disk never leaves time claimed whose samples are missing. */
    if (r >= 0)
        r = flush_covered(writer, covered_usec, how);
    if (r >= 0 && how != SLICE_WRITE)
        r = sync_directory(writer->session_fd, path);
    if (r >= 0 && how != SLICE_WRITE)
        r = sync_directory(writer->session_fd, SLICES_DIR);
    return r;
}

void slice_writer_deliver(struct slice_writer *writer, int64_t covered_usec, slice_sink_fn sink,
                          void *context) {
    writer->sink = sink;
    writer->sink_context = context;
    writer->zstd = ZSTD_createCCtx();
    if (!writer->zstd)
        abort();
    vec_foreach(cpu, &writer->cpus)
        flush_cpu(writer, cpu, SLICE_CLOSE);
    record_all_definitions(writer);
    flush_covered(writer, covered_usec, SLICE_CLOSE);
}

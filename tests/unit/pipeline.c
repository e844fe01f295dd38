#include "pipeline.h"

#include <sys/mman.h>

#include "base/file.h"

/* So small that records often wrap around. */
#define RING_BYTES 2048

void empty_store(struct synthetic *store) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
}

static int write_to_store(struct disk *disk, const char *path, enum disk_write how, uint64_t offset,
                          const struct buffer *bytes) {
    struct store_disk *own = container_of(disk, struct store_disk, disk);
    if (own->error)
        return -own->error;
    own->files += how == DISK_CREATE;
    own->syncs += how == DISK_CLOSE;
    AUTO_CLOSE int slices_fd = file_make_dir(own->store->fd, SLICES_DIR);
    AUTO_CLOSE int fd = openat(own->store->fd, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(pwrite(fd, bytes->data, bytes->len, (off_t)offset), bytes->len);
    return 0;
}

struct slice_output *store_output(struct store_disk *disk, const struct synthetic *store,
                                  struct writer *writer, size_t max_bytes) {
    *disk = (struct store_disk){{write_to_store}, store};
    return slice_output_new(
        &(struct slice_output_options){writer, "test", .max_bytes = max_bytes, &disk->disk});
}

struct recording *recording_into(struct slice_output *output) {
    static const struct recording_event event = {(char *)"cpu-clock", "ns"};
    return recording_new(&(struct recording_options){.output = output,
                                                     .max_size_bytes = GIB,
                                                     .boot_id = "boot",
                                                     .gap_cause = "",
                                                     .events = &event,
                                                     .event_count = 1});
}

static int64_t read_clock(const struct source_context *context) {
    return container_of(context, struct pipeline, reader.context)->now_ns;
}

static void open_sources(struct pipeline *pipeline, unsigned cpus) {
    struct perf_source *perf = perf_source_new_simulated(cpus, RING_BYTES);
    struct event_source *sources[] = {netlink_source_new(0), &perf->source, NULL};
    struct capture_request request = {
        .target = &(struct target){},
        .sampling = {.frequency_hz = PIPELINE_HZ, .stacks = STACKS_FP},
        .events = &(struct event){.is_clock = true},
        .recorded = &(struct recording_event){},
        .event_count = 1,
        .plan = &(struct count_plan){},
    };
    struct error err;
    int r = reader_init(&pipeline->reader, &pipeline->tasks, sources, &err);
    pipeline->reader.context.clock = read_clock;
    if (r < 0 || reader_open(&pipeline->reader, &request, RECORDED, &err) < 0)
        fail_msg("%s", err.message);
    pipeline->netlink = container_of(sources[0], struct netlink_source, source);
    pipeline->task_records = perf->streams.items[0];
    pipeline->samples = perf->streams.items[1];
}

void pipeline_init(struct pipeline *pipeline, unsigned cpus) {
    *pipeline = (struct pipeline){.now_ns = monotonic_ns()};
    empty_store(&pipeline->store);
    AUTO_FREE char *state = xasprintf("%s/state", pipeline->store.path);
    pipeline->io_pool = io_pool_new();
    struct error err;
    if (state_dir_open(&pipeline->state, state, &err) < 0 ||
        writer_new(&pipeline->state, &pipeline->writer, &err) < 0 ||
        recorder_new(pipeline->writer, pipeline->io_pool, GIB, &pipeline->recorder, &err) < 0)
        fail_msg("%s", err.message);
    pipeline->tasks.map.queue = recorder_queue(pipeline->recorder);
    open_sources(pipeline, cpus);
}

void pipeline_free(struct pipeline *pipeline) {
    reader_free(&pipeline->reader);
    task_table_free(&pipeline->tasks);
    recorder_free(pipeline->recorder);
    recording_free(pipeline->recording);
    slice_output_free(pipeline->output, false);
    io_pool_free(pipeline->io_pool);
    writer_free(pipeline->writer);
    state_dir_close(&pipeline->state);
    synthetic_free(&pipeline->store);
}

void pipeline_drain(struct pipeline *pipeline) {
    reader_drain(&pipeline->reader, false);
    task_table_expire(&pipeline->tasks, pipeline->now_ns);
    record_queue_send(pipeline->tasks.map.queue);
}

static void announce(struct pipeline *pipeline, struct message message) {
    pipeline->now_ns += NS_PER_MSEC;
    message.sessions = RECORDED;
    message.time_ns = reader_drain(&pipeline->reader, true);
    record_queue_message(pipeline->tasks.map.queue, &message);
    record_queue_send(pipeline->tasks.map.queue);
}

void pipeline_start(struct pipeline *pipeline) {
    pipeline->output = store_output(&pipeline->disk, &pipeline->store, pipeline->writer, GIB);
    pipeline->recording = recording_into(pipeline->output);
    announce(pipeline, (struct message){.type = MESSAGE_START, .start = pipeline->recording});
    reader_admit(&pipeline->reader, RECORDED);
}

void pipeline_stop(struct pipeline *pipeline) {
    uint64_t serial = recorder_next_serial(pipeline->recorder);
    announce(pipeline, (struct message){.type = MESSAGE_STOP, .serial = serial});
    pipeline->reader.context.live = 0;
    recorder_wait(pipeline->recorder, serial);
    writer_flush(pipeline->writer, INT32_MAX * NS_PER_SEC);
}

static uint64_t pair(int32_t low, int32_t high) {
    return (uint64_t)(uint32_t)high << 32 | (uint32_t)low;
}

static void write_record(struct pipeline *pipeline, struct cpu_event *cpu_event,
                         struct perf_event_header header, const struct buffer *body) {
    AUTO(buffer_free) struct buffer record = {};
    buffer_put(&record, &header, sizeof(header));
    buffer_put(&record, body->data, body->len);
    while (record.len % 8)
        buffer_put_u8(&record, 0);
    if (header.type != PERF_RECORD_SAMPLE) {
        buffer_put_u64(&record, pair(FIRST_ID, FIRST_ID));
        buffer_put_u64(&record, (uint64_t)(pipeline->now_ns + NS_PER_USEC));
    }
    header.size = (uint16_t)record.len;
    memcpy(record.data, &header, sizeof(header));

    struct perf_event_mmap_page *control = cpu_event->ring.control;
    if (!pipeline->is_stalled &&
        control->data_head + record.len - control->data_tail > RING_BYTES / 2)
        pipeline_drain(pipeline);
    bool fits = control->data_head + record.len - control->data_tail < RING_BYTES;
    assert_true(fits || pipeline->is_stalled);
    for (size_t i = 0; fits && i < record.len; i++)
        ((uint8_t *)cpu_event->ring.data)[control->data_head++ % RING_BYTES] = record.data[i];
    pipeline->now_ns += NS_PER_USEC;
}

void pipeline_record(struct pipeline *pipeline, struct cpu_event *cpu_event, uint32_t type,
                     const uint64_t *words, size_t count) {
    AUTO(buffer_free) struct buffer body = {};
    buffer_put(&body, words, count * sizeof(*words));
    write_record(pipeline, cpu_event, (struct perf_event_header){type, PERF_RECORD_MISC_USER},
                 &body);
}

void pipeline_sideband(struct pipeline *pipeline, unsigned cpu,
                       const struct sideband_record *sideband) {
    AUTO(buffer_free) struct buffer body = {};
    struct perf_event_header header = {PERF_RECORD_COMM};
    if (sideband->kind == SIDEBAND_FORK || sideband->kind == SIDEBAND_EXIT) {
        header.type = sideband->kind == SIDEBAND_FORK ? PERF_RECORD_FORK : PERF_RECORD_EXIT;
        buffer_put_u64(&body, pair(sideband->pid, sideband->fork.parent_pid));
        buffer_put_u64(&body, pair(sideband->tid, sideband->fork.parent_tid));
        buffer_put_u64(&body, (uint64_t)pipeline->now_ns);
    } else {
        buffer_put_u64(&body, pair(sideband->pid, sideband->tid));
        if (sideband->kind == SIDEBAND_MAP) {
            const struct sideband_map *map = &sideband->map;
            uint64_t words[] = {map->start, map->length, map->offset, 0, map->inode, 0, PROT_EXEC};
            header = (struct perf_event_header){PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER};
            buffer_put(&body, words, sizeof(words));
        }
        if (sideband->kind == SIDEBAND_EXEC)
            header.misc = PERF_RECORD_MISC_COMM_EXEC;
        buffer_put_string(&body, sideband->text);
    }
    write_record(pipeline, &pipeline->task_records->cpu_events.items[cpu], header, &body);
}

void pipeline_notice(struct pipeline *pipeline, struct sideband_record notice) {
    notice.time_ns = pipeline->now_ns += NS_PER_USEC;
    notice.text = "";
    if (notice.kind == SIDEBAND_FORK && notice.pid != notice.tid)
        notice.fork.parent_tid = notice.pid; /* netlink does not know the creator */
    vec_push(&pipeline->netlink->notices.all, notice);
}

void pipeline_sample(struct pipeline *pipeline, unsigned cpu, int32_t pid, int32_t tid,
                     uint64_t leaf, uint64_t caller) {
    uint64_t time_ns = (uint64_t)(pipeline->now_ns + NS_PER_USEC);
    /* It ends with no registers, and no copy of the stack. */
    uint64_t words[] = {leaf, pair(pid, tid), time_ns, 3, PERF_CONTEXT_USER, leaf, caller, 0, 0};
    pipeline_record(pipeline, &pipeline->samples->cpu_events.items[cpu], PERF_RECORD_SAMPLE, words,
                    ARRAY_LEN(words));
}

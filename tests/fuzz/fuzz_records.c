/* Kernel records, through the timeline, the tracer and the unwinder. The input is a bundle of
 * "records", as perf writes them to a pipe, and the table "images/code" of the first file mapped.
 */
#include "bundle.h"
#include "unwind/trace.h"

#define RECORD_ATTRIBUTES 64 /* perf's own, which sets the layout of those that follow */
#define MAX_CHAIN 127

struct reader {
    struct record_layout layout;
    struct task_history task_history;
    struct tracer tracer;
    struct image *image;
    uint32_t modules;
    int64_t time_ns;
};

static int image_of(void *context, uint32_t module, struct image **ret) {
    *ret = module % 3 == 0 ? ((struct reader *)context)->image : NULL;
    return module % 3 == 2 ? -EAGAIN : 0;
}

static void read_sample(struct reader *reader, const void *record) {
    struct sample sample;
    sample_parse_origin(&reader->layout, record, &sample.origin);
    if (!sample_parse(&reader->layout, record, &sample))
        return;
    touch(sample.chain, sample.chain_length * sizeof(uint64_t));
    touch(sample.stack, sample.stack_bytes);
    struct readings readings = readings_open(reader->layout.read_format, sample.readings);
    for (struct reading reading; readings_next(&readings, &reading);)
        continue;

    const struct process_state *kernel =
        task_history_process(&reader->task_history, TASK_HISTORY_KERNEL, reader->time_ns);
    struct tracer *tracer = &reader->tracer;
    tracer_run(tracer, &sample, reader->layout.user_register_mask, MAX_CHAIN,
               task_history_process(&reader->task_history, sample.origin.pid, reader->time_ns),
               kernel ? kernel->space : NULL);
    require(tracer->kernel_count <= tracer->count && tracer->count <= ARRAY_LEN(tracer->frames),
            "%zu frames", tracer->count);
    for (size_t i = 0; i < tracer->count; i++)
        require(tracer->frames[i].module < reader->modules ||
                    tracer->frames[i].module == UNWIND_NO_MODULE,
                "frame %zu", i);
}

static void read_change(struct reader *reader, const void *record) {
    struct sideband_record sideband;
    if (!sideband_parse(&reader->layout, record, &sideband))
        return;
    touch_text(sideband.text);
    sideband.time_ns = ++reader->time_ns; /* the timeline is promised its changes in order */
    task_history_apply(&reader->task_history, &sideband);
    if (sideband.kind != SIDEBAND_MAP)
        return;
    const struct sideband_map *map = &sideband.map;
    require(map->build_id_bytes <= sizeof(map->build_id), "%u bytes", map->build_id_bytes);
    task_history_map(
        &reader->task_history, sideband.pid, sideband.time_ns,
        &(struct mapping){map->start, map->start + map->length, map->offset, reader->modules++});
}

static void read_record(struct reader *reader, struct cursor bytes) {
    AUTO_FREE void *record = xmemdup(bytes.at, bytes.left);
    uint32_t type = record_header(record).type;
    if (type == RECORD_ATTRIBUTES) {
        struct perf_event_attr attr = {};
        cursor_take(&bytes, sizeof(struct perf_event_header));
        cursor_read(&bytes, &attr, MIN(bytes.left, sizeof(attr)));
        reader->layout = record_layout_of(&attr);
    } else if (type == PERF_RECORD_SAMPLE) {
        read_sample(reader, record);
    } else {
        read_change(reader, record);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    struct cursor input = cursor_over(data, size_bytes);
    AUTO_FREE struct reader *reader = xnew(struct reader, 1);
    reader->tracer.arch = cursor_u8(&input) % (UNWIND_ARCH_AARCH64 + 1);
    reader->tracer.image_of = image_of;
    reader->tracer.context = reader;
    AUTO(bundle_free) struct bundle bundle;
    bundle_read(&bundle, input);
    struct cursor table = bundle_find(&bundle, "images/code");
    image_borrow_table(table.at, table.left, &reader->image, NULL);

    struct cursor records = bundle_find(&bundle, "records");
    while (records.left >= sizeof(struct perf_event_header)) {
        struct cursor record = cursor_split(&records, record_header(records.at).size);
        if (record.left < sizeof(struct perf_event_header))
            break;
        read_record(reader, record);
    }
    tracer_release(&reader->tracer);
    task_history_free(&reader->task_history);
    image_unref(reader->image);
    return 0;
}

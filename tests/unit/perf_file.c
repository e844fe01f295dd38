#include "perf_file.h"

#include <zstd.h>

#define ATTR_BYTES 200    /* larger than any that the reader knows */
#define PACKED_BYTES 1001 /* in a compressed record, so that they end anywhere */

static size_t begin(struct buffer *out, uint32_t type, uint16_t misc) {
    buffer_put(out, &(struct perf_event_header){type, misc}, sizeof(struct perf_event_header));
    return out->len - sizeof(struct perf_event_header);
}

static void end(struct buffer *out, size_t start) {
    uint16_t size_bytes = (uint16_t)(out->len - start);
    memcpy(out->data + start + offsetof(struct perf_event_header, size), &size_bytes, 2);
}

static void pad(struct buffer *out, size_t start) {
    while ((out->len - start) % 8)
        buffer_put_u8(out, 0);
}

static void put_task(struct buffer *out, uint32_t pid) {
    buffer_put_u32(out, pid);
    buffer_put_u32(out, pid);
}

static void put_origin(struct perf_file *file, uint64_t time_ns, uint32_t pid) {
    put_task(&file->records, pid);
    if (!file->untimed)
        buffer_put_u64(&file->records, time_ns);
    buffer_put_u64(&file->records, 1);
}

static void end_with_text(struct perf_file *file, size_t start, uint64_t time_ns, uint32_t pid,
                          const char *text) {
    buffer_put_string(&file->records, text);
    pad(&file->records, start);
    put_origin(file, time_ns, pid);
    end(&file->records, start);
}

void perf_file_free(struct perf_file *file) {
    buffer_free(&file->records);
}

void perf_file_comm(struct perf_file *file, uint64_t time_ns, uint32_t pid, const char *comm) {
    size_t start = begin(&file->records, PERF_RECORD_COMM, 0);
    put_task(&file->records, pid);
    end_with_text(file, start, time_ns, pid, comm);
}

void perf_file_map(struct perf_file *file, uint64_t time_ns, uint32_t pid, uint64_t address,
                   const char *path) {
    size_t start = begin(&file->records, PERF_RECORD_MMAP, PERF_RECORD_MISC_USER);
    put_task(&file->records, pid);
    buffer_put(&file->records, (uint64_t[]){address, 4096, 0}, 24);
    end_with_text(file, start, time_ns, pid, path);
}

void perf_file_sample(struct perf_file *file, uint64_t time_ns, uint32_t pid, uint64_t address) {
    struct buffer *out = &file->records;
    size_t start = begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
    buffer_put_u64(out, address);
    put_origin(file, time_ns, pid);
    if (file->has_readings)
        buffer_put(out, (uint64_t[]){2, file->readings[0], 1, file->readings[1], 2}, 40);
    buffer_put_u64(out, file->stack_bytes);
    buffer_put(out, file->stack, file->stack_bytes);
    if (file->stack_bytes)
        buffer_put_u64(out, 0);
    end(out, start);
}

void perf_file_bare(struct perf_file *file, uint32_t type) {
    end(&file->records, begin(&file->records, type, 0));
}

void perf_file_round(struct perf_file *file) {
    perf_file_bare(file, 68);
}

void perf_file_trace(struct perf_file *file, const void *trace, size_t size_bytes) {
    size_t start = begin(&file->records, 71, 0);
    buffer_put(&file->records, (uint64_t[5]){size_bytes}, 40);
    end(&file->records, start);
    buffer_put(&file->records, trace, size_bytes);
}

static void put_attr(const struct perf_file *file, uint64_t id, struct buffer *out) {
    union {
        uint8_t bytes[ATTR_BYTES];
        struct perf_event_attr attr;
    } room = {};
    room.attr = (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = ATTR_BYTES,
        .config = id == 1 ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_PAGE_FAULTS,
        .sample_period = 10,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_ID | PERF_SAMPLE_STACK_USER |
                       (file->untimed ? 0 : PERF_SAMPLE_TIME) |
                       (file->has_readings ? PERF_SAMPLE_READ : 0),
        .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID,
        .exclude_kernel = 1,
        .sample_id_all = 1,
    };
    buffer_put(out, room.bytes, ATTR_BYTES);
}

static void put_compressed(const struct buffer *records, bool is_padded, struct buffer *out) {
    size_t room_bytes = ZSTD_compressBound(records->len);
    AUTO_FREE uint8_t *packed = xmalloc(room_bytes);
    size_t packed_bytes = ZSTD_compress(packed, room_bytes, records->data, records->len, 1);
    for (size_t at = 0; at < packed_bytes; at += PACKED_BYTES) {
        size_t size_bytes = MIN(PACKED_BYTES, packed_bytes - at);
        size_t start = begin(out, is_padded ? 83 : 81, 0);
        if (is_padded)
            buffer_put_u64(out, size_bytes);
        buffer_put(out, packed + at, size_bytes);
        if (is_padded)
            pad(out, start);
        end(out, start);
    }
}

static void put_pipe_header(const struct perf_file *file, struct buffer *out) {
    buffer_put_u64(out, 16);
    for (uint64_t id = 1; id <= 2; id++) {
        size_t start = begin(out, 64, 0);
        put_attr(file, id, out);
        buffer_put_u64(out, id);
        end(out, start);
    }
}

static void put_file_header(const struct perf_file *file, uint64_t data_bytes, uint64_t features,
                            struct buffer *out) {
    uint64_t entry_bytes = ATTR_BYTES + 16, ids = 104, entries = ids + 16;
    uint64_t fields[12] = {
        104,        entry_bytes, entries, 2 * entry_bytes, entries + 2 * entry_bytes,
        data_bytes, 0,           0,       features};
    buffer_put(out, fields, sizeof(fields));
    buffer_put(out, (uint64_t[]){1, 2}, 16);
    for (uint64_t id = 1; id <= 2; id++) {
        put_attr(file, id, out);
        buffer_put(out, (uint64_t[]){ids + 8 * (id - 1), 8}, 16);
    }
}

struct buffer perf_file_finish(const struct perf_file *file, enum perf_form form) {
    AUTO(buffer_free) struct buffer packed = {};
    if (form == FORM_COMPRESSED || form == FORM_COMPRESSED2_PIPE)
        put_compressed(&file->records, form == FORM_COMPRESSED2_PIPE, &packed);
    const struct buffer *data = packed.len ? &packed : &file->records;

    struct buffer out = {};
    buffer_put_text(&out, "PERFILE2");
    if (form == FORM_PIPE || form == FORM_COMPRESSED2_PIPE)
        put_pipe_header(file, &out);
    else
        put_file_header(file, form == FORM_UNFINISHED ? 0 : data->len,
                        form == FORM_COMPRESSED ? 1 << 27 : 0, &out);
    buffer_put(&out, data->data, data->len);
    if (form == FORM_COMPRESSED)
        buffer_put(&out, (uint64_t[2]){}, 16); /* the feature's section, which is empty */
    return out;
}

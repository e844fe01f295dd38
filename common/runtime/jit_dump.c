#include "runtime/jit_dump.h"

#define MAGIC 0x4a695444
#define MAX_VERSION 2
#define FLAG_OTHER_CLOCK 1

#define RECORD_HEADER_BYTES 16
/* The part of a record that is looked at: the fields of a load, and its name. */
#define MAX_HEAD_BYTES (RECORD_HEADER_BYTES + 40 + JIT_LINE_MAX_BYTES)
/* And of the load, for each record that moves its function. */
#define MAX_MOVED_BYTES (2 * KIB)
#define CHUNK_BYTES (2 * JIT_LINE_MAX_BYTES)

enum {
    RECORD_LOAD,
    RECORD_MOVE
};

struct dump_record {
    uint32_t type, size_bytes;
    uint64_t time_ns;
    struct cursor fields;
};

/* Lines of one step, which become one record of the log. */
struct batch {
    struct buffer *log;
    struct jit_record record;
    struct buffer lines;
};

int32_t jit_dump_pid(const char *path) {
    const char *digits = after_prefix(basename(path), "jit-");
    size_t count = digits ? strspn(digits, "0123456789") : 0;
    return count && count < 10 && streq(digits + count, ".dump") ? (int32_t)strtol(digits, NULL, 10)
                                                                 : 0;
}

void jit_dump_free(struct jit_dump *dump) {
    table_free(&dump->functions);
    *dump = (struct jit_dump){};
}

static int read_header(struct jit_dump *dump, const struct jit_dump_file *file) {
    uint8_t header[JIT_DUMP_HEADER_BYTES];
    int r = file->read(file->context, header, sizeof(header), 0);
    if (r < 0 || (dump->position && dump->position <= file->size_bytes &&
                  memcmp(header, dump->header, sizeof(header)) == 0))
        return r;
    jit_dump_free(dump);
    struct cursor in = cursor_over(header, sizeof(header));
    uint32_t magic = cursor_u32(&in), version = cursor_u32(&in), size_bytes = cursor_u32(&in);
    if (magic != MAGIC || version > MAX_VERSION || size_bytes < sizeof(header))
        return -EBADMSG;
    cursor_split(&in, 20); /* the architecture, the PID and the time of its creation */
    dump->has_other_clock = cursor_u64(&in) & FLAG_OTHER_CLOCK;
    dump->position = size_bytes;
    memcpy(dump->header, header, sizeof(header));
    return 0;
}

/* Its fields end where `in` does, if that is sooner. */
static struct dump_record peek_record(struct cursor in) {
    struct dump_record record = {.type = cursor_u32(&in)};
    record.size_bytes = cursor_u32(&in);
    record.time_ns = cursor_u64(&in);
    size_t head_bytes = CLAMP(record.size_bytes, RECORD_HEADER_BYTES, MAX_HEAD_BYTES);
    record.fields = cursor_split(&in, MIN(head_bytes - RECORD_HEADER_BYTES, in.left));
    return record;
}

/* Returns the function's index. A name that is too long is empty. */
static uint64_t take_load(struct cursor *fields, struct jit_line *ret) {
    cursor_split(fields, 16); /* the process, the thread, and the address again */
    ret->start = cursor_u64(fields);
    ret->size_bytes = cursor_u64(fields);
    uint64_t index = cursor_u64(fields);
    ret->name = cursor_string(fields);
    return index;
}

/* The name lies in `scratch`, and is empty if it is not known. */
static void take_move(const struct jit_dump *dump, const struct jit_dump_file *file,
                      struct cursor *fields, struct buffer *scratch, struct jit_line *ret) {
    cursor_split(fields, 24); /* the process, the thread, the address again, and the old one */
    ret->start = cursor_u64(fields);
    ret->size_bytes = cursor_u64(fields);
    ret->name = "";
    uint64_t index = cursor_u64(fields);
    __auto_type function = fields->failed ? NULL : table_find(&dump->functions, &index);
    if (!function)
        return;
    size_t size_bytes = MIN(file->size_bytes - function->position, MAX_MOVED_BYTES);
    void *bytes = buffer_room(scratch, size_bytes);
    if (file->read(file->context, bytes, size_bytes, function->position) < 0)
        return;
    struct dump_record load = peek_record(cursor_over(bytes, size_bytes));
    struct jit_line loaded;
    if (take_load(&load.fields, &loaded) == index && load.type == RECORD_LOAD)
        ret->name = loaded.name;
}

static void end_batch(struct batch *batch) {
    batch->record.body = cursor_over(batch->lines.data, batch->lines.len);
    if (TAKE(batch->lines.len, 0))
        jit_record_put(batch->log, &batch->record);
}

/* Code without a name still ends the name of what was there before. */
static void add_line(struct batch *batch, struct jit_line line, int64_t since_ns, int64_t time_ns) {
    if (line.start + line.size_bytes <= line.start)
        return;
    struct jit_record record = {line.name[0] ? JIT_APPENDED : JIT_REPLACED,
                                since_ns - since_ns % JIT_DUMP_STEP_NS,
                                time_ns - time_ns % JIT_DUMP_STEP_NS + JIT_DUMP_STEP_NS};
    if (record.type != batch->record.type || record.since_ns != batch->record.since_ns ||
        record.until_ns != batch->record.until_ns)
        end_batch(batch);
    batch->record = record;
    line.name = line.name[0] ? line.name : "?";
    jit_line_put(&batch->lines, &line);
}

static void take_record(struct jit_dump *dump, const struct jit_dump_file *file,
                        struct dump_record *record, struct batch *batch) {
    AUTO(buffer_free) struct buffer scratch = {};
    struct jit_line line;
    if (record->type == RECORD_MOVE) {
        take_move(dump, file, &record->fields, &scratch, &line);
    } else {
        uint64_t index = take_load(&record->fields, &line);
        if (dump->functions.len < JIT_DUMP_MAX_FUNCTIONS || table_find(&dump->functions, &index))
            table_put(&dump->functions, &index, NULL)->position = dump->position;
    }
    int64_t time_ns = (int64_t)MIN(record->time_ns, INT64_MAX);
    bool is_dated =
        !dump->has_other_clock && time_ns >= file->started_ns && time_ns <= file->now_ns;
    add_line(batch, line, is_dated ? time_ns : 0, is_dated ? time_ns : file->now_ns);
    dump->latest_ns = is_dated ? MAX(dump->latest_ns, time_ns) : dump->latest_ns;
}

int jit_dump_read(struct jit_dump *dump, const struct jit_dump_file *file, struct buffer *log) {
    if (file->size_bytes < JIT_DUMP_HEADER_BYTES)
        return 0;
    int r = read_header(dump, file);
    if (r < 0 || dump->position >= file->size_bytes)
        return r;
    size_t size_bytes = MIN(file->size_bytes - dump->position, CHUNK_BYTES), before = log->len;
    AUTO_FREE uint8_t *bytes = xmalloc(size_bytes);
    r = file->read(file->context, bytes, size_bytes, dump->position);
    if (r < 0)
        return r;

    struct batch batch = {log};
    struct cursor in = cursor_over(bytes, size_bytes);
    for (r = 1;
         in.left >= RECORD_HEADER_BYTES && log->len - before + batch.lines.len < CHUNK_BYTES;) {
        struct dump_record record = peek_record(in);
        if (record.size_bytes < RECORD_HEADER_BYTES)
            r = -EBADMSG;
        else if (record.size_bytes > file->size_bytes - dump->position)
            r = 0;
        if (r <= 0 || in.left < MIN(record.size_bytes, MAX_HEAD_BYTES))
            break;
        if (record.type == RECORD_LOAD || record.type == RECORD_MOVE)
            take_record(dump, file, &record, &batch);
        dump->position += record.size_bytes;
        cursor_split(&in, MIN(record.size_bytes, in.left));
    }
    end_batch(&batch);
    buffer_free(&batch.lines);
    return r > 0 ? file->size_bytes - dump->position >= RECORD_HEADER_BYTES : r;
}

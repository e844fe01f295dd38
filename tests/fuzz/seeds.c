/* Usage: seeds PROGRAM STREAM STREAM [FILE...], where the rest are perf's recordings of PROGRAM. */
#include "seeds.h"

#include "../unit/perf_file.h"
#include "base/file.h"
#include "debuginfo/debug.h"
#include "questions.h"
#include "runtime/jit_log.h"

#define PIPE_HEADER_BYTES 16
#define GO_TEXT 0x401000 /* as in fuzz_go.c */
#define GO_FUNCTION_BYTES 0x400
#define GO_RECORD_BYTES 44

void seed(const char *target, const struct buffer *input) {
    for (unsigned number = 0;; number++) {
        AUTO_FREE char *path = xasprintf("seeds/%s/%u", target, number);
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        if (fd < 0 && errno == EEXIST)
            continue;
        require(file_write_all(fd, input->data, input->len) >= 0, "cannot write %s", path);
        return;
    }
}

void seed_after(const char *target, uint8_t first, struct cursor rest) {
    AUTO(buffer_free) struct buffer input = {};
    buffer_put_u8(&input, first);
    buffer_put(&input, rest.at, rest.left);
    seed(target, &input);
}

static struct buffer read_file(const char *path) {
    struct buffer contents = {};
    require(file_read(AT_FDCWD, path, GIB, &contents) >= 0, "cannot read %s", path);
    return contents;
}

void put_jit_log(struct buffer *log, const char *parent_key) {
    AUTO(buffer_free) struct buffer lines = {};
    for (uint64_t i = 0; i < 4; i++) {
        jit_line_put(&lines, &(struct jit_line){JIT_ADDRESS + 16 * i, 40, i % 2 ? "odd" : "even"});
        jit_record_put(log,
                       &(struct jit_record){i == 2 ? JIT_REWRITTEN : JIT_APPENDED, 10 * (int64_t)i,
                                            10 * (int64_t)i + 9, bytes_of(&lines)});
    }
    jit_record_put(log, &(struct jit_record){JIT_PROBLEM, 40, 41, cursor_over("gone", 5)});
    jit_record_put(log, &(struct jit_record){JIT_PARENT, 0, 25,
                                             cursor_over(parent_key, strlen(parent_key) + 1)});
}

/* A function is loaded, and then moved. */
static void put_jit_dump(struct buffer *dump) {
    buffer_put(dump, (uint32_t[]){0x4a695444, 1, 40, 62, 0, 7, 5, 0, 0, 0}, 40);
    buffer_put(dump, (uint64_t[]){UINT64_C(64) << 32, 20, 7, JIT_ADDRESS, JIT_ADDRESS, 4, 1}, 56);
    buffer_put(dump, "hot\0code", 8);
    buffer_put(dump, (uint64_t[]){UINT64_C(64) << 32 | 1, 30, 7, 64, JIT_ADDRESS, 64, 4, 1}, 64);
}

static void seed_jit(void) {
    AUTO(buffer_free) struct buffer input = {}, log = {}, map = read_file("tmp/perf-7.map");
    put_jit_log(&log, "jit-parent");
    bundle_put(&input, "map", bytes_of(&map));
    seed("jit", &input);
    AUTO(buffer_free) struct buffer dump = {};
    put_jit_dump(&dump);
    bundle_put(&input, "dump", bytes_of(&dump));
    bundle_put(&input, "images/jit-own", bytes_of(&log));
    bundle_put(&input, "images/jit-parent", bytes_of(&log));
    seed("jit", &input);
}

/* The smallest program that Go links has a table of a thousand functions. This has just the ones
 * that the reader treats differently. */
static void seed_go(uint32_t magic, uint8_t word_bytes, uint8_t is_aarch64) {
    static const struct {
        const char *name;
        uint8_t flags;
    } functions[] = {
        {"main.main"},         {"runtime.goexit", 1},      {"runtime.sigtramp", 1},
        {"runtime.mcall"},     {"runtime.systemstack", 2}, {"runtime.asyncPreempt"},
        {"runtime.sigreturn"},
    };
    const uint32_t count = ARRAY_LEN(functions);
    AUTO(buffer_free) struct buffer table = {}, names = {}, programs = {}, index = {}, records = {};
    buffer_put_u8(&programs, 0);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t record[GO_RECORD_BYTES / 4] = {i * GO_FUNCTION_BYTES,
                                                (uint32_t)names.len, [4] = (uint32_t)programs.len};
        record[magic == 0xfffffff0 ? 9 : 10] = (uint32_t)functions[i].flags << 8;
        buffer_put(&index, (uint32_t[]){record[0], 8 * count + 4 + (uint32_t)records.len}, 8);
        buffer_put(&records, record, sizeof(record));
        buffer_put_string(&names, functions[i].name);
        /* The depth is 0, then 24 bytes, then 0 again. */
        buffer_put(&programs, (uint8_t[]){2, 100, 48, 0xd8, 4, 47, 0xc4, 2, 0}, 9);
    }
    buffer_put_u32(&index, count * GO_FUNCTION_BYTES);

    uint64_t at = 8 + 8 * word_bytes, after_names = at + names.len;
    uint64_t words[] = {count, 0, GO_TEXT, at, 0, 0, after_names, after_names + programs.len};
    buffer_put_u32(&table, magic);
    buffer_put(&table, (uint8_t[]){0, 0, is_aarch64 ? 4 : 1, word_bytes}, 4);
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        buffer_put(&table, &words[i], word_bytes);
    const struct buffer *parts[] = {&names, &programs, &index, &records};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        buffer_put(&table, parts[i]->data, parts[i]->len);
    seed_after("go", is_aarch64, bytes_of(&table));
}

static void seed_image(const char *path, const struct buffer *file, const uint64_t *offsets,
                       size_t count) {
    AUTO(buffer_free) struct buffer input = {};
    bundle_put(&input, "offsets", cursor_over(offsets, count * sizeof(*offsets)));
    bundle_put(&input, path, bytes_of(file));
    seed("images", &input);
}

static void seed_code(const char *program, const char *stream_path) {
    AUTO_CLOSE int fd = open(program, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int list_fd = open("kallsyms", O_RDONLY | O_CLOEXEC);
    AUTO(buffer_free) struct buffer table = {}, kernel = {}, answer = {}, input = {};
    AUTO(buffer_free) struct buffer list = read_file("kallsyms"), stream = read_file(stream_path);
    struct error err;
    require(image_build_table(fd, -1, &table, &err) >= 0 &&
                image_build_kernel_table(list_fd, &kernel, &err) >= 0,
            "%s", err.message);
    uint64_t offsets[32], addresses[4];
    for (size_t i = 0; i < ARRAY_LEN(offsets); i++)
        offsets[i] = 0x1000 + 29 * i; /* where a small program's code is */
    for (size_t i = 0; i < ARRAY_LEN(addresses); i++)
        addresses[i] = UINT64_C(0xffffffff81000010) + 0x100 * i;
    debug_read(&(struct debug_files){fd, -1, true}, offsets, ARRAY_LEN(offsets), &answer);
    seed_image("images/code", &table, offsets, ARRAY_LEN(offsets));
    seed_image("answer", &answer, offsets, ARRAY_LEN(offsets));
    seed_image("images/code", &kernel, addresses, ARRAY_LEN(addresses));
    seed_image("kallsyms", &list, addresses, ARRAY_LEN(addresses));

    struct cursor records = bytes_of(&stream);
    cursor_take(&records, PIPE_HEADER_BYTES);
    bundle_put(&input, "images/code", bytes_of(&table));
    bundle_put(&input, "records", records);
    for (unsigned arch = 0; arch <= UNWIND_ARCH_AARCH64; arch++)
        seed_after("records", (uint8_t)arch, bytes_of(&input));
}

/* The forms that the installed perf may not write. They are also much smaller than its own. */
static void seed_made_up_recordings(void) {
    for (unsigned i = 0; i < 2 * question_count; i++) {
        AUTO(perf_file_free) struct perf_file file = {.untimed = i % 7 == 6, .has_readings = i % 2};
        perf_file_comm(&file, 1000, 7, "t1");
        perf_file_map(&file, 2000, 7, JIT_ADDRESS, "//anon");
        perf_file_map(&file, 3000, 7, 0x1000, "/usr/bin/app");
        perf_file_trace(&file, "a trace.", 8);
        for (uint64_t j = 0; j < 4; j++) {
            file.readings[j % 2] += 10;
            perf_file_sample(&file, 4000 + j * 40000000, 7, j % 2 ? JIT_ADDRESS : 0x1100);
            perf_file_round(&file);
        }
        AUTO(buffer_free) struct buffer whole = perf_file_finish(&file, i % FORM_COUNT);
        seed_after("perf_data", (uint8_t)(i | (i % 3 ? 0 : AS_PIPE)), bytes_of(&whole));
        if (i % FORM_COUNT != FORM_PIPE)
            continue;
        AUTO(buffer_free) struct buffer input = {};
        buffer_consume(&whole, PIPE_HEADER_BYTES);
        bundle_put(&input, "records", bytes_of(&whole));
        seed_after("records", 0, bytes_of(&input));
    }
}

static void seed_requests(void) {
    for (size_t i = 0; i < question_count; i++) {
        AUTO(buffer_free) struct buffer call = {};
        AUTO_JSON json_object *parameters = json_tokener_parse(questions[i].parameters);
        buffer_printf(&call, "{\"method\":\"%s\",\"parameters\":%s}%c", questions[i].method,
                      json_format(parameters), '\0');
        seed_after("requests", (uint8_t)(i * 13), bytes_of(&call));
    }
}

int main(int argc, char **argv) {
    require(argc >= 4, "a program and two streams are needed");
    seed_code(argv[1], argv[2]);
    seed_code(argv[1], argv[3]);
    seed_jit();
    seed_go(0xfffffff0, 8, false);
    seed_go(0xfffffff1, 8, true);
    seed_go(0xfffffff1, 4, false);
    seed_requests();
    seed_sessions();
    seed_import(argv[2]);
    seed_made_up_recordings();
    for (int i = 2; i < argc; i++) {
        AUTO(buffer_free) struct buffer recording = read_file(argv[i]);
        for (size_t question = i % 3; question < question_count; question += 3)
            seed_after("perf_data", (uint8_t)question, bytes_of(&recording));
    }
    return 0;
}

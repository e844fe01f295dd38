#include "runtime/python/code.h"

#include <xxhash.h>

#include "runtime/python/lines.h"
#include "runtime/python/methods.h"
#include "runtime/python/python.h"

/* Most samples meet a function at one of a few calls, and a table is searched from its start. */
#define REMEMBERED_LINES 4

struct code {
    struct runtime_function *function; /* NULL if its frames are left out */
    struct {
        uint32_t end, line; /* the first is the instruction's offset plus one */
    } remembered[REMEMBERED_LINES];
    uint32_t lines_bytes;
    bool has_all_lines;
    uint8_t lines[];
};

/* A record that is completed from the process, with room for what it points at. */
struct late_copy {
    struct python_record record;
    uint8_t header[PYTHON_HEADER_MAX_BYTES], name[STR_MAX_BYTES], file[STR_MAX_BYTES];
};

/* A program that embeds the library may have its own copy of the type. */
static bool is_code(struct runtime_process *process, struct cursor header) {
    struct python_state *state = process->state;
    uint64_t type = python_word(header, OBJECT_TYPE);
    char name[sizeof("code") + 1];
    if (type != state->code_type &&
        runtime_read_text(process, runtime_read_u64(process, type + TYPE_NAME), name,
                          sizeof(name)) &&
        streq(name, "code"))
        state->code_type = type;
    return type == state->code_type;
}

/* A freed object keeps its fields, but its count of references is 0 or has become a pointer. The
 * top of that word has flags since 3.14. */
static bool read_live_header(struct runtime_process *process, const struct python_record *record,
                             uint8_t room[static PYTHON_HEADER_MAX_BYTES]) {
    const struct python_layout *layout = &((struct python_state *)process->state)->layout;
    struct cursor header = cursor_over(room, layout->at[CODE_HEADER_BYTES]);
    if (!runtime_read(process, record->code, room, header.left))
        return false;
    uint64_t references = python_word(header, 0);
    enum python_field stamp = python_numbers_code(layout) ? CODE_VERSION : CODE_FIRST_LINE;
    return (uint32_t)references && !(uint16_t)(references >> 32) && is_code(process, header) &&
           python_word(header, layout->at[CODE_LINES]) == record->lines_address &&
           (uint32_t)python_word(header, layout->at[stamp]) == record->stamp;
}

static bool agrees(struct python_str copied, struct python_str late) {
    return !python_str_is_readable(copied) || python_str_equal(copied, late);
}

/* Reads all but the lines themselves. */
static bool read_late(struct runtime_process *process, const struct python_record *record,
                      struct late_copy *copy) {
    const struct python_layout *layout = &((struct python_state *)process->state)->layout;
    struct python_record *late = &copy->record;
    if (!read_live_header(process, record, copy->header))
        return false;
    *late = *record;
    late->header = cursor_over(copy->header, layout->at[CODE_HEADER_BYTES]);
    late->name = python_str_read(process, layout, python_word(late->header, layout->at[CODE_NAME]),
                                 copy->name);
    late->file = python_str_read(process, layout, python_word(late->header, layout->at[CODE_FILE]),
                                 copy->file);
    late->lines_bytes = runtime_read_u64(process, record->lines_address + OBJECT_SIZE);
    uint8_t again[PYTHON_HEADER_MAX_BYTES];
    return python_str_is_readable(late->name) && agrees(record->name, late->name) &&
           agrees(record->file, late->file) && read_live_header(process, record, again);
}

/* Since 3.13 a call of a class has a frame below that of __init__. Its code has no source. */
static bool is_shim(const struct python_layout *layout, const struct python_record *record) {
    return python_numbers_code(layout) && !record->stamp &&
           python_str_equal(record->name, record->file);
}

static struct runtime_function *make_function(struct runtime_process *process,
                                              const struct python_record *record) {
    const struct python_layout *layout = &((struct python_state *)process->state)->layout;
    char name[RUNTIME_NAME_BYTES], file[RUNTIME_PATH_BYTES] = "[unknown]";
    python_str_to_utf8(record->name, name, sizeof(name));
    if (python_str_is_readable(record->file))
        python_str_to_utf8(record->file, file, sizeof(file));
    if (python_has_frame_objects(layout))
        python_method_qualify(process, layout, record, name);
    uint32_t first_line = python_numbers_code(layout)
                              ? (uint32_t)python_word(record->header, layout->at[CODE_FIRST_LINE])
                              : record->stamp;
    return runtime_function(process, name[0] ? name : "[unnamed]", file,
                            first_line <= INT32_MAX ? first_line : 0);
}

/* The probe cannot read a page that the process has never touched, and gives zeroes for it. */
static struct cursor copied_lines(const struct python_record *record) {
    struct cursor rest = record->lines;
    while (record->is_first_sight && rest.left)
        if (cursor_u8(&rest))
            return record->lines;
    return (struct cursor){};
}

static bool has_copied_all(const struct python_record *record) {
    return record->is_first_sight && python_str_is_readable(record->name) &&
           python_str_is_readable(record->file) && copied_lines(record).left == record->lines_bytes;
}

static struct code *add_code(struct runtime_process *process, struct runtime_key key,
                             const struct python_record *record) {
    const struct python_layout *layout = &((struct python_state *)process->state)->layout;
    struct late_copy copy;
    struct cursor lines = copied_lines(record);
    bool is_late = !has_copied_all(record) && read_late(process, record, &copy);
    if (is_late)
        record = &copy.record;
    else if (!python_str_is_readable(record->name) ||
             (record->is_first_sight && !is_code(process, record->header)))
        return NULL;

    size_t late_bytes = is_late ? MIN(record->lines_bytes, PYTHON_LINES_MAX_BYTES) : 0;
    struct code *code =
        runtime_cache_add(process, key, sizeof(*code) + MAX(late_bytes, lines.left));
    if (!code)
        return NULL;
    code->function = is_shim(layout, record) ? NULL : make_function(process, record);
    uint8_t header[PYTHON_HEADER_MAX_BYTES];
    if (is_late &&
        runtime_read(process, record->lines_address + BYTES_DATA, code->lines, late_bytes) &&
        read_live_header(process, record, header)) {
        code->lines_bytes = (uint32_t)late_bytes;
        code->has_all_lines = late_bytes == record->lines_bytes;
    } else {
        code->lines_bytes = (uint32_t)lines.left;
        code->has_all_lines = record->is_first_sight && lines.left == record->lines_bytes;
        if (lines.left)
            memcpy(code->lines, lines.at, lines.left);
    }
    return code;
}

static uint64_t hash_str(struct python_str str) {
    return XXH3_64bits_withSeed(str.characters.at, str.characters.left, str.form);
}

static bool has_lines(const struct code *code, struct cursor lines) {
    return lines.left <= code->lines_bytes &&
           (!lines.left || memcmp(code->lines, lines.at, lines.left) == 0);
}

static struct code *find_code(struct runtime_process *process, const struct python_record *record) {
    const struct python_layout *layout = &((struct python_state *)process->state)->layout;
    struct runtime_key key = {
        {record->code, record->lines_address, record->stamp, record->interpreter_id}};
    struct late_copy copy;
    if (!python_numbers_code(layout)) {
        if ((!python_str_is_readable(record->name) || !python_str_is_readable(record->file)) &&
            read_late(process, record, &copy))
            record = &copy.record;
        key.words[3] = hash_mix(hash_str(record->name), ~hash_str(record->file)) | 1;
    }
    struct code *code = runtime_cache_find(process, key);
    if (!code || !has_lines(code, copied_lines(record)))
        code = add_code(process, key, record);
    /* The numbers run out after 2^32 code objects, and the rest all have 0. */
    bool is_ambiguous = python_numbers_code(layout) && !record->stamp && code && code->function;
    return is_ambiguous ? NULL : code;
}

/* It is negative before the first instruction. */
static int64_t instruction_offset(const struct python_layout *layout,
                                  const struct python_record *record) {
    if (python_has_frame_objects(layout))
        return (int64_t)(int32_t)record->instruction * (layout->minor == 9 ? 1 : 2);
    return (int64_t)(record->instruction - record->code - layout->at[CODE_HEADER_BYTES]);
}

static uint32_t find_line(const struct python_layout *layout, struct code *code, int64_t offset) {
    if (offset < -2 || offset >= INT32_MAX)
        return 0;
    if (offset < 0)
        return code->function->first_line;
    __auto_type remembered = &code->remembered[offset / 2 % REMEMBERED_LINES];
    if (remembered->end != offset + 1) {
        struct python_lines lines = {layout->minor, code->function->first_line,
                                     cursor_over(code->lines, code->lines_bytes),
                                     code->has_all_lines};
        remembered->end = (uint32_t)offset + 1;
        remembered->line = python_line_at(lines, (uint64_t)offset);
    }
    return remembered->line;
}

bool python_frame_name(struct runtime_process *process, const struct python_record *record,
                       struct python_frame *ret) {
    const struct python_layout *layout = &((struct python_state *)process->state)->layout;
    struct code *code = find_code(process, record);
    if (code && !code->function)
        return false;
    *ret = (struct python_frame){.anchor = record->anchor};
    if (code) {
        ret->function = code->function;
        ret->line = find_line(layout, code, instruction_offset(layout, record));
    }
    return true;
}

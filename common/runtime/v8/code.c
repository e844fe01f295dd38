#include "runtime/v8/code.h"

#include "base/cleanup.h"
#include "runtime/v8/call_sites.h"

#define PAGE_BYTES 4096
#define KIND_MASK 15
#define INLINING_BYTES 16
#define WRAPPER_SHARED 8
#define WEAK_BIT 2
#define MAX_CALL_SITES 2048
#define MAX_TABLE_ROWS 200000
#define MAX_ATTEMPTS 3 /* since the collector may be in the way of one */

/* The first bytecodes make the operands of the next one wider, by turns two and four bytes. */
#define PREFIX_BYTECODES 4

/* In the deoptimization data of V8 13. Its entries follow the index of its inlinings. */
#define TRANSLATED_MAJOR 13
#define TRANSLATIONS_INDEX 0
#define BYTECODES_INDEX 2
#define ENTRY_TRANSLATION_INDEX(inlinings_index, entry)                                            \
    ((inlinings_index) + 5 + 3 * (int64_t)(entry))

struct row {
    uint32_t offset; /* from which it holds */
    struct v8_place place;
};

struct v8_table {
    uint32_t count;
    uint32_t code_bytes;
    struct row rows[];
};

typedef VEC(struct row) row_vec;

/* Each replaces the last in the cache's index, and stays until the whole cache is dropped. */
static void *keep(struct runtime_process *process, size_t size_bytes) {
    return runtime_cache_add(process, (struct runtime_key){{V8_CACHED_TABLE}}, size_bytes);
}

static void add_row(row_vec *rows, uint64_t offset, struct v8_place place) {
    const struct v8_place *last = rows->len ? &vec_last(rows)->place : NULL;
    if (!last || last->line != place.line || last->inlining != place.inlining)
        vec_push(rows, {(uint32_t)offset, place});
}

static const struct v8_table *keep_table(struct runtime_process *process, const row_vec *rows,
                                         uint64_t code_bytes) {
    struct v8_table *table = rows->len <= MAX_TABLE_ROWS
                                 ? keep(process, sizeof(*table) + rows->len * sizeof(struct row))
                                 : NULL;
    if (!table)
        return NULL;
    *table = (struct v8_table){(uint32_t)rows->len, (uint32_t)code_bytes};
    if (rows->len)
        memcpy(table->rows, rows->items, rows->len * sizeof(struct row));
    return table;
}

static struct v8_place find_place(const struct v8_table *table, uint64_t offset) {
    uint32_t low = 0;
    for (uint32_t high = table ? table->count : 0; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (table->rows[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? table->rows[low - 1].place : (struct v8_place){0, -1};
}

/* A position has a flag for code that is not JavaScript, 30 bits of offset in the source and 16 of
 * inlining, each plus one. False if it lies outside its function, as in a table that is another's.
 */
static bool read_place(const struct v8_function *function, const struct v8_inlining *inlinings,
                       size_t inlining_count, uint64_t position, struct v8_place *ret) {
    uint32_t offset = position & 1 ? 0 : position >> 1 & 0x3fffffff;
    uint32_t inlining = position >> 31 & 0xffff;
    if (inlining > inlining_count)
        return false;
    function = inlining ? inlinings[inlining - 1].function : function;
    *ret = (struct v8_place){0, (int32_t)inlining - 1};
    if (!offset-- || !function || !function->named)
        return true;
    ret->line = v8_script_line(function->script, offset);
    return offset >= function->start && offset <= function->end;
}

/* Pairs of differences: of the offset in the code, whose sign is a flag, and of the position. */
static const struct v8_table *read_positions(struct runtime_process *process, uint64_t array,
                                             const struct v8_function *function,
                                             const struct v8_inlining *inlinings,
                                             size_t inlining_count, uint64_t code_bytes) {
    AUTO(buffer_free) struct buffer storage = {};
    AUTO(vec_free) row_vec rows = {};
    struct cursor bytes = v8_read_bytes(process, array, V8_ARRAY_DATA, V8_MAX_CODE_BYTES, &storage);
    add_row(&rows, 0, (struct v8_place){function->named->first_line, -1});
    if (!bytes.left)
        rows.len = 0;
    for (uint64_t offset = 0, position = 0; bytes.left;) {
        struct v8_place place;
        offset += cursor_varint(&bytes) >> 1;
        position += (uint64_t)cursor_zigzag(&bytes);
        if (offset > code_bytes ||
            !read_place(function, inlinings, inlining_count, position, &place))
            return NULL;
        add_row(&rows, offset, place);
    }
    return bytes.failed ? NULL : keep_table(process, &rows, code_bytes);
}

static const struct v8_table *bytecode_table(struct runtime_process *process,
                                             struct v8_function *function, uint64_t bytecode) {
    const struct v8_layout *layout = process->state;
    if (function->bytecode_table || !function->script ||
        v8_type(process, bytecode) != layout->bytecode_type)
        return function->bytecode_table;
    uint64_t positions = v8_field(process, bytecode, layout->bytecode_positions);
    if (v8_type(process, positions) != layout->oddball_type)
        function->bytecode_table =
            read_positions(process, positions, function, NULL, 0,
                           v8_field(process, bytecode, V8_ARRAY_LENGTH) >> 32);
    return function->bytecode_table;
}

uint32_t v8_bytecode_line(struct runtime_process *process, struct v8_function *function,
                          uint64_t bytecode, uint64_t offset) {
    const struct v8_layout *layout = process->state;
    const struct v8_table *table = bytecode_table(process, function, bytecode);
    offset -= (uint64_t)layout->bytecode_data - 1;
    if (offset == UINT64_MAX) /* the check of the stack on entry */
        return function->named->first_line;
    return table && offset < table->code_bytes ? find_place(table, offset).line : 0;
}

/* Sparkplug's table has the size of the prologue, and then that of each bytecode's machine code. */
static const struct v8_table *read_baseline(struct runtime_process *process,
                                            struct v8_function *function, uint64_t bytecode,
                                            uint64_t array, uint64_t code_bytes) {
    const struct v8_layout *layout = process->state;
    const struct v8_table *lines = bytecode_table(process, function, bytecode);
    if (!lines)
        return NULL;
    AUTO(buffer_free) struct buffer size_storage = {}, bytecode_storage = {};
    AUTO(vec_free) row_vec rows = {};
    struct cursor sizes =
        v8_read_bytes(process, array, V8_ARRAY_DATA, V8_MAX_CODE_BYTES, &size_storage);
    struct cursor bytecodes = v8_read_bytes(process, bytecode, layout->bytecode_data,
                                            V8_MAX_CODE_BYTES, &bytecode_storage);
    add_row(&rows, 0, (struct v8_place){function->named->first_line, -1});
    for (uint64_t offset = cursor_varint(&sizes); sizes.left && bytecodes.left;) {
        add_row(&rows, offset, find_place(lines, lines->code_bytes - bytecodes.left));
        offset += cursor_varint(&sizes);
        uint32_t opcode = cursor_u8(&bytecodes), width = 0;
        if (opcode < PREFIX_BYTECODES) {
            width = 1 + opcode % 2;
            opcode = cursor_u8(&bytecodes);
        }
        if (opcode >= layout->bytecode_count || offset > code_bytes)
            return NULL;
        cursor_take(&bytecodes,
                    layout->bytecode_bytes[width * layout->bytecode_count + opcode] - 1U);
    }
    return sizes.failed || bytecodes.failed || sizes.left || bytecodes.left
               ? NULL
               : keep_table(process, &rows, code_bytes);
}

static uint64_t element(struct runtime_process *process, uint64_t array, int64_t index) {
    return v8_field(process, array, V8_ARRAY_DATA + 8 * index) & ~(uint64_t)WEAK_BIT;
}

static bool is_code_of(struct runtime_process *process, uint64_t deoptimization,
                       const struct v8_function *function) {
    const struct v8_layout *layout = process->state;
    uint64_t shared = element(process, deoptimization, layout->shared_index);
    if (v8_type(process, shared) != layout->shared_type)
        shared = v8_field(process, shared, WRAPPER_SHARED);
    return v8_identify(process, shared).number == function->identity.number;
}

struct call_sites {
    struct v8_function *function;
    uint64_t literals, bytecodes;
    VEC(struct v8_inlining) inlinings;
    row_vec rows, redirected_rows;
};

static void call_sites_free(struct call_sites *sites) {
    vec_free(&sites->inlinings);
    vec_free(&sites->rows);
    vec_free(&sites->redirected_rows);
}

static struct v8_place place_frames(struct runtime_process *process, struct call_sites *sites,
                                    const struct v8_translated_frame *frames, size_t count) {
    const struct v8_layout *layout = process->state;
    int32_t tid = sites->function->tid;
    struct v8_place place = {0, -1};
    for (size_t i = 0; i < count; i++) {
        struct v8_function *function = sites->function;
        if (i > 0) {
            uint64_t shared = element(process, sites->literals, frames[i].shared_literal);
            function = v8_function(process, tid, v8_identify(process, shared), NULL);
            vec_push(&sites->inlinings, {function, place});
            place = (struct v8_place){0, (int32_t)sites->inlinings.len - 1};
        }
        if (!function || !function->named)
            continue;
        uint64_t bytecode = function->bytecode_table
                                ? 0
                                : element(process, sites->bytecodes, frames[i].bytecode_literal);
        int64_t offset = (int64_t)frames[i].bytecode_offset + layout->bytecode_data - 1;
        place.line = v8_bytecode_line(process, function, bytecode, (uint64_t)offset);
    }
    return place;
}

static void add_call(row_vec *rows, uint32_t return_offset, struct v8_place place,
                     struct v8_place elsewhere) {
    add_row(rows, return_offset - 1, place);
    add_row(rows, return_offset, elsewhere);
}

/* Maglev tells only where its calls are. The safepoints follow the instructions. */
static bool read_call_sites(struct runtime_process *process, struct v8_function *function,
                            uint64_t deoptimization, bool has_inlinings, struct v8_code *code) {
    const struct v8_layout *layout = process->state;
    struct v8_place elsewhere = {0, has_inlinings ? V8_INLINING_HIDDEN : -1};
    AUTO(call_sites_free)
    struct call_sites sites = {function, element(process, deoptimization, layout->literals_index),
                               element(process, deoptimization, BYTECODES_INDEX)};
    AUTO(buffer_free) struct buffer entries = {}, storage = {};
    struct cursor translations =
        v8_read_bytes(process, element(process, deoptimization, TRANSLATIONS_INDEX), V8_ARRAY_DATA,
                      V8_MAX_CODE_BYTES, &storage);
    uint32_t header[V8_SAFEPOINT_HEADER_BYTES / 4] = {};
    uint64_t address = code->start + code->size_bytes;
    if (layout->isolate.major == TRANSLATED_MAJOR)
        runtime_read(process, address, header, sizeof(header));
    struct v8_safepoints safepoints;
    size_t size_bytes = v8_safepoints_begin(&safepoints, header);
    if (safepoints.left <= MAX_CALL_SITES &&
        runtime_read(process, address + sizeof(header), buffer_room(&entries, size_bytes + 1),
                     size_bytes))
        safepoints.entries = cursor_over(entries.data, size_bytes);

    add_row(&sites.rows, 0, elsewhere);
    for (struct v8_safepoint call; v8_safepoints_next(&safepoints, &call);) {
        struct v8_translated_frame frames[V8_MAX_INLINED_DEPTH];
        uint64_t start = element(process, deoptimization,
                                 ENTRY_TRANSLATION_INDEX(layout->inlinings_index, call.index));
        size_t count = v8_translate(translations, (uint32_t)v8_smi(start), frames);
        struct v8_place place = count ? place_frames(process, &sites, frames, count) : elsewhere;
        add_call(&sites.rows, call.return_offset, place, elsewhere);
        add_call(&sites.redirected_rows, call.redirected_offset, place, elsewhere);
    }
    vec_foreach(row, &sites.redirected_rows)
        vec_push(&sites.rows, *row);
    size_t inlining_bytes = sites.inlinings.len * sizeof(struct v8_inlining);
    void *kept = keep(process, inlining_bytes);
    code->inlinings =
        kept && inlining_bytes ? memcpy(kept, sites.inlinings.items, inlining_bytes) : kept;
    code->table = kept ? keep_table(process, &sites.rows, code->size_bytes) : NULL;
    return code->table != NULL;
}

/* Each inlining has the position of its call, and the index of its function among the literals. */
static bool read_optimized(struct runtime_process *process, struct v8_function *function,
                           uint64_t deoptimization, uint64_t positions, struct v8_code *code) {
    const struct v8_layout *layout = process->state;
    if (!is_code_of(process, deoptimization, function))
        return false;
    AUTO(buffer_free) struct buffer storage = {};
    struct cursor calls =
        v8_read_bytes(process, element(process, deoptimization, layout->inlinings_index),
                      V8_ARRAY_DATA, (size_t)V8_MAX_INLININGS * INLINING_BYTES, &storage);
    size_t count = calls.left / INLINING_BYTES;
    if (code->tier == V8_TIER_MAGLEV && !calls.failed)
        return read_call_sites(process, function, deoptimization, count > 0, code);
    struct v8_inlining *inlinings = calls.failed ? NULL : keep(process, count * sizeof(*inlinings));
    if (!inlinings)
        return false;
    uint64_t literals = element(process, deoptimization, layout->literals_index);
    for (size_t i = 0; i < count; i++) {
        if (!read_place(function, inlinings, i, cursor_u64(&calls), &inlinings[i].call))
            return false;
        int32_t index = (int32_t)cursor_u64(&calls);
        inlinings[i].function =
            index < 0 ? function
                      : v8_function(process, function->tid,
                                    v8_identify(process, element(process, literals, index)), NULL);
    }
    code->inlinings = inlinings;
    code->table = read_positions(process, positions, function, inlinings, count, code->size_bytes);
    return code->table != NULL;
}

/* The instructions follow a header, which has a map and a pointer to the Code that points back at
 * them. Returns that Code, or 0. */
static uint64_t find_code_object(struct runtime_process *process, uint64_t pc,
                                 uint64_t *ret_start) {
    const struct v8_layout *layout = process->state;
    uint64_t words[PAGE_BYTES / 8], following = 0, page = pc / PAGE_BYTES * PAGE_BYTES;
    for (; pc - page < V8_MAX_CODE_BYTES && runtime_read(process, page, words, sizeof(words));
         page -= PAGE_BYTES) {
        for (size_t i = ARRAY_LEN(words); i--; following = words[i]) {
            uint64_t start = page + 8 * i + (uint64_t)layout->stream_instructions;
            if (start <= pc && v8_is_pointer(words[i]) && v8_is_pointer(following) &&
                v8_field(process, following, layout->code_start) == start &&
                v8_type(process, following) == layout->code_type) {
                *ret_start = start;
                return following;
            }
        }
    }
    return 0;
}

static bool is_frames_code(const struct v8_code *code, const struct v8_frame *frame) {
    uint64_t offset = frame->pc - code->start;
    return offset <= code->size_bytes &&
           (!frame->code_word ||
            memcmp(code->bytes + offset, &frame->code_word, sizeof(frame->code_word)) == 0);
}

static const struct v8_code *read_code(struct runtime_process *process,
                                       struct v8_function *function, const struct v8_frame *frame) {
    const struct v8_layout *layout = process->state;
    struct v8_code code = {};
    uint64_t object = find_code_object(process, frame->pc, &code.start);
    code.size_bytes = (uint32_t)v8_field(process, object, layout->code_size);
    if (!object || code.size_bytes > V8_MAX_CODE_BYTES)
        return NULL;
    AUTO(buffer_free) struct buffer bytes = {};
    size_t copied_bytes = code.size_bytes + sizeof(frame->code_word);
    code.bytes = buffer_room(&bytes, copied_bytes);
    if (!runtime_read(process, code.start - V8_CODE_WORD_LEAD_BYTES, bytes.data, copied_bytes) ||
        !is_frames_code(&code, frame))
        return NULL;

    int32_t kind = (int32_t)(v8_field(process, object, layout->code_flags) & KIND_MASK);
    uint64_t data = v8_field(process, object, layout->code_deoptimization);
    uint64_t table = v8_field(process, object, layout->code_deoptimization + 8);
    code.tier = kind < layout->baseline_kind        ? V8_TIER_INTERPRETER
                : kind == layout->baseline_kind     ? V8_TIER_BASELINE
                : kind == layout->baseline_kind + 1 ? V8_TIER_MAGLEV
                                                    : V8_TIER_TURBOFAN;
    if (code.tier >= V8_TIER_MAGLEV && !read_optimized(process, function, data, table, &code))
        return NULL;
    if (code.tier == V8_TIER_BASELINE)
        code.table = read_baseline(process, function, data, table, code.size_bytes);
    struct v8_code *kept = v8_field(process, object, layout->code_start) == code.start
                               ? keep(process, sizeof(code) + copied_bytes)
                               : NULL;
    if (kept) {
        *kept = code;
        kept->bytes = memcpy(kept + 1, bytes.data, copied_bytes);
    }
    return kept;
}

const struct v8_code *v8_code(struct runtime_process *process, struct v8_function *function,
                              const struct v8_frame *frame) {
    for (size_t i = 0; i < V8_CODES_PER_FUNCTION && function->codes[i]; i++)
        if (is_frames_code(function->codes[i], frame))
            return function->codes[i];
    struct runtime_key failure = {
        {V8_CACHED_NO_CODE, frame->pc, frame->code_word, function->identity.number}};
    uint32_t *failures = runtime_cache_find(process, failure);
    if (failures && *failures >= MAX_ATTEMPTS)
        return NULL;
    const struct v8_code *code = read_code(process, function, frame);
    if (code) {
        memmove(function->codes + 1, function->codes, sizeof(function->codes) - sizeof(code));
        function->codes[0] = code;
    } else if ((failures = failures ?: runtime_cache_add(process, failure, sizeof(*failures)))) {
        ++*failures;
    }
    return code;
}

struct v8_place v8_code_place(const struct v8_code *code, uint64_t address) {
    return find_place(code->table, address - code->start);
}

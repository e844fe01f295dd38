#include "runtime/python/frame_probe.h"

/* In glibc's struct pthread, which the thread pointer points at: the values of the first 32 keys,
 * each after a sequence number, and then a pointer to each block of 32. */
#define GLIBC_FIRST_KEYS 0x310
#define GLIBC_KEY_BLOCKS 0x510
#define GLIBC_KEY_BYTES 16

#define WORD 8

/* Since 3.14 a frame's reference to its code has flags in these. */
#define REFERENCE_TAG_BITS UINT64_C(3)

#define ODD_FACTOR UINT64_C(0xd6e8feb86659fd93)

enum {
    INTERPRETER = PROBE_FIRST_FREE, /* 0 if there is no other thread state to look for */
    ID,                             /* of the interpreter, since 3.12; the main one has 0 */
    THREAD,
    CFRAME,
    FRAME,
    ENTRY,
    CODE,
    NAME,
    SOURCE,
    LAST_SOURCE,
    LINES,
    KEY,
    LENGTH,
    SCRATCH,
};

struct builder {
    struct probe_builder *probe;
    const struct python_layout *layout;
    const uint32_t *at;
    unsigned next_thread, next_interpreter; /* places to jump to */
};

static unsigned if_zero(struct probe_builder *probe, uint8_t from, unsigned place) {
    return probe_if(probe, from, PROBE_IF_EQUAL, PROBE_ZERO, 0, place);
}

static unsigned unless_zero(struct probe_builder *probe, uint8_t from, unsigned place) {
    return probe_if(probe, from, PROBE_IF_UNEQUAL, PROBE_ZERO, 0, place);
}

static unsigned add_many(struct probe_builder *probe, uint8_t to, uint8_t from, uint8_t other,
                         uint64_t factor) {
    return probe_add(probe, (struct probe_op){PROBE_ADD_MANY, to, from, other, .value = factor});
}

static unsigned mask(struct probe_builder *probe, uint8_t to, uint64_t bits) {
    return probe_add(probe, (struct probe_op){PROBE_AND, to, to, .value = bits});
}

static void output(struct probe_builder *probe, uint8_t from, uint64_t plus) {
    probe_output(probe, probe_sum(probe, SCRATCH, from, plus));
}

static void output_field(struct probe_builder *probe, uint8_t to, uint64_t offset,
                         uint16_t size_bytes) {
    probe_output(probe, probe_field(probe, to, offset, size_bytes));
}

/* Fetches a structure as far as the last of those fields. */
static void fetch(const struct builder *builder, uint8_t from, enum python_field first,
                  enum python_field last) {
    uint32_t most = 0;
    for (enum python_field field = first; field <= last; field++)
        most = MAX(most, builder->at[field]);
    probe_fetch(builder->probe, from, 0, (uint16_t)(most + WORD));
}

/* Finding the thread */

/* CPython keeps each thread's state under a pthread key. The key's number is not published, but it
 * is among the first, and the state is known by what it holds. Returns the jump that is taken with
 * the state in THREAD. It goes on if the lists must be searched. */
static unsigned search_keys(const struct builder *builder) {
    struct probe_builder *probe = builder->probe;
    const uint32_t *at = builder->at;
    probe_load(probe, SCRATCH, INTERPRETER, at[INTERPRETER_NEXT], WORD);
    unsigned has_several = unless_zero(probe, SCRATCH, 0);
    probe_load(probe, KEY, PROBE_THREAD_POINTER, GLIBC_KEY_BLOCKS, WORD);
    unsigned is_other_libc =
        probe_if(probe, KEY, PROBE_IF_UNEQUAL, PROBE_THREAD_POINTER, GLIBC_FIRST_KEYS, 0);

    unsigned next_key =
        probe_if(probe, KEY, PROBE_IF_EQUAL, PROBE_THREAD_POINTER, GLIBC_KEY_BLOCKS, 0);
    probe_load(probe, THREAD, KEY, WORD, WORD);
    probe_sum(probe, KEY, KEY, GLIBC_KEY_BYTES);
    if_zero(probe, THREAD, next_key);
    probe_load(probe, SCRATCH, THREAD, at[THREAD_ID], WORD);
    probe_if(probe, SCRATCH, PROBE_IF_UNEQUAL, PROBE_THREAD_POINTER, 0, next_key);
    probe_load(probe, SCRATCH, THREAD, at[THREAD_INTERPRETER], WORD);
    probe_if(probe, SCRATCH, PROBE_IF_UNEQUAL, INTERPRETER, 0, next_key);
    probe_sum(probe, INTERPRETER, PROBE_ZERO, 0);
    unsigned found = probe_jump(probe, 0);

    probe_land(probe, next_key);
    probe_load(probe, SCRATCH, PROBE_THREAD_POINTER, GLIBC_KEY_BLOCKS + WORD, WORD);
    if_zero(probe, SCRATCH, PROBE_EXIT);
    probe_land(probe, has_several);
    probe_land(probe, is_other_libc);
    return found;
}

/* The newest interpreter is first, so a thread's frames in it come before those that started it. */
static void search_lists(struct builder *builder) {
    struct probe_builder *probe = builder->probe;
    const uint32_t *at = builder->at;
    unsigned first_thread = probe_load(probe, THREAD, INTERPRETER, at[INTERPRETER_THREADS], WORD);
    if (python_numbers_code(builder->layout))
        probe_load(probe, ID, INTERPRETER, at[INTERPRETER_ID], WORD);
    unsigned has_thread = unless_zero(probe, THREAD, 0);

    builder->next_interpreter = if_zero(probe, INTERPRETER, PROBE_EXIT);
    probe_load(probe, INTERPRETER, INTERPRETER, at[INTERPRETER_NEXT], WORD);
    unless_zero(probe, INTERPRETER, first_thread);

    builder->next_thread = if_zero(probe, INTERPRETER, PROBE_EXIT);
    unsigned advance = probe_load(probe, THREAD, THREAD, at[THREAD_NEXT], WORD);
    if_zero(probe, THREAD, builder->next_interpreter);
    probe_land(probe, has_thread);
    probe_load(probe, SCRATCH, THREAD, at[THREAD_ID], WORD);
    probe_if(probe, SCRATCH, PROBE_IF_UNEQUAL, PROBE_THREAD_POINTER, 0, advance);
}

/* Code objects. Each function here has one below that takes its output. */

/* Changes `from`, and leaves the string's header in the window. */
static void copy_str(const struct builder *builder, uint8_t from) {
    struct probe_builder *probe = builder->probe;
    const uint32_t *at = builder->at;
    probe_fetch(probe, from, 0, STR_STATE + 1);
    output_field(probe, LENGTH, STR_LENGTH, WORD);
    probe_field(probe, SCRATCH, STR_STATE, 1);
    probe_output(probe, mask(probe, SCRATCH, STR_FORM_MASK));
    unsigned is_ascii = probe_if(probe, SCRATCH, PROBE_IF_EQUAL, PROBE_ZERO, STR_FORM_ASCII, 0);
    probe_sum(probe, from, from, (uint64_t)at[STR_WIDE_DATA] - at[STR_ASCII_DATA]);
    unsigned is_ucs1 = probe_if(probe, SCRATCH, PROBE_IF_BELOW, PROBE_ZERO, STR_FORM_UCS2, 0);
    add_many(probe, LENGTH, LENGTH, LENGTH, 1);
    unsigned is_ucs2 = probe_if(probe, SCRATCH, PROBE_IF_BELOW, PROBE_ZERO, STR_FORM_UCS4, 0);
    add_many(probe, LENGTH, LENGTH, LENGTH, 1);
    probe_land(probe, is_ascii);
    probe_land(probe, is_ucs1);
    probe_land(probe, is_ucs2);
    probe_copy(probe, from, at[STR_ASCII_DATA], LENGTH, STR_MAX_BYTES);
}

/* Before 3.12. A file is not copied again for the caller that shares it. The name's hash only makes
 * it likelier that new code at old addresses has its lines copied. */
static void copy_names_always(const struct builder *builder) {
    struct probe_builder *probe = builder->probe;
    probe_field(probe, NAME, builder->at[CODE_NAME], WORD);
    output_field(probe, SOURCE, builder->at[CODE_FILE], WORD);
    copy_str(builder, NAME);
    probe_field(probe, SCRATCH, STR_HASH, WORD);
    add_many(probe, KEY, SCRATCH, KEY, ODD_FACTOR);
    unsigned is_same = probe_if(probe, SOURCE, PROBE_IF_EQUAL, LAST_SOURCE, 0, 0);
    probe_sum(probe, LAST_SOURCE, SOURCE, 0);
    copy_str(builder, SOURCE);
    probe_land(probe, is_same);
}

static void copy_code(const struct builder *builder) {
    struct probe_builder *probe = builder->probe;
    const uint32_t *at = builder->at;
    bool is_numbered = python_numbers_code(builder->layout);
    fetch(builder, CODE, CODE_NAME, CODE_VERSION);
    output_field(probe, LINES, at[CODE_LINES], WORD);
    unsigned stamp =
        probe_field(probe, KEY, at[is_numbered ? CODE_VERSION : CODE_FIRST_LINE], sizeof(uint32_t));
    probe_output(probe, is_numbered ? add_many(probe, KEY, KEY, ID, UINT64_C(1) << 32) : stamp);
    add_many(probe, KEY, KEY, LINES, ODD_FACTOR);
    if (!is_numbered)
        copy_names_always(builder);
    probe_output(probe, probe_add(probe, (struct probe_op){PROBE_SEEN, SCRATCH, CODE, KEY}));
    unsigned was_seen = unless_zero(probe, SCRATCH, 0);
    if (is_numbered) {
        probe_field(probe, NAME, at[CODE_NAME], WORD);
        probe_field(probe, SOURCE, at[CODE_FILE], WORD);
        copy_str(builder, NAME);
        copy_str(builder, SOURCE);
    }
    probe_copy(probe, CODE, 0, PROBE_ZERO, (uint16_t)at[CODE_HEADER_BYTES]);
    probe_output(probe, probe_load(probe, LENGTH, LINES, OBJECT_SIZE, WORD));
    probe_copy(probe, LINES, BYTES_DATA, LENGTH, PROBE_COPY_BYTES);
    probe_land(probe, was_seen);
}

/* Frames. A run ends with three words: 0, its anchor, and other than 0 if it is torn. */

/* Of the frame in the window. Returns the jump that is taken, with a 0 output, if it has no code.
 */
static unsigned copy_frame(const struct builder *builder) {
    struct probe_builder *probe = builder->probe;
    const uint32_t *at = builder->at;
    bool is_object = python_has_frame_objects(builder->layout);
    unsigned code = probe_field(probe, CODE, at[FRAME_CODE], WORD);
    probe_output(probe,
                 builder->layout->minor >= 14 ? mask(probe, CODE, ~REFERENCE_TAG_BITS) : code);
    unsigned has_no_code = if_zero(probe, CODE, 0);
    output_field(probe, SCRATCH, at[FRAME_INSTRUCTION], is_object ? sizeof(uint32_t) : WORD);
    probe_field(probe, FRAME, at[FRAME_PREVIOUS], WORD);
    if (is_object) {
        output_field(probe, SCRATCH, at[FRAME_GLOBALS], WORD);
        output(probe, CFRAME, 0);
    }
    copy_code(builder);
    return has_no_code;
}

/* 3.9 and 3.10. */
static void copy_frame_objects(const struct builder *builder) {
    struct probe_builder *probe = builder->probe;
    const uint32_t *at = builder->at;
    probe_load(probe, FRAME, THREAD, at[THREAD_FRAME], WORD);
    if_zero(probe, FRAME, builder->next_thread);
    if (at[THREAD_CFRAME])
        probe_load(probe, CFRAME, THREAD, at[THREAD_CFRAME], WORD);
    unsigned next_frame = probe->count;
    fetch(builder, FRAME, FRAME_PREVIOUS, FRAME_ENTRY);
    unsigned has_no_code = copy_frame(builder);
    if (at[THREAD_CFRAME])
        probe_load(probe, CFRAME, CFRAME, at[CFRAME_PREVIOUS], WORD);
    unless_zero(probe, FRAME, next_frame);
    output(probe, PROBE_ZERO, 0);
    probe_land(probe, has_no_code);
    output(probe, CFRAME, 0);
    output(probe, FRAME, 0);
}

/* Copies from FRAME up to where the eval loop was entered: in 3.11 its first frame, and since then
 * a frame on the C stack that only marks the place. It goes on with a 0 output, and that frame in
 * the window or, in 3.11, its caller in FRAME. Returns the jump of copy_frame(). */
static unsigned copy_run(const struct builder *builder) {
    struct probe_builder *probe = builder->probe;
    const uint32_t *at = builder->at;
    unsigned next_frame = probe->count, has_no_code;
    fetch(builder, FRAME, FRAME_PREVIOUS, FRAME_ENTRY);
    probe_field(probe, ENTRY, at[FRAME_ENTRY], 1);
    if (builder->layout->minor == 11) {
        has_no_code = copy_frame(builder);
        if_zero(probe, ENTRY, next_frame);
    } else {
        unsigned is_entry =
            probe_if(probe, ENTRY, PROBE_IF_EQUAL, PROBE_ZERO, at[FRAME_ENTRY_VALUE], 0);
        has_no_code = copy_frame(builder);
        probe_jump(probe, next_frame);
        probe_land(probe, is_entry);
    }
    output(probe, PROBE_ZERO, 0);
    return has_no_code;
}

/* 3.11 and 3.12. The eval loop links its cframe before it fills it, so the innermost may hold
 * anything. Each run is therefore begun from its own cframe, and must lead to the next one's. */
static void copy_cframes(const struct builder *builder) {
    struct probe_builder *probe = builder->probe;
    const uint32_t *at = builder->at;
    probe_load(probe, CFRAME, THREAD, at[THREAD_CFRAME], WORD);
    probe_load(probe, SCRATCH, CFRAME, at[CFRAME_PREVIOUS], WORD);
    if_zero(probe, SCRATCH, builder->next_thread);
    probe_load(probe, FRAME, CFRAME, at[CFRAME_FRAME], WORD);
    unsigned next_run = probe->count;
    unsigned has_no_code = copy_run(builder);
    if (builder->layout->minor > 11)
        probe_field(probe, FRAME, at[FRAME_PREVIOUS], WORD);
    unsigned is_entered = probe_jump(probe, 0);
    probe_land(probe, has_no_code);
    probe_sum(probe, FRAME, PROBE_ZERO, 1);
    probe_land(probe, is_entered);
    output(probe, CFRAME, 0);
    probe_sum(probe, KEY, FRAME, 0);
    probe_load(probe, CFRAME, CFRAME, at[CFRAME_PREVIOUS], WORD);
    probe_load(probe, FRAME, CFRAME, at[CFRAME_FRAME], WORD);
    probe_output(probe, add_many(probe, KEY, KEY, FRAME, UINT64_MAX));
    unless_zero(probe, FRAME, next_run);
}

/* Since 3.13. */
static void copy_frames(const struct builder *builder) {
    struct probe_builder *probe = builder->probe;
    probe_load(probe, FRAME, THREAD, builder->at[THREAD_FRAME], WORD);
    if_zero(probe, FRAME, builder->next_thread);
    unsigned next_run = probe->count;
    unsigned has_no_code = copy_run(builder);
    output(probe, FRAME, 0);
    output(probe, PROBE_ZERO, 0);
    probe_field(probe, FRAME, builder->at[FRAME_PREVIOUS], WORD);
    unless_zero(probe, FRAME, next_run);
    probe_jump(probe, builder->next_interpreter);
    probe_land(probe, has_no_code);
    output(probe, PROBE_ZERO, 0);
    output(probe, PROBE_ZERO, 1);
}

void python_probe_build(struct probe_builder *probe, const struct python_layout *layout,
                        uint64_t runtime) {
    struct builder builder = {probe, layout, layout->at};
    probe_load(probe, INTERPRETER, PROBE_ZERO, runtime + layout->at[RUNTIME_INTERPRETERS], WORD);
    if_zero(probe, INTERPRETER, PROBE_EXIT);
    unsigned found = search_keys(&builder);
    search_lists(&builder);
    probe_land(probe, found);
    if (python_has_frame_objects(layout))
        copy_frame_objects(&builder);
    else if (layout->at[THREAD_CFRAME])
        copy_cframes(&builder);
    else
        copy_frames(&builder);
    probe_jump(probe, builder.next_interpreter);
}

/* The output */

static struct cursor take_copy(struct cursor *output, size_t size_bytes) {
    struct cursor copy = cursor_split(output, size_bytes);
    cursor_take(output, -size_bytes % WORD);
    return copy;
}

static struct python_str take_str(struct cursor *output) {
    uint64_t length = cursor_u64(output), form = cursor_u64(output);
    return (struct python_str){form, take_copy(output, python_str_bytes(form, length))};
}

static void take_code(const struct python_layout *layout, struct cursor *output,
                      struct python_record *record) {
    record->lines_address = cursor_u64(output);
    record->stamp = cursor_u32(output);
    record->interpreter_id = cursor_u32(output);
    if (!python_numbers_code(layout)) {
        uint64_t file_address = cursor_u64(output);
        record->name = take_str(output);
        if (TAKE(record->file_address, file_address) != file_address)
            record->file = take_str(output);
    }
    record->is_first_sight = !cursor_u64(output);
    if (python_numbers_code(layout)) {
        record->name = record->is_first_sight ? take_str(output) : (struct python_str){};
        record->file = record->is_first_sight ? take_str(output) : (struct python_str){};
    }
    if (record->is_first_sight) {
        record->header = take_copy(output, layout->at[CODE_HEADER_BYTES]);
        record->lines_bytes = cursor_u64(output);
        record->lines = take_copy(output, MIN(record->lines_bytes, PROBE_COPY_BYTES));
    }
}

bool python_record_take(const struct python_layout *layout, struct cursor *output,
                        struct python_record *record) {
    record->code = cursor_u64(output);
    if (!record->code) {
        record->anchor = cursor_u64(output);
        record->is_torn = cursor_u64(output);
        return !output->failed;
    }
    bool is_object = python_has_frame_objects(layout);
    record->instruction = cursor_u64(output);
    record->globals = is_object ? cursor_u64(output) : 0;
    record->anchor = is_object ? cursor_u64(output) : 0;
    take_code(layout, output, record);
    return !output->failed;
}

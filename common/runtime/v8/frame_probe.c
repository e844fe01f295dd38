#include "runtime/v8/frame_probe.h"

#include "base/cleanup.h"
#include "runtime/v8/heap.h"

#define SAVED_R9 8
#define MAX_STRING_BYTES RUNTIME_PATH_BYTES

/* A scope with so many variables has one table of their names, in place of a word for each. */
#define LEAST_TABLED_LOCALS 75

/* The window holds a frame from its bytecode offset to its return address. */
#define WINDOW_BYTES (16 - V8_FRAME_BYTECODE_OFFSET)
#define IN_WINDOW(offset) ((offset)-V8_FRAME_BYTECODE_OFFSET)

enum {
    FP = PROBE_FIRST_FREE,
    PC,
    SP,
    ISOLATE,
    LAST_FP,
    SHARED,
    SCRIPT,
    SCOPE,
    NAMES,
    STRING,
    TYPE,
    VALUE,
    SCRATCH,
};

static void load(struct probe_builder *probe, uint8_t to, uint8_t from, int64_t offset) {
    probe_load(probe, to, from, (uint64_t)offset, 8);
}

static void load_field(struct probe_builder *probe, uint8_t to, uint8_t object, int64_t offset) {
    load(probe, to, object, offset - 1);
}

static void load_smi(struct probe_builder *probe, uint8_t to, uint8_t object, int64_t offset) {
    probe_load(probe, to, object, (uint64_t)offset + 3, 4);
}

static void load_type(struct probe_builder *probe, uint8_t object) {
    load_field(probe, TYPE, object, 0);
    probe_load(probe, TYPE, TYPE, V8_MAP_TYPE - 1, 2);
}

static void compute(struct probe_builder *probe, enum probe_code code, uint8_t to, uint8_t from,
                    uint8_t other, uint64_t value) {
    probe_add(probe, (struct probe_op){(uint8_t)code, to, from, other, .value = value});
}

static void output_last(struct probe_builder *probe) {
    probe_output(probe, probe->count - 1);
}

static void output(struct probe_builder *probe, uint8_t from) {
    probe_output(probe, probe_sum(probe, from, from, 0));
}

static unsigned if_zero(struct probe_builder *probe, uint8_t from, unsigned place) {
    return probe_if(probe, from, PROBE_IF_EQUAL, PROBE_ZERO, 0, place);
}

/* Outputs the string's address and length; and the type, size and bytes of the string that has its
 * characters. */
static void copy_string(struct probe_builder *probe, uint8_t object, int64_t offset) {
    load_field(probe, STRING, object, offset);
    output_last(probe);
    probe_output(probe, probe_load(probe, VALUE, STRING, V8_STRING_LENGTH - 1, 4));
    load_type(probe, STRING);
    compute(probe, PROBE_AND, SCRATCH, TYPE, 0, V8_STRING_IS_INDIRECT);
    unsigned is_direct = if_zero(probe, SCRATCH, 0);
    load_field(probe, STRING, STRING, V8_STRING_DATA);
    probe_land(probe, is_direct);
    load_type(probe, STRING);
    output_last(probe);
    probe_load(probe, VALUE, STRING, V8_STRING_LENGTH - 1, 4);
    compute(probe, PROBE_AND, SCRATCH, TYPE, 0, V8_STRING_IS_ONE_BYTE);
    unsigned is_narrow = probe_if(probe, SCRATCH, PROBE_IF_UNEQUAL, PROBE_ZERO, 0, 0);
    compute(probe, PROBE_ADD_MANY, VALUE, VALUE, VALUE, 1);
    probe_land(probe, is_narrow);
    output(probe, VALUE);
    probe_copy(probe, STRING, V8_STRING_DATA - 1, VALUE, MAX_STRING_BYTES);
}

/* Returns 0; or the address of a string that could not be copied, and then the text is empty. A
 * method whose name is computed has the number 0 in place of a string, which reads as empty. */
static uint64_t take_string(struct cursor *probed, char *out, size_t room_bytes) {
    uint64_t address = cursor_u64(probed), length = cursor_u64(probed);
    uint64_t type = cursor_u64(probed), size_bytes = cursor_u64(probed);
    size_t copied_bytes = MIN(size_bytes, MAX_STRING_BYTES);
    bool is_wide = !(type & V8_STRING_IS_ONE_BYTE);
    struct v8_characters text = {cursor_take(probed, (copied_bytes + 7) / 8 * 8),
                                 (uint32_t)copied_bytes >> is_wide, is_wide};
    out[0] = '\0';
    /* A read that failed looks like an empty wide string, or like NULs. */
    if (probed->failed || type >= V8_FIRST_NONSTRING || (type & V8_STRING_FORM) ||
        length != size_bytes >> is_wide || (length ? !v8_character(text, 0) : is_wide))
        return address;
    v8_append_utf8(text, out, room_bytes);
    return 0;
}

/* Leaves the number in VALUE, and outputs it. */
static void identify(const struct v8_layout *layout, struct probe_builder *probe) {
    load_field(probe, SCRIPT, SHARED, layout->shared_script);
    load_field(probe, VALUE, SCRIPT, V8_SCRIPT_ID);
    probe_load(probe, SCRATCH, SHARED, (uint64_t)layout->shared_flags + 4 - 1, 4);
    compute(probe, PROBE_ADD_MANY, VALUE, VALUE, SCRATCH, 1);
    output_last(probe);
}

struct v8_identity v8_identify(struct runtime_process *process, uint64_t shared) {
    const struct v8_layout *layout = process->state;
    uint64_t script = v8_field(process, shared, layout->shared_script);
    return (struct v8_identity){shared,
                                v8_field(process, script, V8_SCRIPT_ID) +
                                    (v8_field(process, shared, layout->shared_flags) >> 32)};
}

/* A function's ScopeInfo has a header, the names and properties of its variables, the function's
 * name and that name's slot, and its inferred name. Its range in the source comes next, or since V8
 * 13 ends the header. */
static void describe(const struct v8_layout *layout, struct probe_builder *probe) {
    int64_t name = 8 + 8 * (int64_t)layout->scope_first_variable;
    bool header_has_range = name > V8_SCOPE_LOCAL_COUNT + 8;
    load_type(probe, SHARED);
    output_last(probe);
    output(probe, SCRIPT);
    load_type(probe, SCRIPT);
    output_last(probe);
    load_field(probe, SCOPE, SHARED, layout->shared_scope);
    load_type(probe, SCOPE);
    output_last(probe);

    load_smi(probe, VALUE, SCOPE, V8_SCOPE_LOCAL_COUNT);
    compute(probe, PROBE_ADD_MANY, NAMES, SCOPE, VALUE, 8);
    unsigned has_no_table =
        probe_if(probe, VALUE, PROBE_IF_BELOW, PROBE_ZERO, LEAST_TABLED_LOCALS, 0);
    probe_sum(probe, VALUE, PROBE_ZERO, 1);
    probe_land(probe, has_no_table);
    compute(probe, PROBE_ADD_MANY, NAMES, NAMES, VALUE, 8);
    probe_copy(probe, header_has_range ? SCOPE : NAMES,
               (uint64_t)(header_has_range ? name - 16 : name + 24) - 1, PROBE_ZERO, 16);
    copy_string(probe, NAMES, name);
    copy_string(probe, NAMES, name + 16);
    copy_string(probe, SCRIPT, V8_SCRIPT_NAME);
}

static bool take_description(const struct v8_layout *layout, struct cursor *probed,
                             struct v8_identity identity, struct v8_description *out) {
    bool is_shared = cursor_u64(probed) == (uint64_t)layout->shared_type;
    out->script = cursor_u64(probed);
    uint64_t script_type = cursor_u64(probed);
    bool has_scope = cursor_u64(probed) == (uint64_t)layout->scope_type;
    uint64_t start = cursor_u64(probed), end = cursor_u64(probed);
    bool has_name = !take_string(probed, out->name, sizeof(out->name));
    out->inferred_string = take_string(probed, out->inferred_name, sizeof(out->inferred_name));
    out->has_file = !take_string(probed, out->file, sizeof(out->file)) &&
                    script_type == (uint64_t)layout->script_type;
    out->is_builtin = script_type == (uint64_t)layout->oddball_type;
    out->start = (uint32_t)v8_smi(start);
    out->end = (uint32_t)v8_smi(end);
    bool is_top_level = (uint32_t)identity.number == 0; /* whose scope is laid out otherwise */
    if (is_top_level) {
        out->name[0] = out->inferred_name[0] = '\0';
        out->inferred_string = out->start = 0;
        out->end = INT32_MAX;
    }
    return is_shared && !probed->failed &&
           (out->is_builtin || is_top_level ||
            (has_scope && has_name && !(uint32_t)(start | end) && out->start <= out->end));
}

static bool read_now(void *process, uint64_t address, void *out, size_t size_bytes) {
    return runtime_read(process, address, out, size_bytes);
}

bool v8_describe(struct runtime_process *process, struct v8_identity identity,
                 struct v8_description *ret) {
    const struct v8_layout *layout = process->state;
    if (v8_type(process, identity.shared) != layout->shared_type)
        return false;
    struct probe_builder builder = {};
    probe_sum(&builder, SHARED, PROBE_ZERO, identity.shared);
    load_field(&builder, SCRIPT, SHARED, layout->shared_script);
    describe(layout, &builder);
    identify(layout, &builder); /* last, in case it went meanwhile */
    AUTO(buffer_free) struct buffer out = {};
    probe_run(&builder.probe, &(struct probe_thread){.read = read_now, .context = process}, &out);
    struct cursor probed = cursor_over(out.data, out.len);
    return take_description(layout, &probed, identity, ret) &&
           cursor_u64(&probed) == identity.number;
}

static void find_isolate(const struct v8_layout *layout, struct probe_builder *probe) {
    uint8_t block = PROBE_THREAD_POINTER;
    if (layout->tls_model == V8_TLS_FIXED) {
        probe_sum(probe, VALUE, PROBE_ZERO, layout->tls);
    } else if (layout->tls_model == V8_TLS_LOADED) {
        probe_load(probe, VALUE, PROBE_ZERO, layout->tls, 8);
    } else { /* through glibc's vector of the thread's blocks */
        block = SCRATCH;
        load(probe, block, PROBE_THREAD_POINTER, 8);
        probe_load(probe, VALUE, PROBE_ZERO, layout->tls, 8);
        compute(probe, PROBE_ADD_MANY, block, block, VALUE, 16);
        load(probe, block, block, 0);
        probe_load(probe, VALUE, PROBE_ZERO, layout->tls + 8, 8);
    }
    compute(probe, PROBE_ADD_MANY, ISOLATE, block, VALUE, 1);
    load(probe, ISOLATE, ISOLATE, 0);
    if_zero(probe, ISOLATE, PROBE_EXIT);
}

static void output_saved(struct probe_builder *probe, uint8_t to, uint64_t place) {
    compute(probe, PROBE_SAVED, to, 0, 0, place);
    output_last(probe);
}

/* Outputs a struct v8_thread, and the first frame's pointer and pc. */
static void find_first_frame(const struct v8_isolate_offsets *isolate,
                             struct probe_builder *probe) {
    /* A helper of the collector has the Isolate too, but the entry is not on its stack, which ends
     * at its thread pointer. */
    load(probe, SCRATCH, ISOLATE, isolate->entry_sp);
    compute(probe, PROBE_SAVED, SP, 0, 0, SAVED_RSP);
    probe_if(probe, SCRATCH, PROBE_IF_BELOW, SP, 0, PROBE_EXIT);
    unsigned is_first_thread = probe_if(probe, PROBE_THREAD_POINTER, PROBE_IF_BELOW, SP, 0, 0);
    probe_if(probe, PROBE_THREAD_POINTER, PROBE_IF_BELOW, SCRATCH, 0, PROBE_EXIT);
    probe_land(probe, is_first_thread);
    output(probe, SP);
    output_saved(probe, SCRATCH, SAVED_RIP);
    output_saved(probe, SCRATCH, SAVED_R12);
    output_saved(probe, SCRATCH, SAVED_R9);
    load(probe, SCRATCH, ISOLATE, isolate->builtin_entries);
    output_last(probe);

    load(probe, FP, ISOLATE, isolate->exit_fp);
    unsigned has_exit = probe_if(probe, SP, PROBE_IF_BELOW, FP, 0, 0);
    load(probe, FP, ISOLATE, isolate->fast_call_fp);
    load(probe, PC, ISOLATE, isolate->fast_call_pc);
    unsigned has_fast_call = probe_if(probe, SP, PROBE_IF_BELOW, FP, 0, 0);
    compute(probe, PROBE_SAVED, FP, 0, 0, SAVED_RBP);
    compute(probe, PROBE_SAVED, PC, 0, 0, SAVED_RIP);
    /* A frame that has not been given its function yet counts as part of its caller's call. */
    unsigned is_built = probe_if(probe, SP, PROBE_IF_BELOW, FP, (uint64_t)V8_FRAME_FUNCTION + 1, 0);
    load(probe, PC, FP, 8);
    load(probe, FP, FP, 0);
    probe_land(probe, has_exit);
    probe_land(probe, has_fast_call);
    probe_land(probe, is_built);
    output(probe, FP);
    output(probe, PC);
}

/* Goes on at the frame that called the C++ that made this entry frame. */
static void leave_entry(const struct v8_layout *layout, struct probe_builder *probe,
                        unsigned next_frame) {
    load(probe, FP, LAST_FP, V8_ENTRY_EXIT_FP);
    if (layout->isolate.entry_saves_fast_call) {
        unsigned has_exit = probe_if(probe, FP, PROBE_IF_UNEQUAL, PROBE_ZERO, 0, 0);
        load(probe, FP, LAST_FP, V8_ENTRY_FAST_CALL_FP);
        load(probe, PC, LAST_FP, V8_ENTRY_FAST_CALL_PC);
        probe_land(probe, has_exit);
    }
    output(probe, FP);
    output(probe, PC);
    probe_if(probe, LAST_FP, PROBE_IF_BELOW, FP, 0, next_frame);
}

void v8_probe_build(const struct v8_layout *layout, struct probe_builder *probe) {
    find_isolate(layout, probe);
    find_first_frame(&layout->isolate, probe);

    unsigned next_frame = probe_sum(probe, LAST_FP, FP, 0);
    probe_fetch(probe, FP, (uint64_t)V8_FRAME_BYTECODE_OFFSET, WINDOW_BYTES);
    probe_output(probe, probe_field(probe, VALUE, IN_WINDOW(V8_FRAME_MARKER), 8));
    compute(probe, PROBE_AND, SCRATCH, VALUE, 0, 1);
    unsigned is_typed = if_zero(probe, SCRATCH, 0);
    load(probe, SCRATCH, PC, -V8_CODE_WORD_LEAD_BYTES);
    output_last(probe);
    probe_output(probe, probe_field(probe, SCRATCH, IN_WINDOW(V8_FRAME_BYTECODE), 8));
    probe_output(probe, probe_field(probe, SCRATCH, IN_WINDOW(V8_FRAME_BYTECODE_OFFSET), 8));
    probe_field(probe, SHARED, IN_WINDOW(V8_FRAME_FUNCTION), 8);
    load_field(probe, SHARED, SHARED, layout->function_shared);
    output_last(probe);
    identify(layout, probe);
    compute(probe, PROBE_SEEN, SCRATCH, SHARED, VALUE, 0);
    output_last(probe);
    unsigned is_new = if_zero(probe, SCRATCH, 0);

    unsigned caller = probe_field(probe, FP, IN_WINDOW(0), 8);
    output_last(probe);
    probe_output(probe, probe_field(probe, PC, IN_WINDOW(8), 8));
    probe_if(probe, LAST_FP, PROBE_IF_BELOW, FP, 0, next_frame);
    probe_jump(probe, PROBE_EXIT);

    probe_land(probe, is_new);
    describe(layout, probe);
    probe_jump(probe, caller);

    probe_land(probe, is_typed);
    unsigned is_entry = probe_if(probe, VALUE, PROBE_IF_EQUAL, PROBE_ZERO, V8_MARKER_ENTRY, 0);
    probe_if(probe, VALUE, PROBE_IF_UNEQUAL, PROBE_ZERO, V8_MARKER_CONSTRUCT_ENTRY, caller);
    probe_land(probe, is_entry);
    leave_entry(layout, probe, next_frame);
}

bool v8_frames_begin(struct v8_frames *frames, const struct v8_layout *layout,
                     struct cursor probed) {
    frames->layout = layout;
    frames->is_whole = false;
    cursor_read(&probed, &frames->thread, sizeof(frames->thread));
    frames->next_fp = cursor_u64(&probed);
    frames->next_pc = cursor_u64(&probed);
    frames->probed = probed;
    return !probed.failed;
}

bool v8_frames_next(struct v8_frames *frames, struct v8_frame *ret) {
    struct cursor *probed = &frames->probed;
    struct v8_frame frame = {frames->next_fp, frames->next_pc, cursor_u64(probed)};
    frame.is_function = frame.marker & 1;
    if (frame.is_function) {
        frame.code_word = cursor_u64(probed);
        frame.bytecode = cursor_u64(probed);
        frame.bytecode_offset = cursor_u64(probed);
        frame.identity.shared = cursor_u64(probed);
        frame.identity.number = cursor_u64(probed);
        frame.is_described =
            !cursor_u64(probed) &&
            take_description(frames->layout, probed, frame.identity, &frames->description);
    }
    frames->next_fp = cursor_u64(probed);
    frames->next_pc = cursor_u64(probed);
    if (probed->failed)
        return false;
    frames->is_whole = !frames->next_fp && (frame.marker == V8_MARKER_ENTRY ||
                                            frame.marker == V8_MARKER_CONSTRUCT_ENTRY);
    *ret = frame;
    return true;
}

#include "runtime/php/frame_probe.h"

#define NAME_COPY_BYTES (sizeof(struct php_string_header) + RUNTIME_NAME_BYTES)
#define PATH_COPY_BYTES (sizeof(struct php_string_header) + RUNTIME_PATH_BYTES)

/* In place of a frame's call_info, which has 32 bits. */
#define DELEGATING ((uint64_t)1 << 32)

enum {
    NEXT = PROBE_FIRST_FREE,
    CALLEE, /* the last frame of the chain that had a function */
    FUNCTION,
    OPLINE,
    STRING,
    LAST_CLASS,
    LAST_FILE,
    GENERATOR, /* the next in a chain of `yield from` */
    VALUE,
    OTHER
};

/* Building */

static void put_load(struct probe_builder *probe, uint8_t to, uint8_t from, uint64_t offset,
                     uint16_t size_bytes) {
    probe_output(probe, probe_load(probe, to, from, offset, size_bytes));
}

static void put_field(struct probe_builder *probe, uint8_t to, uint64_t offset,
                      uint16_t size_bytes) {
    probe_output(probe, probe_field(probe, to, offset, size_bytes));
}

static void put_register(struct probe_builder *probe, uint8_t to, enum saved_register place) {
    probe_output(probe, probe_add(probe, (struct probe_op){PROBE_SAVED, to, .value = place}));
}

static unsigned if_zero(struct probe_builder *probe, uint8_t value, unsigned place) {
    return probe_if(probe, value, PROBE_IF_EQUAL, PROBE_ZERO, 0, place);
}

static void put_string(struct probe_builder *probe, uint16_t most_bytes) {
    probe_load(probe, VALUE, STRING, offsetof(struct php_string_header, length_bytes), 8);
    probe_output(probe, probe_sum(probe, VALUE, VALUE, sizeof(struct php_string_header)));
    probe_copy(probe, STRING, 0, VALUE, most_bytes);
}

static void put_thread(struct probe_builder *probe, const struct php_build *build) {
    const struct php_layout *layout = build->layout;
    probe_load(probe, NEXT, PROBE_ZERO, build->globals + layout->globals_frame, 8);
    if_zero(probe, NEXT, PROBE_EXIT);
    put_load(probe, VALUE, PROBE_ZERO, build->globals + layout->globals_bailout, 8);
    put_register(probe, VALUE, SAVED_RSP);
    for (enum saved_register place = 0; place < PHP_KEPT_REGISTERS; place++)
        put_register(probe, place == SAVED_R15 ? OPLINE : VALUE, place);
    put_load(probe, VALUE, OPLINE, layout->opline_line, 8);

    probe_output(probe, probe_sum(probe, VALUE, NEXT, 0));
    probe_load(probe, OTHER, NEXT, layout->frame_caller, 8);
    probe_load(probe, VALUE, OTHER, layout->frame_function, 8);
    unsigned is_real = probe_if(probe, VALUE, PROBE_IF_UNEQUAL, PROBE_ZERO, 0, 0);
    probe_load(probe, OTHER, OTHER, layout->frame_caller, 8);
    probe_land(probe, is_real);
    probe_output(probe, probe_sum(probe, VALUE, OTHER, 0));
    probe_load(probe, FUNCTION, NEXT, layout->frame_function, 8);
    put_load(probe, VALUE, FUNCTION, layout->function_oplines, 8);
    put_load(probe, VALUE, FUNCTION, layout->function_opline_count, 4);
}

/* The window holds the frame. An internal function is a shorter struct than the user's, and what
 * follows it may not be mapped, so the rest is fetched apart. */
static void put_function(struct probe_builder *probe, const struct php_layout *layout) {
    put_field(probe, OPLINE, layout->frame_opline, 8);
    probe_fetch(probe, FUNCTION, 0, MAX(layout->function_name, layout->function_class) + 8);
    put_field(probe, VALUE, 0, 8);
    put_field(probe, STRING, layout->function_name, 8);
    unsigned has_no_name = if_zero(probe, STRING, 0);
    put_string(probe, NAME_COPY_BYTES);
    probe_land(probe, has_no_name);

    put_field(probe, OTHER, layout->function_class, 8);
    unsigned has_no_class = if_zero(probe, OTHER, 0);
    unsigned is_same_class = probe_if(probe, OTHER, PROBE_IF_EQUAL, LAST_CLASS, 0, 0);
    probe_sum(probe, LAST_CLASS, OTHER, 0);
    put_load(probe, STRING, OTHER, layout->class_name, 8);
    put_string(probe, NAME_COPY_BYTES);
    probe_land(probe, has_no_class);
    probe_land(probe, is_same_class);

    probe_field(probe, VALUE, 0, 1);
    unsigned is_internal =
        probe_if(probe, VALUE, PROBE_IF_EQUAL, PROBE_ZERO, PHP_INTERNAL_FUNCTION, 0);
    put_load(probe, VALUE, OPLINE, layout->opline_line, 8);
    probe_fetch(probe, FUNCTION, 0, MAX(layout->function_file, layout->function_lines) + 8);
    put_field(probe, VALUE, layout->function_lines, 8);
    put_field(probe, STRING, layout->function_file, 8);
    unsigned is_same_file = probe_if(probe, STRING, PROBE_IF_EQUAL, LAST_FILE, 0, 0);
    probe_sum(probe, LAST_FILE, STRING, 0);
    put_string(probe, PATH_COPY_BYTES);
    probe_land(probe, is_internal);
    probe_land(probe, is_same_file);
}

/* The generators that wait in `yield from` are not in the chain of frames. One frame without a
 * function stands for them all, and its object is the outermost. */
void php_probe_build(struct probe_builder *probe, const struct php_build *build) {
    const struct php_layout *layout = build->layout;
    uint16_t frame_bytes = layout->frame_caller + 8;
    put_thread(probe, build);

    unsigned next_frame = if_zero(probe, NEXT, PROBE_EXIT);
    probe_fetch(probe, NEXT, 0, frame_bytes);
    put_field(probe, FUNCTION, layout->frame_function, 8);
    unsigned has_no_function = if_zero(probe, FUNCTION, 0);
    probe_sum(probe, CALLEE, NEXT, 0);
    probe_field(probe, NEXT, layout->frame_caller, 8);
    put_field(probe, VALUE, layout->frame_call_info, 4);
    unsigned describe = probe->count;
    put_function(probe, layout);
    if_zero(probe, GENERATOR, next_frame);

    unsigned next_generator = probe_load(probe, OTHER, GENERATOR, layout->generator_frame, 8);
    probe_load(probe, GENERATOR, GENERATOR, layout->generator_delegate, 8);
    if_zero(probe, GENERATOR, next_frame);
    unsigned is_running = probe_if(probe, OTHER, PROBE_IF_EQUAL, CALLEE, 0, 0);
    probe_fetch(probe, OTHER, 0, frame_bytes);
    put_field(probe, FUNCTION, layout->frame_function, 8);
    if_zero(probe, FUNCTION, next_generator);
    probe_output(probe, probe_sum(probe, VALUE, PROBE_ZERO, DELEGATING));
    probe_jump(probe, describe);

    probe_land(probe, has_no_function);
    probe_field(probe, NEXT, layout->frame_caller, 8);
    probe_field(probe, GENERATOR, layout->frame_object, 8);
    probe_load(probe, VALUE, GENERATOR, layout->object_class, 8);
    probe_load(probe, OTHER, PROBE_ZERO, build->generator_class, 8);
    probe_if(probe, VALUE, PROBE_IF_EQUAL, OTHER, 0, next_generator);
    probe_land(probe, is_running);
    probe_sum(probe, GENERATOR, PROBE_ZERO, 0);
    probe_jump(probe, next_frame);
}

/* Reading */

static struct php_probed_string take_string(struct cursor *cursor, uint64_t address,
                                            size_t most_bytes) {
    uint64_t size_bytes = cursor_u64(cursor);
    size_bytes = MIN(size_bytes, most_bytes);
    struct php_probed_string string = {address, cursor_split(cursor, size_bytes)};
    cursor_take(cursor, -size_bytes % sizeof(uint64_t));
    return string;
}

bool php_probe_take_thread(struct php_probe_output *output, struct php_probed_thread *ret) {
    cursor_read(&output->cursor, ret, sizeof(*ret));
    return !output->cursor.failed;
}

bool php_probe_take_frame(struct php_probe_output *output, struct php_probed_frame *ret) {
    struct cursor *cursor = &output->cursor;
    *ret = (struct php_probed_frame){.has_function = cursor_u64(cursor) != 0};
    if (!ret->has_function)
        return !cursor->failed;
    uint64_t call_info = cursor_u64(cursor);
    ret->is_delegating = call_info == DELEGATING;
    ret->call_info = (uint32_t)call_info;
    ret->opline = cursor_u64(cursor);
    ret->type = (uint8_t)cursor_u32(cursor);
    ret->flags = cursor_u32(cursor);
    uint64_t name = cursor_u64(cursor);
    if (name)
        ret->name = take_string(cursor, name, NAME_COPY_BYTES);

    ret->class = cursor_u64(cursor);
    if (ret->class && TAKE(output->class, ret->class) != ret->class)
        output->class_name = take_string(cursor, cursor_u64(cursor), NAME_COPY_BYTES);
    if (ret->class)
        ret->class_name = output->class_name;

    if (ret->type != PHP_INTERNAL_FUNCTION) {
        ret->line_word = cursor_u64(cursor);
        ret->first_line = cursor_u32(cursor);
        ret->last_line = cursor_u32(cursor);
        uint64_t file = cursor_u64(cursor);
        if (file != output->file.address)
            output->file = take_string(cursor, file, PATH_COPY_BYTES);
        ret->file = output->file;
    }
    return !cursor->failed;
}

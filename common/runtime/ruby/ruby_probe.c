#include "runtime/ruby/ruby_probe.h"

#define WORD 8
#define LOWEST_ADDRESS 4096

/* The tables of most methods fit. Others are read later. */
#define COPIED_LINE_BYTES 1536
#define COPIED_RANK_BYTES 128

/* glibc's vector of the thread's blocks of variables, by module. */
#define THREAD_VECTOR 8
#define THREAD_VECTOR_ENTRY_BYTES 16

enum {
    FRAME = PROBE_FIRST_FREE,
    END,
    ISEQ,
    METHOD,
    IS_TRANSIENT,
    /* A description changes only those that follow. */
    ENVIRONMENT,
    FLAGS,
    A,
    B,
    C,
    OBJECT,
    FIRST_TEXT,
    SECOND_TEXT,
};

struct writer {
    struct probe_builder *probe;
    const struct ruby *ruby;
    const struct ruby_layout *layout;
};

static void mask(struct probe_builder *probe, uint8_t to, uint8_t from, uint64_t bits) {
    probe_add(probe, (struct probe_op){PROBE_AND, to, from, .value = bits});
}

static void shift(struct probe_builder *probe, uint8_t to, uint8_t from, uint64_t bits) {
    probe_add(probe, (struct probe_op){PROBE_SHIFT, to, from, .value = bits});
}

static unsigned add_many(struct probe_builder *probe, uint8_t to, uint8_t from, uint8_t other,
                         uint64_t factor) {
    return probe_add(probe, (struct probe_op){PROBE_ADD_MANY, to, from, other, .value = factor});
}

static unsigned ask_if_seen(struct probe_builder *probe, uint8_t to, uint8_t from, uint8_t other) {
    return probe_add(probe, (struct probe_op){PROBE_SEEN, to, from, other});
}

/* A jump that is yet to be landed. */
static unsigned skip_if(struct probe_builder *probe, uint8_t from, enum probe_code code,
                        uint64_t value) {
    return probe_if(probe, from, code, PROBE_ZERO, value, 0);
}

/* Descriptions */

/* Outputs FIRST_TEXT and SECOND_TEXT, each as its flags, its length and its bytes. */
static void put_texts(const struct writer *w, uint16_t most_bytes) {
    struct probe_builder *probe = w->probe;
    const typeof(w->layout->string) *string = &w->layout->string;
    probe_sum(probe, OBJECT, PROBE_ZERO, 0);
    unsigned again = probe_fetch(probe, FIRST_TEXT, 0, string->pointer + WORD);
    probe_output(probe, probe_field(probe, A, 0, WORD));
    probe_field(probe, B, string->pointer, WORD);
    probe_field(probe, C, string->length, WORD);
    mask(probe, A, A, RUBY_STRING_IS_ON_HEAP);
    unsigned on_heap = skip_if(probe, A, PROBE_IF_UNEQUAL, 0);
    probe_sum(probe, B, FIRST_TEXT, string->embedded);
    if (string->length_shift) {
        probe_field(probe, C, 0, WORD);
        shift(probe, C, C, string->length_shift);
        mask(probe, C, C, 0x1f);
    }
    probe_land(probe, on_heap);
    probe_output(probe, probe_sum(probe, C, C, 0));
    probe_copy(probe, B, 0, C, most_bytes);
    probe_sum(probe, FIRST_TEXT, SECOND_TEXT, 0);
    probe_sum(probe, OBJECT, OBJECT, 1);
    probe_if(probe, OBJECT, PROBE_IF_EQUAL, PROBE_ZERO, 1, again);
}

/* Replaces an Array with the address of its elements. */
static void find_elements(const struct writer *w, uint8_t array) {
    struct probe_builder *probe = w->probe;
    probe_load(probe, C, array, 0, WORD);
    mask(probe, C, C, RUBY_ARRAY_IS_EMBEDDED);
    probe_sum(probe, array, array, w->layout->array.embedded);
    unsigned embedded = skip_if(probe, C, PROBE_IF_UNEQUAL, 0);
    probe_load(probe, array, array, w->layout->array.pointer - w->layout->array.embedded, WORD);
    probe_land(probe, embedded);
}

/* From the id in A to FIRST_TEXT. The table is an Array of Arrays of pairs. */
static void find_name(const struct writer *w) {
    struct probe_builder *probe = w->probe;
    unsigned is_operator = skip_if(probe, A, PROBE_IF_BELOW, RUBY_OPERATOR_IDS);
    shift(probe, A, A, RUBY_ID_SCOPE_BITS);
    probe_land(probe, is_operator);
    probe_load(probe, B, PROBE_ZERO, w->ruby->symbols + RUBY_SYMBOLS_BY_ID, WORD);
    find_elements(w, B);
    shift(probe, C, A, RUBY_SYMBOL_CHUNK_BITS);
    add_many(probe, B, B, C, WORD);
    probe_load(probe, B, B, 0, WORD);
    probe_load(probe, B, B, w->layout->array.pointer, WORD);
    mask(probe, A, A, (1U << RUBY_SYMBOL_CHUNK_BITS) - 1);
    add_many(probe, B, B, A, 2ULL * WORD);
    probe_load(probe, FIRST_TEXT, B, 0, WORD);
}

/* 3.1: leaves the class's table of variables in A, and the entries of that in B. */
static void find_entries(const struct writer *w, uint8_t class) {
    probe_load(w->probe, A, class, w->layout->class.extension, WORD);
    probe_load(w->probe, A, A, w->layout->class.variables, WORD);
    probe_load(w->probe, B, A, w->layout->table.entries, WORD);
}

/* The id of the variable that holds a class's name differs between builds, but it is the first
 * that BasicObject gets. Both of these end early at a read that fails. */
static void find_path_in_table(const struct writer *w) {
    struct probe_builder *probe = w->probe;
    probe_load(probe, C, PROBE_ZERO, w->ruby->basic_object, WORD);
    find_entries(w, C);
    probe_load(probe, C, B, RUBY_TABLE_KEY, WORD);
    find_entries(w, OBJECT);
    probe_load(probe, A, A, w->layout->table.count, 2);
    add_many(probe, A, B, A, RUBY_TABLE_ENTRY_BYTES);
    unsigned next = probe_if(probe, A, PROBE_IF_EQUAL, B, 0, 0);
    probe_load(probe, OBJECT, B, RUBY_TABLE_KEY, WORD);
    probe_sum(probe, B, B, RUBY_TABLE_ENTRY_BYTES);
    probe_if(probe, OBJECT, PROBE_IF_UNEQUAL, C, 0, next);
    probe_load(probe, SECOND_TEXT, B, (uint64_t)(RUBY_TABLE_VALUE - RUBY_TABLE_ENTRY_BYTES), WORD);
    probe_land(probe, next);
}

/* Walks from the shape of `class` to the root, with the list of shapes in B. Returns the position
 * of the step, which leaves the count of variables in A and the shape in the window. */
static unsigned walk_shapes(const struct writer *w, uint8_t class, uint8_t id) {
    struct probe_builder *probe = w->probe;
    const typeof(w->layout->shape) *shape = &w->layout->shape;
    probe_load(probe, id, class, shape->shift / 8, 4);
    unsigned step = add_many(probe, A, B, id, shape->size_bytes);
    probe_fetch(probe, A, 0, shape->size_bytes);
    probe_field(probe, id, shape->parent, 4);
    probe_field(probe, A, shape->count, 4);
    return step;
}

static void find_path_by_shape(const struct writer *w) {
    struct probe_builder *probe = w->probe;
    probe_load(probe, B, PROBE_ZERO, w->ruby->vm, WORD);
    probe_load(probe, B, B, w->layout->shape.list, WORD);
    probe_load(probe, C, PROBE_ZERO, w->ruby->basic_object, WORD);
    unsigned step = walk_shapes(w, C, C);
    unsigned is_first = skip_if(probe, A, PROBE_IF_BELOW, 2);
    probe_jump(probe, step);
    probe_land(probe, is_first);
    probe_field(probe, C, w->layout->shape.name, WORD);

    step = walk_shapes(w, OBJECT, ENVIRONMENT);
    unsigned at_root = skip_if(probe, A, PROBE_IF_EQUAL, 0);
    probe_field(probe, FLAGS, w->layout->shape.name, WORD);
    probe_if(probe, FLAGS, PROBE_IF_UNEQUAL, C, 0, step);
    probe_load(probe, B, OBJECT, w->layout->class.variables, WORD);
    add_many(probe, B, B, A, WORD);
    probe_load(probe, SECOND_TEXT, B, (uint64_t)-WORD, WORD);
    probe_land(probe, at_root);
}

/* Replaces the singleton class in OBJECT with its object, which was its first variable before 3.3.
 */
static void find_attached(const struct writer *w) {
    const struct ruby_layout *layout = w->layout;
    if (layout->class.attached) {
        probe_load(w->probe, OBJECT, OBJECT, layout->class.attached, WORD);
    } else if (layout->shape.list) {
        probe_load(w->probe, B, OBJECT, layout->class.variables, WORD);
        probe_load(w->probe, OBJECT, B, 0, WORD);
    } else {
        find_entries(w, OBJECT);
        probe_load(w->probe, OBJECT, B, RUBY_TABLE_VALUE, WORD);
    }
}

/* From the owner in OBJECT to SECOND_TEXT. */
static void put_owner(const struct writer *w) {
    struct probe_builder *probe = w->probe;
    const struct ruby_layout *layout = w->layout;
    probe_output(probe, probe_load(probe, A, OBJECT, 0, WORD));
    mask(probe, A, A, RUBY_TYPE_MASK | layout->class.singleton_flag);
    unsigned is_plain =
        skip_if(probe, A, PROBE_IF_UNEQUAL, RUBY_CLASS | layout->class.singleton_flag);
    find_attached(w);
    probe_land(probe, is_plain);
    probe_output(probe, probe_load(probe, A, OBJECT, 0, WORD));
    probe_sum(probe, SECOND_TEXT, PROBE_ZERO, 0);
    mask(probe, A, A, RUBY_TYPE_MASK & ~(RUBY_CLASS ^ RUBY_MODULE));
    unsigned is_no_class = skip_if(probe, A, PROBE_IF_UNEQUAL, RUBY_CLASS);
    if (layout->class.path)
        probe_load(probe, SECOND_TEXT, OBJECT, layout->class.path, WORD);
    else if (layout->shape.list)
        find_path_by_shape(w);
    else
        find_path_in_table(w);
    probe_land(probe, is_no_class);
}

static void put_method(const struct writer *w) {
    struct probe_builder *probe = w->probe;
    const struct ruby_layout *layout = w->layout;
    probe_output(probe, probe_load(probe, A, METHOD, 0, WORD));
    probe_load(probe, OBJECT, METHOD, layout->method.owner, WORD);
    probe_load(probe, B, METHOD, layout->method.definition, WORD);
    probe_output(probe, probe_load(probe, A, B, layout->definition.serial, WORD));
    probe_output(probe, probe_load(probe, A, B, layout->definition.function, WORD));
    probe_load(probe, A, B, layout->definition.id, WORD);
    find_name(w);
    put_owner(w);
    put_texts(w, RUNTIME_NAME_BYTES);
}

/* With the body in the window. */
static void put_lines(const struct writer *w) {
    struct probe_builder *probe = w->probe;
    const struct ruby_layout *layout = w->layout;
    probe_field(probe, B, layout->body.lines, WORD);
    probe_field(probe, C, layout->body.line_count, 4);
    probe_output(probe, ask_if_seen(probe, A, B, C));
    unsigned is_seen = skip_if(probe, A, PROBE_IF_UNEQUAL, 0);
    probe_output(probe, add_many(probe, C, PROBE_ZERO, C, layout->line_bytes));
    probe_copy(probe, B, 0, C, COPIED_LINE_BYTES);
    probe_field(probe, B, layout->body.ranks, WORD);
    probe_copy(probe, B, 0, PROBE_ZERO, COPIED_RANK_BYTES);
    probe_land(probe, is_seen);
}

/* A path is a String, or an Array that begins with one. */
static void put_iseq(const struct writer *w) {
    struct probe_builder *probe = w->probe;
    const struct ruby_layout *layout = w->layout;
    probe_output(probe, probe_load(probe, A, ISEQ, 0, WORD));
    probe_output(probe, probe_load(probe, A, ISEQ, layout->iseq_body, WORD));
    probe_copy(probe, A, 0, PROBE_ZERO, ruby_body_bytes(layout));
    probe_fetch(probe, A, 0, ruby_body_bytes(layout));
    put_lines(w);
    probe_field(probe, FIRST_TEXT, layout->body.label, WORD);
    probe_field(probe, SECOND_TEXT, layout->body.path, WORD);
    probe_load(probe, A, SECOND_TEXT, 0, 1);
    mask(probe, A, A, RUBY_TYPE_MASK);
    unsigned is_string = skip_if(probe, A, PROBE_IF_UNEQUAL, RUBY_ARRAY);
    find_elements(w, SECOND_TEXT);
    probe_load(probe, SECOND_TEXT, SECOND_TEXT, 0, WORD);
    probe_land(probe, is_string);
    put_texts(w, RUNTIME_PATH_BYTES);
}

static void put_description(const struct writer *w) {
    unsigned has_none = skip_if(w->probe, METHOD, PROBE_IF_EQUAL, 0);
    put_method(w);
    probe_land(w->probe, has_none);
    has_none = skip_if(w->probe, ISEQ, PROBE_IF_EQUAL, 0);
    put_iseq(w);
    probe_land(w->probe, has_none);
}

/* Frames */

/* The outermost frame is a placeholder, and is left out. */
static void find_frames(const struct writer *w) {
    struct probe_builder *probe = w->probe;
    const struct ruby_layout *layout = w->layout;
    probe_load(probe, A, PROBE_THREAD_POINTER, THREAD_VECTOR, WORD);
    probe_fetch(probe, PROBE_ZERO, w->ruby->context_slot, 2 * WORD);
    probe_field(probe, B, 0, WORD);
    probe_field(probe, C, WORD, WORD);
    probe_if(probe, B, PROBE_IF_EQUAL, PROBE_ZERO, 0, PROBE_EXIT);
    add_many(probe, A, A, B, THREAD_VECTOR_ENTRY_BYTES);
    probe_load(probe, A, A, 0, WORD);
    add_many(probe, A, A, C, 1);
    probe_load(probe, A, A, 0, WORD);
    probe_fetch(probe, A, 0, layout->context.tag + WORD);
    probe_field(probe, FRAME, layout->context.frame, WORD);
    probe_field(probe, END, layout->context.stack, WORD);
    probe_field(probe, A, layout->context.stack_words, WORD);
    probe_if(probe, FRAME, PROBE_IF_BELOW, END, 1, PROBE_EXIT);
    add_many(probe, END, END, A, WORD);
    probe_output(probe, probe_field(probe, A, layout->context.tag, WORD));
}

/* Each frame has its pc, iseq and flags, and then:
 *
 *   0                                         if it is a frame of C without a method entry, or
 *   the method entry plus IS_TRANSIENT, the serial or else the outermost environment's flags,
 *   the body if it has an iseq, whether it was seen, and a description if one is due. */
void ruby_probe_build(struct probe_builder *probe, const struct ruby *ruby) {
    const struct ruby_layout *layout = ruby->layout;
    const struct writer w = {probe, ruby, layout};
    find_frames(&w);
    unsigned at_end =
        probe_if(probe, END, PROBE_IF_BELOW, FRAME, 2ULL * layout->frame.size_bytes, PROBE_EXIT);
    probe_fetch(probe, FRAME, 0, layout->frame.environment + WORD);
    probe_sum(probe, FRAME, FRAME, layout->frame.size_bytes);
    probe_output(probe, probe_field(probe, A, layout->frame.pc, WORD));
    probe_output(probe, probe_field(probe, ISEQ, layout->frame.iseq, WORD));
    probe_field(probe, ENVIRONMENT, layout->frame.environment, WORD);
    probe_fetch(probe, ENVIRONMENT, (uint64_t)RUBY_ENVIRONMENT_METHOD, 3 * WORD);
    probe_output(probe, probe_field(probe, FLAGS, (uint64_t)-RUBY_ENVIRONMENT_METHOD, WORD));
    unsigned in_environment = probe_field(probe, METHOD, 0, WORD);
    unsigned is_empty = skip_if(probe, METHOD, PROBE_IF_BELOW, LOWEST_ADDRESS);
    probe_fetch(probe, METHOD, 0, layout->method.definition + WORD);
    probe_field(probe, A, 0, WORD);
    mask(probe, A, A, RUBY_INTERNAL_MASK);
    unsigned is_other = skip_if(probe, A, PROBE_IF_UNEQUAL, RUBY_METHOD_ENTRY);
    probe_field(probe, A, layout->method.definition, WORD);
    probe_output(probe, add_many(probe, B, METHOD, IS_TRANSIENT, 1));
    probe_output(probe, probe_load(probe, C, A, layout->definition.serial, WORD));

    unsigned identify = skip_if(probe, ISEQ, PROBE_IF_EQUAL, 0);
    probe_output(probe, probe_load(probe, A, ISEQ, layout->iseq_body, WORD));
    add_many(probe, B, B, A, 1000003);
    probe_land(probe, identify);
    probe_output(probe, ask_if_seen(probe, A, C, B));
    probe_if(probe, IS_TRANSIENT, PROBE_IF_BELOW, A, 0, at_end);
    put_description(&w);
    probe_sum(probe, IS_TRANSIENT, PROBE_ZERO, 0);
    probe_jump(probe, at_end);

    probe_land(probe, is_other);
    probe_field(probe, METHOD, layout->svar_method, WORD);
    probe_if(probe, A, PROBE_IF_EQUAL, PROBE_ZERO, RUBY_SVAR, in_environment + 1);
    probe_land(probe, is_empty);
    mask(probe, A, FLAGS, RUBY_FRAME_IS_C);
    unsigned is_ruby = skip_if(probe, A, PROBE_IF_EQUAL, 0);
    probe_output(probe, probe_sum(probe, IS_TRANSIENT, PROBE_ZERO, 0));
    probe_jump(probe, at_end);

    /* A block has the method of the environment that it was made in. */
    probe_land(probe, is_ruby);
    probe_fetch(probe, ENVIRONMENT, (uint64_t)RUBY_ENVIRONMENT_PARENT, 2 * WORD);
    probe_field(probe, C, WORD, WORD);
    mask(probe, A, C, RUBY_FRAME_KIND_MASK);
    unsigned is_no_eval = skip_if(probe, A, PROBE_IF_UNEQUAL, RUBY_FRAME_EVAL);
    probe_sum(probe, IS_TRANSIENT, PROBE_ZERO, 1);
    probe_land(probe, is_no_eval);
    mask(probe, A, C, RUBY_FRAME_HAS_NO_PARENT | 1);
    unsigned is_outermost = skip_if(probe, A, PROBE_IF_UNEQUAL, 1);
    probe_field(probe, ENVIRONMENT, 0, WORD);
    mask(probe, ENVIRONMENT, ENVIRONMENT, ~3ULL);
    probe_load(probe, METHOD, ENVIRONMENT, (uint64_t)RUBY_ENVIRONMENT_METHOD, WORD);
    probe_jump(probe, in_environment + 1);

    probe_land(probe, is_outermost);
    probe_sum(probe, METHOD, PROBE_ZERO, 0);
    probe_output(probe, probe_sum(probe, IS_TRANSIENT, PROBE_ZERO, 1));
    probe_output(probe, probe_sum(probe, B, C, 0));
    probe_jump(probe, identify);
}

/* Reading the output */

/* A length, and as many of the bytes as were copied. */
static struct cursor take_copy(struct cursor *cursor, size_t most_bytes) {
    uint64_t size_bytes = cursor_u64(cursor);
    size_bytes = MIN(size_bytes, most_bytes);
    struct cursor copy = cursor_split(cursor, size_bytes);
    cursor_take(cursor, -size_bytes % WORD);
    return copy;
}

static struct ruby_text take_text(struct cursor *cursor, size_t most_bytes) {
    uint64_t flags = cursor_u64(cursor);
    struct cursor copy = take_copy(cursor, most_bytes);
    return (struct ruby_text){flags, (const char *)copy.at, copy.left};
}

bool ruby_description_take(struct cursor *cursor, const struct ruby_layout *layout,
                           const struct ruby_frame *frame, struct ruby_description *ret) {
    *ret = (struct ruby_description){};
    if (frame->method) {
        ret->method_flags = cursor_u64(cursor);
        ret->serial = cursor_u64(cursor);
        ret->c_function = cursor_u64(cursor);
        ret->owner_flags = cursor_u64(cursor);
        ret->class_flags = cursor_u64(cursor);
        ret->name = take_text(cursor, RUNTIME_NAME_BYTES);
        ret->class_path = take_text(cursor, RUNTIME_NAME_BYTES);
    }
    if (frame->iseq) {
        ret->iseq_flags = cursor_u64(cursor);
        ret->body_address = cursor_u64(cursor);
        ret->body = cursor_take(cursor, ruby_body_bytes(layout));
        if (!cursor_u64(cursor)) {
            ret->lines = take_copy(cursor, COPIED_LINE_BYTES);
            ret->ranks = cursor_split(cursor, COPIED_RANK_BYTES);
        }
        ret->label = take_text(cursor, RUNTIME_PATH_BYTES);
        ret->path = take_text(cursor, RUNTIME_PATH_BYTES);
    }
    return !cursor->failed;
}

bool ruby_frame_take(struct cursor *probed, const struct ruby_layout *layout,
                     struct ruby_frame *ret) {
    *ret = (struct ruby_frame){.pc = cursor_u64(probed)};
    ret->iseq = cursor_u64(probed);
    ret->flags = cursor_u64(probed);
    uint64_t method = cursor_u64(probed);
    if (!method)
        return !probed->failed;
    ret->method = method & ~1ULL;
    ret->is_transient = method & 1;
    *(ret->method ? &ret->serial : &ret->outer_flags) = cursor_u64(probed);
    ret->body = ret->iseq ? cursor_u64(probed) : 0;
    if (!cursor_u64(probed) || ret->is_transient) {
        ret->description = *probed;
        ruby_description_take(probed, layout, ret, &(struct ruby_description){});
        ret->description.left -= probed->left;
    }
    return !probed->failed;
}

static bool read_process(void *context, uint64_t address, void *out, size_t size_bytes) {
    return runtime_read(context, address, out, size_bytes);
}

void ruby_describe_now(struct runtime_process *process, const struct ruby_frame *frame,
                       struct buffer *out) {
    const struct ruby *ruby = process->state;
    struct probe_builder builder = {};
    probe_sum(&builder, METHOD, PROBE_ZERO, frame->method);
    probe_sum(&builder, ISEQ, PROBE_ZERO, frame->iseq);
    put_description(&(struct writer){&builder, ruby, ruby->layout});
    probe_run(&builder.probe, &(struct probe_thread){.read = read_process, .context = process},
              out);
}

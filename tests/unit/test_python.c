/* CPython's decoder, on what a real interpreter cannot be made to show at will. */
#include "runtime/python/lines.h"
#include "runtime/python/python.h"
#include "runtime/runtime_store.h"
#include "runtime/wire.h"
#include "unit.h"

/* The parts of a made-up process, which is its own file too. */
enum {
    BASE = 0x10000,
    VERSION = BASE,
    CODE_TYPE = BASE + 0x100,
    RUNTIME = BASE + 0x200,
    INTERPRETER = BASE + 0x600,
    THREAD = BASE + 0x700,
    THREAD_POINTER = BASE + 0x800,
    ROOT_CFRAME = BASE + 0xe00,
    OUTER_CFRAME = BASE + 0xe40,
    INNER_CFRAME = BASE + 0xe80,
    OUTER_MARK = BASE + 0xf00,
    INNER_MARK = BASE + 0xf80,
    /* Each is a frame, and then its code, name and lines. */
    OUTER = BASE + 0x1000,
    INNER = BASE + 0x1400,
    END = BASE + 0x1800,
    TO_CODE = 0x100,
    TO_NAME = 0x200,
    TO_LINES = 0x300,
};

struct world {
    uint8_t memory[END - BASE];
    bool is_debug;
    const uint32_t *at;
    struct python_state state;
    struct runtime_store store;
    struct probe_builder builder;
    struct runtime_process process;
    struct buffer probed;
    char text[256];
};

static bool read_world(void *context, uint64_t address, void *out, size_t size_bytes) {
    const struct world *world = context;
    if (address < BASE || address + size_bytes > END)
        return false;
    memcpy(out, world->memory + (address - BASE), size_bytes);
    return true;
}

static struct runtime_symbol find_symbol(void *context, const char *name) {
    const struct world *world = context;
    return (struct runtime_symbol){streq(name, "Py_Version")             ? VERSION
                                   : streq(name, "PyCode_Type")          ? CODE_TYPE
                                   : streq(name, "_Py_NegativeRefcount") ? world->is_debug
                                                                         : RUNTIME};
}

static void put(struct world *world, uint64_t address, uint64_t word) {
    memcpy(world->memory + (address - BASE), &word, sizeof(word));
}

static void put_function(struct world *world, uint64_t frame, const char *name, uint32_t number) {
    const uint32_t *at = world->at;
    uint64_t code = frame + TO_CODE, str = frame + TO_NAME;
    put(world, frame + at[FRAME_CODE], code);
    put(world, code, 1);
    put(world, code + OBJECT_TYPE, CODE_TYPE);
    put(world, code + at[CODE_VERSION], number);
    put(world, code + at[CODE_NAME], str);
    put(world, code + at[CODE_FILE], str);
    put(world, code + at[CODE_LINES], frame + TO_LINES);
    put(world, str + STR_LENGTH, strlen(name));
    put(world, str + STR_STATE, STR_FORM_ASCII);
    memcpy(world->memory + (str + at[STR_ASCII_DATA] - BASE), name, strlen(name));
}

static void put_call(struct world *world, uint64_t cframe, uint64_t mark, uint64_t frame) {
    put(world, cframe + world->at[CFRAME_FRAME], frame);
    put(world, frame + world->at[FRAME_PREVIOUS], mark);
    put(world, mark + world->at[FRAME_ENTRY], world->at[FRAME_ENTRY_VALUE]);
}

static int detect(struct world *world, struct error *err) {
    world->builder = (struct probe_builder){};
    return python_ops.detect(&world->process, err);
}

/* 3.12, in which outer() has called inner() through C. */
static int make_world(void **state) {
    static const struct runtime_access access = {read_world, read_world, find_symbol};
    struct world *world = *state = xnew(struct world, 1);
    const struct python_layout *layout = python_layouts;
    while (layout->minor != 12)
        layout++;
    const uint32_t *at = world->at = layout->at;
    world->process = (struct runtime_process){&python_ops,       &world->state,    &world->builder,
                                              .access = &access, .context = world, &world->store};
    put(world, VERSION, 0x030c01f0);
    put(world, CODE_TYPE + TYPE_BASIC_SIZE, at[CODE_HEADER_BYTES]);
    put(world, RUNTIME + at[RUNTIME_INTERPRETERS], INTERPRETER);
    put(world, INTERPRETER + at[INTERPRETER_THREADS], THREAD);
    put(world, THREAD + at[THREAD_ID], THREAD_POINTER);
    put(world, THREAD + at[THREAD_CFRAME], INNER_CFRAME);
    put(world, INNER_CFRAME + at[CFRAME_PREVIOUS], OUTER_CFRAME);
    put(world, OUTER_CFRAME + at[CFRAME_PREVIOUS], ROOT_CFRAME);
    put(world, INNER_MARK + at[FRAME_PREVIOUS], OUTER);
    put_call(world, OUTER_CFRAME, OUTER_MARK, OUTER);
    put_call(world, INNER_CFRAME, INNER_MARK, INNER);
    put_function(world, OUTER, "outer", 1);
    put_function(world, INNER, "inner", 2);
    return detect(world, &(struct error){});
}

static int free_world(void **state) {
    struct world *world = *state;
    runtime_store_free(&world->store);
    buffer_free(&world->probed);
    free(world);
    return 0;
}

static void take_sample(struct world *world, bool has_seen_all) {
    struct probe_thread thread = {THREAD_POINTER, NULL, read_world, world, has_seen_all};
    world->probed.len = 0;
    assert_true(probe_run(&world->builder.probe, &thread, &world->probed));
}

/* The names, leaf first, with "?" for an unknown one and "!" for missing frames. */
static const char *decode(struct world *world) {
    AUTO(buffer_free) struct buffer entries = {}, definitions = {};
    struct runtime_sample sample = {.probed = cursor_over(world->probed.data, world->probed.len)};
    struct runtime_stack stack = {&world->process, &sample, &entries, &definitions};
    python_ops.walk(&world->process, &sample, &stack);
    struct cursor cursor = cursor_over(entries.data, entries.len);
    char *end = world->text;
    *end = '\0';
    for (struct stack_entry entry; stack_entry_take(&cursor, &entry);) {
        const char *name = "!";
        vec_foreach(known, &world->store.functions) {
            if (entry.kind == ENTRY_FUNCTION && known->function->id == entry.numbers[0] + 1)
                name = known->function->name[0] ? known->function->name : "?";
        }
        end = stpcpy(stpcpy(end, name), ";");
    }
    return world->text;
}

static void names_that_were_copied_outlive_their_code(void **state) {
    struct world *world = *state;
    take_sample(world, false);
    put_function(world, INNER, "later", 3);
    assert_string_equal(decode(world), "inner;outer;");
    take_sample(world, true);
    assert_string_equal(decode(world), "later;outer;");
}

static void code_that_was_replaced_before_it_was_read_is_unknown(void **state) {
    struct world *world = *state;
    take_sample(world, true);
    put_function(world, INNER, "later", 3);
    assert_string_equal(decode(world), "?;outer;");
}

static void code_that_was_freed_before_it_was_read_is_unknown(void **state) {
    struct world *world = *state;
    take_sample(world, true);
    put(world, INNER + TO_CODE, UINT64_C(0x7f0012345670)); /* the allocator's link */
    assert_string_equal(decode(world), "?;outer;");
}

static void frames_that_do_not_lead_to_their_caller_are_left_out(void **state) {
    struct world *world = *state;
    put(world, INNER_MARK + world->at[FRAME_PREVIOUS], 0);
    take_sample(world, false);
    assert_string_equal(decode(world), "!;outer;");
    put(world, INNER_CFRAME + world->at[CFRAME_FRAME], 12345);
    take_sample(world, false);
    assert_string_equal(decode(world), "!;outer;");
}

static void assert_refused(struct world *world, const char *what) {
    struct error err = {};
    assert_true(detect(world, &err) < 0);
    assert_non_null(strstr(err.message, what));
}

static void builds_that_are_not_supported_are_named(void **state) {
    struct world *world = *state;
    put(world, CODE_TYPE + TYPE_BASIC_SIZE, world->at[CODE_HEADER_BYTES] + 8);
    assert_refused(world, "this build of CPython 3.12");
    put(world, VERSION, 0x030d00b1);
    assert_refused(world, "a pre-release of CPython 3.13");
    put(world, VERSION, 0x030d00f0);
    put(world, RUNTIME, load_u64("xdebugpy", 0));
    put(world, RUNTIME + 8, 0x030d00f0);
    put(world, RUNTIME + 16, 1);
    assert_refused(world, "a free-threaded build of CPython 3.13");
    world->is_debug = true;
    assert_refused(world, "a debug build of CPython 3.13");
}

/* Each table is the beginning of one that CPython made, and each line is what it gave. */
static void lines_are_found_far_apart_and_never_beyond_a_cut_table(void **state) {
    static const struct {
        unsigned minor;
        uint8_t table[32];
        size_t size_bytes;
        uint32_t lines[12];
    } cases[] = {
        {9,
         "\x00\x01\x02\x01\x04\x01\x02\x7f\x00\x7f\x00\x2f\x02\x80\x00\x80\x00\xd3\x0a\x7f",
         20,
         {2, 3, 3, 4, 305, 4, 4, 4, 4, 4}},
        {10,
         "\x02\x01\x04\x01\x02\x01\x00\x7f\x00\x7f\x02\x2f\x00\x81\x00\x81\x04\xd1",
         18,
         {2, 3, 3, 4, 305, 4, 4}},
        {11,
         "\x80\x00\xf0\x02\x71\x04\x05\x0d\xd8\x0e\x0f\xf0\x00\x6e\x04\x09\x13\xdd\x10\x11\xf0\x5a"
         "\x09\x00\x11\x12\xf1\x5b",
         28,
         {1, 2, 3, 3, 4, 4, 4, 4, 4, 4, 305}},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct python_lines lines = {cases[i].minor, 1,
                                     cursor_over(cases[i].table, cases[i].size_bytes)};
        for (size_t unit = 0; unit < ARRAY_LEN(cases[i].lines); unit++)
            assert_int_equal(python_line_at(lines, 2 * unit), cases[i].lines[unit]);
    }
}

#define world_test(test) cmocka_unit_test_setup_teardown(test, make_world, free_world)

int main(void) {
    const struct CMUnitTest tests[] = {
        world_test(names_that_were_copied_outlive_their_code),
        world_test(code_that_was_replaced_before_it_was_read_is_unknown),
        world_test(code_that_was_freed_before_it_was_read_is_unknown),
        world_test(frames_that_do_not_lead_to_their_caller_are_left_out),
        world_test(builds_that_are_not_supported_are_named),
        cmocka_unit_test(lines_are_found_far_apart_and_never_beyond_a_cut_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

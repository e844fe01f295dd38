/* PHP's decoder, on a process that is made up here: the builds and instants that a real one does
 * not give on demand. */
#include "base/cleanup.h"
#include "runtime/php/build.h"
#include "runtime/php/php.h"
#include "runtime/runtime_store.h"
#include "runtime/wire.h"
#include "unit.h"

#define API 20220829
#define BASE 0x100000
#define OBJECT_BYTES 1024
#define OBJECTS 32
#define SP 0x7000000

/* The first objects. */
enum {
    LOADER = BASE,
    BUILD_ID = BASE + OBJECT_BYTES,
    GLOBALS = BASE + 2 * OBJECT_BYTES,
    INTERPRETER = BASE + 3 * OBJECT_BYTES,
    RESUME = BASE + 4 * OBJECT_BYTES,
    OTHER_SYMBOL = BASE + 5 * OBJECT_BYTES,
    FIRST_FREE = BASE + 6 * OBJECT_BYTES
};

struct world {
    uint8_t memory[OBJECTS * OBJECT_BYTES];
    uint64_t next_free, unmapped; /* the probe cannot read the second */
    uint64_t registers[SAVED_REGISTERS];
    const struct php_layout *layout;
    struct php_build build;
    struct probe_builder builder;
    struct runtime_store store;
    struct runtime_process process;
    struct buffer probed;
    char text[256];
};

static bool read_memory(void *context, uint64_t address, void *out, size_t size_bytes) {
    struct world *world = context;
    if (address < BASE || address - BASE + size_bytes > sizeof(world->memory))
        return false;
    memcpy(out, world->memory + (address - BASE), size_bytes);
    return true;
}

static bool read_mapped(void *context, uint64_t address, void *out, size_t size_bytes) {
    return address - ((struct world *)context)->unmapped >= OBJECT_BYTES &&
           read_memory(context, address, out, size_bytes);
}

static struct runtime_symbol find_symbol(void *context, const char *name) {
    uint64_t address = !strcmp(name, "php_load_extension")      ? LOADER
                       : !strcmp(name, "executor_globals")      ? GLOBALS
                       : !strcmp(name, "execute_ex")            ? INTERPRETER
                       : !strcmp(name, "zend_generator_resume") ? RESUME
                                                                : OTHER_SYMBOL;
    return (struct runtime_symbol){address, OBJECT_BYTES};
}

static void set(struct world *world, uint64_t address, uint64_t value) {
    memcpy(world->memory + (address - BASE), &value, sizeof(value));
}

static void set_text(struct world *world, uint64_t address, const char *text) {
    memcpy(world->memory + (address - BASE), text, strlen(text) + 1);
}

static uint64_t allocate(struct world *world) {
    return TAKE(world->next_free, world->next_free + OBJECT_BYTES);
}

static int detect(struct world *world, const char *build_id, struct error *err) {
    static const struct runtime_access access = {read_memory, read_memory, find_symbol};
    static const size_t lea_bytes = 7;
    set(world, LOADER, 0x3d8d48 | (uint64_t)(BUILD_ID - LOADER - lea_bytes) << 24);
    set_text(world, BUILD_ID, build_id);
    world->builder = (struct probe_builder){};
    world->process =
        (struct runtime_process){&php_ops,          &world->build,    &world->builder,
                                 .access = &access, .context = world, .store = &world->store};
    return php_ops.detect(&world->process, err);
}

static int set_up(void **state) {
    struct world *world = *state = xnew(struct world, 1);
    world->next_free = FIRST_FREE;
    world->layout = php_layout_find(API);
    world->registers[SAVED_RSP] = SP;
    set(world, GLOBALS + world->layout->globals_bailout, SP + 1000);
    set(world, OTHER_SYMBOL, 1);
    return detect(world, "API20220829,NTS", NULL);
}

static int tear_down(void **state) {
    struct world *world = *state;
    runtime_store_free(&world->store);
    buffer_free(&world->probed);
    free(world);
    return 0;
}

static uint64_t make_string(struct world *world, const char *text, uint64_t flags) {
    uint64_t string = allocate(world);
    set(world, string, (PHP_STRING_TYPE | flags) << 32 | 1);
    set(world, string + offsetof(struct php_string_header, length_bytes), strlen(text));
    set_text(world, string + sizeof(struct php_string_header), text);
    return string;
}

struct call {
    uint64_t frame, opline;
};

static struct call call(struct world *world, uint64_t name, uint64_t call_info) {
    const struct php_layout *layout = world->layout;
    uint64_t frame = allocate(world), function = allocate(world), opline = allocate(world);
    set(world, function, PHP_USER_FUNCTION);
    set(world, function + layout->function_name, name);
    set(world, function + layout->function_file, make_string(world, "/a.php", 0));
    set(world, opline + layout->opline_line, 7);
    set(world, frame + layout->frame_opline, opline);
    set(world, frame + layout->frame_function, function);
    set(world, frame + layout->frame_call_info, call_info);
    set(world, frame + layout->frame_caller,
        runtime_read_u64(&world->process, GLOBALS + layout->globals_frame));
    set(world, GLOBALS + layout->globals_frame, frame);
    return (struct call){frame, opline};
}

static void take_sample(struct world *world) {
    struct probe_thread thread = {0, world->registers, read_mapped, world};
    world->probed.len = 0;
    assert_true(probe_run(&world->builder.probe, &thread, &world->probed));
}

static const char *name_of(const struct world *world, uint64_t id) {
    vec_foreach(entry, &world->store.functions)
        if (entry->function->id == id + 1)
            return *entry->function->name ? entry->function->name : "?";
    return "";
}

/* The PHP frames, leaf first, of a sample in `pc` whose caller is in `caller_pc`. */
static const char *walk(struct world *world, uint64_t pc, uint64_t caller_pc, bool is_whole) {
    struct native_frame natives[] = {
        {pc, .kind = pc < BASE ? NATIVE_OTHER : NATIVE_RUNTIME},
        {caller_pc, .kind = pc < BASE ? NATIVE_OTHER : NATIVE_RUNTIME}};
    struct runtime_sample sample = {1, natives, ARRAY_LEN(natives), is_whole,
                                    cursor_over(world->probed.data, world->probed.len)};
    AUTO(buffer_free) struct buffer entries = {}, definitions = {};
    struct runtime_stack stack = {&world->process, &sample, &entries, &definitions};
    php_ops.walk(&world->process, &sample, &stack);
    char *end = world->text;
    *end = '\0';
    struct cursor cursor = cursor_over(entries.data, entries.len);
    for (struct stack_entry entry; stack_entry_take(&cursor, &entry);)
        if (entry.kind == ENTRY_FUNCTION)
            end = stpcpy(stpcpy(end, name_of(world, entry.numbers[0])), " ");
        else if (entry.kind == ENTRY_TRUNCATED)
            end = stpcpy(end, "...");
        else if (entry.kind == ENTRY_MISSING)
            end = stpcpy(end, "!");
    return world->text;
}

static const char *walk_in_loop(struct world *world) {
    return walk(world, INTERPRETER, OTHER_SYMBOL, true);
}

static void an_unsupported_build_is_named(void **state) {
    static const char *const cases[][2] = {
        {"API20220829,TS", "thread-safe"},
        {"API20220829,NTS,debug", "debug"},
        {"API20200930,NTS", "20200930"},
        {"something else", "cannot tell"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err = {};
        assert_true(detect(*state, cases[i][0], &err) < 0);
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

static void a_name_is_that_of_the_instant(void **state) {
    struct world *world = *state;
    uint64_t name = make_string(world, "old", 0);
    call(world, 0, PHP_CALL_IS_FROM_C);
    call(world, name, 0);
    take_sample(world);
    set_text(world, name + sizeof(struct php_string_header), "new");
    assert_string_equal(walk_in_loop(world), "old {main} ");
    take_sample(world);
    assert_string_equal(walk_in_loop(world), "new {main} ");

    set(world, name, 0x7f1600001000); /* the allocator's link to the next free block */
    take_sample(world);
    assert_string_equal(walk_in_loop(world), "? {main} ");
}

static void an_unmapped_name_is_read_later_only_while_opcache_holds_it(void **state) {
    struct world *world = *state;
    world->unmapped = make_string(world, "shared", PHP_STRING_IS_LASTING);
    struct call shared = call(world, world->unmapped, PHP_CALL_IS_FROM_C);
    take_sample(world);
    assert_string_equal(walk_in_loop(world), "shared ");
    set(world, shared.opline + world->layout->opline_line, 8);
    assert_string_equal(walk_in_loop(world), "? ");

    world->unmapped = make_string(world, "swapped", 0);
    call(world, world->unmapped, 0);
    take_sample(world);
    assert_string_equal(walk_in_loop(world), "? shared ");
}

static void a_generator_that_is_being_resumed_has_no_old_caller(void **state) {
    struct world *world = *state;
    struct call caller = call(world, 0, PHP_CALL_IS_FROM_C);
    struct call rows =
        call(world, make_string(world, "rows", 0), PHP_CALL_IS_FROM_C | PHP_CALL_IS_GENERATOR);
    world->registers[SAVED_R14] = caller.frame;
    take_sample(world);
    assert_string_equal(walk(world, RESUME, INTERPRETER, true), "rows ...");
    world->registers[SAVED_R12] = caller.frame;
    take_sample(world);
    assert_string_equal(walk(world, RESUME, INTERPRETER, true), "rows {main} ");

    set(world, rows.frame + world->layout->frame_caller, 0);
    take_sample(world);
    assert_string_equal(walk(world, RESUME, INTERPRETER, true), "rows ...");
    assert_string_equal(walk_in_loop(world), "rows ...");
}

static void a_chain_that_ends_early_is_truncated(void **state) {
    struct world *world = *state;
    world->unmapped = call(world, 0, PHP_CALL_IS_FROM_C).frame;
    call(world, make_string(world, "leaf", 0), 0);
    take_sample(world);
    assert_string_equal(walk_in_loop(world), "leaf ...");
}

static void a_thread_of_a_library_has_no_frames(void **state) {
    struct world *world = *state;
    call(world, 0, PHP_CALL_IS_FROM_C);
    take_sample(world);
    assert_string_equal(walk(world, 1, 2, false), "{main} ");
    assert_string_equal(walk(world, 1, 2, true), "");
    world->registers[SAVED_RSP] = SP / 2;
    take_sample(world);
    assert_string_equal(walk(world, 1, 2, false), "");
}

/* As in a program that embeds PHP, and has its own copy of the interpreter's globals. */
static void an_interpreter_without_a_frame_is_noted(void **state) {
    take_sample(*state);
    assert_string_equal(walk(*state, OTHER_SYMBOL, INTERPRETER, true), "!");
    assert_string_equal(walk(*state, OTHER_SYMBOL, OTHER_SYMBOL, true), "");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(an_unsupported_build_is_named),
        TEST(a_name_is_that_of_the_instant),
        TEST(an_unmapped_name_is_read_later_only_while_opcache_holds_it),
        TEST(a_generator_that_is_being_resumed_has_no_old_caller),
        TEST(a_chain_that_ends_early_is_truncated),
        TEST(a_thread_of_a_library_has_no_frames),
        TEST(an_interpreter_without_a_frame_is_noted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

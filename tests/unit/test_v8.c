/* The decoder for V8, where the process changes between a sample and its reading. */
#include "base/cleanup.h"
#include "runtime/v8/script.h"
#include "unit.h"
#include "v8_process.h"

#define CALLERS "run:10 (anonymous):1:12"
#define WHOLE "tax:7 Cart.total:3 " CALLERS

static void assert_stack(struct v8_process *process, const char *expected) {
    AUTO_FREE char *stack = v8_process_walk(process);
    assert_string_equal(stack, expected);
}

#define SAMPLED(process, has_seen_all)                                                             \
    AUTO(v8_process_free) struct v8_process process;                                               \
    v8_process_init(&(process));                                                                   \
    v8_process_probe(&(process), has_seen_all)

static void each_tier_has_its_lines_whether_names_are_copied_or_read_late(void **state) {
    for (int has_seen_all = 0; has_seen_all < 2; has_seen_all++) {
        SAMPLED(process, has_seen_all);
        assert_stack(&process, WHOLE);
    }
}

static void what_was_read_outlives_the_process(void **state) {
    SAMPLED(process, true);
    assert_stack(&process, WHOLE);
    memset(process.memory, 0, sizeof(process.memory));
    assert_stack(&process, WHOLE);
}

static void nothing_stays_cached_of_a_process_that_has_gone(void **state) {
    SAMPLED(process, true);
    assert_stack(&process, WHOLE);
    runtime_store_forget(&process.store, process.process.serial + 1);
    assert_true(process.store.cache.len > 0);
    runtime_store_forget(&process.store, process.process.serial);
    assert_int_equal(process.store.cache.len + process.store.cached_bytes, 0);
}

static void names_that_the_probe_copied_need_no_process(void **state) {
    SAMPLED(process, false);
    memset(process.memory, 0, sizeof(process.memory));
    assert_stack(&process, "! total:0 ? run:0 (anonymous):0");
}

static void a_function_in_the_place_of_another_is_unknown(void **state) {
    SAMPLED(process, true);
    v8_process_write(&process, process.total_shared - 1 + (uint64_t)process.layout.shared_flags,
                     (uint64_t)2 << 32);
    assert_stack(&process, "? " CALLERS);
}

static void a_script_in_the_place_of_another_gives_no_names(void **state) {
    SAMPLED(process, true);
    v8_process_write(&process, process.script - 1 + V8_SCRIPT_ID, (uint64_t)78 << 32);
    assert_stack(&process, "? ? ?");
}

static void a_script_of_another_isolate_may_have_the_same_id(void **state) {
    SAMPLED(process, true);
    assert_stack(&process, WHOLE);
    size_t at = process.used_bytes;
    uint64_t other = V8_PROCESS_BASE + at + 1;
    memmove(process.memory + at, process.memory + (process.script - 1 - V8_PROCESS_BASE), 72);
    v8_process_write(&process, other - 1 + V8_SCRIPT_NAME, process.tax_name);
    assert_non_null(strstr(v8_script(&process.process, 1, process.script, 77)->name, "shop"));
    assert_string_equal(v8_script(&process.process, 1, other, 77)->name, "tax");
}

static void a_name_whose_memory_was_used_again_is_unknown(void **state) {
    SAMPLED(process, true);
    v8_process_write(&process, process.tax_name - 1 + V8_STRING_DATA, 0x787878);
    assert_stack(&process, "? Cart.total:3 " CALLERS);
}

static void machine_code_that_was_replaced_gives_no_inlined_calls(void **state) {
    SAMPLED(process, true);
    v8_process_write(&process, process.optimized_code + 8, 0);
    assert_stack(&process, "! Cart.total:0 " CALLERS);
}

static void a_frame_without_its_function_yet_is_its_callers_call(void **state) {
    SAMPLED(process, true);
    process.registers[SAVED_RSP] = process.registers[SAVED_RBP] - 8;
    v8_process_probe(&process, true);
    assert_stack(&process, CALLERS);
}

static void a_chain_that_reaches_no_entry_is_noted(void **state) {
    SAMPLED(process, true);
    v8_process_write(&process, process.entry_fp - 8, 0);
    v8_process_probe(&process, true);
    assert_stack(&process, WHOLE " !");
}

/* Of the method `m`, or "". */
static void assert_class(const char *source, const char *expected) {
    AUTO(v8_source_index_free) struct v8_source_index index = {};
    v8_source_index_build(
        &index, (struct v8_characters){(const uint8_t *)source, (uint32_t)strlen(source)});
    const char *found = "";
    vec_foreach(method, &index.methods)
        if (source + method->position == strstr(source, "m(") + 1)
            found = (const char *)index.names.data + method->class_name;
    assert_string_equal(found, expected);
}

static void a_method_has_the_class_that_encloses_it(void **state) {
    assert_class("class A extends f({}) { static async m() {} }", "A");
    assert_class("var B = class extends C { m() {} }", "B");
    assert_class("class A { f() { class B { m() {} } } }", "B");
    assert_class("class A { f() { class B {} } m() {} }", "A");
    assert_class("class A { f() { return { m() {} }; } }", "");
    assert_class("f(class { m() {} })", "");
    assert_class("x.class\ny\n{ m() }", "");
    assert_class("x = { class: { m() {} } }", "");
}

static void brackets_in_literals_and_comments_do_not_count(void **state) {
    assert_class("#!/x {\nclass A { /* } */ // }\n f() { '}\\''; \"{\" } m() {} }", "A");
    assert_class("class A { f() { `}${ { a: `${1}{` } }` } m() {} }", "A");
    assert_class("class A { f() { if (x) /[/}]/.test(y); return /{/ } m() {} }", "A");
    assert_class("class A { f() { (a) / (b++ / c[0]) / (x.in / 2) } m() {} }", "A");
    assert_class("class A { m() {} } }", "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_tier_has_its_lines_whether_names_are_copied_or_read_late),
        cmocka_unit_test(what_was_read_outlives_the_process),
        cmocka_unit_test(nothing_stays_cached_of_a_process_that_has_gone),
        cmocka_unit_test(names_that_the_probe_copied_need_no_process),
        cmocka_unit_test(a_function_in_the_place_of_another_is_unknown),
        cmocka_unit_test(a_script_in_the_place_of_another_gives_no_names),
        cmocka_unit_test(a_script_of_another_isolate_may_have_the_same_id),
        cmocka_unit_test(a_name_whose_memory_was_used_again_is_unknown),
        cmocka_unit_test(machine_code_that_was_replaced_gives_no_inlined_calls),
        cmocka_unit_test(a_frame_without_its_function_yet_is_its_callers_call),
        cmocka_unit_test(a_chain_that_reaches_no_entry_is_noted),
        cmocka_unit_test(a_method_has_the_class_that_encloses_it),
        cmocka_unit_test(brackets_in_literals_and_comments_do_not_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "elf/demangle.h"
#include "unit.h"

static void check(const char *symbol, const char *expected) {
    AUTO(buffer_free) struct buffer name = {};
    buffer_put_text(&name, ">");
    demangle_append(&name, symbol);
    assert_string_equal(buffer_text(&name) + 1, expected);
}

static void cpp_names_lose_their_parameters(void **state) {
    check("_ZNSt6vectorIiSaIiEE9push_backERKi",
          "std::vector<int, std::allocator<int> >::push_back");
    check("_ZN3foo3barEv.cold", "foo::bar");
    check("_Znwm@plt", "operator new@plt");
}

static void rust_names_lose_their_hash(void **state) {
    check("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
    check("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write");
    check("_ZN3foo12Bar$LT$T$GT$3new17h0123456789abcdefE", "foo::Bar<T>::new");
    check("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar");
}

static void other_names_are_left_alone(void **state) {
    const char *names[] = {"", "_", "main", "i", "_Z", "_R", "_ZN3foo", "_RNvC9x", "main.(*T).f"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        check(names[i], names[i]);
}

static void a_very_long_name_is_kept_whole(void **state) {
    AUTO(buffer_free) struct buffer symbol = {}, expected = {};
    buffer_put_text(&symbol, "_Z1fI");
    buffer_put_text(&expected, "f<");
    for (int i = 0; i < 200; i++) {
        buffer_printf(&symbol, "500T%0499d", i);
        buffer_printf(&expected, "%sT%0499d", i ? ", " : "", i);
    }
    buffer_put_text(&symbol, "Evv");
    buffer_put_text(&expected, ">");
    check(buffer_text(&symbol), buffer_text(&expected));
}

static void a_name_that_doubles_at_each_step_is_left_alone(void **state) {
    AUTO(buffer_free) struct buffer symbol = {};
    buffer_put_text(&symbol, "_Z1fI1PIiiE");
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
        buffer_printf(&symbol, "S0_IS%c_S%c_E", *digit, *digit);
    buffer_put_text(&symbol, "Evv");
    check(buffer_text(&symbol), buffer_text(&symbol));
}

static void the_deepest_nesting_does_not_overflow_the_stack(void **state) {
    const char *starts[] = {"_Z1fI", "_RINvC1a1b"};
    for (size_t i = 0; i < ARRAY_LEN(starts); i++) {
        AUTO(buffer_free) struct buffer symbol = {};
        buffer_put_text(&symbol, starts[i]);
        while (symbol.len < DEMANGLE_MAX_SYMBOL_BYTES)
            buffer_put_u8(&symbol, 'P');
        check(buffer_text(&symbol), buffer_text(&symbol));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpp_names_lose_their_parameters),
        cmocka_unit_test(rust_names_lose_their_hash),
        cmocka_unit_test(other_names_are_left_alone),
        cmocka_unit_test(a_very_long_name_is_kept_whole),
        cmocka_unit_test(a_name_that_doubles_at_each_step_is_left_alone),
        cmocka_unit_test(the_deepest_nesting_does_not_overflow_the_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The JVM's spellings of names, as the language writes them. */
#include "runtime/hotspot/names.h"
#include "unit.h"

#define TEXT(literal) cursor_over(literal, sizeof(literal) - 1)

static void surrogates_are_joined_and_nul_is_replaced(void **state) {
    char out[32];
    jvm_text_from_symbol(TEXT("\xc3\xb6\xed\xa0\x81\xed\xb0\x80"), out, sizeof(out));
    assert_string_equal(out, "ö𐐀");
    jvm_text_from_symbol(TEXT("x\xc0\x80y\xed\xa0\x81z\xe5"), out, sizeof(out));
    assert_string_equal(out, "x\uFFFDy\uFFFDz");
    jvm_text_from_string(TEXT("\xf6x"), false, out, sizeof(out));
    assert_string_equal(out, "öx");
    jvm_text_from_string(TEXT("\x08\x54\x01\xd8\x00\xdc"), true, out, sizeof(out));
    assert_string_equal(out, "合𐐀");
}

static void a_name_is_cut_between_characters(void **state) {
    char out[6];
    jvm_text_from_symbol(TEXT("合合"), out, sizeof(out));
    assert_string_equal(out, "合");
}

static void a_hidden_class_loses_its_address(void **state) {
    static const char hidden[] = "com/shop/Cart$$Lambda+0x00007f0c01000a00";
    char out[64];
    jvm_method_name(hidden, "run", out, sizeof(out));
    assert_string_equal(out, "com.shop.Cart$$Lambda.run");
    jvm_file_name(hidden, "", out, sizeof(out));
    assert_string_equal(out, "com/shop/Cart$$Lambda.class");
    jvm_method_name("A+0x1", "%s", out, sizeof(out));
    assert_string_equal(out, "A+0x1.%s");
}

static void a_source_file_is_in_the_folders_of_its_package(void **state) {
    char out[64];
    jvm_file_name("com/shop/Cart$Item", "Cart.kt", out, sizeof(out));
    assert_string_equal(out, "com/shop/Cart.kt");
    jvm_file_name("Cart", "Cart.java", out, sizeof(out));
    assert_string_equal(out, "Cart.java");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(surrogates_are_joined_and_nul_is_replaced),
        cmocka_unit_test(a_name_is_cut_between_characters),
        cmocka_unit_test(a_hidden_class_loses_its_address),
        cmocka_unit_test(a_source_file_is_in_the_folders_of_its_package),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

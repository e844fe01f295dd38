#include "self.h"
#include "unit.h"

static const char listing[] = "0000000000000000 A fixed_percpu_data\n"
                              "ffffffff81000000 T _stext\n"
                              "ffffffff81000000 T startup_64\n"
                              "ffffffff81000000 T _text\n"
                              "ffffffff81000100 t __do_sys_getpid\n"
                              "ffffffff81000100 T __x64_sys_getpid\n"
                              "ffffffff81000200 W weak_hook\r\n"
                              "not a symbol\n"
                              "ffffffff81000300 T _etext\n"
                              "ffffffff81000300 T __end_of_something\n"
                              "ffffffff82000000 D jiffies\n"
                              "ffffffffc0001f00 t ext4_last\t[ext4]\n"
                              "ffffffffc0000000 t ext4_first\t[ext4]\n"
                              "ffffffffc0009000 t bpf_prog_6deef7357e7b4530_filter\t[bpf]";

static int open_listing(void **state) {
    AUTO_CLOSE int fd = memory_file(listing, strlen(listing));
    return image_open_kallsyms(fd, (struct image **)state, NULL);
}

static int open_as_table(void **state) {
    AUTO_CLOSE int fd = memory_file(listing, strlen(listing));
    AUTO(buffer_free) struct buffer table = {};
    assert_int_equal(image_build_kernel_table(fd, &table, NULL), 0);
    AUTO_CLOSE int table_fd = memory_file(table.data, table.len);
    return image_open_table(table_fd, (struct image **)state, NULL);
}

static int close_image(void **state) {
    image_unref(*state);
    return 0;
}

static void check(struct image *image, uint64_t address, const char *name, const char *module) {
    struct image_function function;
    assert_true(image_find_function(image, address, &function));
    assert_string_equal(function.name, name);
    assert_string_equal(function.module ?: "(kernel)", module ?: "(kernel)");
}

static void functions_have_their_best_name_and_their_module(void **state) {
    check(*state, 0xffffffff81000000, "startup_64", NULL);
    check(*state, 0xffffffff810001ff, "__x64_sys_getpid", NULL);
    check(*state, 0xffffffff810002ff, "weak_hook", NULL);
    check(*state, 0xffffffffc0001eff, "ext4_first", "ext4");
    check(*state, 0xffffffffc0001fff, "ext4_last", "ext4");
    check(*state, 0xffffffffc0009010, "bpf_prog_6deef7357e7b4530_filter", "bpf");
}

static void addresses_beyond_the_text_have_no_name(void **state) {
    const uint64_t addresses[] = {0,
                                  0xffffffff80ffffff,
                                  0xffffffff81000300,
                                  0xffffffff82000008,
                                  0xffffffffc0002000,
                                  0xffffffffc000a000,
                                  UINT64_MAX};
    struct image_function function;
    for (size_t i = 0; i < ARRAY_LEN(addresses); i++)
        assert_false(image_find_function(*state, addresses[i], &function));
}

static void aliases_and_markers_are_found_by_name(void **state) {
    assert_int_equal(image_kernel_symbol(*state, "_text"), 0xffffffff81000000);
    assert_int_equal(image_kernel_symbol(*state, "_etext"), 0xffffffff81000300);
    assert_int_equal(image_kernel_symbol(*state, "missing"), 0);
}

static void hidden_addresses_and_other_text_are_refused(void **state) {
    const char *hidden = "0000000000000000 T _text\n0000000000000000 t schedule\n";
    AUTO_CLOSE int hidden_fd = memory_file(hidden, strlen(hidden));
    AUTO_CLOSE int other_fd = memory_file("hello\n", 6);
    struct image *image;
    assert_int_equal(image_open_kallsyms(hidden_fd, &image, NULL), -EPERM);
    assert_int_equal(image_open_kallsyms(other_fd, &image, NULL), -EINVAL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_have_their_best_name_and_their_module),
        cmocka_unit_test(addresses_beyond_the_text_have_no_name),
        cmocka_unit_test(aliases_and_markers_are_found_by_name),
        cmocka_unit_test(hidden_addresses_and_other_text_are_refused),
    };
    return cmocka_run_group_tests_name("text", tests, open_listing, close_image) +
           cmocka_run_group_tests_name("table", tests, open_as_table, close_image);
}

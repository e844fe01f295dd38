#include "unit.h"

#include <stdatomic.h>

#include "base/cursor.h"
#include "base/intern.h"
#include "base/pool.h"
#include "base/text.h"

static void table_agrees_with_an_array_under_random_changes(void **state) {
    struct entry {
        uint32_t key, value;
    };
    AUTO(table_free) TABLE(struct entry) table = {};
    uint32_t model[500] = {};
    uint64_t seed = 1;
    for (uint32_t step = 1; step < 200000; step++) {
        uint32_t key = (uint32_t)(test_random(&seed) % ARRAY_LEN(model));
        struct entry *found = table_find(&table, &key);
        assert_int_equal(found ? found->value : 0, model[key]);
        if (found && test_random(&seed) % 2) {
            table_remove(&table, found);
            model[key] = 0;
        } else {
            table_put(&table, &key, NULL)->value = model[key] = step;
        }
    }
}

static void equal_strings_share_an_id(void **state) {
    AUTO(strings_free) struct strings strings = {};
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < 1000; i++) {
            AUTO_FREE char *text = xasprintf("name %u", i);
            assert_int_equal(strings_intern(&strings, text), i);
            assert_string_equal(strings_text(&strings, i), text);
        }
    }
}

static void numbers_round_trip_and_a_short_read_fails(void **state) {
    const int64_t values[] = {0, -1, 1, 127, 128, INT64_MAX, INT64_MIN};
    AUTO(buffer_free) struct buffer buffer = {};
    for (size_t i = 0; i < ARRAY_LEN(values); i++)
        buffer_put_zigzag(&buffer, values[i]);
    struct cursor cursor = cursor_over(buffer.data, buffer.len);
    for (size_t i = 0; i < ARRAY_LEN(values); i++)
        assert_int_equal(cursor_zigzag(&cursor), values[i]);
    assert_false(cursor.failed);
    assert_int_equal(cursor_u32(&cursor), 0);
    assert_true(cursor.failed);
}

static void hostile_names_become_plain_text(void **state) {
    AUTO(buffer_free) struct buffer out = {};
    text_append_printable(&out, "a\n\033[2J\xc2\x9b\xff\xed\xa0\x80é");
    assert_string_equal(buffer_text(&out), "a\\n\\x1b[2J\\x9b����é");
    assert_true(text_is_utf8("日本\n"));
    assert_false(text_is_utf8("\xc0\xaf"));
    assert_false(text_is_utf8("\xf4\x90\x80\x80"));
}

static int add_job(void *context, unsigned worker, size_t job, struct error *err) {
    if (job == 1000)
        return error_set(err, ERROR_LIMIT, "job %zu", job);
    *(atomic_size_t *)context += job;
    return 0;
}

static void pool_runs_each_job_once_and_reports_a_failure(void **state) {
    atomic_size_t sum = 0;
    struct error err;
    assert_int_equal(pool_run(4, 1000, add_job, &sum, &err), 0);
    assert_int_equal(sum, 999 * 1000 / 2);
    assert_int_equal(pool_run(4, 5000, add_job, &sum, &err), -E2BIG);
    assert_string_equal(err.message, "job 1000");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(table_agrees_with_an_array_under_random_changes),
        cmocka_unit_test(equal_strings_share_an_id),
        cmocka_unit_test(numbers_round_trip_and_a_short_read_fails),
        cmocka_unit_test(hostile_names_become_plain_text),
        cmocka_unit_test(pool_runs_each_job_once_and_reports_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

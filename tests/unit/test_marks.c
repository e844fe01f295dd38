/* The file of marks: its expiry and damage. */
#include "asking.h"
#include "base/file.h"
#include "store/marks.h"

static void start(struct synthetic *store) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
    synthetic_finish(store, synthetic_writer(store, AT(0), 0, ""), AT(USEC_PER_SEC), SLICE_CLOSE);
}

static void write_marks(const struct synthetic *store, const struct catalog *marks,
                        struct buffer *file) {
    marks_encode(marks, file);
    assert_int_equal(file_replace(store->fd, MARKS_FILE, file->data, file->len), 0);
}

static void marks_from_before_the_first_slice_are_not_listed(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start(&store);
    AUTO(catalog_free) struct catalog marks = {};
    AUTO(buffer_free) struct buffer file = {};
    for (int64_t i = 0; i < MARKS_MAX; i++)
        vec_push(&marks.marks, {AT(i - 1), i == MARKS_MAX - 1 ? "new" : "old"});
    write_marks(&store, &marks, &file);

    AUTO_JSON json_object *reply = ask(&store, "Marks", "{}");
    assert_int_equal(json_length(json_get(reply, "marks")), MARKS_MAX - 1);
    assert_string_equal(shown(json_at(json_get(reply, "marks"), MARKS_MAX - 2), "name"), "new");
}

static void damage_is_told_and_gives_no_wrong_mark(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start(&store);
    AUTO(buffer_free) struct buffer file = {};
    AUTO(catalog_free) struct catalog marks = {};
    vec_push(&marks.marks, {AT(5), "deploy"});
    write_marks(&store, &marks, &file);
    char *name = memmem(file.data, file.len, "deploy", strlen("deploy"));
    assert_non_null(name);
    *name = 'r';
    assert_int_equal(file_replace(store.fd, MARKS_FILE, file.data, file.len), 0);

    AUTO_JSON json_object *reply = ask(&store, "Marks", "{}");
    assert_int_equal(json_length(json_get(reply, "marks")), 0);
    assert_true(json_get_bool(reply, "marks_damaged", false));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_from_before_the_first_slice_are_not_listed),
        cmocka_unit_test(damage_is_told_and_gives_no_wrong_mark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The file of marks: its limit, its expiry, and damage. */
#include "asking.h"
#include "base/file.h"
#include "store/marks.h"

static void start(struct synthetic *store) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
    synthetic_finish(store, synthetic_writer(store, AT(0), 0, ""), AT(USEC_PER_SEC), SLICE_CLOSE);
}

static void a_full_session_refuses_a_mark_until_old_ones_expire(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start(&store);
    AUTO(catalog_free) struct catalog marks = {};
    AUTO(buffer_free) struct buffer file = {};
    for (int64_t i = 0; i < MARKS_MAX; i++)
        vec_push(&marks.marks, {AT(i - 2), "old"});
    marks_encode(&marks, &file);
    assert_int_equal(file_replace(store.fd, MARKS_FILE, file.data, file.len), 0);

    struct error err;
    struct catalog_mark mark = {AT(MARKS_MAX), "new"};
    assert_true(marks_add(store.fd, mark, AT(-2), &err) < 0);
    assert_int_equal(err.kind, ERROR_LIMIT);
    assert_int_equal(marks_add(store.fd, mark, AT(-1), &err), 0);

    /* The one that is left from before the first slice is not listed. */
    AUTO_JSON json_object *reply = ask(&store, "Marks", "{}");
    assert_int_equal(json_length(json_get(reply, "marks")), MARKS_MAX - 1);
    assert_string_equal(shown(json_at(json_get(reply, "marks"), MARKS_MAX - 2), "name"), "new");
}

static void damage_is_told_and_gives_no_wrong_mark(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start(&store);
    AUTO(buffer_free) struct buffer file = {};
    assert_int_equal(marks_add(store.fd, (struct catalog_mark){AT(5), "deploy"}, 0, NULL), 0);
    assert_int_equal(file_read(store.fd, MARKS_FILE, MIB, &file), 0);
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
        cmocka_unit_test(a_full_session_refuses_a_mark_until_old_ones_expire),
        cmocka_unit_test(damage_is_told_and_gives_no_wrong_mark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Recordings with the right checksums and absurd figures. ask() checks each reply against the
 * interface, and the sanitizers check the arithmetic. */
#include "asking.h"
#include "export/problems.h"

#define CENTURY_USEC (INT64_C(100) * 365 * 24 * 3600 * USEC_PER_SEC)

static void start_store(struct synthetic *store) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
}

static void add_sample(struct slice_writer *writer, int64_t time_usec, uint64_t period) {
    slice_writer_sample(
        writer, 0,
        &(struct stored_sample){time_usec, period, slice_writer_event(writer, "cpu-clock", "ns"),
                                slice_writer_task(writer, &(struct task){1, 1, 0, "a", ""})});
}

static void totals_stop_at_the_largest_integer(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
    for (int i = 0; i < 100; i++)
        add_sample(writer, AT(5 * USEC_PER_SEC + i), UINT64_MAX / 101);
    synthetic_finish(&store, writer, AT(10 * USEC_PER_SEC), SLICE_CLOSE);

    static const char *const methods[] = {"Snapshot", "Report", "Timeline"};
    for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
        AUTO_JSON json_object *reply = ask(&store, methods[i], "{}");
        assert_int_equal(json_object_get_int64(of_event(reply, "total")), INT64_MAX);
    }
    json_object_put(ask(&store, "Stat", "{}"));
}

static void gaps_of_centuries_keep_their_sign(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    for (int64_t i = 0; i < 20; i++) {
        struct slice_writer *writer = synthetic_writer(&store, AT(i * 4 * CENTURY_USEC), 0, "");
        add_sample(writer, AT(i * 4 * CENTURY_USEC), 1);
        synthetic_finish(&store, writer, AT(i * 4 * CENTURY_USEC + 1), SLICE_CLOSE);
    }
    AUTO_JSON json_object *reply = ask(&store, "Timeline", "{'columns':2}");
    AUTO(problems_free) struct problems problems = problems_find(json_get(reply, "quality"));
    AUTO(buffer_free) struct buffer text = {};
    vec_foreach(line, &problems.lines)
        buffer_put_text(&text, *line);
    assert_non_null(strstr(buffer_text(&text), "A gap of 106752d"));
    assert_non_null(strstr(buffer_text(&text), "more gaps, of 106752d"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_stop_at_the_largest_integer),
        cmocka_unit_test(gaps_of_centuries_keep_their_sign),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

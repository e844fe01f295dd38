/* Breakdowns of a made-up session, against the list of what went into it. */
#include "asking.h"

#define INTERVAL_USEC INT64_C(20000)
#define LENGTH_USEC (3 * USEC_PER_SEC)

static int make_store(void **state) {
    struct synthetic *store = *state = xnew(struct synthetic, 1);
    synthetic_init(store, SCRATCH_DIR,
                   &(struct synthetic_plan){.seed = 5,
                                            .cpus = 4,
                                            .threads = 12,
                                            .functions = 30,
                                            .stacks = 200,
                                            .depth = 5,
                                            .frequency_hz = 499,
                                            .slice_usec = LENGTH_USEC,
                                            .keeps_truth = true});
    synthetic_slice(store, AT(0), "", SLICE_CLOSE);
    return 0;
}

static int free_store(void **state) {
    synthetic_free(*state);
    free(*state);
    return 0;
}

static bool is_in_part(const struct synthetic *store, const struct synthetic_sample *sample,
                       json_object *part) {
    const struct synthetic_stack *stack = &store->stacks[sample->stack];
    json_object *pids = json_get(part, "pids");
    for (size_t i = 0; i < json_length(pids); i++)
        if (json_object_get_int(json_at(pids, i)) == synthetic_pid(sample->thread))
            return true;
    if (json_get(part, "tid"))
        return json_get_int(part, "tid", 0) == synthetic_tid(sample->thread);
    if (json_get(part, "pid"))
        return json_get_int(part, "pid", 0) == synthetic_pid(sample->thread);
    if (json_get(part, "dso"))
        return strtol(shown(part, "name") + 1, NULL, 10) ==
               stack->frames[stack->depth - 1].function;
    return !json_get(part, "name");
}

static void assert_is_true(const struct synthetic *store, json_object *part) {
    uint64_t totals[LENGTH_USEC / INTERVAL_USEC] = {};
    vec_foreach(sample, &store->truth)
        totals[(sample->time_usec - AT(0)) / INTERVAL_USEC] +=
            is_in_part(store, sample, part) ? sample->period : 0;
    assert_int_equal(json_length(json_get(part, "totals")), ARRAY_LEN(totals));
    for (size_t i = 0; i < ARRAY_LEN(totals); i++)
        assert_int_equal(json_object_get_int64(json_at(json_get(part, "totals"), i)), totals[i]);
}

static void each_column_of_each_part_has_its_samples(void **state) {
    static const char *const kinds[] = {"function", "service", "process", "thread"};
    for (size_t kind = 0; kind < ARRAY_LEN(kinds); kind++) {
        AUTO_JSON json_object *reply =
            ask(*state, "Breakdown", "{'by':'%s','interval_ns':20000000,'limit':100}", kinds[kind]);
        json_object *whole = json_get(reply, "whole"), *parts = json_get(reply, "parts");
        assert_is_true(*state, whole);
        int64_t left = json_get_int(whole, "total", -1), largest = left;
        for (size_t i = 0; i < json_length(parts); i++) {
            assert_is_true(*state, json_at(parts, i));
            int64_t total = json_get_int(json_at(parts, i), "total", 0);
            assert_true(total <= TAKE(largest, total));
            left -= total;
        }
        assert_true(left == 0 && json_length(parts) > 1);
    }
}

static void a_process_is_named_by_its_first_thread(void **state) {
    AUTO_JSON json_object *reply = ask(*state, "Breakdown", "{'by':'process','pids':[1004]}");
    assert_string_equal(shown(json_at(json_get(reply, "parts"), 0), "name"), "t4");
}

static void columns_are_round_and_parts_are_limited(void **state) {
    AUTO_JSON json_object *reply =
        ask(*state, "Breakdown", "{'by':'thread','columns':20,'limit':2}");
    assert_int_equal(json_get_int(reply, "interval_ns", 0), 200000000);
    assert_int_equal(json_length(json_get(reply, "parts")), 2);
    assert_int_equal(json_get_int(reply, "part_count", 0), 12);

    struct error err = {};
    assert_null(ask_tree(synthetic_tree(*state), "Breakdown",
                         "{'by':'thread','interval_ns':1000000,'limit':1000}", NULL, &err));
    assert_string_equal(err.parameter, "interval_ns");
}

static void a_filter_of_frames_reads_stacks_though_the_parts_need_none(void **state) {
    AUTO_JSON json_object *reply = ask(*state, "Breakdown", "{'under':['f3']}");
    AUTO_JSON json_object *report = ask(*state, "Report", "{'under':['f3']}");
    int64_t total = json_object_get_int64(of_event(report, "total"));
    assert_true(total > 0 && json_get_int(json_get(reply, "whole"), "total", 0) == total);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_column_of_each_part_has_its_samples),
        cmocka_unit_test(a_process_is_named_by_its_first_thread),
        cmocka_unit_test(columns_are_round_and_parts_are_limited),
        cmocka_unit_test(a_filter_of_frames_reads_stacks_though_the_parts_need_none),
    };
    return cmocka_run_group_tests(tests, make_store, free_store);
}

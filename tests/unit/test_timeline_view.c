/* Timelines of made-up loads, in which the peaks and their causes are known. */
#include <math.h>

#include "asking.h"

#define SECOND USEC_PER_SEC
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define PERIOD_USEC INT64_C(10000)

/* Code that the kernel named needs no image table. */
struct load {
    const char *function;
    int64_t since_usec, until_usec;
    double cores;
    double swing; /* of a day's curve, as a share of `cores` */
};

static void write_load(struct slice_writer *writer, uint32_t cpu, const struct load *load,
                       int64_t since_usec, uint64_t *seed) {
    uint32_t module =
        slice_writer_module(writer, &(struct module){MODULE_NAMED, "app", load->function, ""});
    struct stored_sample sample = {
        .period = PERIOD_USEC * NS_PER_USEC,
        .task = slice_writer_task(writer, &(struct task){7, 7, 0, "app", ""}),
        .stack = slice_writer_stack(writer, &(struct unwind_frame){0, module}, 1, false),
    };
    double cores = load->cores * (1 - load->swing * cos(2 * M_PI * (double)since_usec / DAY));
    for (int64_t usec = MAX(since_usec, load->since_usec);;) {
        double chance = (double)(test_random(seed) >> 11) / 0x1p53;
        usec += (int64_t)(-log1p(-chance) * PERIOD_USEC / cores);
        if (usec >= MIN(since_usec + MINUTE, load->until_usec))
            return;
        sample.time_usec = AT(usec);
        slice_writer_sample(writer, cpu, &sample);
    }
}

/* The loads end with one that has no function. Their samples fall at random. */
static void record(struct synthetic *store, int64_t since_usec, int64_t until_usec,
                   const struct load *loads) {
    for (int64_t usec = since_usec; usec < until_usec; usec += MINUTE) {
        struct slice_writer *writer = synthetic_writer(store, AT(usec), 0, "daemon restart");
        slice_writer_event(writer, "cpu-clock", "ns");
        for (uint32_t i = 0; loads[i].function; i++)
            write_load(writer, i, &loads[i], usec, &store->random);
        synthetic_finish(store, writer, AT(usec + MINUTE), SLICE_CLOSE);
    }
}

static void start(struct synthetic *store, int64_t length_usec, const struct load *loads) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
    record(store, 0, length_usec, loads);
}

static double rate(json_object *span, const char *key) {
    return json_object_get_double(json_get(span, key)) / NS_PER_SEC;
}

/* A peak of that function has the load's times, give or take `slack_usec`. */
static json_object *assert_named(json_object *reply, const struct load *load, int64_t slack_usec) {
    json_object *peaks = json_get(reply, "peaks");
    for (size_t i = 0; i < json_length(peaks); i++) {
        json_object *peak = json_at(peaks, i);
        if (streq(shown(json_at(json_get(peak, "functions"), 0), "sym"), load->function) &&
            llabs(json_get_int(peak, "since_usec", 0) - AT(load->since_usec)) <= slack_usec &&
            llabs(json_get_int(peak, "until_usec", 0) - AT(load->until_usec)) <= slack_usec)
            return peak;
    }
    fail_msg("%s leads no peak of %s", load->function, json_format(peaks));
    return NULL;
}

static void two_seconds_stand_out_in_a_day(void **state) {
    const struct load loads[] = {{"steady", 0, DAY, 0.1},
                                 {"spike", 3 * HOUR + SECOND / 2, 3 * HOUR + 5 * SECOND / 2, 1},
                                 {}};
    AUTO(synthetic_free) struct synthetic store;
    start(&store, DAY, loads);
    AUTO_JSON json_object *reply = ask(&store, "Timeline", "{'columns':72}");
    assert_int_equal(json_length(json_get(reply, "peaks")), 1);
    assert_float_equal(rate(assert_named(reply, &loads[1], SECOND), "usual"), 0.1, 0.02);

    /* The average of its column hides it, and the busiest step does not. */
    json_object *columns = json_get(reply, "columns");
    size_t tall = 0;
    for (size_t i = 0; i < json_length(columns); i++) {
        assert_float_equal(rate(json_at(columns, i), "average"), 0.1, 0.01);
        tall += rate(json_at(columns, i), "highest") > 0.5;
    }
    assert_int_equal(tall, 1);
    assert_in_range(json_length(columns), 36, 72);

    AUTO_JSON json_object *filtered = ask(&store, "Timeline", "{'syms':['sp*']}");
    assert_true(rate(assert_named(filtered, &loads[1], SECOND), "usual") < 0.02);
}

static void the_function_that_rose_leads_and_not_the_busiest(void **state) {
    const struct load loads[] = {
        {"steady", 0, HOUR, 2}, {"spike", 200 * SECOND, 202 * SECOND, 1}, {}};
    AUTO(synthetic_free) struct synthetic store;
    start(&store, 10 * MINUTE, loads);
    AUTO_JSON json_object *reply = ask(&store, "Timeline", "{}");
    assert_named(reply, &loads[1], SECOND);
    assert_string_equal(shown(json_at(json_get(reply, "functions"), 0), "sym"), "steady");
}

static void a_spike_is_found_on_a_plateau_and_below_the_days_level(void **state) {
    const struct load loads[] = {{"daily", 0, DAY, 0.3, 0.9},
                                 {"night", HOUR, HOUR + 2 * SECOND, 0.3},
                                 {"batch", 3 * HOUR, 3 * HOUR + 10 * MINUTE, 1},
                                 {"commit", 3 * HOUR + MINUTE, 3 * HOUR + 62 * SECOND, 1},
                                 {}};
    AUTO(synthetic_free) struct synthetic store;
    start(&store, 12 * HOUR, loads);
    AUTO_JSON json_object *reply = ask(&store, "Timeline", "{'peaks':20}");
    for (size_t i = 1; loads[i].function; i++)
        assert_named(reply, &loads[i], SECOND);
    AUTO_JSON json_object *few = ask(&store, "Timeline", "{'peaks':1}");
    assert_int_equal(json_length(json_get(few, "peaks")), 1);
    assert_true(json_get_bool(few, "more_peaks", false));
}

static void steady_load_has_no_peak_beside_a_gap_and_its_columns_add_up(void **state) {
    const struct load loads[] = {{"steady", 0, DAY, 0.5}, {}};
    AUTO(synthetic_free) struct synthetic store;
    start(&store, 5 * MINUTE, loads);
    record(&store, 10 * MINUTE + SECOND / 3, 15 * MINUTE, loads);
    AUTO_JSON json_object *reply = ask(&store, "Timeline", "{'interval_ns':20000000000}");
    assert_string_equal(json_format(json_get(reply, "findings")), "[]");
    assert_string_equal(json_format(json_get(reply, "usual")), "[]");

    json_object *columns = json_get(reply, "columns");
    int64_t recorded_ns = 0, total = 0;
    for (size_t i = 0; i < json_length(columns); i++) {
        json_object *column = json_at(columns, i);
        recorded_ns += json_get_int(column, "recorded_ns", 0);
        total += json_get_int(column, "total", 0);
        assert_int_equal(json_get_int(column, "recorded_ns", 0) == 0, i >= 15 && i < 30);
    }
    AUTO_JSON json_object *report = ask(&store, "Report", "{}");
    assert_int_equal(recorded_ns, 10 * MINUTE * NS_PER_USEC);
    assert_int_equal(total, json_object_get_int64(of_event(report, "total")));
    assert_true(json_object_equal(json_get(reply, "quality"), json_get(report, "quality")));
}

static void senseless_questions_are_refused(void **state) {
    static const char *const cases[][2] = {
        {"{'interval_ns':1000000}", "multiple of 10 ms"},
        {"{'interval_ns':10000000}", "the most is 100000"},
        {"{'columns':1}", "from 2"},
        {"{'until_usec':5}", "nothing was recorded"},
        {"{'since_usec':2000000000000000000}", "nothing was recorded"},
        {"{'events':['cycles']}", "no such event"},
    };
    AUTO(synthetic_free) struct synthetic store;
    start(&store, 20 * MINUTE, (struct load[]){{}});
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err;
        assert_null(ask_tree(synthetic_tree(&store), "Timeline", cases[i][0], NULL, &err));
        if (!strstr(err.message, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], err.message);
    }
    AUTO_JSON json_object *idle = ask(&store, "Timeline", "{'interval_ns':9000000000000000000}");
    assert_int_equal(json_length(json_get(idle, "columns")), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_seconds_stand_out_in_a_day),
        cmocka_unit_test(the_function_that_rose_leads_and_not_the_busiest),
        cmocka_unit_test(a_spike_is_found_on_a_plateau_and_below_the_days_level),
        cmocka_unit_test(steady_load_has_no_peak_beside_a_gap_and_its_columns_add_up),
        cmocka_unit_test(senseless_questions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

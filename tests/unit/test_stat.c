#include "asking.h"
#include "protocol/replies/replies.h"

#define CPUS 4
#define THREADS 12
#define SLICES 5
#define SLICE_SECONDS 4
#define SEC(seconds) AT((int64_t)((seconds)*USEC_PER_SEC))

/* In the order of their ids. */
enum {
    CLOCK,
    FAULTS,
    CYCLES,
    INSTRUCTIONS,
    ABSENT,
    ENERGY,
    HEAT
};
static const struct counter counters[] = {
    {"task-clock", "ns", 1},
    {"page-faults", "events", 1},
    {"cycles", "events", 1},
    {"instructions", "events", 1},
    {"branches", "events", 1, COUNTER_UNSUPPORTED},
    {"power/energy-pkg/", "Joules", 0.5, COUNTER_PER_PACKAGE},
    {"heat", "C", 1, COUNTER_PER_PACKAGE | COUNTER_GAUGE},
};

struct fixture {
    struct synthetic store;
    struct slice_writer *writer;
    struct {
        uint64_t raw, enabled_ns, running_ns;
    } truth[INSTRUCTIONS + 1][CPUS][THREADS];
};

static int set_up(void **state) {
    static const struct synthetic_plan plan = {.seed = 4,
                                               .cpus = CPUS,
                                               .threads = THREADS,
                                               .functions = 20,
                                               .stacks = 20,
                                               .depth = 4,
                                               .frequency_hz = 99,
                                               .slice_usec = 3 * USEC_PER_SEC,
                                               .keeps_truth = true};
    struct fixture *fixture = *state = xnew(struct fixture, 1);
    synthetic_init(&fixture->store, SCRATCH_DIR, &plan);
    return 0;
}

static int tear_down(void **state) {
    AUTO_FREE struct fixture *fixture = *state;
    synthetic_free(&fixture->store);
    return 0;
}

/* Two sockets, whose cores have the same numbers. */
static void begin_slice(struct fixture *fixture, int64_t start_usec) {
    static const struct cpu_place places[CPUS] = {{0, 0, 0}, {1, 0, 0}, {2, 0, 1}, {3, 1, 1}};
    fixture->writer = synthetic_writer(&fixture->store, start_usec, 0, "");
    for (size_t i = 0; i < ARRAY_LEN(counters); i++)
        slice_writer_counter(fixture->writer, &counters[i]);
    slice_writer_places(fixture->writer, places, CPUS);
}

static void end_slice(struct fixture *fixture, int64_t until_usec) {
    synthetic_finish(&fixture->store, fixture->writer, until_usec, SLICE_CLOSE);
}

static void end_second(struct fixture *fixture, int second) {
    slice_writer_end_interval(fixture->writer, SEC(second), SEC(second + 1));
}

static uint32_t thread_id(struct fixture *fixture, unsigned thread) {
    return slice_writer_task(
        fixture->writer, &(struct task){synthetic_pid(thread), synthetic_tid(thread), 0, "t", ""});
}

static void put(struct fixture *fixture, uint32_t cpu, struct stored_count count) {
    slice_writer_count(fixture->writer, cpu, &count);
}

/* Intervals of uneven length, in which the hardware events take turns. */
static void fill_at_random(struct fixture *fixture) {
    uint64_t seed = 1;
    for (int slice = 0; slice < SLICES; slice++) {
        int64_t since_usec = SEC(slice * SLICE_SECONDS),
                end_usec = SEC((slice + 1) * SLICE_SECONDS);
        begin_slice(fixture, since_usec);
        while (since_usec < end_usec) {
            for (int i = 0; i < 30; i++) {
                unsigned cpu = test_random(&seed) % CPUS, thread = test_random(&seed) % THREADS;
                uint64_t enabled_ns = 1000 + test_random(&seed) % 9000000;
                for (uint32_t counter = 0; counter <= INSTRUCTIONS; counter++) {
                    uint64_t raw = test_random(&seed) % 100000;
                    uint64_t running_ns =
                        counter < CYCLES ? enabled_ns : test_random(&seed) % enabled_ns;
                    put(fixture, cpu,
                        (struct stored_count){counter, thread_id(fixture, thread), raw, enabled_ns,
                                              running_ns});
                    fixture->truth[counter][cpu][thread].raw += raw;
                    fixture->truth[counter][cpu][thread].enabled_ns += enabled_ns;
                    fixture->truth[counter][cpu][thread].running_ns += running_ns;
                }
            }
            int64_t until_usec = since_usec + 1 + (int64_t)(test_random(&seed) % USEC_PER_SEC);
            until_usec = MIN(until_usec, end_usec);
            slice_writer_end_interval(fixture->writer, since_usec, until_usec);
            since_usec = until_usec;
        }
        end_slice(fixture, end_usec);
    }
}

static json_object *row_at(json_object *reply, size_t index) {
    return json_at(json_get(reply, "rows"), index);
}

static json_object *count_at(json_object *reply, size_t index, unsigned counter) {
    return json_get(json_get(row_at(reply, index), "counts"), counters[counter].name);
}

static int64_t value_at(json_object *reply, size_t index, unsigned counter) {
    return json_get_int(count_at(reply, index, counter), "value", -1);
}

static size_t row_count(json_object *reply) {
    return json_length(json_get(reply, "rows"));
}

static int64_t sum(json_object *reply, unsigned counter, const char *field) {
    int64_t total = 0;
    for (size_t i = 0; i < row_count(reply); i++)
        total += json_get_int(count_at(reply, i, counter), field, 0);
    return total;
}

static int64_t true_value(const struct fixture *fixture, unsigned counter, size_t cpu,
                          size_t thread) {
    __auto_type cell = fixture->truth[counter][cpu][thread];
    return (int64_t)((long double)cell.raw * cell.enabled_ns / cell.running_ns + 0.5L);
}

static void each_cell_is_scaled_once_after_summing(void **state) {
    struct fixture *fixture = *state;
    fill_at_random(fixture);
    AUTO_JSON json_object *reply = ask(&fixture->store, "Stat", "{'by':['thread','CPU']}");
    assert_int_equal(row_count(reply), CPUS * THREADS);
    for (size_t i = 0; i < row_count(reply); i++) {
        size_t cpu = (size_t)json_get_int(row_at(reply, i), "cpu", -1);
        size_t thread = (size_t)(json_get_int(row_at(reply, i), "tid", -1) - synthetic_tid(0));
        for (unsigned counter = 0; counter <= INSTRUCTIONS; counter++) {
            assert_int_equal(value_at(reply, i, counter),
                             true_value(fixture, counter, cpu, thread));
            assert_int_equal(json_get_int(count_at(reply, i, counter), "running", -1),
                             fixture->truth[counter][cpu][thread].running_ns);
        }
        assert_true(i == 0 || value_at(reply, i, CLOCK) <= value_at(reply, i - 1, CLOCK));
    }
}

static void every_grouping_and_interval_sums_to_the_whole(void **state) {
    static const struct {
        const char *by;
        size_t rows;
    } groupings[] = {
        {"'total'", 1}, {"'thread'", THREADS}, {"'process'", THREADS / 4},         {"'cpu'", CPUS},
        {"'core'", 3},  {"'socket'", 2},       {"'process','socket'", THREADS / 2}};
    static const char *const intervals[] = {"null", "1000000", "700000000", "7000000000"};
    struct fixture *fixture = *state;
    fill_at_random(fixture);
    for (size_t g = 0; g < ARRAY_LEN(groupings); g++)
        for (size_t i = 0; i < ARRAY_LEN(intervals); i++) {
            AUTO_JSON json_object *reply =
                ask(&fixture->store, "Stat", "{'by':[%s],'interval_ns':%s}", groupings[g].by,
                    intervals[i]);
            assert_true(i ? row_count(reply) > groupings[g].rows
                          : row_count(reply) == groupings[g].rows);
            for (unsigned counter = 0; counter <= INSTRUCTIONS; counter++) {
                int64_t whole = 0;
                for (size_t cell = 0; cell < (size_t)CPUS * THREADS; cell++)
                    whole += true_value(fixture, counter, cell % CPUS, cell / CPUS);
                assert_int_equal(sum(reply, counter, "value"), whole);
            }
        }
}

static void adjacent_windows_meet_and_sum_to_the_whole(void **state) {
    struct fixture *fixture = *state;
    fill_at_random(fixture);
    AUTO_JSON json_object *whole = ask(&fixture->store, "Stat", "{}");
    for (int64_t cut = SEC(1); cut < SEC(SLICES * SLICE_SECONDS - 1); cut += 333333) {
        AUTO_JSON json_object *before =
            ask(&fixture->store, "Stat", "{'until_usec':%" PRId64 "}", cut);
        AUTO_JSON json_object *after =
            ask(&fixture->store, "Stat", "{'since_usec':%" PRId64 "}", cut);
        int64_t snapped = json_get_int(json_get(before, "window"), "until_usec", 0);
        assert_int_equal(json_get_int(json_get(after, "window"), "since_usec", 1), snapped);
        assert_in_range(snapped, cut - USEC_PER_SEC / 2 - 1, cut + USEC_PER_SEC / 2 + 1);
        assert_int_equal(json_get_int(before, "recorded_ns", 0), (snapped - SEC(0)) * NS_PER_USEC);
        for (unsigned counter = 0; counter <= INSTRUCTIONS; counter++)
            assert_int_equal(sum(before, counter, "raw") + sum(after, counter, "raw"),
                             sum(whole, counter, "raw"));
    }
}

static void any_number_of_workers_gives_the_same_answer(void **state) {
    struct fixture *fixture = *state;
    fill_at_random(fixture);
    AUTO_FREE char *first = NULL;
    for (unsigned workers = 1; workers < 40; workers += workers) {
        AUTO(source_freep)
        struct source *source = synthetic_source(synthetic_tree(&fixture->store));
        AUTO(stat_free) struct stat_table table = {};
        struct stat_options options = {BY_PROCESS | BY_SOCKET, 3 * USEC_PER_SEC,
                                       .workers = workers};
        assert_int_equal(stat_build(&table, source, &QUERY_EVERYTHING, &options, NULL), 0);
        AUTO_JSON json_object *reply = json_object_new_object();
        reply_add_common(reply, table.profile);
        reply_add_stat(reply, &table);
        first = first ?: xstrdup(json_format(reply));
        assert_string_equal(json_format(reply), first);
    }
}

/* Thread 0 runs in the first of three seconds, and thread 4 in the last. */
static void fill_by_hand(struct fixture *fixture) {
    begin_slice(fixture, SEC(0));
    uint32_t early = thread_id(fixture, 0), late = thread_id(fixture, 4);
    put(fixture, 0, (struct stored_count){CLOCK, early, 600000000, 600, 600});
    put(fixture, 0, (struct stored_count){FAULTS, early, 30, 600, 600});
    put(fixture, 0, (struct stored_count){CYCLES, early, 100, 600, 150});
    put(fixture, 0, (struct stored_count){INSTRUCTIONS, early, 300, 600, 300});
    put(fixture, 1, (struct stored_count){CLOCK, COUNT_NOBODY, 77, 77, 77});
    put(fixture, 1, (struct stored_count){FAULTS, COUNT_NOBODY, 5, 77, 77});
    for (int second = 0; second < 3; second++) {
        for (uint32_t cpu = 0; cpu < CPUS; cpu += 2) {
            put(fixture, cpu, (struct stored_count){ENERGY, COUNT_MACHINE, 10, 1000, 1000});
            put(fixture, cpu,
                (struct stored_count){HEAT, COUNT_MACHINE, 50 - second + cpu, 1000, 1000});
        }
        if (second == 2) {
            put(fixture, 1, (struct stored_count){CLOCK, late, 900, 900, 900});
            put(fixture, 1, (struct stored_count){CYCLES, late, 0, 900, 0});
        }
        end_second(fixture, second);
    }
    end_slice(fixture, SEC(3));
}

static void what_is_missing_is_never_zero(void **state) {
    struct fixture *fixture = *state;
    fill_by_hand(fixture);
    AUTO_JSON json_object *reply = ask(&fixture->store, "Stat", "{'tids':[1004]}");
    assert_string_equal(json_format(count_at(reply, 0, ABSENT)), "{\"missing\":\"not_supported\"}");
    assert_string_equal(json_format(count_at(reply, 0, CYCLES)), "{\"missing\":\"not_counted\"}");
    assert_int_equal(value_at(reply, 0, FAULTS), 0);
    assert_null(json_get(json_get(row_at(reply, 0), "derived"), "cycles_per_second"));
    assert_non_null(strstr(shown(json_get(reply, "quality"), "warnings"), "cycles never had"));
}

static void lost_readings_are_in_no_row_and_are_reported(void **state) {
    struct fixture *fixture = *state;
    fill_by_hand(fixture);
    AUTO_JSON json_object *reply = ask(&fixture->store, "Stat", "{'interval_ns':1000000000}");
    assert_int_equal(quality(reply, "unattributed_ns"), 77);
    assert_int_equal(sum(reply, FAULTS, "value"), 30);
    assert_int_equal(row_count(reply), 3);
    assert_int_equal(value_at(reply, 1, CLOCK), 0);
    assert_int_equal(json_get_int(row_at(reply, 1), "since_usec", 0), SEC(1));
}

static void figures_are_derived_from_scaled_values_and_the_true_time(void **state) {
    static const struct {
        const char *name;
        double value;
    } figures[] = {{"cpus_used", 0.3},
                   {"page-faults_per_second", 15},
                   {"instructions_per_cycle", 1.5},
                   {"power/energy-pkg/_per_second", 10}};
    struct fixture *fixture = *state;
    fill_by_hand(fixture);
    AUTO_JSON json_object *reply =
        ask(&fixture->store, "Stat", "{'until_usec':%" PRId64 "}", SEC(1.7));
    json_object *derived = json_get(row_at(reply, 0), "derived");
    for (size_t i = 0; i < ARRAY_LEN(figures); i++)
        assert_float_equal(json_object_get_double(json_get(derived, figures[i].name)),
                           figures[i].value, 1e-6);
    assert_null(json_get(derived, "heat_per_second"));
}

static void package_events_have_no_thread_and_gauges_no_sum(void **state) {
    struct fixture *fixture = *state;
    fill_by_hand(fixture);
    AUTO_JSON json_object *threads = ask(&fixture->store, "Stat", "{'by':['thread']}");
    assert_int_equal(row_count(threads), 3);
    assert_null(count_at(threads, 0, ENERGY));
    assert_null(json_get(row_at(threads, 2), "pid"));
    assert_null(count_at(threads, 2, CLOCK));
    assert_int_equal(value_at(threads, 2, ENERGY), 60);
    assert_int_equal(value_at(threads, 2, HEAT), 48 + 50);

    AUTO_JSON json_object *sockets = ask(&fixture->store, "Stat", "{'by':['socket']}");
    assert_int_equal(value_at(sockets, 0, HEAT), 48);
    assert_int_equal(value_at(sockets, 1, ENERGY), 30);
    AUTO_JSON json_object *filtered = ask(&fixture->store, "Stat", "{'pids':[1000]}");
    assert_null(count_at(filtered, 0, ENERGY));
}

static void a_snapshot_has_the_totals_of_stat(void **state) {
    struct fixture *fixture = *state;
    fill_at_random(fixture);
    AUTO_JSON json_object *snapshot = ask(&fixture->store, "Snapshot", "{'cpus':[1]}");
    AUTO_JSON json_object *stat = ask(&fixture->store, "Stat", "{'cpus':[1]}");
    assert_string_equal(shown(json_get(snapshot, "totals"), "counts"),
                        shown(row_at(stat, 0), "counts"));
}

static void a_limit_applies_to_each_interval(void **state) {
    struct fixture *fixture = *state;
    fill_at_random(fixture);
    AUTO_JSON json_object *reply =
        ask(&fixture->store, "Stat", "{'by':['thread'],'interval_ns':4000000000,'limit':2}");
    assert_int_equal(row_count(reply), 2 * SLICES);
    assert_int_equal(json_get_int(reply, "row_count", 0), THREADS * SLICES);
}

static void counts_whose_interval_never_ended_are_left_out(void **state) {
    struct fixture *fixture = *state;
    begin_slice(fixture, SEC(0));
    put(fixture, 0, (struct stored_count){FAULTS, thread_id(fixture, 0), 3, 1, 1});
    end_second(fixture, 0);
    put(fixture, 0, (struct stored_count){FAULTS, thread_id(fixture, 0), 4, 1, 1});
    end_slice(fixture, SEC(2));
    AUTO_JSON json_object *reply = ask(&fixture->store, "Stat", "{}");
    assert_int_equal(value_at(reply, 0, FAULTS), 3);
    assert_int_equal(json_get_int(reply, "recorded_ns", 0), NS_PER_SEC);
}

static void wrong_questions_are_refused_with_their_cause(void **state) {
    static const char *const cases[][2] = {
        {"{'by':['thraed']}", "the keys are thread, process"},
        {"{'by':['cpu','total']}", "total cannot be combined"},
        {"{'interval_ns':5}", "interval_ns must be from"},
        {"{'events':['nope']}", "there is task-clock, page-faults"},
        {"{'until_usec':1772334720400000}", "stored once a second"},
    };
    struct fixture *fixture = *state;
    fill_by_hand(fixture);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err;
        assert_null(ask_tree(synthetic_tree(&fixture->store), "Stat", cases[i][0], NULL, &err));
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

static void without_counters_cpu_time_is_estimated_from_the_samples(void **state) {
    struct synthetic *store = &((struct fixture *)*state)->store;
    synthetic_slice(store, SEC(0), "", SLICE_CLOSE);
    synthetic_slice(store, SEC(7), "asleep", SLICE_CLOSE);
    AUTO_JSON json_object *reply =
        ask(store, "Stat", "{'by':['process'],'interval_ns':2000000000}");
    assert_true(json_get_bool(reply, "estimated", false));
    /* The gap takes the third of five intervals whole. */
    assert_int_equal(row_count(reply), 4 * THREADS / 4);
    for (size_t i = 0; i < row_count(reply); i++) {
        json_object *row = row_at(reply, i);
        uint64_t true_ns = 0;
        vec_foreach(sample, &store->truth) {
            if (synthetic_pid(sample->thread) == json_get_int(row, "pid", 0) &&
                sample->time_usec >= json_get_int(row, "since_usec", 0) &&
                sample->time_usec < json_get_int(row, "until_usec", 0))
                true_ns += sample->period;
        }
        assert_int_equal(value_at(reply, i, CLOCK), true_ns);
    }
    AUTO_JSON json_object *total = ask(store, "Stat", "{}");
    assert_int_equal(sum(reply, CLOCK, "value"), value_at(total, 0, CLOCK));
    assert_float_equal(
        json_object_get_double(json_get(json_get(row_at(total, 0), "derived"), "cpus_used")), CPUS,
        0.05);
}

static void samples_without_a_cgroup_sort_as_unknown(void **state) {
    struct synthetic *store = &((struct fixture *)*state)->store;
    struct slice_writer *writer = synthetic_writer(store, SEC(0), 0, "");
    uint32_t event = slice_writer_event(writer, "cpu-clock", "ns");
    for (int32_t i = 1; i <= 3; i++) {
        uint32_t task =
            slice_writer_task(writer, &(struct task){i, i, 0, "t", i > 1 ? "/web" : ""});
        slice_writer_sample(writer, 0, &(struct stored_sample){AT(i), 5, event, task});
    }
    synthetic_finish(store, writer, SEC(1), SLICE_CLOSE);
    AUTO_JSON json_object *reply = ask(store, "Report", "{'sort':['cgroup']}");
    assert_string_equal(json_format(of_event(reply, "rows")),
                        "[{\"cgroup\":\"/web\",\"samples\":2,\"self\":10},"
                        "{\"cgroup\":\"[unknown]\",\"samples\":1,\"self\":5}]");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_cell_is_scaled_once_after_summing),
        TEST(every_grouping_and_interval_sums_to_the_whole),
        TEST(adjacent_windows_meet_and_sum_to_the_whole),
        TEST(any_number_of_workers_gives_the_same_answer),
        TEST(what_is_missing_is_never_zero),
        TEST(lost_readings_are_in_no_row_and_are_reported),
        TEST(figures_are_derived_from_scaled_values_and_the_true_time),
        TEST(package_events_have_no_thread_and_gauges_no_sum),
        TEST(a_snapshot_has_the_totals_of_stat),
        TEST(a_limit_applies_to_each_interval),
        TEST(counts_whose_interval_never_ended_are_left_out),
        TEST(wrong_questions_are_refused_with_their_cause),
        TEST(without_counters_cpu_time_is_estimated_from_the_samples),
        TEST(samples_without_a_cgroup_sort_as_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

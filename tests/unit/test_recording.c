/* A session's slices on a simulated clock: their edges, and writes that fail. */
#include "pipeline.h"
#include "store/slice.h"

/* About twenty seconds of what is recorded here. */
#define BUFFER_BYTES (8 * KIB)

struct bench {
    struct synthetic store;
    struct store_disk disk;
    struct writer *writer;
    struct slice_output *output;
    struct recording *recording;
    struct slice_names slices;
    int64_t start_ns;
    int second;
    int64_t waiting_ns;
    uint32_t cpus;
};

static int64_t instant_ns(const struct bench *bench, int second) {
    return bench->start_ns + second * NS_PER_SEC;
}

static void bench_init(struct bench *bench, size_t buffer_bytes) {
    *bench = (struct bench){.start_ns = monotonic_ns(), .waiting_ns = INT64_MAX, .cpus = 1};
    empty_store(&bench->store);
    bench->writer = writer_new_stepped();
    bench->output = store_output(&bench->disk, &bench->store, bench->writer, buffer_bytes);
    bench->recording = recording_into(bench->output);
    recording_advance(bench->recording, bench->start_ns, INT64_MAX);
}

static void bench_free(struct bench *bench) {
    recording_free(bench->recording);
    slice_output_free(bench->output, true);
    writer_free(bench->writer);
    vec_free(&bench->slices.all);
    synthetic_free(&bench->store);
}

static void add_sample(struct bench *bench, int64_t time_ns, uint32_t cpu) {
    struct unwind_frame frame = {0, UNWIND_NO_MODULE};
    struct sample_message sample = {.value.amount = 1,
                                    .sample.origin = {time_ns, 0, FIRST_ID, FIRST_ID, cpu},
                                    .named_ns = bench->start_ns,
                                    .comm = "app",
                                    .cgroup = "",
                                    .title = ""};
    recording_add_sample(bench->recording, &(struct modules){}, &sample,
                         &(struct traced_stack){&frame, 1});
}

/* One sample on each CPU at the start of each second. */
static void run_until(struct bench *bench, int second) {
    for (; bench->second < second; bench->second++) {
        int64_t time_ns = instant_ns(bench, bench->second);
        recording_advance(bench->recording, time_ns, bench->waiting_ns);
        for (uint32_t cpu = 0; cpu < bench->cpus; cpu++)
            add_sample(bench, time_ns, cpu);
        recording_advance(bench->recording, time_ns + NS_PER_MSEC, bench->waiting_ns);
        recording_tick(bench->recording, time_ns + NS_PER_MSEC, bench->waiting_ns, true);
        writer_step(bench->writer);
    }
}

static json_object *finish(struct bench *bench) {
    recording_finish(bench->recording, instant_ns(bench, bench->second));
    writer_step(bench->writer);
    struct tree *tree = synthetic_tree(&bench->store);
    assert_int_equal(slice_list(tree, &bench->slices, NULL), 0);
    tree->ops->free(tree);
    return ask(&bench->store, "Report", "{}");
}

static int64_t samples_between(const struct bench *bench, int since_second, int until_second) {
    int64_t start_usec = bench->slices.all.items[0].start_usec;
    AUTO_JSON json_object *report =
        ask(&bench->store, "Report", "{'since_usec':%" PRId64 ",'until_usec':%" PRId64 "}",
            start_usec + since_second * USEC_PER_SEC, start_usec + until_second * USEC_PER_SEC);
    return quality(report, "samples");
}

static json_object *gaps(json_object *report) {
    return json_get(json_get(report, "quality"), "gaps");
}

static void slices_follow_each_other_every_minute(void **state) {
    AUTO(bench_free) struct bench bench;
    bench_init(&bench, BUFFER_BYTES);
    run_until(&bench, 150);
    AUTO_JSON json_object *report = finish(&bench);
    assert_int_equal(bench.slices.all.len, 3);
    for (size_t i = 1; i < 3; i++)
        assert_int_equal(bench.slices.all.items[i].start_usec -
                             bench.slices.all.items[i - 1].start_usec,
                         60 * USEC_PER_SEC);
    assert_int_equal(json_get_int(report, "recorded_ns", 0), 150 * NS_PER_SEC);
    assert_int_equal(json_length(gaps(report)), 0);
    assert_int_equal(samples_between(&bench, 0, 60), 60);
    assert_int_equal(samples_between(&bench, 60, 150), 90);
}

static void a_sample_stored_in_the_next_slice_keeps_its_time(void **state) {
    AUTO(bench_free) struct bench bench;
    bench_init(&bench, BUFFER_BYTES);
    run_until(&bench, 50);
    bench.waiting_ns = instant_ns(&bench, 49);
    run_until(&bench, 70);
    add_sample(&bench, bench.waiting_ns, 0);
    AUTO_JSON json_object *report = finish(&bench);
    assert_int_equal(quality(report, "samples"), 71);
    assert_int_equal(samples_between(&bench, 49, 50), 2);
    assert_int_equal(samples_between(&bench, 60, 70), 10);
}

static void a_long_silence_is_a_gap(void **state) {
    AUTO(bench_free) struct bench bench;
    bench_init(&bench, BUFFER_BYTES);
    run_until(&bench, 10);
    bench.second = 500;
    run_until(&bench, 510);
    AUTO_JSON json_object *report = finish(&bench);
    assert_int_equal(json_length(gaps(report)), 1);
    assert_non_null(strstr(shown(json_at(gaps(report), 0), "cause"), "not running"));
    assert_int_equal(quality(report, "samples"), 20);
}

static void a_slice_is_one_file_and_one_sync_on_any_number_of_cpus(void **state) {
    AUTO(bench_free) struct bench bench;
    bench_init(&bench, MIB);
    bench.cpus = 192;
    run_until(&bench, 120);
    AUTO_JSON json_object *report = finish(&bench);
    assert_int_equal(quality(report, "samples"), 120 * 192);
    assert_int_equal(bench.slices.all.len, 2);
    assert_int_equal(bench.disk.files, 2);
    assert_int_equal(bench.disk.syncs, 2);
}

static void fail_until(struct bench *bench, int error, int second) {
    bench->disk.error = error;
    run_until(bench, second);
    bench->disk.error = 0;
    assert_int_equal(recording_totals(bench->recording).write_error, error);
}

static void a_disk_that_is_full_for_a_moment_loses_nothing(void **state) {
    AUTO(bench_free) struct bench bench;
    bench_init(&bench, BUFFER_BYTES);
    run_until(&bench, 10);
    fail_until(&bench, ENOSPC, 14);
    run_until(&bench, 20);
    AUTO_JSON json_object *report = finish(&bench);
    assert_int_equal(json_length(gaps(report)), 0);
    assert_int_equal(quality(report, "samples"), 20);
}

static void what_cannot_be_written_becomes_a_gap_with_its_cause(void **state) {
    /* Some stop before they have tried again. */
    static const int cases[][2] = {{ENOSPC, 110}, {ENOSPC, 100}, {EFBIG, 110}, {EFBIG, 100}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(bench_free) struct bench bench;
        bench_init(&bench, BUFFER_BYTES);
        run_until(&bench, 10);
        fail_until(&bench, cases[i][0], 100);
        assert_true(slice_output_status(bench.output).waiting_bytes < 2 * BUFFER_BYTES);
        run_until(&bench, cases[i][1]);
        AUTO_JSON json_object *report = finish(&bench);
        assert_int_equal(json_length(gaps(report)), 1);
        assert_non_null(strstr(shown(json_at(gaps(report), 0), "cause"), strerror(cases[i][0])));
        assert_in_range(quality(report, "lost_samples"), 30, 93);
        assert_int_equal(quality(report, "samples") + quality(report, "lost_samples"), cases[i][1]);

        struct recording_totals totals = recording_totals(bench.recording);
        assert_int_equal(totals.write_error, 0);
        assert_int_equal(totals.samples, quality(report, "samples"));
        assert_int_equal(totals.lost_samples, quality(report, "lost_samples"));
    }
}

static void time_whose_samples_still_wait_is_a_gap_after_a_crash(void **state) {
    AUTO(bench_free) struct bench bench;
    bench_init(&bench, BUFFER_BYTES);
    run_until(&bench, 55);
    bench.waiting_ns = instant_ns(&bench, 54);
    run_until(&bench, 65);
    AUTO_JSON json_object *report = ask(&bench.store, "Report", "{}");
    assert_int_equal(json_length(gaps(report)), 1);
    json_object *gap = json_at(gaps(report), 0);
    assert_int_equal(json_get_int(gap, "until_usec", 0) - json_get_int(gap, "since_usec", 0),
                     10 * USEC_PER_SEC + 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_follow_each_other_every_minute),
        cmocka_unit_test(a_sample_stored_in_the_next_slice_keeps_its_time),
        cmocka_unit_test(a_long_silence_is_a_gap),
        cmocka_unit_test(a_slice_is_one_file_and_one_sync_on_any_number_of_cpus),
        cmocka_unit_test(a_disk_that_is_full_for_a_moment_loses_nothing),
        cmocka_unit_test(what_cannot_be_written_becomes_a_gap_with_its_cause),
        cmocka_unit_test(time_whose_samples_still_wait_is_a_gap_after_a_crash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A session's slices on a simulated clock: their edges, failed writes, and trimming. */
#include <signal.h>
#include <sys/resource.h>

#include "pipeline.h"
#include "session/usage.h"

struct bench {
    struct synthetic store;
    struct recording *recording;
    struct usage usage;
    int64_t start_ns;
    int second;
    int64_t waiting_ns;
};

static int64_t instant_ns(const struct bench *bench, int second) {
    return bench->start_ns + second * NS_PER_SEC;
}

static void bench_init(struct bench *bench) {
    *bench = (struct bench){.start_ns = monotonic_ns(), .waiting_ns = INT64_MAX};
    empty_store(&bench->store);
    bench->recording = recording_into(&bench->store);
    recording_advance(bench->recording, bench->start_ns, INT64_MAX);
}

static void bench_free(struct bench *bench) {
    recording_free(bench->recording);
    usage_free(&bench->usage);
    synthetic_free(&bench->store);
}

static void add_sample(struct bench *bench, int64_t time_ns) {
    struct unwind_frame frame = {0, UNWIND_NO_MODULE};
    struct traced_sample sample = {.time_ns = time_ns,
                                   .period = 1,
                                   .pid = FIRST_ID,
                                   .tid = FIRST_ID,
                                   .named_ns = bench->start_ns,
                                   .comm = "app",
                                   .cgroup = "",
                                   .stack = {&frame, 1}};
    recording_add_sample(bench->recording, &(struct modules){}, &sample);
}

/* One sample at the start of each second. */
static void run_until(struct bench *bench, int second) {
    for (; bench->second < second; bench->second++) {
        int64_t time_ns = instant_ns(bench, bench->second);
        recording_advance(bench->recording, time_ns, bench->waiting_ns);
        add_sample(bench, time_ns);
        recording_flush(bench->recording, time_ns + NS_PER_MSEC, true);
    }
}

static json_object *finish(struct bench *bench) {
    recording_finish(bench->recording, instant_ns(bench, bench->second));
    usage_measure(&bench->usage, bench->store.fd);
    return ask(&bench->store, "Report", "{}");
}

static int64_t samples_between(const struct bench *bench, int since_second, int until_second) {
    int64_t start_usec = bench->usage.slices.items[0].name.start_usec;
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
    bench_init(&bench);
    run_until(&bench, 150);
    AUTO_JSON json_object *report = finish(&bench);
    assert_int_equal(bench.usage.slices.len, 3);
    for (size_t i = 1; i < 3; i++)
        assert_int_equal(bench.usage.slices.items[i].name.start_usec -
                             bench.usage.slices.items[i - 1].name.start_usec,
                         60 * USEC_PER_SEC);
    assert_int_equal(json_get_int(report, "recorded_ns", 0), 150 * NS_PER_SEC);
    assert_int_equal(json_length(gaps(report)), 0);
    assert_int_equal(samples_between(&bench, 0, 60), 60);
    assert_int_equal(samples_between(&bench, 60, 150), 90);
}

static void a_sample_stored_in_the_next_slice_keeps_its_time(void **state) {
    AUTO(bench_free) struct bench bench;
    bench_init(&bench);
    run_until(&bench, 50);
    bench.waiting_ns = instant_ns(&bench, 49);
    run_until(&bench, 70);
    add_sample(&bench, bench.waiting_ns);
    AUTO_JSON json_object *report = finish(&bench);
    assert_int_equal(quality(report, "samples"), 71);
    assert_int_equal(samples_between(&bench, 49, 50), 2);
    assert_int_equal(samples_between(&bench, 60, 70), 10);
}

static void a_long_silence_is_a_gap(void **state) {
    AUTO(bench_free) struct bench bench;
    bench_init(&bench);
    run_until(&bench, 10);
    bench.second = 500;
    run_until(&bench, 510);
    AUTO_JSON json_object *report = finish(&bench);
    assert_int_equal(json_length(gaps(report)), 1);
    assert_non_null(strstr(shown(json_at(gaps(report), 0), "cause"), "not running"));
    assert_int_equal(quality(report, "samples"), 20);
}

static void fail_until(struct bench *bench, int second) {
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max});
    run_until(bench, second);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(recording_totals(bench->recording).write_error, EFBIG);
}

static void a_failed_write_becomes_a_gap_with_its_cause(void **state) {
    static const int ends[] = {30, 20}; /* the second stops before it has tried again */
    for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
        AUTO(bench_free) struct bench bench;
        bench_init(&bench);
        run_until(&bench, 10);
        fail_until(&bench, 20);
        run_until(&bench, ends[i]);
        AUTO_JSON json_object *report = finish(&bench);
        assert_int_equal(json_length(gaps(report)), 1);
        assert_non_null(strstr(shown(json_at(gaps(report), 0), "cause"), strerror(EFBIG)));
        assert_in_range(quality(report, "lost_samples"), 10, 12);
        assert_int_equal(quality(report, "samples") + quality(report, "lost_samples"), ends[i]);

        struct recording_totals totals = recording_totals(bench.recording);
        assert_int_equal(totals.write_error, 0);
        assert_int_equal(totals.samples, quality(report, "samples"));
        assert_int_equal(totals.lost_samples, quality(report, "lost_samples"));
    }
}

static void assert_trimmed(struct bench *bench, int64_t keep_from_usec, uint64_t max_bytes,
                           size_t slices) {
    usage_trim(&bench->usage, bench->store.fd, keep_from_usec, max_bytes);
    AUTO(usage_free) struct usage afresh = {};
    usage_measure(&afresh, bench->store.fd);
    assert_int_equal(afresh.slices.len, slices);
    assert_int_equal(bench->usage.slices.len, slices);
    assert_int_equal(bench->usage.slice_bytes, afresh.slice_bytes);
    AUTO_JSON json_object *report = ask(&bench->store, "Report", "{}");
    assert_int_equal(quality(report, "samples"), 60 * slices);
}

static void trimming_takes_the_oldest_and_never_the_last(void **state) {
    AUTO(bench_free) struct bench bench;
    bench_init(&bench);
    run_until(&bench, 61);
    usage_measure(&bench.usage, bench.store.fd); /* with a slice that will grow */
    run_until(&bench, 6 * 60);
    json_object_put(finish(&bench));
    int64_t third_usec = bench.usage.slices.items[2].name.start_usec;
    assert_trimmed(&bench, 0, bench.usage.slice_bytes, 6);
    assert_trimmed(&bench, third_usec - 1, UINT64_MAX, 5);
    assert_trimmed(&bench, third_usec, UINT64_MAX, 4);
    assert_trimmed(&bench, 0, bench.usage.slice_bytes - 1, 3);
    assert_trimmed(&bench, INT64_MAX, 0, 1);
}

int main(void) {
    signal(SIGXFSZ, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_follow_each_other_every_minute),
        cmocka_unit_test(a_sample_stored_in_the_next_slice_keeps_its_time),
        cmocka_unit_test(a_long_silence_is_a_gap),
        cmocka_unit_test(a_failed_write_becomes_a_gap_with_its_cause),
        cmocka_unit_test(trimming_takes_the_oldest_and_never_the_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

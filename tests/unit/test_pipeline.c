/* From the kernel's records to a query's answer, and what is said of whatever does not arrive. */
#include "images/inspector.h"
#include "world.h"

static void live_and_sample(struct world *world, unsigned steps) {
    while (steps--) {
        world_live(world, 1);
        world_sample(world, 3);
    }
}

static void any_cpus_and_workers_give_the_plain_count(void **state) {
    static const unsigned cpus[] = {1, 2, 256}, workers[] = {1, 2, 7};
    for (size_t i = 0; i < 2 * ARRAY_LEN(cpus); i++) {
        AUTO(world_free) struct world world;
        world_init(&world, i % 2, cpus[i / 2], i % 2 ? BY_RING : BY_RING | BY_NETLINK);
        world_scan(&world, WORLD_TARGET, RECORDED, 20);
        pipeline_start(&world.pipeline);
        live_and_sample(&world, 7000); /* more than one slice */
        pipeline_stop(&world.pipeline);
        for (size_t j = 0; j < ARRAY_LEN(workers); j++)
            world_check_samples(&world, workers[j]);
    }
}

static void names_and_files_are_right_again_after_a_repair(void **state) {
    for (uint64_t seed = 0; seed < 8; seed++) {
        AUTO(world_free) struct world world;
        world_init(&world, seed, 4, seed % 2 ? BY_RING : BY_RING | BY_NETLINK);
        world_scan(&world, WORLD_TARGET, RECORDED, 0);
        pipeline_start(&world.pipeline);
        world.keeps_parents = true;
        for (unsigned round = 0; round < 20; round++) {
            world.reuse_before_ns = world.pipeline.now_ns;
            world.loss_percent = round % 2 * 60;
            world_live(&world, 30);
            task_table_want(&world.pipeline.tasks,
                            TAKE(world.loss_percent, 0) ? REPAIR_MAPPINGS : REPAIR_THREADS);
            world_scan(&world, 0, 0, 10);
            world_sample(&world, 100);
        }
        pipeline_stop(&world.pipeline);
        world_check_samples(&world, 2);
    }
}

static void lost_throttled_invalid_and_unknown_records_are_counted(void **state) {
    AUTO(world_free) struct world world;
    world_init(&world, 0, 2, BY_RING);
    struct pipeline *pipeline = &world.pipeline;
    struct cpu_event *samples = pipeline->samples->cpu_events.items,
                     *tasks = pipeline->task_records->cpu_events.items;
    world_scan(&world, WORLD_TARGET, RECORDED, 0);
    pipeline_start(pipeline);

    pipeline_record(pipeline, samples, PERF_RECORD_LOST, (uint64_t[]){0, 5}, 2);
    pipeline_record(pipeline, samples + 1, PERF_RECORD_LOST_SAMPLES, (uint64_t[]){20}, 1);
    pipeline_record(pipeline, samples, PERF_RECORD_THROTTLE, (uint64_t[3]){}, 3);
    pipeline_record(pipeline, samples, PERF_RECORD_UNTHROTTLE, (uint64_t[3]){}, 3);
    pipeline_record(pipeline, tasks, 60, (uint64_t[1]){}, 1);
    pipeline_record(pipeline, samples, PERF_RECORD_SAMPLE, (uint64_t[1]){}, 1);
    for (uint64_t pid = WORLD_TARGET; pid <= WORLD_BYSTANDER; pid++) {
        uint64_t overlong[] = {0, pid << 32 | pid, (uint64_t)pipeline->now_ns, 1000};
        pipeline_record(pipeline, samples, PERF_RECORD_SAMPLE, overlong, ARRAY_LEN(overlong));
    }
    pipeline_sample(pipeline, 0, WORLD_TARGET, WORLD_TARGET, 1, PERF_CONTEXT_MAX + 1);
    pipeline_drain(pipeline);
    assert_int_equal(pipeline->tasks.wanted, REPAIR_NONE);

    /* The kernel, when asked, tells of 100 more, which a record then announces again. */
    samples->lost_polled = 105;
    reader_drain(&pipeline->reader, true);
    pipeline_record(pipeline, samples, PERF_RECORD_LOST, (uint64_t[]){0, 100}, 2);
    pipeline_record(pipeline, tasks + 1, PERF_RECORD_LOST, (uint64_t[]){0, 3}, 2);
    pipeline_sample(pipeline, 0, WORLD_TARGET, WORLD_TARGET, 1, 0);
    pipeline_stop(pipeline);
    assert_int_equal(pipeline->tasks.wanted, REPAIR_MAPPINGS);

    AUTO_JSON json_object *report = ask(&pipeline->store, "Report", "{}");
    assert_int_equal(quality(report, "samples"), 2);
    assert_int_equal(quality(report, "lost_samples"), 125);
    assert_int_equal(quality(report, "lost_records"), 3);
    assert_int_equal(quality(report, "throttled"), 1);
    assert_int_equal(quality(report, "invalid_chains"), 2);
    assert_int_equal(quality(report, "unknown_records"), 2);
}

static void a_corrupt_ring_is_reported_and_read_on(void **state) {
    AUTO(world_free) struct world world;
    world_init(&world, 0, 1, BY_RING);
    struct pipeline *pipeline = &world.pipeline;
    world_scan(&world, WORLD_TARGET, RECORDED, 0);
    pipeline_start(pipeline);
    pipeline->samples->cpu_events.items[0].ring.control->data_head += 64; /* of zeroes */
    pipeline_drain(pipeline);
    world_sample(&world, 50);
    pipeline_stop(pipeline);
    world_check_samples(&world, 1);
    AUTO_JSON json_object *report = ask(&pipeline->store, "Report", "{}");
    assert_non_null(strstr(shown(json_get(report, "quality"), "losses"), "corrupt"));
}

static uint64_t target_cpu_ns;

static int read_cpu_time(int32_t pid, uint64_t *ret_ns) {
    *ret_ns = target_cpu_ns;
    return 0;
}

/* Samples a process on CPU 0. The target's clock keeps up. */
static void run_for(struct pipeline *pipeline, int32_t pid, unsigned samples) {
    while (samples--) {
        pipeline->now_ns += NS_PER_SEC / PIPELINE_HZ - NS_PER_USEC;
        target_cpu_ns += pid == WORLD_TARGET ? NS_PER_SEC / PIPELINE_HZ : 0;
        pipeline_sample(pipeline, 0, pid, pid, 1, 0);
        if (!pipeline->is_stalled)
            pipeline_drain(pipeline);
    }
}

static json_object *report_after_stall(int32_t running_pid) {
    AUTO(world_free) struct world world;
    world_init(&world, 0, 2, BY_RING);
    struct pipeline *pipeline = &world.pipeline;
    pipeline->tasks.read_cpu_time = read_cpu_time;
    world_scan(&world, WORLD_TARGET, RECORDED, 0);
    pipeline_start(pipeline);
    run_for(pipeline, WORLD_TARGET, 100);
    pipeline->is_stalled = true;
    run_for(pipeline, running_pid, 100);
    pipeline_sample(pipeline, 1, running_pid, running_pid, 1, 0);
    run_for(pipeline, running_pid, 200);
    pipeline->is_stalled = false;
    pipeline_drain(pipeline);
    run_for(pipeline, WORLD_TARGET, 100);
    pipeline_stop(pipeline);
    return ask(&pipeline->store, "Report", "{}");
}

static void assert_gap(json_object *gaps, size_t index, bool partial, int64_t length_ms) {
    json_object *gap = json_object_array_get_idx(gaps, index);
    int64_t length_usec = json_object_get_int64(json_get(gap, "until_usec")) -
                          json_object_get_int64(json_get(gap, "since_usec"));
    assert_int_equal(json_object_get_boolean(json_get(gap, "partial")), partial);
    assert_int_equal((length_usec + 500) / 1000, length_ms);
}

static void a_full_ring_is_a_partial_gap_until_the_last_sample_and_then_a_total_one(void **state) {
    AUTO_JSON json_object *report = report_after_stall(WORLD_TARGET);
    json_object *gaps = json_get(json_get(report, "quality"), "gaps");
    enum {
        FILLING = 13 /* samples of 80 bytes, after which the largest record would not fit */
    };
    assert_int_equal(json_object_array_length(gaps), 2);
    assert_gap(gaps, 0, true, (int64_t)(100 - FILLING) * 10);
    assert_gap(gaps, 1, false, 2000);
    assert_int_equal(quality(report, "samples") + quality(report, "lost_samples"), 500);
}

static void a_ring_that_others_have_filled_is_no_gap_of_an_idle_session(void **state) {
    AUTO_JSON json_object *report = report_after_stall(WORLD_BYSTANDER);
    assert_int_equal(json_object_array_length(json_get(json_get(report, "quality"), "gaps")), 0);
    assert_int_equal(quality(report, "lost_samples"), 0);
}

int main(int argc, char **argv) {
    if (argc > 1 && streq(argv[1], INSPECTOR_FLAG))
        return inspector_main(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_cpus_and_workers_give_the_plain_count),
        cmocka_unit_test(names_and_files_are_right_again_after_a_repair),
        cmocka_unit_test(lost_throttled_invalid_and_unknown_records_are_counted),
        cmocka_unit_test(a_corrupt_ring_is_reported_and_read_on),
        cmocka_unit_test(a_full_ring_is_a_partial_gap_until_the_last_sample_and_then_a_total_one),
        cmocka_unit_test(a_ring_that_others_have_filled_is_no_gap_of_an_idle_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

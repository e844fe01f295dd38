/* What recorded processes can make the daemon hold, and that one user cannot take root's part. */
#include "images/inspector.h"
#include "record/sample_processor.h"
#include "world.h"

#define STACK_BYTES (16 * KIB)

/* No process has FIRST_ID, so that stands for an ordinary user's. */
static int32_t roots_pid(void) {
    if (geteuid() != 0) {
        print_message("this test needs to run as root\n");
        skip();
    }
    return getpid();
}

static void ordinary_users_are_limited_alone_and_together(void **state) {
    AUTO(user_shares_free) struct user_shares shares = {};
    user_shares_add(&shares, 1000, 90);
    assert_int_equal(user_shares_load(&shares, 1000), 90);
    assert_int_equal(user_shares_load(&shares, 1001), 60);
    user_shares_add(&shares, 1001, 45);
    user_shares_add(&shares, 0, 7);
    assert_int_equal(user_shares_load(&shares, 1002), 90);
    assert_int_equal(user_shares_load(&shares, 0), 7);
    user_shares_add(&shares, 1000, -90);
    assert_int_equal(user_shares_load(&shares, 1000), 30);
}

static void ignore(void *context) {
}

static void a_user_with_too_many_jit_maps_leaves_room_for_roots(void **state) {
    struct perf_map_process roots = {roots_pid(), monotonic_ns(), .max_bytes = MIB};
    struct perf_map_process users = {FIRST_ID, monotonic_ns(), .max_bytes = MIB};
    struct writer *writer = writer_new_stepped();
    struct io_pool *pool = io_pool_new();
    struct shared_files *files = shared_files_new(writer);
    struct perf_maps *maps = perf_maps_new(files, pool, ignore, NULL);
    struct perf_map *followed[MAX_PERF_MAPS + 1], *refused;
    for (size_t i = 0; i < MAX_PERF_MAPS; i++)
        assert_int_equal(perf_maps_start(maps, &users, &followed[i]), 0);
    assert_int_equal(perf_maps_start(maps, &users, &refused), -EMFILE);
    assert_int_equal(perf_maps_start(maps, &roots, &followed[MAX_PERF_MAPS]), 0);

    for (size_t i = 0; i < ARRAY_LEN(followed); i++)
        perf_map_unref(followed[i]);
    perf_maps_free(maps);
    shared_files_close(files);
    io_pool_free(pool);
    writer_free(writer);
}

/* Has a sample wait for its process's mappings, and returns how much of its stack it kept. */
static uint64_t add_waiting(struct sample_processor *processor, struct process *process) {
    size_t size_bytes = sizeof(struct message) + sizeof(uint64_t) + STACK_BYTES;
    AUTO_FREE struct message *message = xcalloc(1, size_bytes);
    *message = (struct message){
        (uint32_t)size_bytes, MESSAGE_SAMPLE,
        .sample = {.sample.stack_bytes = STACK_BYTES, .process = process, .undescribed = true}};
    sample_processor_take(processor, message);
    return vec_last(&processor->waiting)->message->sample.sample.stack_bytes;
}

static void a_user_whose_samples_wait_does_not_cost_root_its_stacks(void **state) {
    int32_t pid = roots_pid();
    struct process *users = xnew(struct process, 1), *roots = xnew(struct process, 1);
    *users = (struct process){FIRST_ID, .next_forgotten = roots};
    roots->pid = pid;
    AUTO_FREE struct stack_bounds *bounds = xnew(struct stack_bounds, 1);
    struct sample_processor *processor = sample_processor_new(NULL, NULL, bounds);
    while (add_waiting(processor, users) == STACK_BYTES)
        assert_true(processor->waiting_bytes < 64 * MIB);
    assert_int_equal(add_waiting(processor, roots), STACK_BYTES);
    assert_int_equal(add_waiting(processor, users), 0);

    sample_processor_forget(processor, users);
    assert_int_equal(processor->waiting_bytes + processor->waiting_shares.users.len, 0);
    sample_processor_free(processor);
}

/* The kernel tells of no unmapping, so only the scan shows that these mappings have gone. */
static void a_process_that_maps_code_without_end_is_read_afresh(void **state) {
    AUTO(world_free) struct world world;
    world_init(&world, 0, 1, BY_RING);
    struct pipeline *pipeline = &world.pipeline;
    world_scan(&world, WORLD_TARGET, RECORDED, 0);
    pipeline_start(pipeline);
    struct sideband_record mapping = {.kind = SIDEBAND_MAP,
                                      .pid = WORLD_TARGET,
                                      .tid = WORLD_TARGET,
                                      .text = "/gone",
                                      .map = {.start = 1024 * GIB, .length = 4 * KIB}};
    for (int round = 0; round < 3; round++) {
        size_t count = 0;
        for (; pipeline->tasks.wanted == REPAIR_NONE; count++) {
            assert_true(count < 5000);
            mapping.map.start += 8 * KIB;
            pipeline_sideband(pipeline, 0, &mapping);
        }
        assert_true(count > 4000);
        world_scan(&world, 0, 0, 0);
        world_sample(&world, 20);
    }
    pipeline_stop(pipeline);
    world_check_samples(&world, 1);
}

int main(int argc, char **argv) {
    if (argc > 1 && streq(argv[1], INSPECTOR_FLAG))
        return inspector_main(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_users_are_limited_alone_and_together),
        cmocka_unit_test(a_user_with_too_many_jit_maps_leaves_room_for_roots),
        cmocka_unit_test(a_user_whose_samples_wait_does_not_cost_root_its_stacks),
        cmocka_unit_test(a_process_that_maps_code_without_end_is_read_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

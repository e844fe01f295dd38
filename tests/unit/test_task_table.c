/* The thread map against a plain model, whoever tells of the tasks and whatever they leave out. */
#include "images/inspector.h"
#include "tasks/process_sizes.h"
#include "world.h"

#define SEEDS 8
#define OTHER_SESSION SLOT_MASK(37)

static void follow(unsigned tellers) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        AUTO(world_free) struct world world;
        world_init(&world, seed, 4, tellers);
        world_scan(&world, WORLD_TARGET, RECORDED, 0);
        for (unsigned step = 0; step < 1000; step++) {
            world_live(&world, 1 + step % 3);
            world_check_map(&world);
        }
        assert_int_equal(world.pipeline.tasks.wanted, REPAIR_NONE);
    }
}

static void the_ring_alone_is_enough(void **state) {
    follow(BY_RING);
}

static void the_netlink_alone_is_enough(void **state) {
    follow(BY_NETLINK);
}

static void what_both_tell_counts_once(void **state) {
    follow(BY_RING | BY_NETLINK);
}

static void attaching_to_a_changing_tree_misses_nobody(void **state) {
    for (uint64_t seed = 0; seed < 4 * SEEDS; seed++) {
        AUTO(world_free) struct world world;
        world_init(&world, seed, 4, 1 + seed % 3);
        world.keeps_parents = true;
        world_live(&world, 100);
        world.keeps_parents = false;
        world_scan(&world, WORLD_TARGET, RECORDED, 30);
        world_check_map(&world);
        world_scan(&world, seed % 2 ? WORLD_TARGET : WORLD_BYSTANDER, OTHER_SESSION, 30);
        world_check_map(&world);
        world_live(&world, 100);
        world_check_map(&world);
    }
}

static void a_scan_repairs_what_was_lost(void **state) {
    for (uint64_t seed = 0; seed < 2 * SEEDS; seed++) {
        AUTO(world_free) struct world world;
        world_init(&world, seed, 4, 1 + seed % 3);
        world_scan(&world, WORLD_TARGET, RECORDED, 0);
        world.keeps_parents = true;
        for (unsigned round = 0; round < 30; round++) {
            world.reuse_before_ns = world.pipeline.now_ns;
            world.loss_percent = round % 2 ? 100 : 50;
            world_live(&world, 30);
            world.loss_percent = 0;
            task_table_want(&world.pipeline.tasks, round % 3 ? REPAIR_THREADS : REPAIR_MAPPINGS);
            world_scan(&world, 0, 0, round % 5 * 5);
            world_check_map(&world);
        }
    }
}

static void a_sample_from_a_thread_that_should_not_run_asks_for_a_scan(void **state) {
    AUTO(world_free) struct world world;
    world_init(&world, 0, 1, BY_RING);
    struct pipeline *pipeline = &world.pipeline;
    world_scan(&world, WORLD_TARGET, RECORDED, 0);
    pipeline_sample(pipeline, 0, WORLD_TARGET, WORLD_TARGET + 9, 0, 0);
    pipeline_drain(pipeline);
    assert_int_equal(TAKE(pipeline->tasks.wanted, REPAIR_NONE), REPAIR_THREADS);

    pipeline_sideband(pipeline, 0,
                      &(struct sideband_record){SIDEBAND_EXIT, WORLD_TARGET, WORLD_TARGET});
    for (unsigned round = 0; round < 2; round++) {
        pipeline->now_ns += THREAD_GRACE_NS / 4 * 3;
        pipeline_sample(pipeline, 0, WORLD_TARGET, WORLD_TARGET, 0, 0);
        pipeline_drain(pipeline);
        assert_int_equal(pipeline->tasks.wanted, round ? REPAIR_THREADS : REPAIR_NONE);
    }
}

static void nothing_is_kept_once_the_sessions_have_left(void **state) {
    AUTO(world_free) struct world world;
    world_init(&world, 1, 2, BY_RING);
    struct thread_map *map = &world.pipeline.tasks.map;
    world_scan(&world, WORLD_TARGET, RECORDED, 0);
    world_scan(&world, WORLD_BYSTANDER, OTHER_SESSION, 0);
    world_live(&world, 300);
    world_check_map(&world);

    thread_map_leave(map, RECORDED, false, world.pipeline.now_ns);
    for (size_t i = 0; i < WORLD_IDS; i++)
        world.tasks[i].sessions &= ~RECORDED;
    world_check_map(&world);
    thread_map_leave(map, OTHER_SESSION, false, world.pipeline.now_ns);
    assert_int_equal(map->threads.len + map->processes.len, 0);
}

static void a_process_that_has_left_is_not_in_the_sum_of_sizes(void **state) {
    AUTO(world_free) struct world world;
    world_init(&world, 0, 1, BY_RING);
    world_scan(&world, WORLD_TARGET, RECORDED, 0);
    struct thread_map *map = &world.pipeline.tasks.map;
    unsigned slot = (unsigned)__builtin_ctzll(OTHER_SESSION);
    thread_map_process(map, WORLD_TARGET)->size =
        (struct size_state){.anonymous_bytes = MIB, .told = OTHER_SESSION};
    thread_map_thread(map, WORLD_TARGET)->selecting = OTHER_SESSION;
    assert_int_equal(process_sizes_sum(map, slot).bytes, MIB);
    thread_map_thread(map, WORLD_TARGET)->selecting = 0;
    assert_int_equal(process_sizes_sum(map, slot).bytes, 0);
}

int main(int argc, char **argv) {
    if (argc > 1 && streq(argv[1], INSPECTOR_FLAG))
        return inspector_main(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ring_alone_is_enough),
        cmocka_unit_test(the_netlink_alone_is_enough),
        cmocka_unit_test(what_both_tell_counts_once),
        cmocka_unit_test(attaching_to_a_changing_tree_misses_nobody),
        cmocka_unit_test(a_scan_repairs_what_was_lost),
        cmocka_unit_test(a_sample_from_a_thread_that_should_not_run_asks_for_a_scan),
        cmocka_unit_test(nothing_is_kept_once_the_sessions_have_left),
        cmocka_unit_test(a_process_that_has_left_is_not_in_the_sum_of_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

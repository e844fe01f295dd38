#include <math.h>

#include "capture/heap/sample_rate.h"
#include "go_process.h"
#include "heap/slowdown.h"
#include "unit.h"

#define ROOT 0x7001

/* Go's profile */

struct program {
    struct buffer memory, changes;
    struct go_profile profile;
    struct cursor unread;
};

static void set_word(struct program *program, uint64_t address, uint64_t word) {
    memcpy(program->memory.data + (address - GO_PROCESS_START), &word, sizeof(word));
}

static void start_program(struct program *program, uint64_t rate) {
    *program = (struct program){.profile = go_process_profile(&program->memory, ROOT)};
    buffer_put_u64(&program->memory, rate);
    buffer_put_u64(&program->memory, 0);
}

static void end_program(struct program *program) {
    go_profile_free(&program->profile);
    buffer_free(&program->memory);
    buffer_free(&program->changes);
}

/* Returns the address of its count of allocations, which that of frees follows. */
static uint64_t add_bucket(struct program *program, uint64_t size_bytes, const uint64_t *frames,
                           size_t depth) {
    uint64_t address = GO_PROCESS_START + program->memory.len;
    const uint64_t head[] = {0, load_u64(program->memory.data, 1), 1, 0, size_bytes, depth};
    buffer_put(&program->memory, head, sizeof(head));
    buffer_put(&program->memory, frames, depth * sizeof(*frames));
    buffer_put(&program->memory, (uint64_t[2]){}, 2 * sizeof(uint64_t));
    set_word(program, GO_PROCESS_HEAD, address);
    return address + sizeof(head) + depth * sizeof(*frames);
}

static enum go_state read_again(struct program *program) {
    program->changes.len = 0;
    enum go_state state = go_profile_read(&program->profile, &program->changes);
    program->unread = cursor_over(program->changes.data, program->changes.len);
    return state;
}

static struct go_change expect(struct program *program, bool is_take, uint64_t block,
                               uint64_t bytes) {
    struct go_change change;
    assert_true(go_change_take(&program->unread, &change));
    assert_int_equal(change.is_take, is_take);
    assert_int_equal(change.block, block);
    assert_int_equal(change.bytes, bytes);
    return change;
}

static void test_growth_is_taken_and_the_newest_is_released_first(void **state) {
    struct program program;
    start_program(&program, 1);
    uint64_t counts = add_bucket(&program, 100, (uint64_t[]){0x5000, ROOT}, 2);
    set_word(&program, counts, 3);
    assert_int_equal(read_again(&program), GO_READ);
    assert_true(expect(&program, true, 1, 300).is_initial);

    set_word(&program, counts, 5);
    read_again(&program);
    assert_false(expect(&program, true, 2, 200).is_initial);
    read_again(&program);
    assert_int_equal(program.unread.left, 0);

    set_word(&program, counts + 8, 3);
    read_again(&program);
    assert_true(expect(&program, false, 2, 200).is_last);
    assert_false(expect(&program, false, 1, 100).is_last);
    end_program(&program);
}

static void test_samples_are_scaled_by_their_chance(void **state) {
    struct program program;
    start_program(&program, 512 * KIB);
    set_word(&program, add_bucket(&program, 64 * KIB, (uint64_t[]){ROOT}, 1), 10);
    read_again(&program);
    expect(&program, true, 1, (uint64_t)(10 * 65536 / (1 - exp(-0.125))));
    end_program(&program);
}

static void test_the_marks_of_inlined_calls_are_left_out_and_a_cut_stack_says_so(void **state) {
    struct program program;
    start_program(&program, 1);
    uint64_t code = GO_PROCESS_START + program.memory.len, frames[32];
    buffer_put(&program.memory, "\xe8....\xff\xd1\x90", 8);
    for (size_t i = 0; i < ARRAY_LEN(frames); i++)
        frames[i] = code + (i == 1 ? 7 : i == 2 ? 8 : 5);
    set_word(&program, add_bucket(&program, 8, frames, ARRAY_LEN(frames)), 1);
    read_again(&program);
    struct go_change change = expect(&program, true, 1, 8);
    assert_int_equal(change.frame_count, ARRAY_LEN(frames) - 1);
    assert_int_equal(change.frames[1], code + 7);
    assert_false(change.is_whole);
    end_program(&program);
}

static void test_a_large_profile_comes_in_parts_that_are_all_initial(void **state) {
    struct program program;
    start_program(&program, 1);
    for (size_t i = 0; i <= GO_MAX_CHANGES; i++)
        set_word(&program, add_bucket(&program, 8, (uint64_t[]){ROOT}, 1), 1);
    assert_int_equal(read_again(&program), GO_UNFINISHED);
    assert_int_equal(read_again(&program), GO_READ);
    assert_true(expect(&program, true, GO_MAX_CHANGES + 1, 8).is_initial);
    end_program(&program);
}

static void test_a_long_leak_has_few_blocks_and_stays_accurate(void **state) {
    struct program program;
    start_program(&program, 1);
    uint64_t counts = add_bucket(&program, 1000, (uint64_t[]){ROOT}, 1), bytes = 0, rounds = 100000;
    for (uint64_t round = 1; round <= rounds; round++) {
        set_word(&program, counts, round);
        read_again(&program);
        for (struct go_change change; go_change_take(&program.unread, &change);)
            bytes += change.bytes;
    }
    assert_in_range(program.profile.block_count, 256, 2000);
    assert_in_range(bytes, rounds * 995, rounds * 1000);
    end_program(&program);
}

static void test_a_profile_that_is_off_empty_or_wrong_is_told_apart(void **state) {
    struct program program;
    start_program(&program, 0);
    assert_int_equal(read_again(&program), GO_NO_PROFILE);
    set_word(&program, GO_PROCESS_RATE, 1);
    add_bucket(&program, 8, NULL, 0);
    assert_int_equal(read_again(&program), GO_UNPUBLISHED);

    uint64_t head = GO_PROCESS_START + program.memory.len;
    add_bucket(&program, 8, NULL, 0);
    set_word(&program, head + 16, 2);
    assert_int_equal(read_again(&program), GO_UNKNOWN_LAYOUT);
    set_word(&program, head + 16, 1);
    set_word(&program, head + 8, 8);
    assert_int_equal(read_again(&program), GO_UNREADABLE);
    set_word(&program, head + 8, head);
    assert_int_equal(read_again(&program), GO_CUT);
    end_program(&program);
}

/* The probes' cost */

/* How long the probes last on a process that uses `cpus`, of which they take `probe_cpus`. */
static int64_t lifetime_ms(double cpus, double probe_cpus, double limit) {
    struct slowdown_guard guard = {};
    for (int64_t ms = 250; ms < 60000; ms += 250) {
        double ns = (double)(ms * NS_PER_MSEC);
        struct probe_usage usage = {(int64_t)ns, (int64_t)(cpus * ns), (int64_t)(probe_cpus * ns)};
        if (slowdown_exceeds(&guard, usage, limit))
            return ms;
    }
    return -1;
}

static void test_probes_come_off_the_sooner_the_more_they_exceed_the_limit(void **state) {
    assert_int_equal(lifetime_ms(1, 0.09, 0.1), -1);
    assert_in_range(lifetime_ms(1, 0.12, 0.1), 2000, 4000);
    assert_int_equal(lifetime_ms(1, 0.9, 0.1), 250);
    assert_int_equal(lifetime_ms(1, 1.2, 0.1), 250); /* their cost was overestimated */
    assert_int_equal(lifetime_ms(1, 1.2, SLOWDOWN_MAX), -1);
}

static void test_the_slowdown_is_of_the_cpus_in_use_and_of_one_at_least(void **state) {
    assert_int_equal(lifetime_ms(16, 1, 0.1), -1);
    assert_int_equal(lifetime_ms(0.03, 0.02, 0.1), -1);
    struct probe_usage usage = {NS_PER_SEC, 5 * NS_PER_SEC, NS_PER_SEC};
    assert_float_equal(slowdown_between((struct probe_usage){}, usage), 0.25, 1e-6);
    struct probe_usage starved = {10 * NS_PER_SEC, 5 * NS_PER_SEC, NS_PER_SEC, 0, 5 * NS_PER_SEC};
    assert_float_equal(slowdown_between((struct probe_usage){}, starved), 0.25, 1e-6);
}

static void test_the_interval_settles_within_the_budget_and_comes_back(void **state) {
    for (size_t processes = 1; processes <= 64; processes *= 8) {
        uint32_t shift = 14;
        for (int tick = 0; tick < 8; tick++)
            shift = sample_rate_next_shift(shift, GIB >> shift, NS_PER_SEC, processes);
        uint64_t budget = MIN(HEAP_PROCESS_RATE, HEAP_SESSION_RATE / processes);
        assert_in_range(GIB >> shift, budget / 2, budget);
        for (int tick = 0; tick < 20; tick++)
            shift = sample_rate_next_shift(shift, 0, NS_PER_SEC, processes);
        assert_int_equal(shift, 14);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_growth_is_taken_and_the_newest_is_released_first),
        cmocka_unit_test(test_samples_are_scaled_by_their_chance),
        cmocka_unit_test(test_the_marks_of_inlined_calls_are_left_out_and_a_cut_stack_says_so),
        cmocka_unit_test(test_a_large_profile_comes_in_parts_that_are_all_initial),
        cmocka_unit_test(test_a_long_leak_has_few_blocks_and_stays_accurate),
        cmocka_unit_test(test_a_profile_that_is_off_empty_or_wrong_is_told_apart),
        cmocka_unit_test(test_probes_come_off_the_sooner_the_more_they_exceed_the_limit),
        cmocka_unit_test(test_the_slowdown_is_of_the_cpus_in_use_and_of_one_at_least),
        cmocka_unit_test(test_the_interval_settles_within_the_budget_and_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

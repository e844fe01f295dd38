/* When a later read of another stack may stand for a sample, on a simulated clock. */
#include "base/clock.h"
#include "record/other_stacks.h"
#include "unit.h"

#define TID 7
#define PLACE 11
#define ONE_CALLER 0x100
#define ANOTHER_CALLER 0x200

static int set_up(void **state) {
    *state = xnew(struct other_stacks, 1);
    return 0;
}

static int tear_down(void **state) {
    other_stacks_free(*state);
    free(*state);
    return 0;
}

static struct stack_visit *sample_at(struct other_stacks *stacks, int64_t ms, uint64_t place) {
    return other_stacks_note(stacks, TID, ms * NS_PER_MSEC, place);
}

/* Two samples, and a read soon after that finds `caller`. */
static struct stack_visit *read_at(struct other_stacks *stacks, int64_t ms, uint64_t caller) {
    sample_at(stacks, ms - 2, PLACE);
    struct stack_visit *visit = sample_at(stacks, ms - 1, PLACE);
    assert_true(visit_wants_read(stacks, visit));
    visit_add_read(visit, ms * NS_PER_MSEC, &(struct unwind_frame){caller}, caller != 0);
    return visit;
}

static void a_read_counts_once_a_later_sample_is_in_the_same_place(void **state) {
    struct stack_visit *visit = read_at(*state, 10, ONE_CALLER);
    sample_at(*state, 10, PLACE);
    assert_null(visit_frames(*state, visit));
    sample_at(*state, 11, PLACE);
    assert_int_equal(visit_frames(*state, visit)->items[0].offset, ONE_CALLER);
}

static void a_read_after_the_thread_was_elsewhere_does_not(void **state) {
    const struct {
        int64_t after_ms;
        uint64_t place;
    } absences[] = {{1, 0}, {1, PLACE + 1}, {500, PLACE}};
    for (size_t i = 0; i < ARRAY_LEN(absences); i++) {
        int64_t ms = 1000 * (int64_t)(i + 1);
        struct stack_visit *visit = read_at(*state, ms, ONE_CALLER);
        visit->refs++;
        sample_at(*state, ms + absences[i].after_ms, absences[i].place);
        sample_at(*state, ms + absences[i].after_ms + 1, PLACE);
        assert_null(visit_frames(*state, visit));
        assert_false(visit_awaits(*state, visit, ms * NS_PER_MSEC));
        visit_unref(visit);
    }
}

static void reads_that_disagree_are_all_dropped_while_the_samples_still_wait(void **state) {
    read_at(*state, 10, ONE_CALLER);
    struct stack_visit *visit = read_at(*state, 20, ANOTHER_CALLER);
    assert_true(visit_awaits(*state, visit, 8 * NS_PER_MSEC));
    sample_at(*state, 21, PLACE);
    assert_false(visit_awaits(*state, visit, 8 * NS_PER_MSEC));
    assert_null(visit_frames(*state, visit));

    sample_at(*state, 1000, PLACE);
    assert_false(visit_wants_read(*state, sample_at(*state, 1001, PLACE)));
}

static void a_read_that_misses_the_root_spoils_the_place(void **state) {
    read_at(*state, 10, ONE_CALLER);
    read_at(*state, 20, 0);
    assert_null(visit_frames(*state, sample_at(*state, 21, PLACE)));
}

static void samples_of_a_thread_that_fell_silent_stop_waiting(void **state) {
    struct stack_visit *visit = read_at(*state, 10, ONE_CALLER);
    visit->refs++;
    other_stacks_expire(*state, 20 * NS_PER_MSEC);
    assert_true(visit_awaits(*state, visit, 8 * NS_PER_MSEC));
    other_stacks_expire(*state, NS_PER_SEC);
    assert_false(visit_awaits(*state, visit, 8 * NS_PER_MSEC));
    visit_unref(visit);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_read_counts_once_a_later_sample_is_in_the_same_place),
        TEST(a_read_after_the_thread_was_elsewhere_does_not),
        TEST(reads_that_disagree_are_all_dropped_while_the_samples_still_wait),
        TEST(a_read_that_misses_the_root_spoils_the_place),
        TEST(samples_of_a_thread_that_fell_silent_stop_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

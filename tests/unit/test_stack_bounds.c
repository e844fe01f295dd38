/* Leaving out the part of a stack's copy that lies beyond its outermost frame. */
#include "record/stack_bounds.h"
#include "unit.h"
#include "unwind/unwind.h"

#define BASE UINT64_C(0x7f0000000000)
#define WORDS 64
#define LINK 40
#define MASK unwind_least_register_mask(unwind_arch_native())

struct fixture {
    struct stack_bounds roots;
    uint64_t memory[WORDS], registers[2];
    struct sample sample;
};

/* A sample whose copy runs from one word of the memory up to another. */
static const struct sample *sample_of(struct fixture *fixture, int32_t tid, size_t first,
                                      size_t end) {
    fixture->registers[0] = BASE + 8 * first;
    fixture->sample = (struct sample){.origin.tid = tid,
                                      .registers = fixture->registers,
                                      .stack = fixture->memory + first,
                                      .stack_bytes = 8 * (end - first)};
    return &fixture->sample;
}

static uint64_t words_kept(struct fixture *fixture, int32_t tid, size_t first, size_t end) {
    return stack_bounds_trim(&fixture->roots, sample_of(fixture, tid, first, end), MASK) / 8;
}

static int set_up(void **state) {
    struct fixture *fixture = *state = xnew(struct fixture, 1);
    fixture->memory[LINK] = 0x401234;
    stack_bounds_note(&fixture->roots, sample_of(fixture, 7, 10, WORDS), MASK,
                      BASE + UINT64_C(8) * LINK);
    return 0;
}

static int tear_down(void **state) {
    free(*state);
    return 0;
}

static void a_copy_ends_with_the_link_at_any_depth(void **state) {
    assert_int_equal(words_kept(*state, 7, 0, WORDS), LINK + 1);
    assert_int_equal(words_kept(*state, 7, LINK, WORDS), 1);
}

static void a_copy_without_the_link_is_kept_whole(void **state) {
    assert_int_equal(words_kept(*state, 7, 0, LINK), LINK);
    assert_int_equal(words_kept(*state, 7, LINK + 1, WORDS), WORDS - LINK - 1);
    assert_int_equal(words_kept(*state, 7, 0, 0), 0);
    assert_int_equal(words_kept(*state, 8, 0, WORDS), WORDS);
}

static void memory_that_became_another_stack_is_kept_whole(void **state) {
    struct fixture *fixture = *state;
    fixture->memory[LINK]++;
    assert_int_equal(words_kept(fixture, 7, 0, WORDS), WORDS);
}

static void a_stack_that_did_not_reach_its_root_ends_the_trimming(void **state) {
    struct fixture *fixture = *state;
    stack_bounds_note(&fixture->roots, sample_of(fixture, 7, 0, LINK + 1), MASK, 0);
    assert_int_equal(words_kept(fixture, 7, 0, WORDS), WORDS);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_copy_ends_with_the_link_at_any_depth),
        TEST(a_copy_without_the_link_is_kept_whole),
        TEST(memory_that_became_another_stack_is_kept_whole),
        TEST(a_stack_that_did_not_reach_its_root_ends_the_trimming),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

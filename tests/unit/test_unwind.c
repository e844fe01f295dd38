/* The program samples itself, and backtrace(3), which is libgcc's unwinder, is the judge. Every
 * test runs on images read from ELF files and again on tables. */
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "self.h"
#include "unit.h"
#include "unwind_subjects.h"

#define ROOM_BYTES (512 * KIB)
#define NOINLINE __attribute__((noinline))

struct fixture {
    struct self self;
    struct unwinder *unwinder;
    uintptr_t stack_top;
    struct self_sample sample;
    void *expected[UNWIND_MAX_FRAMES];
    size_t expected_count;
    struct unwind_frame frames[UNWIND_MAX_FRAMES];
    size_t count;
    jmp_buf escape;
    volatile sig_atomic_t sampled;
};

static int set_up(void **state, enum image_form form) {
    struct fixture *fixture = *state = xnew(struct fixture, 1);
    backtrace(fixture->expected, 1); /* loads libgcc, which a signal handler must not */
    self_open(&fixture->self, form);
    fixture->unwinder = unwinder_new();
    fixture->stack_top = self_stack_top();
    fixture->sample.stack = xmalloc(ROOM_BYTES);
    return 0;
}

static int set_up_elf(void **state) {
    return set_up(state, FORM_ELF);
}

static int set_up_tables(void **state) {
    return set_up(state, FORM_TABLE);
}

static int tear_down(void **state) {
    struct fixture *fixture = *state;
    self_free(&fixture->self);
    unwinder_free(fixture->unwinder);
    free(fixture->sample.stack);
    free(fixture);
    return 0;
}

/* Keeps the part of a backtrace from `first` on. */
static void expect_from(struct fixture *fixture, uintptr_t first) {
    size_t count = (size_t)backtrace(fixture->expected, UNWIND_MAX_FRAMES), skipped = 0;
    while (skipped < count && (uintptr_t)fixture->expected[skipped] != first)
        skipped++;
    fixture->expected_count = count - skipped;
    memmove(fixture->expected, fixture->expected + skipped, (count - skipped) * sizeof(void *));
}

/* The sample's leaf is this function, and the expected frames are its callers. */
static NOINLINE void sample_here(void *context) {
    struct fixture *fixture = context;
    ucontext_t registers = {};
    getcontext(&registers);
    self_capture(&registers, fixture->stack_top, ROOM_BYTES, &fixture->sample);
    expect_from(fixture, (uintptr_t)__builtin_return_address(0));
}

static enum unwind_end unwind_input(struct fixture *fixture, struct unwind_input input) {
    return unwind_stack(fixture->unwinder, &input, fixture->frames, &fixture->count);
}

static enum unwind_end unwind(struct fixture *fixture) {
    return unwind_input(fixture, self_input(&fixture->self, &fixture->sample));
}

static uint64_t frame_address(const struct fixture *fixture, size_t index) {
    return self_address(&fixture->self, &fixture->frames[index]);
}

/* Frames from `first` on are the expected ones from `skipped` on, as far as they go. Returns how
 * many are exact addresses, as the two on either side of a signal are, and not calls. */
static size_t check_frames(const struct fixture *fixture, size_t first, size_t skipped) {
    size_t exact = 0;
    assert_in_range(fixture->count - first, 0, fixture->expected_count - skipped);
    for (size_t i = first; i < fixture->count; i++) {
        uint64_t expected = (uintptr_t)fixture->expected[i - first + skipped];
        assert_in_range(frame_address(fixture, i), expected - 1, expected);
        exact += frame_address(fixture, i) == expected;
    }
    return exact;
}

static void check_input(struct fixture *fixture, struct unwind_input input, size_t exact) {
    assert_int_equal(unwind_input(fixture, input), UNWIND_ROOT);
    assert_int_equal(fixture->count, 1 + fixture->expected_count);
    assert_int_equal(check_frames(fixture, 1, 0), exact);
}

/* From the full copy, and again from one that ends at the root's link. */
static void check_whole(struct fixture *fixture, size_t exact) {
    struct unwind_input input = self_input(&fixture->self, &fixture->sample);
    check_input(fixture, input, exact);
    uint64_t link = unwinder_root_link(fixture->unwinder);
    uint64_t sp = unwind_stack_pointer(input.arch, input.register_mask, input.registers);
    assert_in_range(link, sp, sp + input.stack_bytes - 8);
    input.stack_bytes = link + 8 - sp;
    check_input(fixture, input, exact);
}

static NOINLINE unsigned recurse(struct fixture *fixture, unsigned depth) {
    volatile unsigned kept = depth;
    if (depth)
        recurse(fixture, depth - 1);
    else
        sample_here(fixture);
    return kept;
}

static void deep_calls_reach_the_root(void **state) {
    recurse(*state, 1000);
    check_whole(*state, 0);
}

static void too_many_frames_are_truncated(void **state) {
    struct fixture *fixture = *state;
    recurse(fixture, UNWIND_MAX_FRAMES);
    assert_int_equal(unwind(fixture), UNWIND_TRUNCATED);
    assert_in_range(fixture->count, UNWIND_MAX_FRAMES / 4, UNWIND_MAX_FRAMES);
}

static void *sample_thread(void *context) {
    struct fixture *fixture = context;
    uintptr_t main_top = TAKE(fixture->stack_top, self_stack_top());
    recurse(fixture, 3);
    fixture->stack_top = main_top;
    return NULL;
}

static void a_thread_has_a_root_of_its_own(void **state) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, sample_thread, *state), 0);
    pthread_join(thread, NULL);
    check_whole(*state, 0);
}

static NOINLINE _Noreturn void never_return(struct fixture *fixture) {
    sample_here(fixture);
    longjmp(fixture->escape, 1);
}

static NOINLINE void end_in_a_call(struct fixture *fixture) {
    never_return(fixture);
}

static void a_call_that_ends_its_caller_stays_in_it(void **state) {
    struct fixture *fixture = *state;
    if (setjmp(fixture->escape) == 0)
        end_in_a_call(fixture);
    check_whole(fixture, 0);
    struct image_function caller;
    assert_true(
        image_find_function(fixture->self.modules.items[fixture->frames[2].module].region.image,
                            fixture->frames[2].offset, &caller));
    assert_non_null(after_prefix(caller.name, "end_in_a_call"));
}

static void sample_in_handler(int number, siginfo_t *info, void *context) {
    struct fixture *fixture = info->si_value.sival_ptr;
    sample_here(fixture);
    fixture->sampled = true;
}

static void a_signal_handler_leads_back_to_what_it_interrupted(void **state) {
    struct sigaction action = {.sa_sigaction = sample_in_handler, .sa_flags = SA_SIGINFO};
    sigaction(SIGUSR1, &action, NULL);
    pthread_sigqueue(pthread_self(), SIGUSR1, (union sigval){.sival_ptr = *state});
    check_whole(*state, 2);
}

static NOINLINE void realign(struct fixture *fixture, size_t size_bytes) {
    _Alignas(256) volatile char aligned[8] = {};
    volatile char *variable = __builtin_alloca(size_bytes);
    *variable = aligned[0];
    recurse(fixture, 2);
    aligned[1] = *variable;
}

static void a_realigned_stack_is_followed(void **state) {
    realign(*state, 1 + (size_t)getpid() % 64);
    check_whole(*state, 0);
}

static void a_frame_kept_in_another_register_is_followed(void **state) {
    call_with_frame_in_register(*state, sample_here);
    check_whole(*state, 0);
}

static void a_frame_given_by_an_expression_is_followed(void **state) {
    call_with_frame_in_memory(*state, sample_here);
    check_whole(*state, 0);
}

/* backtrace() cannot see past code without .eh_frame, so the callers are learnt beforehand. */
static NOINLINE void check_through(struct fixture *fixture, subject_fn *subject, size_t frames) {
    sample_here(fixture);
    AUTO_FREE void *callers = xmemdup(fixture->expected, sizeof(fixture->expected));
    size_t caller_count = fixture->expected_count;
    subject(fixture, sample_here);
    memcpy(fixture->expected, callers, sizeof(fixture->expected));
    fixture->expected_count = caller_count;

    assert_int_equal(unwind(fixture), UNWIND_ROOT);
    assert_int_equal(fixture->count, 1 + frames + caller_count);
    assert_int_equal(check_frames(fixture, 1 + frames + 1, 1), 0);
}

static void cfi_is_derived_for_code_that_has_none(void **state) {
    check_through(*state, call_twice_without_cfi, 2);
    check_through(*state, call_without_anything, 1);
}

static void debug_frame_serves_where_eh_frame_is_missing(void **state) {
    check_through(*state, call_with_debug_frame, 1);
}

static void code_that_loses_track_of_its_frame_is_truncated(void **state) {
    struct fixture *fixture = *state;
    call_with_lost_frame(fixture, sample_here);
    assert_int_equal(unwind(fixture), UNWIND_TRUNCATED);
    assert_int_equal(fixture->count, 2);
}

static void sample_interrupted(int number, siginfo_t *info, void *context) {
    struct fixture *fixture = info->si_value.sival_ptr;
    self_capture(context, fixture->stack_top, ROOM_BYTES, &fixture->sample);
    expect_from(fixture, fixture->sample.registers[SELF_PC]);
    fixture->sampled = true;
}

static void print_time(void) {
    char text[64];
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    snprintf(text, sizeof(text), "%ld %s", now.tv_nsec, "ns");
}

/* Lands in prologues, epilogues, PLT stubs, the vDSO and libc's assembly code. */
static void any_instruction_can_be_the_leaf(void **state) {
    struct fixture *fixture = *state;
    struct sigaction action = {.sa_sigaction = sample_interrupted, .sa_flags = SA_SIGINFO};
    sigaction(SIGPROF, &action, NULL);
    struct sigevent event = {.sigev_signo = SIGPROF, .sigev_value.sival_ptr = fixture};
    timer_t timer;
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    /* Binds the symbols, as libgcc crashes on the rules of aarch64's lazy binding. */
    timer_settime(timer, 0, &(struct itimerspec){}, NULL);
    print_time();
    for (long i = 0; i < 2000; i++) {
        fixture->sampled = false;
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 50000 + i}, NULL);
        while (!fixture->sampled)
            print_time();
        assert_int_equal(unwind(fixture), UNWIND_ROOT);
        /* libgcc stops at a PLT stub that has no call-frame information. */
        if (fixture->expected_count > 1) {
            assert_int_equal(fixture->count, fixture->expected_count);
            assert_int_equal(check_frames(fixture, 0, 0), 1);
        }
    }
    timer_delete(timer);
}

static void a_short_copy_gives_right_frames_and_is_never_whole(void **state) {
    struct fixture *fixture = *state;
    realign(fixture, 1 + (size_t)getpid() % 64);
    struct unwind_input input = self_input(&fixture->self, &fixture->sample);
    for (input.stack_bytes = 0; input.stack_bytes < fixture->sample.stack_bytes;
         input.stack_bytes += 4) {
        AUTO_FREE void *copy = xmemdup(fixture->sample.stack, MAX(input.stack_bytes, 1));
        input.stack = copy;
        enum unwind_end end = unwind_input(fixture, input);
        assert_int_equal(check_frames(fixture, 1, 0), 0);
        assert_int_equal(end == UNWIND_ROOT, fixture->count == 1 + fixture->expected_count);
    }
}

static void a_damaged_stack_is_survived(void **state) {
    struct fixture *fixture = *state;
    realign(fixture, 1 + (size_t)getpid() % 64);
    uint64_t seed = 1, *words = (uint64_t *)fixture->sample.stack;
    size_t count = fixture->sample.stack_bytes / 8;
    for (int i = 0; i < 20000; i++) {
        words[test_random(&seed) % count] = words[test_random(&seed) % count] + i % 64;
        fixture->sample.registers[SELF_PC] += test_random(&seed) % 65 - 32;
        unwind(fixture);
        assert_in_range(fixture->count, 1, UNWIND_MAX_FRAMES);
    }
}

static int locate_only_this_program(void *context, uint64_t address, struct unwind_region *ret) {
    struct unwind_region own;
    self_locate(context, (uintptr_t)sample_here, &own);
    int r = self_locate(context, address, ret);
    return r == 0 && ret->module != own.module ? -EAGAIN : r;
}

static void an_image_that_is_not_ready_is_worth_another_try(void **state) {
    struct fixture *fixture = *state;
    recurse(fixture, 2);
    struct unwind_input input = self_input(&fixture->self, &fixture->sample);
    input.layout_id = 7;
    input.locate = locate_only_this_program;
    assert_int_equal(unwind_input(fixture, input), UNWIND_PENDING);
    assert_int_equal(check_frames(fixture, 1, 0), 0);
    input.locate = self_locate;
    assert_int_equal(unwind_input(fixture, input), UNWIND_ROOT);
}

static void cfi_are_not_remembered_beyond_their_image(void **state) {
    struct fixture *fixture = *state;
    recurse(fixture, 2);
    check_whole(fixture, 0);
    struct self_module *own = &fixture->self.modules.items[fixture->frames[0].module];
    /* Another image, likely at the same place in memory, that has no rules. */
    AUTO_CLOSE int fd = memory_file("1000 T name\n", 12);
    image_unref(own->region.image);
    assert_int_equal(image_open_kallsyms(fd, &own->region.image, NULL), 0);
    fixture->sample.registers[SELF_FP] = 0;
    unwind(fixture);
    assert_in_range(fixture->count, 1, 2);
}

static void authentication_codes_are_not_part_of_an_address(void **state) {
    if (unwind_arch_native() != UNWIND_ARCH_AARCH64) {
        print_message("only aarch64 has pointer authentication\n");
        skip();
    }
    struct fixture *fixture = *state;
    recurse(fixture, 5);
    uint64_t *words = (uint64_t *)fixture->sample.stack;
    for (size_t i = 0; i < fixture->sample.stack_bytes / 8; i++)
        for (size_t j = 0; j < fixture->expected_count; j++)
            if (words[i] == (uintptr_t)fixture->expected[j])
                words[i] |= UINT64_C(0x5a) << 48;
    check_whole(fixture, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deep_calls_reach_the_root),
        cmocka_unit_test(too_many_frames_are_truncated),
        cmocka_unit_test(a_thread_has_a_root_of_its_own),
        cmocka_unit_test(a_call_that_ends_its_caller_stays_in_it),
        cmocka_unit_test(a_signal_handler_leads_back_to_what_it_interrupted),
        cmocka_unit_test(a_realigned_stack_is_followed),
        cmocka_unit_test(a_frame_kept_in_another_register_is_followed),
        cmocka_unit_test(a_frame_given_by_an_expression_is_followed),
        cmocka_unit_test(cfi_is_derived_for_code_that_has_none),
        cmocka_unit_test(debug_frame_serves_where_eh_frame_is_missing),
        cmocka_unit_test(code_that_loses_track_of_its_frame_is_truncated),
        cmocka_unit_test(any_instruction_can_be_the_leaf),
        cmocka_unit_test(a_short_copy_gives_right_frames_and_is_never_whole),
        cmocka_unit_test(a_damaged_stack_is_survived),
        cmocka_unit_test(an_image_that_is_not_ready_is_worth_another_try),
        cmocka_unit_test(authentication_codes_are_not_part_of_an_address),
        cmocka_unit_test(cfi_are_not_remembered_beyond_their_image), /* spoils the fixture */
    };
    return cmocka_run_group_tests_name("elf", tests, set_up_elf, tear_down) +
           cmocka_run_group_tests_name("tables", tests, set_up_tables, tear_down);
}

/* How a sample's call chain and copied stack become one list of frames. */
#include "unit.h"
#include "unwind/trace.h"

#define MAX_CHAIN 6

/* User code is module 1 at 0x1000, from offset 0x100. The kernel is module 2 at 0x9000. */
static const struct mapping user_code = {0x1000, 0x2000, 0x100, 1};
static const struct mapping kernel_code = {0x9000, 0xa000, 0x9000, 2};

struct expected {
    enum trace_end end;
    size_t count, kernel_count;
    struct unwind_frame frames[MAX_CHAIN];
};

static int never_ready(void *context, uint32_t module, struct image **ret) {
    return -EAGAIN;
}

static void assert_trace(const struct sample *sample, const struct expected *expected) {
    struct process_state process = {.layout_id = 1, .space = space_with(NULL, &user_code)};
    struct space *kernel = space_with(NULL, &kernel_code);
    AUTO_FREE struct tracer *tracer = xnew(struct tracer, 1);
    tracer->arch = UNWIND_ARCH_X86_64;
    tracer->image_of = never_ready;
    assert_int_equal(
        tracer_run(tracer, sample, unwind_register_mask(tracer->arch), MAX_CHAIN, &process, kernel),
        expected->end);
    assert_int_equal(tracer->count, expected->count);
    assert_int_equal(tracer->kernel_count, expected->kernel_count);
    for (size_t i = 0; i < MIN(expected->count, MAX_CHAIN); i++) {
        assert_int_equal(tracer->frames[i].offset, expected->frames[i].offset);
        assert_int_equal(tracer->frames[i].module, expected->frames[i].module);
    }
    tracer_release(tracer);
    space_unref(process.space);
    space_unref(kernel);
}

#define SAMPLE(where, address, ...)                                                                \
    (struct sample) {                                                                              \
        .mode = PERF_RECORD_MISC_##where, .ip = (address), .chain = (uint64_t[]){__VA_ARGS__},     \
        .chain_length = sizeof((uint64_t[]){__VA_ARGS__}) / 8                                      \
    }

static void callers_lie_before_their_return_addresses(void **state) {
    assert_trace(
        &SAMPLE(KERNEL, 0x9010, PERF_CONTEXT_KERNEL, 0x9010, 0x9020, PERF_CONTEXT_USER, 0x1030,
                0x2000),
        &(struct expected){TRACE_WHOLE, 4, 2, {{0x9010, 2}, {0x901f, 2}, {0x130, 1}, {0x10ff, 1}}});
}

static void the_leaf_is_the_sampled_instruction(void **state) {
    assert_trace(&SAMPLE(USER, 0x1005, PERF_CONTEXT_USER, 0x1010, 0x1020),
                 &(struct expected){TRACE_WHOLE, 2, 0, {{0x105, 1}, {0x11f, 1}}});
    assert_trace(&(struct sample){.mode = PERF_RECORD_MISC_KERNEL, .ip = 0x9005},
                 &(struct expected){TRACE_WHOLE, 1, 1, {{0x9005, 2}}});
    assert_trace(&(struct sample){.mode = PERF_RECORD_MISC_GUEST_USER, .ip = 0x1005},
                 &(struct expected){TRACE_WHOLE, 1, 0, {{0x1005, UNWIND_NO_MODULE}}});
}

static void a_chain_that_strays_or_is_cut_is_truncated(void **state) {
    assert_trace(&SAMPLE(USER, 0x1010, PERF_CONTEXT_USER, 0x1010, 0x7777, 0x1020),
                 &(struct expected){TRACE_TRUNCATED, 1, 0, {{0x110, 1}}});
    assert_trace(&SAMPLE(USER, 0x1000, 0x1000, 0x1002, 0x1003, 0x1004, 0x1005, 0x1006),
                 &(struct expected){
                     TRACE_TRUNCATED,
                     MAX_CHAIN,
                     0,
                     {{0x100, 1}, {0x101, 1}, {0x102, 1}, {0x103, 1}, {0x104, 1}, {0x105, 1}}});
}

static void a_corrupt_chain_leaves_only_the_leaf(void **state) {
    assert_trace(&SAMPLE(KERNEL, 0x9010, PERF_CONTEXT_KERNEL, 0x9010, 0x9020, (uint64_t)-7, 0x1030),
                 &(struct expected){TRACE_INVALID, 1, 1, {{0x9010, 2}}});
}

static void the_copied_stack_follows_the_kernel_and_may_wait_for_an_image(void **state) {
    uint64_t registers[64], stack[4] = {};
    for (size_t i = 0; i < ARRAY_LEN(registers); i++)
        registers[i] = 0x1040;
    struct sample sample = SAMPLE(KERNEL, 0x9010, PERF_CONTEXT_KERNEL, 0x9010);
    sample.register_abi = PERF_SAMPLE_REGS_ABI_64;
    sample.registers = registers;
    sample.stack = stack;
    sample.stack_bytes = sizeof(stack);
    assert_trace(&sample, &(struct expected){TRACE_PENDING, 2, 1, {{0x9010, 2}, {0x140, 1}}});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callers_lie_before_their_return_addresses),
        cmocka_unit_test(the_leaf_is_the_sampled_instruction),
        cmocka_unit_test(a_chain_that_strays_or_is_cut_is_truncated),
        cmocka_unit_test(a_corrupt_chain_leaves_only_the_leaf),
        cmocka_unit_test(the_copied_stack_follows_the_kernel_and_may_wait_for_an_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

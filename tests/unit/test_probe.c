/* Probes, run on this process's own memory. */
#include "base/cleanup.h"
#include "base/cursor.h"
#include "runtime/probe.h"
#include "unit.h"

struct node {
    const struct node *next;
    uint32_t length;
    char name[20];
};

enum {
    NODE = PROBE_FIRST_FREE,
    LENGTH,
    SEEN
};

static bool read_own(void *context, uint64_t address, void *out, size_t size_bytes) {
    if (address < 4096)
        return false;
    memcpy(out, (const void *)address, size_bytes);
    return true;
}

/* Outputs each node's length, and its name unless that has been seen. */
static struct probe list_probe(void) {
    struct probe_builder builder = {};
    probe_sum(&builder, NODE, PROBE_THREAD_POINTER, 0);
    unsigned top = probe_if(&builder, NODE, PROBE_IF_EQUAL, PROBE_ZERO, 0, PROBE_EXIT);
    probe_fetch(&builder, NODE, 0, sizeof(struct node));
    probe_output(&builder, probe_field(&builder, LENGTH, offsetof(struct node, length), 4));
    probe_add(&builder, (struct probe_op){PROBE_SEEN, SEEN, NODE});
    unsigned skip = probe_if(&builder, SEEN, PROBE_IF_UNEQUAL, PROBE_ZERO, 0, 0);
    probe_copy(&builder, NODE, offsetof(struct node, name), LENGTH, 12);
    probe_land(&builder, skip);
    probe_field(&builder, NODE, offsetof(struct node, next), 8);
    probe_jump(&builder, top);
    assert_true(probe_finish(&builder));
    return builder.probe;
}

static bool run(const struct node *first, bool has_seen_all, struct buffer *out) {
    struct probe probe = list_probe();
    struct probe_thread thread = {(uintptr_t)first, NULL, read_own, NULL, has_seen_all};
    return probe_run(&probe, &thread, out);
}

static void a_list_is_copied_with_its_names_cut_and_padded(void **state) {
    struct node last = {NULL, 17, "a name of 17 bytes"}, first = {&last, 3, "one and more"};
    AUTO(buffer_free) struct buffer out = {};
    assert_true(run(&first, false, &out));
    static const char expected[] = "\3\0\0\0\0\0\0\0one\0\0\0\0\0"
                                   "\21\0\0\0\0\0\0\0a name of 17\0\0\0\0";
    assert_int_equal(out.len, sizeof(expected) - 1);
    assert_memory_equal(out.data, expected, out.len);

    out.len = 0;
    assert_true(run(&first, true, &out));
    assert_int_equal(out.len, 2 * sizeof(uint64_t));
}

static void memory_that_cannot_be_read_is_zeroes(void **state) {
    struct node first = {(const struct node *)8, 0};
    AUTO(buffer_free) struct buffer out = {};
    assert_true(run(&first, true, &out));
    assert_int_equal(out.len, 2 * sizeof(uint64_t));
    assert_int_equal(load_u64(out.data, 1), 0);
}

static void a_list_without_end_is_cut(void **state) {
    struct node loop = {&loop, 12, "over and over"};
    AUTO(buffer_free) struct buffer out = {};
    assert_false(run(&loop, false, &out));
    assert_in_range(out.len, 1, PROBE_MAX_OUTPUT_BYTES + PROBE_COPY_BYTES);
}

static void a_probe_that_is_too_long_has_no_id(void **state) {
    struct probe_builder builder = {};
    for (size_t i = 0; i <= PROBE_MAX_OPS; i++)
        probe_output(&builder, probe_sum(&builder, NODE, NODE, i));
    assert_false(probe_finish(&builder));
    assert_int_equal(builder.probe.id, 0);
}

static bool read_anything(void *random, uint64_t address, void *out, size_t size_bytes) {
    memset(out, (int)test_random(random), size_bytes);
    return true;
}

/* A reader that has been subverted can send any. The sanitizers judge this. */
static void any_operations_stay_within_their_limits(void **state) {
    uint64_t random = 1, saved[SAVED_REGISTERS] = {};
    for (int round = 0; round < 300; round++) {
        struct probe probe;
        for (struct probe_op *op = probe.ops; op < probe.ops + PROBE_MAX_OPS; op++) {
            uint64_t bits = test_random(&random);
            memcpy(op, &bits, sizeof(bits));
            op->code = 1 + op->code % PROBE_IF_BELOW;
            op->size %= round % 2 ? PROBE_MAX_OPS : 2 * PROBE_COPY_BYTES;
            op->value = test_random(&random) >> bits % 64;
        }
        AUTO(buffer_free) struct buffer out = {};
        probe_run(&probe, &(struct probe_thread){0, saved, read_anything, &random}, &out);
        assert_in_range(out.len, 0, PROBE_MAX_OUTPUT_BYTES + PROBE_COPY_BYTES);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_is_copied_with_its_names_cut_and_padded),
        cmocka_unit_test(memory_that_cannot_be_read_is_zeroes),
        cmocka_unit_test(a_list_without_end_is_cut),
        cmocka_unit_test(a_probe_that_is_too_long_has_no_id),
        cmocka_unit_test(any_operations_stay_within_their_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

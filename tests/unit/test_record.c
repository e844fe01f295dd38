/* Records are written here in the order of perf_event_open(2), and must read back. */
#include <sys/mman.h>

#include "base/buffer.h"
#include "kernel/record.h"
#include "unit.h"

#define PUT(out, ...) buffer_put(out, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))
#define PUT_IF(out, flag, ...) ((flag) ? PUT(out, __VA_ARGS__) : (void)0)
#define PAIR(low, high) ((uint64_t)(high) << 32 | (low))
#define NOISE UINT64_C(0xdddddddddddddddd)

/* A copy of just `size_bytes`, so that a sanitizer sees any read beyond it. */
static void *seal(const struct buffer *record, uint32_t type, uint16_t misc, size_t size_bytes) {
    struct perf_event_header header = {type, misc, (uint16_t)size_bytes};
    return memcpy(xmemdup(record->data, size_bytes), &header, sizeof(header));
}

static void put_readings(struct buffer *out, uint64_t format) {
    bool group = format & PERF_FORMAT_GROUP;
    PUT(out, group ? 2 : 100);
    PUT_IF(out, format & PERF_FORMAT_TOTAL_TIME_ENABLED, 31);
    PUT_IF(out, format & PERF_FORMAT_TOTAL_TIME_RUNNING, 32);
    for (uint64_t i = 0; i <= group; i++) {
        PUT_IF(out, group, 100 + i);
        PUT_IF(out, format & PERF_FORMAT_ID, 200 + i);
        PUT_IF(out, format & PERF_FORMAT_LOST, 300 + i);
    }
}

static void put_sample(struct buffer *out, const struct record_layout *layout, bool has_user) {
    uint64_t type = layout->sample_type;
    PUT(out, 0);
    PUT_IF(out, type & PERF_SAMPLE_IDENTIFIER, 11);
    PUT_IF(out, type & PERF_SAMPLE_IP, 12);
    PUT_IF(out, type & PERF_SAMPLE_TID, PAIR(13, 14));
    PUT_IF(out, type & PERF_SAMPLE_TIME, 15);
    PUT_IF(out, type & PERF_SAMPLE_ADDR, NOISE);
    PUT_IF(out, type & PERF_SAMPLE_ID, 11);
    PUT_IF(out, type & PERF_SAMPLE_STREAM_ID, NOISE);
    PUT_IF(out, type & PERF_SAMPLE_CPU, PAIR(16, 0xdd));
    PUT_IF(out, type & PERF_SAMPLE_PERIOD, 17);
    if (type & PERF_SAMPLE_READ)
        put_readings(out, layout->read_format);
    PUT_IF(out, type & PERF_SAMPLE_CALLCHAIN, 2, 18, 19);
    PUT_IF(out, type & PERF_SAMPLE_RAW, PAIR(12, 0xdd), NOISE);
    if (type & PERF_SAMPLE_BRANCH_STACK) {
        PUT(out, 1, NOISE, NOISE, NOISE);
        PUT_IF(out, layout->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX, NOISE);
    }
    if (has_user) {
        PUT_IF(out, type & PERF_SAMPLE_REGS_USER, PERF_SAMPLE_REGS_ABI_64, 20, 21);
        PUT_IF(out, type & PERF_SAMPLE_STACK_USER, 16, 22, NOISE, 8);
    } else {
        PUT_IF(out, type & PERF_SAMPLE_REGS_USER, PERF_SAMPLE_REGS_ABI_NONE);
        PUT_IF(out, type & PERF_SAMPLE_STACK_USER, 0);
    }
    PUT_IF(out, type & PERF_SAMPLE_WEIGHT, NOISE);
    PUT_IF(out, type & PERF_SAMPLE_DATA_SRC, NOISE);
    PUT_IF(out, type & PERF_SAMPLE_TRANSACTION, NOISE);
    PUT_IF(out, type & PERF_SAMPLE_REGS_INTR, PERF_SAMPLE_REGS_ABI_64, NOISE);
    PUT_IF(out, type & PERF_SAMPLE_PHYS_ADDR, NOISE);
    PUT_IF(out, type & PERF_SAMPLE_CGROUP, 23);
}

static bool readings_are_right(uint64_t format, struct cursor cursor) {
    struct readings readings = readings_open(format, cursor);
    uint64_t count = 0;
    bool right = true;
    for (struct reading reading; readings_next(&readings, &reading); count++)
        right &= reading.value == 100 + count &&
                 reading.id == (format & PERF_FORMAT_ID ? 200 + count : 0) &&
                 reading.lost == (format & PERF_FORMAT_LOST ? 300 + count : 0);
    return right && count == (format & PERF_FORMAT_GROUP ? 2 : 1) &&
           readings.enabled_ns == (format & PERF_FORMAT_TOTAL_TIME_ENABLED ? 31 : 0) &&
           readings.running_ns == (format & PERF_FORMAT_TOTAL_TIME_RUNNING ? 32 : 0);
}

static void assert_sample(const struct record_layout *layout, bool has_user,
                          const struct sample *sample) {
    uint64_t type = layout->sample_type;
    assert_int_equal(sample->mode, PERF_RECORD_MISC_USER);
    assert_int_equal(sample->origin.id, type & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER) ? 11 : 0);
    assert_int_equal(sample->ip, type & PERF_SAMPLE_IP ? 12 : 0);
    assert_int_equal(sample->origin.pid, type & PERF_SAMPLE_TID ? 13 : RECORD_NO_TASK);
    assert_int_equal(sample->origin.tid, type & PERF_SAMPLE_TID ? 14 : RECORD_NO_TASK);
    assert_int_equal(sample->origin.time_ns, type & PERF_SAMPLE_TIME ? 15 : 0);
    assert_int_equal(sample->origin.cpu, type & PERF_SAMPLE_CPU ? 16 : RECORD_NO_CPU);
    assert_int_equal(sample->period, type & PERF_SAMPLE_PERIOD ? 17 : 99);
    assert_true(!(type & PERF_SAMPLE_READ) ||
                readings_are_right(layout->read_format, sample->readings));
    assert_int_equal(sample->chain_length ? load_u64(sample->chain, sample->chain_length - 1) : 0,
                     type & PERF_SAMPLE_CALLCHAIN ? 19 : 0);
    assert_int_equal(sample->registers ? load_u64(sample->registers, 1) : 0,
                     has_user && type & PERF_SAMPLE_REGS_USER ? 21 : 0);
    assert_int_equal(sample->stack_bytes ? sample->stack_bytes + load_u64(sample->stack, 0) : 0,
                     has_user && type & PERF_SAMPLE_STACK_USER ? 8 + 22 : 0);
    assert_int_equal(sample->cgroup, type & PERF_SAMPLE_CGROUP ? 23 : 0);
}

static struct record_layout layout_of(uint64_t type, uint64_t choice) {
    return record_layout_of(&(struct perf_event_attr){
        .sample_type = type,
        .sample_period = 99,
        .read_format = choice & 31,
        .branch_sample_type = choice & PERF_SAMPLE_BRANCH_HW_INDEX,
        .sample_regs_user = 0x104,
        .sample_regs_intr = 0x10,
        .sample_id_all = true,
    });
}

/* AUX, the one flag among these that is left out, comes last in a record. */
static void every_combination_of_sample_fields_reads_back(void **state) {
    AUTO(buffer_free) struct buffer bytes = {};
    uint64_t seed = 1;
    for (uint64_t type = 0; type < PERF_SAMPLE_CGROUP << 1; type++) {
        if (type & PERF_SAMPLE_AUX)
            continue;
        uint64_t choice = test_random(&seed);
        struct record_layout layout = layout_of(type, choice);
        bytes.len = 0;
        put_sample(&bytes, &layout, choice >> 63);
        struct perf_event_header header = {PERF_RECORD_SAMPLE,
                                           PERF_RECORD_MISC_USER | PERF_RECORD_MISC_EXACT_IP,
                                           (uint16_t)bytes.len};
        memcpy(bytes.data, &header, sizeof(header));
        struct sample sample;
        assert_true(sample_parse(&layout, bytes.data, &sample));
        assert_sample(&layout, choice >> 63, &sample);
    }
}

static void a_short_sample_is_refused_and_its_head_is_enough_for_its_origin(void **state) {
    struct record_layout layout = layout_of((PERF_SAMPLE_CGROUP << 1) - 1, UINT64_MAX);
    AUTO(buffer_free) struct buffer bytes = {};
    put_sample(&bytes, &layout, true);
    for (size_t size = sizeof(struct perf_event_header); size <= bytes.len; size++) {
        AUTO_FREE void *record = seal(&bytes, PERF_RECORD_SAMPLE, 0, size);
        struct sample sample;
        assert_int_equal(sample_parse(&layout, record, &sample), size == bytes.len);
        assert_int_equal(sample_parse_origin(&layout, record, &sample.origin),
                         size >= SAMPLE_HEAD_BYTES);
    }
}

static void counts_that_exceed_the_record_are_refused(void **state) {
    static const uint64_t cases[][4] = {
        {PERF_SAMPLE_CALLCHAIN, UINT64_C(1) << 61},
        {PERF_SAMPLE_READ, UINT64_C(1) << 61},
        {PERF_SAMPLE_STACK_USER, 8, NOISE, 9},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct record_layout layout = layout_of(cases[i][0], PERF_FORMAT_GROUP);
        AUTO(buffer_free) struct buffer bytes = {};
        buffer_put(&bytes, cases[i], sizeof(cases[i]));
        AUTO_FREE void *record = seal(&bytes, PERF_RECORD_SAMPLE, 0, bytes.len);
        assert_false(sample_parse(&layout, record, &(struct sample){}));
    }
}

#define TEXT UINT64_C(0x636261) /* "abc" */

static const struct change_case {
    uint32_t type;
    uint16_t misc;
    size_t words;
    uint64_t body[9];
    struct sideband_record sideband;
} change_cases[] = {
    {PERF_RECORD_FORK, 0, 2, {PAIR(1, 2), PAIR(3, 4)}, {SIDEBAND_FORK, 1, 3, .fork = {2, 4}}},
    {PERF_RECORD_EXIT, 0, 2, {PAIR(1, 2), PAIR(3, 4)}, {SIDEBAND_EXIT, 1, 3, .fork = {2, 4}}},
    {PERF_RECORD_COMM, 0, 2, {PAIR(1, 2), TEXT}, {SIDEBAND_RENAME, 1, 2, .text = "abc"}},
    {PERF_RECORD_COMM,
     PERF_RECORD_MISC_COMM_EXEC,
     2,
     {PAIR(1, 2), TEXT},
     {SIDEBAND_EXEC, 1, 2, .text = "abc"}},
    {PERF_RECORD_MMAP,
     PERF_RECORD_MISC_MMAP_DATA,
     5,
     {PAIR(1, 2), 3, 4, 5, TEXT},
     {SIDEBAND_MAP, 1, 2, .text = "abc", .map = {3, 4, 5}}},
    {PERF_RECORD_MMAP2,
     0,
     9,
     {PAIR(1, 2), 3, 4, 5, PAIR(7, 8), 6, NOISE, PROT_EXEC, TEXT},
     {SIDEBAND_MAP, 1, 2, .text = "abc", .map = {3, 4, 5, 6, 7, 8, .executable = true}}},
    {PERF_RECORD_MMAP2,
     PERF_RECORD_MISC_MMAP_BUILD_ID,
     9,
     {PAIR(1, 2), 3, 4, 5, PAIR(200, 9), 0, 0, PROT_EXEC, TEXT},
     {SIDEBAND_MAP, 1, 2, .text = "abc", .map = {3, 4, 5, .executable = true, 20, {9}}}},
    {PERF_RECORD_KSYMBOL,
     0,
     3,
     {3, PAIR(4, 0x10001), TEXT},
     {SIDEBAND_KERNEL_SYMBOL, .text = "abc", .symbol = {3, 4, true}}},
    {PERF_RECORD_CGROUP, 0, 2, {3, TEXT}, {SIDEBAND_CGROUP, .text = "abc", .cgroup_id = 3}},
    {PERF_RECORD_LOST, 0, 2, {NOISE, 3}, {SIDEBAND_LOST, .lost = 3}},
    {PERF_RECORD_LOST_SAMPLES, 0, 1, {3}, {SIDEBAND_LOST_SAMPLES, .lost = 3}},
    {PERF_RECORD_LOST_SAMPLES, 1 << 15, 1, {3}, {SIDEBAND_OTHER, .lost = 3}},
    {PERF_RECORD_THROTTLE, 0, 3, {}, {SIDEBAND_THROTTLE}},
    {PERF_RECORD_SWITCH, 0, 0, {}, {SIDEBAND_OTHER}},
    {60, 0, 1, {NOISE}, {SIDEBAND_UNKNOWN}},
};

static void check_change(const struct change_case *row, uint64_t type) {
    struct record_layout layout = layout_of(type, 0);
    AUTO(buffer_free) struct buffer bytes = {};
    PUT(&bytes, 0);
    buffer_put(&bytes, row->body, MIN(row->words * 8, sizeof(row->body)));
    PUT_IF(&bytes, type & PERF_SAMPLE_TID, PAIR(13, 14));
    PUT_IF(&bytes, type & PERF_SAMPLE_TIME, 15);
    PUT_IF(&bytes, type & PERF_SAMPLE_ID, NOISE);
    PUT_IF(&bytes, type & PERF_SAMPLE_STREAM_ID, NOISE);
    PUT_IF(&bytes, type & PERF_SAMPLE_CPU, 16);
    PUT_IF(&bytes, type & PERF_SAMPLE_IDENTIFIER, NOISE);
    AUTO_FREE void *record = seal(&bytes, row->type, row->misc, bytes.len);
    struct sideband_record sideband;
    assert_true(sideband_parse(&layout, record, &sideband));
    assert_int_equal(sideband.kind, row->sideband.kind);
    assert_int_equal(sideband.pid, row->sideband.pid
                                       ?: type & PERF_SAMPLE_TID ? 13
                                                                 : RECORD_NO_TASK);
    assert_int_equal(sideband.tid, row->sideband.tid
                                       ?: type & PERF_SAMPLE_TID ? 14
                                                                 : RECORD_NO_TASK);
    assert_int_equal(sideband.time_ns, type & PERF_SAMPLE_TIME ? 15 : 0);
    assert_int_equal(sideband.cpu, type & PERF_SAMPLE_CPU ? 16 : RECORD_NO_CPU);
    assert_string_equal(sideband.text, row->sideband.text ?: "");
    assert_memory_equal(&sideband.map, &row->sideband.map, sizeof(sideband.map));

    if (sideband.kind != SIDEBAND_THROTTLE && sideband.kind != SIDEBAND_UNKNOWN && bytes.len > 8) {
        AUTO_FREE void *cut = seal(&bytes, row->type, row->misc, bytes.len - 8);
        assert_false(sideband_parse(&layout, cut, &sideband));
    }
}

static void changes_read_back_with_any_trailer_and_not_when_short(void **state) {
    for (size_t i = 0; i < ARRAY_LEN(change_cases); i++)
        for (uint64_t low = 0; low < PERF_SAMPLE_RAW; low++) {
            check_change(&change_cases[i], low);
            check_change(&change_cases[i], low | PERF_SAMPLE_IDENTIFIER);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_combination_of_sample_fields_reads_back),
        cmocka_unit_test(a_short_sample_is_refused_and_its_head_is_enough_for_its_origin),
        cmocka_unit_test(counts_that_exceed_the_record_are_refused),
        cmocka_unit_test(changes_read_back_with_any_trailer_and_not_when_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Block files and columns: what is written reads back, whatever is then done to the bytes. */
#include <xxhash.h>

#include "store/catalog.h"
#include "store/counts.h"
#include "store/layout.h"
#include "store/samples.h"
#include "unit.h"

#define BLOCKS 6
#define HEADER_BYTES 24

struct written {
    struct buffer bytes, payloads[BLOCKS];
    size_t ends[BLOCKS];
};

static void written_free(struct written *written) {
    buffer_free(&written->bytes);
    for (size_t i = 0; i < BLOCKS; i++)
        buffer_free(&written->payloads[i]);
}

/* Block N spans the instants -N to N. The first is empty, and only the odd ones compress. */
static struct written write_blocks(void) {
    struct written written = {};
    struct block_writer writer = {};
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    uint64_t seed = 1;
    for (int i = 0; i < BLOCKS; i++) {
        for (int k = 0; k < i * 60; k++)
            buffer_put_u8(&written.payloads[i], (uint8_t)(test_random(&seed) % (i % 2 ? 2 : 256)));
        block_file_add(&writer, zstd, BLOCK_SAMPLES, -i, i, &written.payloads[i], &written.bytes);
        written.ends[i] = written.bytes.len;
    }
    block_file_close(&writer, zstd, &written.bytes);
    ZSTD_freeCCtx(zstd);
    return written;
}

struct outcome {
    unsigned blocks; /* a bit for each that was read */
    unsigned damaged;
};

static struct outcome read_back(const struct written *written, size_t size_bytes) {
    AUTO_FREE void *copy = size_bytes ? xmemdup(written->bytes.data, size_bytes) : NULL;
    struct cursor file = cursor_over(copy, size_bytes);
    AUTO(block_reader_free) struct block_reader reader = {};
    struct block_index index = {};
    assert_int_equal(block_file_list(file, &reader, &index, NULL), 0);
    struct outcome outcome = {.damaged = index.damaged};
    vec_foreach(entry, &index.blocks) {
        struct cursor payload = block_file_read(file, entry, &reader);
        outcome.damaged += payload.failed && entry->kind != BLOCK_DAMAGED;
        if (payload.failed)
            continue;
        assert_in_range(entry->last_usec, 0, BLOCKS - 1);
        assert_int_equal(entry->first_usec, -entry->last_usec);
        assert_int_equal(payload.left, written->payloads[entry->last_usec].len);
        assert_memory_equal(payload.at, written->payloads[entry->last_usec].data, payload.left);
        outcome.blocks |= 1U << entry->last_usec;
    }
    vec_free(&index.blocks);
    return outcome;
}

static unsigned blocks_before(const struct written *written, size_t offset) {
    unsigned count = 0;
    while (count < BLOCKS && written->ends[count] <= offset)
        count++;
    return count;
}

static void any_cut_reads_as_the_blocks_before_it(void **state) {
    AUTO(written_free) struct written written = write_blocks();
    for (size_t size = 0; size <= written.bytes.len; size++) {
        struct outcome outcome = read_back(&written, size);
        assert_int_equal(outcome.blocks, (1U << blocks_before(&written, size)) - 1);
        assert_int_equal(outcome.damaged, 0);
    }
}

static void a_flipped_bit_costs_its_own_block_and_is_reported(void **state) {
    AUTO(written_free) struct written written = write_blocks();
    const size_t blocks_end = written.ends[BLOCKS - 1], sizes[] = {written.bytes.len, blocks_end};
    const unsigned all = (1U << BLOCKS) - 1;
    for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
        for (size_t bit = 0; bit < sizes[i] * 8; bit++) {
            size_t offset = bit / 8;
            written.bytes.data[offset] ^= 1U << bit % 8;
            struct outcome outcome = read_back(&written, sizes[i]);
            written.bytes.data[offset] ^= 1U << bit % 8;

            unsigned block = blocks_before(&written, offset);
            assert_int_equal(outcome.blocks, offset < HEADER_BYTES ? all : all & ~(1U << block));
            assert_in_range(outcome.damaged, offset < blocks_end, 1);
        }
    }
}

static void a_later_format_is_refused_unless_it_is_compatible(void **state) {
    static const uint32_t headers[][3] = {{3, 0, 0}, {2, 0, 4}, {2, 4, 0}};
    AUTO(written_free) struct written written = write_blocks();
    AUTO(block_reader_free) struct block_reader reader = {};
    for (size_t i = 0; i < ARRAY_LEN(headers); i++) {
        memcpy(written.bytes.data + 8, headers[i], sizeof(headers[i]));
        uint32_t checksum = (uint32_t)XXH3_64bits(written.bytes.data, HEADER_BYTES - 4);
        memcpy(written.bytes.data + HEADER_BYTES - 4, &checksum, 4);
        struct block_index index = {};
        struct error err = {};
        block_file_list(cursor_over(written.bytes.data, written.bytes.len), &reader, &index, &err);
        assert_int_equal(index.blocks.len, headers[i][1] ? BLOCKS : 0);
        assert_int_equal(strstr(err.message, "later release") == NULL, headers[i][1] != 0);
        vec_free(&index.blocks);
    }
}

static void columns_hold_any_values_and_refuse_any_cut(void **state) {
    struct stored_sample samples[100];
    AUTO_FREE struct stored_sample *decoded = xnew(struct stored_sample, COLUMNS_MAX_ROWS);
    uint64_t seed = 2;
    for (size_t i = 0; i < ARRAY_LEN(samples); i++) {
        uint64_t a = test_random(&seed) >> i % 64, b = test_random(&seed) >> i % 61;
        samples[i] = (struct stored_sample){(int64_t)(a / 8), b, (uint32_t)a, (uint32_t)b,
                                            (uint32_t)(b >> 32)};
    }
    AUTO(buffer_free) struct buffer payload = {};
    samples_encode(samples, ARRAY_LEN(samples), 5, &payload);
    for (size_t size = 0; size < payload.len; size++)
        assert_int_equal(samples_decode(cursor_over(payload.data, size), 5, decoded), -EBADMSG);
    assert_int_equal(samples_decode(cursor_over(payload.data, payload.len), 5, decoded),
                     ARRAY_LEN(samples));
    for (size_t i = 0; i < ARRAY_LEN(samples); i++)
        assert_memory_equal(&decoded[i], &samples[i], offsetof(struct stored_sample, stack) + 4);
}

static void counts_hold_any_values_and_refuse_any_cut(void **state) {
    struct stored_count counts[100];
    uint64_t seed = 4;
    for (size_t i = 0; i < ARRAY_LEN(counts); i++) {
        uint64_t a = test_random(&seed) >> i % 64, b = test_random(&seed) >> i % 61;
        counts[i] = (struct stored_count){(uint32_t)a, (uint32_t)b, a ^ b, a, b};
    }
    AUTO(buffer_free) struct buffer payload = {};
    AUTO(vec_free) struct stored_counts decoded = {};
    counts_encode(counts, ARRAY_LEN(counts), &payload);
    for (size_t size = 0; size < payload.len; size++)
        assert_int_equal(counts_decode(cursor_over(payload.data, size), &decoded), -EBADMSG);
    assert_int_equal(counts_decode(cursor_over(payload.data, payload.len), &decoded), 0);
    assert_int_equal(decoded.all.len, ARRAY_LEN(counts));
    assert_memory_equal(decoded.all.items, counts, sizeof(counts));
}

/* Small random bytes under a good checksum look enough like records to reach every reader. */
static void a_catalog_of_nonsense_still_keeps_its_promises(void **state) {
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    AUTO(block_reader_free) struct block_reader reader = {};
    uint64_t seed = 3;
    for (int round = 0; round < 2000; round++) {
        AUTO(buffer_free) struct buffer records = {}, bytes = {};
        for (int i = 0; i < 20 * 16; i++)
            buffer_put_u8(
                &records,
                i % 16 == 1 ? 14 : (uint8_t)(test_random(&seed) % (i % 16 ? 6 : RECORD_MARK + 2)));
        struct block_writer writer = {};
        block_file_add(&writer, zstd, BLOCK_RECORDS, 0, 0, &records, &bytes);
        block_file_close(&writer, zstd, &bytes);
        AUTO(catalog_free) struct catalog catalog = {};
        assert_int_equal(catalog_read(&catalog, cursor_over(bytes.data, bytes.len), &reader, NULL),
                         0);
        for (size_t id = STACK_FIRST; id < catalog.nodes.len; id++) {
            const struct stack_node *node = &catalog.nodes.items[id];
            assert_true(node->parent < id);
            assert_true(node->module == UNWIND_NO_MODULE ||
                        catalog.modules.items[node->module].path);
        }
    }
    ZSTD_freeCCtx(zstd);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_cut_reads_as_the_blocks_before_it),
        cmocka_unit_test(a_flipped_bit_costs_its_own_block_and_is_reported),
        cmocka_unit_test(a_later_format_is_refused_unless_it_is_compatible),
        cmocka_unit_test(columns_hold_any_values_and_refuse_any_cut),
        cmocka_unit_test(counts_hold_any_values_and_refuse_any_cut),
        cmocka_unit_test(a_catalog_of_nonsense_still_keeps_its_promises),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

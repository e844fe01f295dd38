/* Recordings with the right checksums and absurd figures. ask() checks each reply against the
 * interface, and the sanitizers check the arithmetic. */
#include "asking.h"
#include "base/file.h"
#include "export/problems.h"
#include "store/slice.h"

#define CENTURY_USEC (INT64_C(100) * 365 * 24 * 3600 * USEC_PER_SEC)

static void start_store(struct synthetic *store) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
}

static void add_sample(struct slice_writer *writer, int64_t time_usec, uint64_t period) {
    slice_writer_sample(
        writer, 0,
        &(struct stored_sample){time_usec, period, slice_writer_event(writer, "cpu-clock", "ns"),
                                slice_writer_task(writer, &(struct task){1, 1, 0, "a", ""})});
}

static void totals_stop_at_the_largest_integer(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
    for (int i = 0; i < 100; i++)
        add_sample(writer, AT(5 * USEC_PER_SEC + i), UINT64_MAX / 101);
    synthetic_finish(&store, writer, AT(10 * USEC_PER_SEC), SLICE_CLOSE);

    static const char *const methods[] = {"Snapshot", "Report", "Timeline"};
    for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
        AUTO_JSON json_object *reply = ask(&store, methods[i], "{}");
        assert_int_equal(json_object_get_int64(of_event(reply, "total")), INT64_MAX);
    }
    json_object_put(ask(&store, "Stat", "{}"));
}

static void gaps_of_centuries_keep_their_sign(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    for (int64_t i = 0; i < 20; i++) {
        struct slice_writer *writer = synthetic_writer(&store, AT(i * 4 * CENTURY_USEC), 0, "");
        add_sample(writer, AT(i * 4 * CENTURY_USEC), 1);
        synthetic_finish(&store, writer, AT(i * 4 * CENTURY_USEC + 1), SLICE_CLOSE);
    }
    AUTO_JSON json_object *reply = ask(&store, "Timeline", "{'columns':2}");
    AUTO(problems_free) struct problems problems = problems_find(json_get(reply, "quality"));
    AUTO(buffer_free) struct buffer text = {};
    vec_foreach(line, &problems.lines)
        buffer_put_text(&text, *line);
    assert_non_null(strstr(buffer_text(&text), "A gap of 106752d"));
    assert_non_null(strstr(buffer_text(&text), "more gaps, of 106752d"));
}

static void write_block(const struct synthetic *store, struct slice_name name, const char *file,
                        enum block_kind kind) {
    char path[SLICE_PATH_BYTES];
    slice_path(name, file, path);
    struct block_writer writer = {};
    AUTO(buffer_free) struct buffer payload = {}, bytes = {};
    buffer_put_u8(&payload, 0);
    block_file_add(&writer, NULL, kind, AT(0), AT(1), &payload, &bytes);
    block_file_close(&writer, NULL, &bytes);
    AUTO_CLOSE int fd = openat(store->fd, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(file_write_all(fd, bytes.data, bytes.len), 0);
}

static void a_slice_of_format_1_has_no_totals_to_cut(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    struct slice_name name = {1, AT(0), .is_directory = true};
    char path[SLICE_PATH_BYTES];
    slice_file_path(name, path);
    close(file_make_dir(store.fd, SLICES_DIR));
    close(file_make_dir(store.fd, path));
    write_block(&store, name, "cpu-0", BLOCK_SAMPLES);
    write_block(&store, name, "cpu-1", BLOCK_TASK_TOTALS);

    AUTO(slice_free) struct slice slice = {name};
    AUTO(block_reader_free) struct block_reader reader = {};
    struct tree *tree = synthetic_tree(&store);
    assert_int_equal(slice_open(&slice, tree, INT64_MIN, INT64_MAX, &reader, NULL), 0);
    assert_int_equal(slice.files.items[0].index.blocks.len + slice.files.items[1].index.blocks.len,
                     1);
    tree->ops->free(tree);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_stop_at_the_largest_integer),
        cmocka_unit_test(gaps_of_centuries_keep_their_sign),
        cmocka_unit_test(a_slice_of_format_1_has_no_totals_to_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

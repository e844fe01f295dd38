/* Whatever happens to a slice's file, each instant is either answered right or lies in a gap. */
#include <stdio.h>

#include "asking.h"
#include "base/file.h"
#include "store/catalog.h"

#define SECOND USEC_PER_SEC
#define CPUS 3

static void start_store(struct synthetic *store) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
}

/* Each CPU gets `rate` samples a second, in a function that is named for the second. */
static void put_seconds(struct slice_writer *writer, int since, int until, int rate,
                        unsigned cpus) {
    for (int64_t time_usec = since * SECOND; time_usec < until * SECOND;
         time_usec += SECOND / rate) {
        char name[24];
        snprintf(name, sizeof(name), "f%" PRId64, time_usec / SECOND);
        struct unwind_frame frame = {
            0, slice_writer_module(writer, &(struct module){MODULE_NAMED, "[bpf]", name, ""})};
        struct stored_sample sample = {AT(time_usec), 1,
                                       slice_writer_event(writer, "cpu-clock", "ns")};
        sample.task = slice_writer_task(writer, &(struct task){1, 1, 0, "app", ""});
        sample.stack = slice_writer_stack(writer, &frame, 1, false);
        for (unsigned cpu = 0; cpu < cpus; cpu++)
            slice_writer_sample(writer, cpu, &sample);
    }
}

static void flush(struct synthetic *store, struct slice_writer *writer, int covered, int complete,
                  enum slice_flush how) {
    synthetic_flush(store, writer, AT(covered * SECOND), AT(complete * SECOND), how);
}

/* Flushes after each second. */
static void write_slice(struct synthetic *store, int since, int until, enum slice_flush how) {
    struct slice_writer *writer = synthetic_writer(store, AT(since * SECOND), 0, "");
    for (int second = since + 1; second <= until; second++) {
        put_seconds(writer, second - 1, second, 2, CPUS);
        flush(store, writer, second, second, second == until ? how : SLICE_WRITE);
    }
    slice_writer_free(writer);
}

static struct buffer read_slice(const struct synthetic *store, uint64_t sequence, int start,
                                char path[SLICE_PATH_BYTES]) {
    struct buffer bytes = {};
    slice_file_path((struct slice_name){sequence, AT(start * SECOND)}, path);
    assert_int_equal(file_read(store->fd, path, GIB, &bytes), 0);
    return bytes;
}

static void overwrite(const struct synthetic *store, const char *path, const void *data,
                      size_t size_bytes) {
    AUTO_CLOSE int fd = openat(store->fd, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(file_write_all(fd, data, size_bytes), 0);
}

/* `expected` is like "1-2 partial, 5-6", in seconds. */
static void assert_gaps(json_object *reply, const char *expected) {
    json_object *gaps = json_get(json_get(reply, "quality"), "gaps");
    AUTO(buffer_free) struct buffer text = {};
    for (size_t i = 0; i < json_length(gaps); i++) {
        json_object *gap = json_at(gaps, i);
        buffer_printf(&text, "%s%g-%g%s", i ? ", " : "",
                      (double)(json_get_int(gap, "since_usec", 0) - AT(0)) / SECOND,
                      (double)(json_get_int(gap, "until_usec", 0) - AT(0)) / SECOND,
                      json_get_bool(gap, "partial", false) ? " partial" : "");
    }
    assert_string_equal(buffer_text(&text), expected);
}

static void assert_report(const struct synthetic *store, int64_t samples, int64_t seconds,
                          const char *gaps) {
    AUTO_JSON json_object *reply = ask(store, "Report", "{}");
    assert_gaps(reply, gaps);
    assert_int_equal(quality(reply, "samples"), samples);
    assert_int_equal(json_get_int(reply, "recorded_ns", 0), seconds * NS_PER_SEC);
}

static bool is_in_gap(json_object *reply, int64_t time_usec) {
    json_object *gaps = json_get(json_get(reply, "quality"), "gaps");
    for (size_t i = 0; i < json_length(gaps); i++)
        if (json_get_int(json_at(gaps, i), "since_usec", 0) <= time_usec &&
            time_usec < json_get_int(json_at(gaps, i), "until_usec", 0))
            return true;
    return false;
}

/* Returns how many of the seconds are in no gap, having checked that those are right. */
static int count_right_seconds(const struct synthetic *store, json_object *reply, int seconds) {
    AUTO_FREE char *folded = ask_folded(store);
    int right = 0;
    for (int second = 0; second < seconds; second++) {
        AUTO_FREE char *line = xasprintf("app;f%d_[k] %d\n", second, 2 * CPUS);
        if (is_in_gap(reply, AT(second * SECOND)))
            continue;
        if (!strstr(folded, line))
            fail_msg("second %d is in no gap, and yet there is only:\n%s", second, folded);
        right++;
    }
    return right;
}

static void a_closed_slice_that_is_cut_anywhere_is_noticed(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    write_slice(&store, 0, 1, SLICE_CLOSE);
    write_slice(&store, 1, 4, SLICE_CLOSE);
    char path[SLICE_PATH_BYTES];
    AUTO(buffer_free) struct buffer whole = read_slice(&store, 1, 1, path);
    int right = 1;
    for (size_t size = SUMMARY_END_BYTES; size < whole.len; size += 3) {
        overwrite(&store, path, whole.data, size);
        AUTO_JSON json_object *reply = ask(&store, "Report", "{}");
        int before = TAKE(right, count_right_seconds(&store, reply, 4));
        assert_true(right >= before);
        assert_int_equal(quality(reply, "damaged_blocks"), 1);
        assert_int_equal(quality(reply, "samples"), right * 2 * CPUS);
        assert_int_equal(json_get_int(reply, "recorded_ns", 0), right * NS_PER_SEC);
        assert_true(right == 4 || strstr(json_format(reply), "cut short"));
    }
    assert_int_equal(right, 4);
}

static void a_slice_that_was_never_closed_may_end_anywhere(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    write_slice(&store, 0, 1, SLICE_CLOSE);
    write_slice(&store, 1, 4, SLICE_WRITE);
    char path[SLICE_PATH_BYTES];
    AUTO(buffer_free) struct buffer whole = read_slice(&store, 1, 1, path);
    for (size_t size = 0; size < whole.len; size += 3) {
        /* A power cut may also leave the rest as zeroes. */
        AUTO_FREE uint8_t *torn = xnew(uint8_t, whole.len);
        memcpy(torn, whole.data, size);
        overwrite(&store, path, torn, size % 2 ? size : whole.len);
        AUTO_JSON json_object *reply = ask(&store, "Report", "{}");
        assert_gaps(reply, "");
        assert_int_equal(quality(reply, "damaged_blocks"), 0);
        assert_int_equal(quality(reply, "samples") * NS_PER_SEC,
                         json_get_int(reply, "recorded_ns", 0) * 2 * CPUS);
    }
}

static void zeroes_anywhere_spoil_only_time_that_is_in_a_gap(void **state) {
    for (int closed = 0; closed < 2; closed++) {
        AUTO(synthetic_free) struct synthetic store;
        start_store(&store);
        write_slice(&store, 0, 3, closed ? SLICE_CLOSE : SLICE_WRITE);
        write_slice(&store, 3, 4, SLICE_CLOSE);
        char path[SLICE_PATH_BYTES];
        AUTO(buffer_free) struct buffer whole = read_slice(&store, 0, 0, path);
        for (size_t at = 0; at < whole.len; at += 7) {
            AUTO_FREE uint8_t *damaged = xmemdup(whole.data, whole.len);
            memset(damaged + at, 0, MIN(at % 2 ? 4 : 200, whole.len - at));
            overwrite(&store, path, damaged, whole.len);
            AUTO_JSON json_object *reply = ask(&store, "Report", "{}");
            assert_true(count_right_seconds(&store, reply, 4) >= (at > whole.len * 3 / 4 ? 3 : 1));
        }
    }
}

static void a_summary_that_is_half_rewritten_raises_no_alarm(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    write_slice(&store, 0, 2, SLICE_WRITE);
    char path[SLICE_PATH_BYTES];
    AUTO(buffer_free) struct buffer open = read_slice(&store, 0, 0, path);
    store.sequence = 0;
    write_slice(&store, 0, 2, SLICE_CLOSE);
    AUTO(buffer_free) struct buffer closed = read_slice(&store, 0, 0, path);
    for (size_t size = 0; size < SUMMARY_END_BYTES; size++) {
        memcpy(open.data, closed.data, size);
        AUTO_FREE uint8_t *torn = xmemdup(closed.data, closed.len);
        memcpy(torn, open.data, SUMMARY_END_BYTES);
        /* The reader may have taken the file's size before the index was there. */
        bool is_torn = memcmp(torn, closed.data, SUMMARY_END_BYTES) != 0;
        overwrite(&store, path, torn, is_torn && size % 2 ? open.len : closed.len);
        AUTO_JSON json_object *reply = ask(&store, "Report", "{}");
        assert_gaps(reply, "");
        assert_int_equal(quality(reply, "damaged_blocks"), 0);
        assert_int_equal(quality(reply, "samples"), 4 * CPUS);
    }
}

static void a_missing_slice_is_a_gap_also_at_either_end(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    write_slice(&store, 1, 2, SLICE_CLOSE);
    write_slice(&store, 3, 4, SLICE_CLOSE);
    assert_report(&store, 4 * CPUS, 2, "2-3");
    AUTO_FREE char *text = xasprintf("{\"until_usec\":%" PRId64 ",\"lost_since_usec\":%" PRId64 "}",
                                     AT(5 * SECOND), AT(0));
    overwrite(&store, SESSION_FILE, text, strlen(text));
    assert_report(&store, 4 * CPUS, 2, "0-1, 2-3, 4-5");
}

static void waiting_samples_are_a_partial_gap_until_a_slice_takes_them_over(void **state) {
    static const struct {
        int start, complete;
        bool continues;
        const char *gaps;
    } cases[] = {
        {3, 5, true, ""},
        {3, 2, true, "2-5 partial"},
        {3, 5, false, "1-3 partial"},
        {4, 5, true, "1-3 partial, 3-4"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(synthetic_free) struct synthetic store;
        start_store(&store);
        struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
        flush(&store, writer, 3, 1, SLICE_CLOSE);
        slice_writer_free(writer);
        assert_report(&store, 0, 3, "1-3 partial");

        struct slice_name name = {0, AT(cases[i].start * SECOND), (cases[i].start - 1) * SECOND};
        writer =
            synthetic_writer_at(&store, (struct slice_start){name, 0, "", "", cases[i].continues});
        flush(&store, writer, 5, cases[i].complete, SLICE_WRITE);
        slice_writer_free(writer);
        assert_report(&store, 0, 8 - cases[i].start, cases[i].gaps);
    }
}

static void samples_beyond_the_covered_time_do_not_count(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
    put_seconds(writer, 0, 3, 10, 1);
    synthetic_finish(&store, writer, AT(2 * SECOND), SLICE_WRITE);
    assert_report(&store, 20, 2, "");
}

static void a_gap_beyond_the_covered_time_vouches_for_nothing(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
    slice_writer_gap(writer, AT(SECOND), AT(3 * SECOND), true, "a ring was full");
    slice_writer_gap(writer, AT(4 * SECOND), AT(5 * SECOND), false, "it was paused");
    synthetic_finish(&store, writer, AT(2 * SECOND), SLICE_WRITE);
    write_slice(&store, 6, 7, SLICE_CLOSE);
    assert_report(&store, 2 * (int64_t)CPUS, 3, "1-2 partial, 2-6");
}

static void gaps_are_merged_and_a_total_one_wins(void **state) {
    static const struct catalog_gap gaps[] = {
        {1, 3, true, "a"},  {3, 9, true, "a"},   {2, 4, true, "b"},    {4, 5, false, "c"},
        {5, 6, false, "c"}, {8, 11, false, "c"}, {10, 12, false, "d"},
    };
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
    for (const struct catalog_gap *gap = gaps; gap < gaps + ARRAY_LEN(gaps); gap++)
        slice_writer_gap(writer, AT(gap->since_usec * SECOND), AT(gap->until_usec * SECOND),
                         gap->partial, gap->cause);
    synthetic_finish(&store, writer, AT(20 * SECOND), SLICE_CLOSE);
    assert_report(&store, 0, 14, "1-3 partial, 3-4 partial, 4-6, 6-8 partial, 8-11, 11-12");
}

static void a_partial_gap_makes_no_peak_and_hides_none(void **state) {
    for (int burst = 0; burst < 2; burst++) {
        AUTO(synthetic_free) struct synthetic store;
        start_store(&store);
        struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
        put_seconds(writer, 0, 20, 100, 1);
        put_seconds(writer, 20, 40, 10, 1);
        put_seconds(writer, 40, 60, 100, 1);
        put_seconds(writer, 41, 41 + burst, 500, 1);
        slice_writer_gap(writer, AT(20 * SECOND), AT(40 * SECOND), true, "a ring was full");
        synthetic_finish(&store, writer, AT(60 * SECOND), SLICE_CLOSE);
        AUTO_JSON json_object *reply = ask(&store, "Timeline", "{}");
        json_object *peaks = json_get(reply, "peaks");
        assert_int_equal(json_length(peaks), burst);
        if (burst)
            assert_int_equal(json_get_int(json_at(peaks, 0), "rise", 0), 500);
    }
}

static void each_of_many_cpus_has_its_own_samples(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
    put_seconds(writer, 0, 1, 50, 256);
    put_seconds(writer, 1, 2, 10, 100);
    synthetic_finish(&store, writer, AT(2 * SECOND), SLICE_CLOSE);
    assert_report(&store, 50 * 256 + 10 * 100, 2, "");
    for (int cpu = 0; cpu < 256; cpu += 11) {
        AUTO_JSON json_object *reply = ask(&store, "Report", "{'cpus':[%d]}", cpu);
        assert_int_equal(quality(reply, "samples"), cpu < 100 ? 60 : 50);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_closed_slice_that_is_cut_anywhere_is_noticed),
        cmocka_unit_test(a_slice_that_was_never_closed_may_end_anywhere),
        cmocka_unit_test(zeroes_anywhere_spoil_only_time_that_is_in_a_gap),
        cmocka_unit_test(a_summary_that_is_half_rewritten_raises_no_alarm),
        cmocka_unit_test(a_missing_slice_is_a_gap_also_at_either_end),
        cmocka_unit_test(waiting_samples_are_a_partial_gap_until_a_slice_takes_them_over),
        cmocka_unit_test(samples_beyond_the_covered_time_do_not_count),
        cmocka_unit_test(a_gap_beyond_the_covered_time_vouches_for_nothing),
        cmocka_unit_test(gaps_are_merged_and_a_total_one_wins),
        cmocka_unit_test(a_partial_gap_makes_no_peak_and_hides_none),
        cmocka_unit_test(each_of_many_cpus_has_its_own_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

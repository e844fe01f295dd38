/* The perf.data reader, on files written by hand: what it counts, and what it makes of bad ones. */
#include <sys/mman.h>

#include "base/file.h"
#include "perf_file.h"
#include "query/profile.h"
#include "query/sources/perf_source.h"
#include "unit.h"

#define PID 7
#define CODE 0x10000
#define USEC 1000

static int memory_file(const void *bytes, size_t size_bytes) {
    int fd = memfd_create("perf.data", MFD_CLOEXEC);
    assert_int_equal(file_write_all(fd, bytes, size_bytes), 0);
    return fd;
}

/* NULL, with `err` set, on failure. Takes over `fd`. */
static struct profile *read_fd(int fd, struct query query, unsigned workers, struct error *err) {
    AUTO(source_freep) struct source *source = NULL;
    struct profile *profile = NULL;
    query.needs = NEED_COMM;
    if (perf_source_open(fd, "it", &(struct input_options){}, &source, err) >= 0)
        profile_build_with(source, &query, workers, &profile, err);
    close(fd);
    return profile;
}

static struct profile *read_bytes(const void *bytes, size_t size_bytes, struct error *err) {
    return read_fd(memory_file(bytes, size_bytes), QUERY_EVERYTHING, 1, err);
}

static struct profile *read_form(const struct perf_file *file, enum perf_form form,
                                 struct query query, unsigned workers) {
    AUTO(buffer_free) struct buffer bytes = perf_file_finish(file, form);
    struct error err;
    struct profile *profile = read_fd(memory_file(bytes.data, bytes.len), query, workers, &err);
    if (!profile)
        fail_msg("form %d: %s", form, err.message);
    return profile;
}

static uint64_t samples_of(const struct profile *profile, const char *comm, const char *dso) {
    uint64_t samples = 0;
    vec_foreach(cell, &profile->cells) {
        const struct code_location *location =
            profile_location(profile, profile_path(profile, cell->key.stack)->location);
        if (streq(profile_text(profile, profile_label(profile, cell->key.label)->comm), comm) &&
            streq(profile_text(profile, location->dso), dso))
            samples += cell->samples;
    }
    return samples;
}

static bool warns(const struct profile *profile, const char *words) {
    vec_foreach(warning, &profile->metadata.warnings) {
        if (strstr(*warning, words))
            return true;
    }
    return false;
}

/* The name and the mapping change halfway, and the records of that come a round after the samples
 * that follow it, as when another CPU's ring holds them. */
static void fill(struct perf_file *file, uint64_t half) {
    perf_file_comm(file, 1, PID, "old");
    perf_file_map(file, 1, PID, CODE, "/missing/old");
    for (uint64_t i = 1; i <= 2 * half; i++) {
        perf_file_sample(file, i * USEC, PID, CODE + i % 64);
        if (i == half || i == 2 * half)
            perf_file_round(file);
    }
    perf_file_map(file, half * USEC + 1, PID, CODE, "/missing/new");
    perf_file_comm(file, half * USEC + 1, PID, "new");
}

static void every_form_gives_each_sample_the_name_and_mapping_of_its_time(void **state) {
    AUTO(perf_file_free) struct perf_file file = {};
    fill(&file, 150000);
    for (enum perf_form form = 0; form < FORM_COUNT; form++) {
        for (unsigned workers = 1; workers <= 3; workers += 2) {
            AUTO(profile_freep)
            struct profile *profile = read_form(&file, form, QUERY_EVERYTHING, workers);
            assert_int_equal(samples_of(profile, "old", "/missing/old"), 150000);
            assert_int_equal(samples_of(profile, "new", "/missing/new"), 150000);
            assert_int_equal(profile->metadata.events.items[0].total, 3000000);
            assert_int_equal(profile->metadata.warnings.len, form == FORM_UNFINISHED);
        }
    }
}

/* Within a round, perf writes the CPUs' records in any order. */
static void the_order_of_records_in_a_round_changes_nothing(void **state) {
    static const char *const names[] = {"/missing/a", "/missing/b", "/missing/c"};
    for (uint64_t seed = 0; seed < 4 * FORM_COUNT; seed++) {
        /* Every tenth instant has a new name and mapping, and the others a sample. */
        uint64_t instants[300], random = seed;
        for (size_t i = 0; i < ARRAY_LEN(instants); i++) {
            size_t other = i - test_random(&random) % (i % 100 + 1);
            instants[i] = i;
            instants[i] = TAKE(instants[other], i);
        }
        AUTO(perf_file_free) struct perf_file file = {};
        for (size_t i = 0; i < ARRAY_LEN(instants); i++) {
            uint64_t time_ns = (1 + instants[i]) * USEC;
            if (instants[i] % 10) {
                perf_file_sample(&file, time_ns, PID, CODE);
            } else {
                perf_file_comm(&file, time_ns, PID, names[instants[i] / 10 % 3]);
                perf_file_map(&file, time_ns, PID, CODE, names[instants[i] / 10 % 3]);
            }
            if (i % 100 == 99)
                perf_file_round(&file);
        }
        AUTO(profile_freep)
        struct profile *profile =
            read_form(&file, seed % FORM_COUNT, QUERY_EVERYTHING, 1 + seed % 3);
        for (size_t i = 0; i < ARRAY_LEN(names); i++)
            assert_int_equal(samples_of(profile, names[i], names[i]), 90);
    }
}

static void a_pipe_takes_every_form(void **state) {
    AUTO(perf_file_free) struct perf_file file = {};
    fill(&file, 10);
    for (enum perf_form form = 0; form < FORM_COUNT; form++) {
        AUTO(buffer_free) struct buffer bytes = perf_file_finish(&file, form);
        int ends[2];
        assert_int_equal(pipe(ends), 0);
        assert_int_equal(file_write_all(ends[1], bytes.data, bytes.len), 0);
        close(ends[1]);
        AUTO(profile_freep) struct profile *profile = read_fd(ends[0], QUERY_EVERYTHING, 2, NULL);
        assert_non_null(profile);
        assert_int_equal(samples_of(profile, "new", "/missing/new"), 10);
    }
}

static void a_stream_that_was_surveyed_for_its_span_is_still_counted(void **state) {
    AUTO(perf_file_free) struct perf_file file = {};
    fill(&file, 100);
    AUTO(buffer_free) struct buffer bytes = perf_file_finish(&file, FORM_COMPRESSED2_PIPE);
    AUTO_CLOSE int fd = memory_file(bytes.data, bytes.len);
    AUTO(source_freep) struct source *source = NULL;
    assert_int_equal(perf_source_open(fd, "it", &(struct input_options){}, &source, NULL), 0);
    struct query query = {.needs = NEED_COMM};
    assert_int_equal(source_span(source, &query.since_usec, &query.until_usec, NULL), 0);
    assert_int_equal(query.until_usec, 201);
    query.since_usec = query.until_usec - 30;
    AUTO(profile_freep) struct profile *profile = NULL;
    assert_int_equal(profile_build(source, &query, &profile, NULL), 0);
    assert_int_equal(profile->metadata.events.len, 2);
    assert_int_equal(profile->samples, 30);
    assert_int_equal(samples_of(profile, "new", "/missing/new"), 30);
}

static void a_file_cut_at_any_length_gives_its_whole_samples_or_an_error(void **state) {
    AUTO(perf_file_free) struct perf_file file = {};
    for (uint64_t i = 1; i <= 8; i++)
        perf_file_sample(&file, i * USEC, PID, CODE);
    size_t sample_bytes = file.records.len / 8;
    for (enum perf_form form = 0; form <= FORM_PIPE; form++) {
        AUTO(buffer_free) struct buffer bytes = perf_file_finish(&file, form);
        size_t first = bytes.len - file.records.len;
        for (size_t length = 0; length < bytes.len; length++) {
            struct error err;
            AUTO(profile_freep) struct profile *profile = read_bytes(bytes.data, length, &err);
            if (!profile) {
                assert_true(length < first);
                assert_true(length < 8 || strstr(err.message, "cut short"));
                continue;
            }
            size_t held_bytes = length - MIN(length, first);
            assert_int_equal(profile->samples, held_bytes / sample_bytes);
            /* The pipe form has no length, so a cut between two records cannot be seen. */
            if (form != FORM_PIPE || held_bytes % sample_bytes)
                assert_true(warns(profile, form == FORM_UNFINISHED ? "killed" : "cut short"));
        }
    }
}

static void no_damaged_byte_does_worse_than_an_error(void **state) {
    AUTO(perf_file_free) struct perf_file file = {.has_readings = true, .readings = {1, 1}};
    fill(&file, 2);
    for (enum perf_form form = 0; form < FORM_COUNT; form++) {
        AUTO(buffer_free) struct buffer bytes = perf_file_finish(&file, form);
        for (size_t at = 0; at < 2 * bytes.len; at++) {
            uint8_t saved = TAKE(bytes.data[at / 2], at % 2 ? 0xff : 0);
            struct error err = {};
            AUTO(profile_freep) struct profile *profile = read_bytes(bytes.data, bytes.len, &err);
            assert_true(profile ? profile->samples <= 8 : err.message[0] != '\0');
            bytes.data[at / 2] = saved;
        }
    }
}

static void a_record_of_no_size_ends_the_reading_with_a_warning(void **state) {
    AUTO(perf_file_free) struct perf_file file = {};
    perf_file_sample(&file, USEC, PID, CODE);
    buffer_put_u64(&file.records, PERF_RECORD_SAMPLE);
    perf_file_sample(&file, USEC, PID, CODE);
    for (enum perf_form form = 0; form < FORM_COUNT; form++) {
        AUTO(profile_freep) struct profile *profile = read_form(&file, form, QUERY_EVERYTHING, 1);
        assert_int_equal(profile->samples, 1);
        assert_true(warns(profile, "damaged"));
    }
}

static void other_files_are_refused_by_name(void **state) {
    static const char *const cases[][2] = {
        {"2ELIFREP and so on", "other byte order"},
        {"PERFFILE and so on", "too old"},
        {"#!/bin/sh\necho hello\n", "not a perf.data file"},
        {"", "is empty"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err;
        assert_null(read_bytes(cases[i][0], strlen(cases[i][0]), &err));
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

static void traces_are_stepped_over_and_unknown_records_counted(void **state) {
    AUTO(perf_file_free) struct perf_file decoy = {}, file = {};
    perf_file_sample(&decoy, USEC, PID, CODE);
    perf_file_trace(&file, decoy.records.data, decoy.records.len);
    perf_file_bare(&file, 50);
    perf_file_bare(&file, 500);
    perf_file_sample(&file, USEC, PID, CODE);
    for (enum perf_form form = 0; form <= FORM_PIPE; form++) {
        AUTO(profile_freep) struct profile *profile = read_form(&file, form, QUERY_EVERYTHING, 1);
        assert_int_equal(profile->samples, 1);
        assert_int_equal(metadata_lost(&profile->metadata, LOSS_UNKNOWN_RECORDS), 2);
    }
}

/* Each stack holds a header as long as its own record, so the false records form an endless chain.
 */
static void old_records_in_copied_stacks_are_not_taken_for_samples(void **state) {
    static uint8_t stack[8192];
    AUTO(perf_file_free) struct perf_file file = {.stack = stack, .stack_bytes = sizeof(stack)};
    perf_file_sample(&file, USEC, PID + 1, CODE);
    for (size_t at = 0; at < sizeof(stack); at += 1024)
        memcpy(stack + at, file.records.data, SAMPLE_HEAD_BYTES);
    file.records.len = 0;
    perf_file_comm(&file, 1, PID, "real");
    for (uint64_t i = 1; i <= 3000; i++)
        perf_file_sample(&file, i * USEC, PID, CODE);
    AUTO(profile_freep) struct profile *profile = read_form(&file, FORM_FILE, QUERY_EVERYTHING, 4);
    assert_int_equal(profile->samples, 3000);
    assert_int_equal(samples_of(profile, "real", "[unknown]"), 3000);
    assert_int_equal(profile->metadata.warnings.len, 0);
}

static void readings_count_as_differences_across_chunks_and_windows(void **state) {
    AUTO(perf_file_free) struct perf_file file = {.has_readings = true};
    for (uint64_t i = 0; i < 100000; i++) {
        file.readings[0] += 7;
        file.readings[1] += i % 2 ? 3 : 0;
        perf_file_sample(&file, (i + 1) * USEC, PID, CODE);
    }
    for (enum perf_form form = 0; form < FORM_COUNT; form++) {
        struct query query = {.since_usec = 40001, .until_usec = INT64_MAX};
        AUTO(profile_freep) struct profile *profile = read_form(&file, form, query, 3);
        const struct event_info *events = profile->metadata.events.items;
        assert_int_equal(events[0].total, 60000 * 7);
        assert_int_equal(events[1].samples, 30000);
        assert_int_equal(events[1].total, 30000 * 3);
    }
}

static void records_without_times_are_taken_in_file_order(void **state) {
    AUTO(perf_file_free) struct perf_file file = {.untimed = true};
    perf_file_comm(&file, 0, PID, "old");
    perf_file_sample(&file, 0, PID, CODE);
    perf_file_comm(&file, 0, PID, "new");
    perf_file_sample(&file, 0, PID, CODE);
    perf_file_sample(&file, 0, PID, CODE);
    for (enum perf_form form = 0; form < FORM_COUNT; form++) {
        AUTO(profile_freep) struct profile *profile = read_form(&file, form, QUERY_EVERYTHING, 1);
        assert_int_equal(samples_of(profile, "old", "[unknown]"), 1);
        assert_int_equal(samples_of(profile, "new", "[unknown]"), 2);
        assert_true(warns(profile, "file order"));
    }
}

static void a_stream_too_far_out_of_order_says_so(void **state) {
    static const uint8_t stack[60000];
    AUTO(perf_file_free) struct perf_file file = {.stack = stack, .stack_bytes = sizeof(stack)};
    while (file.records.len < PERF_HELD_MAX_BYTES + 8 * MIB)
        perf_file_sample(&file, USEC, PID, CODE);
    perf_file_comm(&file, 1, PID, "late");
    AUTO(profile_freep)
    struct profile *profile = read_form(&file, FORM_COMPRESSED, QUERY_EVERYTHING, 1);
    assert_true(warns(profile, "out of order"));
}

static void a_file_that_shrinks_during_a_query_gives_an_error(void **state) {
    AUTO(perf_file_free) struct perf_file file = {};
    fill(&file, 1000);
    AUTO(buffer_free) struct buffer bytes = perf_file_finish(&file, FORM_FILE);
    for (int listed_event = 0; listed_event <= 1; listed_event++) {
        AUTO_CLOSE int fd = memory_file(bytes.data, bytes.len);
        AUTO(source_freep) struct source *source = NULL;
        struct query query = QUERY_EVERYTHING;
        assert_int_equal(perf_source_open(fd, "it", &(struct input_options){}, &source, NULL), 0);
        if (listed_event)
            assert_int_equal(source_span(source, &query.since_usec, &query.until_usec, NULL), 0);
        assert_int_equal(ftruncate(fd, 8192), 0);
        struct profile *profile = NULL;
        struct error err;
        assert_true(profile_build(source, &query, &profile, &err) < 0);
        assert_non_null(strstr(err.message, "shortened"));
    }
}

static void a_cancelled_query_ends_in_every_form(void **state) {
    AUTO(perf_file_free) struct perf_file file = {};
    fill(&file, 10);
    atomic_bool cancelled = true;
    struct query query = QUERY_EVERYTHING;
    query.observer = &(struct observer){.cancelled = &cancelled};
    for (enum perf_form form = 0; form < FORM_COUNT; form++) {
        AUTO(buffer_free) struct buffer bytes = perf_file_finish(&file, form);
        struct error err;
        assert_null(read_fd(memory_file(bytes.data, bytes.len), query, 2, &err));
        assert_int_equal(err.kind, ERROR_CANCELLED);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_gives_each_sample_the_name_and_mapping_of_its_time),
        cmocka_unit_test(the_order_of_records_in_a_round_changes_nothing),
        cmocka_unit_test(a_pipe_takes_every_form),
        cmocka_unit_test(a_stream_that_was_surveyed_for_its_span_is_still_counted),
        cmocka_unit_test(a_file_cut_at_any_length_gives_its_whole_samples_or_an_error),
        cmocka_unit_test(no_damaged_byte_does_worse_than_an_error),
        cmocka_unit_test(a_record_of_no_size_ends_the_reading_with_a_warning),
        cmocka_unit_test(other_files_are_refused_by_name),
        cmocka_unit_test(traces_are_stepped_over_and_unknown_records_counted),
        cmocka_unit_test(old_records_in_copied_stacks_are_not_taken_for_samples),
        cmocka_unit_test(readings_count_as_differences_across_chunks_and_windows),
        cmocka_unit_test(records_without_times_are_taken_in_file_order),
        cmocka_unit_test(a_stream_too_far_out_of_order_says_so),
        cmocka_unit_test(a_file_that_shrinks_during_a_query_gives_an_error),
        cmocka_unit_test(a_cancelled_query_ends_in_every_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Holdings and sizes in made-up stores, at every level of detail, against the list of what went in.
 */
#include <signal.h>
#include <stdio.h>

#include "asking.h"
#include "base/file.h"
#include "compaction/compact.h"
#include "protocol/answer.h"
#include "query/input.h"

#define SECOND USEC_PER_SEC
#define MINUTE MINUTE_USEC
#define HOUR HOUR_USEC
#define FUNCTIONS 5
#define HOLDINGS 600
#define MINUTES 150
#define PID 7
#define CGROUP "/shop.service"

/* The first whole hour of a store, whose start is 12 minutes past. */
#define ON_THE_HOUR (48 * MINUTE)

struct truth {
    int64_t taken_usec, released_usec;
    unsigned function;
    uint64_t bytes;
};

static const struct task shop = {PID, PID, 0, "shop", CGROUP};

static uint32_t put_stack(struct slice_writer *writer, unsigned function) {
    AUTO_FREE char *name = xasprintf("take%u", function);
    struct module module = {MODULE_LANGUAGE, "/srv/app.py", name, "", .language = LANGUAGE_PYTHON};
    return slice_writer_stack(
        writer, &(struct unwind_frame){1, slice_writer_module(writer, &module)}, 1, false);
}

static void put_changes(struct slice_writer *writer, const struct truth *held, int64_t since_usec,
                        enum holding_change release) {
    struct stored_holding row = {{AT(held->taken_usec), AT(held->taken_usec), held->function + 1},
                                 .samples = 1,
                                 held->bytes};
    if (held->released_usec / MINUTE == since_usec / MINUTE) {
        struct stored_holding end = row;
        end.key.time_usec = AT(held->released_usec);
        end.key.change = release;
        slice_writer_holding(writer, &end);
    }
    if (held->taken_usec / MINUTE == since_usec / MINUTE) {
        row.task = slice_writer_task(writer, &shop);
        row.stack = put_stack(writer, held->function);
        slice_writer_holding(writer, &row);
    }
}

static struct slice_writer *begin_minute(struct synthetic *store, int64_t start_usec,
                                         unsigned events) {
    struct slice_writer *writer = synthetic_writer(store, AT(start_usec), 0, "");
    slice_writer_event(writer, "cpu-clock", "ns");
    slice_writer_begin_holdings(writer, events);
    return writer;
}

static void put_size(struct slice_writer *writer, int64_t time_usec, uint64_t bytes,
                     bool has_ended) {
    slice_writer_size(writer, &shop,
                      &(struct process_size){AT(time_usec), bytes, MIB, .has_ended = has_ended});
}

/* Lives are from microseconds to hours. The process grows by a MiB each minute. */
static void fill(struct synthetic *store, struct truth truth[HOLDINGS]) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){});
    for (uint64_t i = 0; i < HOLDINGS; i++) {
        int64_t taken_usec = (int64_t)(hash_mix(i, 1) % (MINUTES * MINUTE));
        truth[i] = (struct truth){
            taken_usec, taken_usec + (int64_t)(hash_mix(i, 2) % (UINT64_C(1) << (20 + i % 16))),
            (unsigned)(i % FUNCTIONS), (i + 1) * KIB};
    }
    for (int64_t start_usec = 0; start_usec < MINUTES * MINUTE; start_usec += MINUTE) {
        struct slice_writer *writer = begin_minute(store, start_usec, 1U << HOLDING_RESIDENT);
        for (size_t i = 0; i < HOLDINGS; i++)
            put_changes(writer, &truth[i], start_usec, CHANGE_RELEASE);
        put_size(writer, start_usec + SECOND, (uint64_t)(100 + start_usec / MINUTE) * MIB, false);
        synthetic_finish(store, writer, AT(start_usec + MINUTE), SLICE_CLOSE);
    }
}

/* Replaces the slices before an instant, by their hours, with one of that level each. */
static void compact_until(struct synthetic *store, enum slice_level level, int64_t until_usec) {
    struct tree *tree = synthetic_tree(store);
    AUTO(vec_free) struct slice_names names = {};
    assert_int_equal(slice_list(tree, &names, NULL), 0);
    for (size_t done = 0; done < names.all.len;) {
        AUTO(compaction_job_free) struct compaction_job job = {level};
        int64_t hour = names.all.items[done].start_usec / HOUR;
        for (; done < names.all.len && names.all.items[done].start_usec / HOUR == hour; done++)
            if (names.all.items[done].start_usec < AT(until_usec))
                vec_push(&job.inputs, names.all.items[done]);
        if (job.inputs.len)
            assert_int_equal(compact_in_place(tree, &job, NULL), 0);
        vec_foreach(name, &job.inputs) {
            char path[SLICE_PATH_BYTES];
            slice_file_path(*name, path);
            assert_int_equal(unlinkat(store->fd, path, 0), 0);
        }
    }
    tree->ops->free(tree);
}

static void assert_rows(json_object *reply, const struct truth truth[HOLDINGS]) {
    int64_t since_usec = json_get_int(json_get(reply, "window"), "since_usec", 0) - AT(0);
    int64_t until_usec = json_get_int(json_get(reply, "window"), "until_usec", 0) - AT(0);
    int64_t left[FUNCTIONS] = {}, any = 0;
    for (const struct truth *held = truth; held < truth + HOLDINGS; held++)
        if (held->taken_usec >= since_usec && held->taken_usec < until_usec &&
            held->released_usec >= until_usec)
            any = left[held->function] += (int64_t)held->bytes;
    json_object *rows = of_event(reply, "rows");
    for (size_t i = 0; i < json_length(rows); i++)
        left[shown(json_at(rows, i), "sym")[strlen("take")] - '0'] -=
            json_get_int(json_at(rows, i), "self", 0);
    assert_true(any);
    for (size_t i = 0; i < FUNCTIONS; i++)
        assert_int_equal(left[i], 0);
}

static int collect(void *file, const void *data, size_t size_bytes, bool is_text) {
    buffer_put(file, data, size_bytes);
    return 0;
}

static void assert_window(const struct synthetic *store, const struct truth truth[HOLDINGS],
                          int64_t since_usec, int64_t until_usec) {
    AUTO_FREE char *window =
        xasprintf("'since_usec':%" PRId64 ",'until_usec':%" PRId64, AT(since_usec), AT(until_usec));
    AUTO_JSON json_object *reply = ask(store, "Report", "{'memory':true,%s}", window);
    assert_rows(reply, truth);

    AUTO(buffer_free) struct buffer file = {};
    AUTO_FREE char *call = xasprintf("{'file':true,%s}", window);
    AUTO_FREE char *path = xasprintf("%s/cut.perfd", store->path);
    struct error err;
    json_object_put(ask_tree(synthetic_tree(store), "Snapshot", call,
                             &(struct observer){&file, .write = collect}, &err));
    assert_int_equal(file_replace(store->fd, "cut.perfd", file.data, file.len), 0);
    AUTO(source_freep) struct source *source = NULL;
    AUTO_JSON json_object *parameters = json_tokener_parse("{'memory':true}"), *of_file = NULL;
    assert_int_equal(input_open(path, &(struct input_options){}, &source, &err), 0);
    assert_int_equal(answer(source, "Report", parameters, NULL, &of_file, &err), 0);
    assert_rows(of_file, truth);
}

static void assert_windows(const struct synthetic *store, const struct truth truth[HOLDINGS]) {
    assert_window(store, truth, 0, MINUTES * MINUTE);
    assert_window(store, truth, 7 * MINUTE + 123456, 31 * MINUTE + 654321);
    assert_window(store, truth, 30 * MINUTE + 1, ON_THE_HOUR + 70 * MINUTE + 1);
    assert_window(store, truth, ON_THE_HOUR + 20 * MINUTE + 1, MINUTES * MINUTE - 1);

    AUTO_JSON json_object *reply =
        ask(store, "Timeline", "{'memory':true,'interval_ns':3600000000000}");
    json_object *columns = json_get(reply, "sizes");
    assert_int_equal(json_length(columns), 3);
    assert_int_equal(json_get_int(json_at(columns, 0), "anonymous_bytes", 0), 147 * MIB);
    assert_int_equal(json_get_int(json_at(columns, 1), "peak_bytes", 0), 208 * MIB);
    assert_int_equal(json_get_int(json_get(reply, "memory"), "resident_bytes", 0), 250 * MIB);
}

static void a_window_has_what_it_took_and_still_holds_at_every_level(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    struct truth truth[HOLDINGS];
    fill(&store, truth);
    assert_windows(&store, truth);
    compact_until(&store, LEVEL_SAMPLES, ON_THE_HOUR + HOUR);
    assert_windows(&store, truth);
    compact_until(&store, LEVEL_MINUTES, ON_THE_HOUR + HOUR);
    assert_windows(&store, truth);
    compact_until(&store, LEVEL_HOURS, ON_THE_HOUR);
    assert_windows(&store, truth);
}

static bool warns(json_object *reply, const char *text) {
    return strstr(shown(json_get(reply, "quality"), "warnings"), text);
}

static void what_was_taken_before_a_gap_is_said_to_be_uncertain(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    synthetic_init(&store, SCRATCH_DIR, &(struct synthetic_plan){});
    for (int64_t start_usec = 0; start_usec <= 2 * MINUTE; start_usec += 2 * MINUTE) {
        struct slice_writer *writer = begin_minute(&store, start_usec, 1U << HOLDING_RESIDENT);
        put_changes(writer, &(struct truth){start_usec + SECOND, HOUR, 0, MIB}, start_usec,
                    CHANGE_RELEASE);
        synthetic_finish(&store, writer, AT(start_usec + MINUTE), SLICE_CLOSE);
    }
    AUTO_JSON json_object *whole = ask(&store, "Report", "{'memory':true}");
    AUTO_JSON json_object *after = ask(&store, "Report", "{'memory':true,'last_ns':90000000000}");
    assert_true(warns(whole, "Releases were not recorded"));
    assert_false(warns(after, "Releases were not recorded"));
    struct error err;
    assert_null(ask_tree(synthetic_tree(&store), "Report", "{'heap':true}", NULL, &err));
    assert_non_null(strstr(err.message, "attach with --heap"));
}

static void a_process_that_ends_after_a_restart_holds_nothing(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    synthetic_init(&store, SCRATCH_DIR, &(struct synthetic_plan){});
    struct slice_writer *writer = begin_minute(&store, 0, 1U << HOLDING_RESIDENT);
    put_changes(writer, &(struct truth){SECOND, HOUR, 0, MIB}, 0, CHANGE_RELEASE);
    synthetic_finish(&store, writer, AT(MINUTE), SLICE_CLOSE);
    writer = begin_minute(&store, 2 * MINUTE, 1U << HOLDING_RESIDENT);
    put_size(writer, 2 * MINUTE + SECOND, MIB, true);
    put_changes(writer, &(struct truth){2 * MINUTE + 2 * SECOND, HOUR, 1, MIB}, 2 * MINUTE,
                CHANGE_RELEASE);
    synthetic_finish(&store, writer, AT(3 * MINUTE), SLICE_CLOSE);

    AUTO_JSON json_object *reply = ask(&store, "Report", "{'memory':true}");
    assert_int_equal(json_length(of_event(reply, "rows")), 1);
    assert_string_equal(shown(json_at(of_event(reply, "rows"), 0), "sym"), "take1");
}

struct course {
    int minutes;
    uint64_t (*mib_at)(int64_t second);
    uint64_t limit_bytes;
    bool has_stacks, is_killed;
    int forks;
};

static json_object *explain_course(struct synthetic *store, struct course course) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){});
    int64_t end_usec = course.is_killed ? course.minutes * MINUTE - 5 * SECOND : 1000 * HOUR;
    for (int64_t start_usec = 0; start_usec < course.minutes * MINUTE; start_usec += MINUTE) {
        struct slice_writer *writer = begin_minute(store, start_usec, course.has_stacks);
        for (int64_t at = 0; at < MIN(start_usec + MINUTE, end_usec); at += 10 * SECOND) {
            uint64_t bytes = course.mib_at(at / SECOND) * MIB;
            if (course.has_stacks)
                put_changes(writer, &(struct truth){at, end_usec, 3, 10 * MIB}, start_usec,
                            CHANGE_END);
            if (at < start_usec)
                continue;
            put_size(writer, at, bytes, false);
            for (int32_t pid = PID + 1; pid <= PID + course.forks; pid++)
                slice_writer_size(writer, &(struct task){pid, pid, 0, "shop", CGROUP},
                                  &(struct process_size){AT(at), 100 * MIB, MIB});
            slice_writer_reading(
                writer, &(struct context_reading){AT(at), AT(at + 1), CGROUP, .memory_bytes = bytes,
                                                  .memory_limit_bytes = course.limit_bytes});
        }
        if (end_usec / MINUTE == start_usec / MINUTE) {
            put_size(writer, end_usec, course.mib_at(end_usec / SECOND) * MIB, true);
            slice_writer_death(writer, &(struct death){AT(end_usec), shop, SIGKILL, 0, true});
        }
        synthetic_finish(store, writer, AT(start_usec + MINUTE), SLICE_CLOSE);
    }
    return ask(store, "Explain", "{}");
}

static uint64_t leaking(int64_t second) {
    return 100 + (uint64_t)second;
}

static uint64_t leaking_after_its_start(int64_t second) {
    return second < 20 ? 10 : 2000 + (uint64_t)second;
}

static uint64_t warming_up(int64_t second) {
    return 100 + (uint64_t)MIN(second, 200);
}

static uint64_t collected(int64_t second) {
    return 100 + (uint64_t)second % 100;
}

static uint64_t stepping(int64_t second) {
    return second < 500 ? 100 : 900;
}

static void steady_growth_is_found_with_its_function_and_the_time_left(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    AUTO_JSON json_object *reply =
        explain_course(&store, (struct course){2, leaking, 510 * MIB, true});
    json_object *finding = json_at(json_get(reply, "findings"), 0);
    assert_int_equal(json_length(json_get(reply, "findings")), 1);
    assert_string_equal(shown(finding, "kind"), "memory");
    assert_string_equal(shown(finding, "sym"), "take3");
    assert_int_equal(json_get_int(finding, "limit_bytes", 0), 510 * MIB);
    assert_in_range(json_get_int(finding, "time_left_ns", 0), 299 * NS_PER_SEC, 301 * NS_PER_SEC);
}

static void only_growth_that_goes_on_is_a_finding(void **state) {
    const struct {
        struct course course;
        size_t findings;
    } cases[] = {
        {{10, leaking}, 1},   {{10, leaking_after_its_start}, 1},
        {{2, leaking}, 0},    {{10, warming_up}, 0},
        {{10, collected}, 0}, {{10, stepping}, 0},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(synthetic_free) struct synthetic store;
        AUTO_JSON json_object *reply = explain_course(&store, cases[i].course);
        assert_int_equal(json_length(json_get(reply, "findings")), cases[i].findings);
    }
}

static void an_oom_kill_is_told_with_what_had_grown_before_it(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    AUTO_JSON json_object *reply =
        explain_course(&store, (struct course){3, leaking, 0, true, true});
    json_object *finding = json_at(json_get(reply, "findings"), 0);
    assert_int_equal(json_length(json_get(reply, "findings")), 1);
    assert_string_equal(shown(finding, "kind"), "memory");
    assert_true(json_get_bool(finding, "oom_kill", false));
    assert_string_equal(shown(finding, "sym"), "take3");
    assert_non_null(strstr(shown(finding, "summary"), "from 100 MiB to 270 MiB"));

    AUTO_JSON json_object *report = ask(&store, "Report", "{'memory':true}");
    assert_int_equal(json_length(of_event(report, "rows")), 0);
    assert_true(warns(report, "released 180 MiB"));
    assert_true(warns(report, "--until @1772334895.000000"));
}

static void short_columns_of_sizes_do_not_come_from_the_totals_of_hours(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    struct truth truth[HOLDINGS];
    fill(&store, truth);
    compact_until(&store, LEVEL_SAMPLES, ON_THE_HOUR);
    struct tree *tree = synthetic_tree(&store);
    AUTO(vec_free) struct slice_names names = {};
    assert_int_equal(slice_list(tree, &names, NULL), 0);
    AUTO(compaction_job_free) struct compaction_job job = {LEVEL_HOURS};
    vec_push(&job.inputs, names.all.items[0]);
    assert_int_equal(compact_in_place(tree, &job, NULL), 0);
    tree->ops->free(tree);

    AUTO_JSON json_object *reply =
        ask(&store, "Breakdown", "{'by':'service','sizes':true,'interval_ns':60000000000}");
    json_object *totals = json_get(json_get(reply, "whole"), "totals");
    assert_int_equal(json_object_get_int64(json_at(totals, 10)), 111 * MIB);
}

static void no_memory_outlives_a_reboot(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    synthetic_init(&store, SCRATCH_DIR, &(struct synthetic_plan){});
    struct slice_writer *writer = begin_minute(&store, 0, 1U << HOLDING_RESIDENT);
    put_changes(writer, &(struct truth){SECOND, HOUR, 0, MIB}, 0, CHANGE_RELEASE);
    put_size(writer, SECOND, 100 * MIB, false);
    synthetic_finish(&store, writer, AT(MINUTE), SLICE_CLOSE);
    writer = synthetic_writer(&store, AT(90 * SECOND), 0, "reboot");
    slice_writer_event(writer, "cpu-clock", "ns");
    slice_writer_begin_holdings(writer, 1U << HOLDING_RESIDENT);
    slice_writer_size(writer, &(struct task){PID + 1, PID + 1, 0, "shop", CGROUP},
                      &(struct process_size){AT(91 * SECOND), 70 * MIB});
    synthetic_finish(&store, writer, AT(150 * SECOND), SLICE_CLOSE);

    AUTO_JSON json_object *after = ask(&store, "Timeline", "{'memory':true,'last_ns':30000000000}");
    assert_int_equal(json_get_int(json_get(after, "memory"), "anonymous_bytes", 0), 70 * MIB);
    AUTO_JSON json_object *report = ask(&store, "Report", "{'memory':true}");
    json_object *balance = json_get(json_get(report, "quality"), "balance");
    assert_int_equal(json_get_int(balance, "anonymous_bytes", 0), 70 * MIB);
    assert_int_equal(json_length(of_event(report, "rows")), 0);
}

static void what_forks_share_counts_once_against_the_limit(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    AUTO_JSON json_object *reply =
        explain_course(&store, (struct course){2, leaking, 510 * MIB, true, .forks = 8});
    json_object *finding = json_at(json_get(reply, "findings"), 0);
    assert_in_range(json_get_int(finding, "time_left_ns", 0), 299 * NS_PER_SEC, 301 * NS_PER_SEC);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_has_what_it_took_and_still_holds_at_every_level),
        cmocka_unit_test(what_was_taken_before_a_gap_is_said_to_be_uncertain),
        cmocka_unit_test(a_process_that_ends_after_a_restart_holds_nothing),
        cmocka_unit_test(steady_growth_is_found_with_its_function_and_the_time_left),
        cmocka_unit_test(only_growth_that_goes_on_is_a_finding),
        cmocka_unit_test(an_oom_kill_is_told_with_what_had_grown_before_it),
        cmocka_unit_test(short_columns_of_sizes_do_not_come_from_the_totals_of_hours),
        cmocka_unit_test(no_memory_outlives_a_reboot),
        cmocka_unit_test(what_forks_share_counts_once_against_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

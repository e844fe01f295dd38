/* Wakers, causes and titles: across slices, windows, snapshot files and damage. */
#include "asking.h"
#include "base/file.h"
#include "protocol/answer.h"
#include "query/sources/merged.h"
#include "query/sources/wakeups.h"

#define SECOND USEC_PER_SEC
#define SLICE (60 * SECOND)
#define WAITER 11
#define WAITING "app;main;take;[blocked]"
#define WOKEN WAITING ";[woken by];holder;main;release"

static const struct task waiter = {10, WAITER, 0, "app", "", "app: secret waiting"};
static const struct task holder = {20, 21, 0, "holder", "", "holder: secret commit"};

/* `names` has the root first. */
static uint32_t put_stack(struct slice_writer *writer, const char *names) {
    AUTO_FREE char *copy = xstrdup(names);
    uint32_t stack = STACK_WHOLE;
    for (char *rest = copy, *name; (name = strsep(&rest, ";"));) {
        uint32_t module =
            slice_writer_module(writer, &(struct module){MODULE_NAMED, "[bpf]", name, ""});
        stack = slice_writer_call(writer, stack, (struct unwind_frame){0, module});
    }
    return stack;
}

static struct stored_waker put_holder(struct slice_writer *writer) {
    return (struct stored_waker){
        WAKER_THREAD, slice_writer_task(writer, &holder),
        put_stack(writer, "main;release;__traceiter_sched_waking;bpf_trace_run1;helper")};
}

static struct stored_span make_wait(struct slice_writer *writer, int64_t since_usec,
                                    int64_t until_usec) {
    return (struct stored_span){AT(since_usec),
                                AT(until_usec),
                                (uint64_t)(until_usec - since_usec) * NS_PER_USEC,
                                slice_writer_task(writer, &waiter),
                                put_stack(writer, "main;take"),
                                WALL_BLOCKED};
}

static struct slice_writer *begin_slice(struct synthetic *store, int64_t start_usec,
                                        const char *gap_cause) {
    struct slice_writer *writer = synthetic_writer(store, AT(start_usec), 0, gap_cause);
    slice_writer_begin_wall(writer, true);
    return writer;
}

static void begin_store(struct synthetic *store) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
}

/* One wait from the start, in pieces of ten seconds, which the holder ends at `woken_usec`. */
static void store_wait(struct synthetic *store, int slices, int64_t woken_usec) {
    begin_store(store);
    for (int64_t start = 0; start < slices * SLICE; start += SLICE) {
        struct slice_writer *writer = begin_slice(store, start, "");
        for (int64_t since = start; since < MIN(start + SLICE, woken_usec); since += 10 * SECOND) {
            struct stored_span span =
                make_wait(writer, since, MIN(since + 10 * SECOND, woken_usec));
            if (span.until_usec < AT(woken_usec)) {
                span.began_usec = AT(0);
            } else {
                span.waker = put_holder(writer);
                slice_writer_wakeup(writer, WAITER, AT(0), AT(woken_usec), &span.waker);
            }
            slice_writer_span(writer, 0, &span);
        }
        synthetic_finish(store, writer, AT(start + SLICE), SLICE_CLOSE);
    }
}

static int collect(void *bytes, const void *data, size_t size_bytes, bool is_text) {
    buffer_put(bytes, data, size_bytes);
    return 0;
}

/* Takes over the source. The result is what the method wrote, and else its reply. */
static struct buffer output_of(struct source *source, const char *method, const char *parameters) {
    struct buffer bytes = {};
    struct error err;
    AUTO_JSON json_object *call = json_tokener_parse(parameters);
    AUTO_JSON json_object *reply = NULL;
    if (answer(source, method, call, &(struct observer){.context = &bytes, .write = collect},
               &reply, &err) < 0)
        fail_msg("%s", err.message);
    if (bytes.len == 0)
        buffer_put_text(&bytes, json_format(reply));
    source_free(source);
    return bytes;
}

static struct source *open_store(const struct synthetic *store) {
    return synthetic_source(synthetic_tree(store));
}

static struct source *open_file(const char *path) {
    struct source *source = NULL;
    assert_true(input_open(path, &(struct input_options){}, &source, NULL) >= 0);
    return source;
}

static void assert_folded(struct source *source, int64_t since_usec, int64_t until_usec,
                          const char *expected) {
    AUTO_FREE char *parameters = xasprintf("{'format':'folded','wakers':true,'since_usec':%" PRId64
                                           ",'until_usec':%" PRId64 "}",
                                           AT(since_usec), AT(until_usec));
    AUTO(buffer_free) struct buffer text = output_of(source, "Export", parameters);
    for (char *mark; (mark = strstr(buffer_text(&text), "_[k]")); text.len -= 4)
        memmove(mark, mark + 4, strlen(mark + 4));
    assert_string_equal(buffer_text(&text), expected);
}

/* Returns the file's path, which is within the store. */
static char *save(const struct synthetic *store, struct source *source, const char *name,
                  int64_t until_usec, bool titles) {
    AUTO_FREE char *parameters = xasprintf("{'file':true,'titles':%s,'until_usec':%" PRId64 "}",
                                           titles ? "true" : "false", AT(until_usec));
    AUTO(buffer_free) struct buffer file = output_of(source, "Snapshot", parameters);
    assert_true(file_replace(store->fd, name, file.data, file.len) >= 0);
    return xasprintf("%s/%s", store->path, name);
}

static bool says(struct source *source, const char *method, const char *parameters,
                 const char *words) {
    AUTO(buffer_free) struct buffer text = output_of(source, method, parameters);
    return strstr(buffer_text(&text), words);
}

static void every_piece_has_its_waker_in_any_window(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    store_wait(&store, 12, 10 * SLICE + 15 * SECOND);
    assert_folded(open_store(&store), 0, 12 * SLICE, WOKEN " 615000000\n");
    assert_folded(open_store(&store), 10 * SLICE, 10 * SLICE + 1, WOKEN " 1\n");
    int64_t reach_usec = (10 - WAKEUPS_SLICES_AHEAD) * SLICE;
    assert_folded(open_store(&store), reach_usec, reach_usec + 7, WOKEN " 7\n");
    assert_folded(open_store(&store), reach_usec - 7, reach_usec, WAITING ";[still waiting] 7\n");
}

static void a_wait_that_has_not_ended_is_not_one_whose_end_was_lost(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    store_wait(&store, 2, 9 * SLICE);
    assert_folded(open_store(&store), 0, 2 * SLICE, WAITING ";[still waiting] 120000000\n");
    synthetic_finish(&store, begin_slice(&store, 3 * SLICE, "daemon restart"), AT(4 * SLICE),
                     SLICE_CLOSE);
    assert_folded(open_store(&store), 0, SLICE, WAITING ";[woken by];[unknown] 60000000\n");
}

static void the_end_of_a_later_wait_is_not_taken_for_this_ones(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    store_wait(&store, 1, 9 * SLICE);
    synthetic_finish(&store, begin_slice(&store, SLICE, ""), AT(2 * SLICE), SLICE_CLOSE);
    struct slice_writer *writer = begin_slice(&store, 2 * SLICE, "");
    struct stored_waker waker = put_holder(writer);
    slice_writer_wakeup(writer, WAITER, AT(SLICE + 5), AT(2 * SLICE + 5), &waker);
    slice_writer_wakeup(writer, WAITER + 1, AT(0), AT(2 * SLICE + 1), &waker);
    synthetic_finish(&store, writer, AT(3 * SLICE), SLICE_CLOSE);
    assert_folded(open_store(&store), 0, SLICE, WAITING ";[woken by];[unknown] 60000000\n");
}

static void a_wakeup_in_a_damaged_slice_is_unknown(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    store_wait(&store, 2, SLICE + SECOND);
    char path[SLICE_PATH_BYTES];
    slice_file_path((struct slice_name){store.sequence - 1, AT(SLICE)}, path);
    AUTO_CLOSE int fd = openat(store.fd, path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "damage", 6, SUMMARY_END_BYTES + 50), 6);
    assert_folded(open_store(&store), 0, SLICE, WAITING ";[woken by];[unknown] 60000000\n");
}

static void each_kind_of_waker_and_cause_has_its_frames(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    begin_store(&store);
    struct slice_writer *writer = begin_slice(&store, 0, "");
    uint32_t outsider = slice_writer_task(writer, &(struct task){30, 30, 0, "cron", ""});
    const struct stored_waker wakers[] = {{WAKER_OUTSIDE, outsider},
                                          {WAKER_HIDDEN},
                                          {WAKER_TIMER},
                                          {WAKER_DISK},
                                          {WAKER_THREAD, 999, 999},
                                          {WAKER_THREAD, outsider, 999},
                                          {}};
    for (int64_t i = 0; i < (int64_t)ARRAY_LEN(wakers); i++) {
        struct stored_span span = make_wait(writer, 10 * i, 11 * i + 1);
        span.waker = wakers[i];
        span.state = span.waker.kind ? WALL_BLOCKED : WALL_RUNNABLE;
        span.cause = span.waker.kind == WAKER_DISK ? WAIT_DISK
                     : span.waker.kind             ? WAIT_PLAIN
                                                   : WAIT_THROTTLED;
        slice_writer_span(writer, 0, &span);
    }
    synthetic_finish(&store, writer, AT(SECOND), SLICE_CLOSE);
    static const char expected[] =
        WAITING ";[woken by];[outside the session] 2\n" WAITING ";[woken by];[timer] 3\n" WAITING
                ";[woken by];[unknown] 5\n" WAITING ";[woken by];cron 1\n" WAITING
                ";[woken by];cron;[truncated] 6\n"
                "app;main;take;[disk];[blocked];[woken by];[disk interrupt] 4\n"
                "app;main;take;[throttled];[runnable] 7\n";
    assert_folded(open_store(&store), 0, SECOND, expected);
    AUTO_FREE char *path = save(&store, open_store(&store), "saved", SECOND, false);
    assert_folded(open_file(path), 0, SECOND, expected);

    AUTO_JSON json_object *reply = ask(&store, "Report", "{'overview':true,'sort':['sym']}");
    json_object *row = json_at(of_event(reply, "rows"), 0);
    assert_string_equal(shown(row, "sym"), "take");
    assert_string_equal(shown(row, "blocked"), "21000");
    assert_string_equal(shown(row, "disk"), "4000");
    assert_string_equal(shown(row, "throttled"), "7000");
    AUTO_JSON json_object *timeline = ask(&store, "Timeline", "{'wall':true}");
    assert_string_equal(shown(json_at(json_get(timeline, "columns"), 0), "total"), "28000");
}

static void a_peak_has_its_part_of_a_wait_that_reaches_beyond_it(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    begin_store(&store);
    struct slice_writer *writer = begin_slice(&store, 0, "");
    const int64_t ends_usec[] = {0, 30 * SECOND - 1000, 34 * SECOND + 1000, SLICE};
    for (size_t i = 0; i + 1 < ARRAY_LEN(ends_usec); i++) {
        struct stored_span span = make_wait(writer, ends_usec[i], ends_usec[i + 1]);
        span.state = i % 2 ? WALL_BLOCKED : WALL_RUNNING;
        span.cause = i % 2 ? WAIT_DISK : WAIT_PLAIN;
        slice_writer_span(writer, 0, &span);
    }
    synthetic_finish(&store, writer, AT(SLICE), SLICE_CLOSE);
    AUTO_JSON json_object *reply = ask(&store, "Timeline", "{'wall':true}");
    assert_int_equal(json_length(json_get(reply, "peaks")), 1);
    json_object *peak = json_at(json_get(reply, "peaks"), 0);
    assert_string_not_equal(shown(peak, "total"), "4002000000");
    assert_int_equal(json_length(json_get(peak, "functions")), 1);
    assert_string_equal(shown(json_at(json_get(peak, "functions"), 0), "self"),
                        shown(peak, "total"));
}

static void a_wakers_frames_count_for_no_row_and_no_filter(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    store_wait(&store, 1, 25 * SECOND);
    AUTO_JSON json_object *reply = ask(
        &store, "Report",
        "{'wakers':true,'children':true,'sort':['sym'],'syms':['take'],'call_graph':'callees'}");
    json_object *rows = of_event(reply, "rows"), *tree = of_event(reply, "tree");
    assert_int_equal(json_length(rows), 2);
    assert_string_equal(shown(json_at(rows, 0), "sym"), "take");
    assert_string_equal(shown(json_at(rows, 0), "self"), "25000000000");
    assert_string_equal(shown(json_at(rows, 1), "children"), "25000000000");
    assert_string_equal(shown(json_at(rows, 1), "waker"), "holder 20/21");
    assert_string_equal(shown(json_at(rows, 1), "waker_title"), holder.title);
    assert_string_equal(shown(json_at(tree, json_length(tree) - 1), "sym"), "release");

    static const char *const filters[] = {"'under':['release']", "'syms':['release']",
                                          "'comms':['holder']"};
    for (size_t i = 0; i < ARRAY_LEN(filters); i++) {
        AUTO_JSON json_object *none = ask(&store, "Report", "{'wakers':true,%s}", filters[i]);
        assert_int_equal(quality(none, "samples"), 0);
    }
    assert_false(says(open_store(&store), "Report", "{'sort':['waker'],'call_graph':'callees'}",
                      "[woken by]"));
}

static void a_snapshot_tells_who_ended_a_wait_after_it_and_no_more(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    store_wait(&store, 3, 2 * SLICE + 15 * SECOND);
    AUTO_FREE char *whole = save(&store, open_store(&store), "whole", 3 * SLICE, true);
    assert_folded(open_file(whole), 0, 3 * SLICE, WOKEN " 135000000\n");
    /* In an earlier slice, and in the wait's last piece. */
    for (int64_t until = 12 * SECOND; until < 3 * SLICE; until += 2 * SLICE)
        for (int again = 0; again < 2; again++) {
            AUTO_FREE char *path =
                save(&store, again ? open_file(whole) : open_store(&store), "part", until, true);
            AUTO_FREE char *expected =
                xasprintf(WAITING ";[woken by];holder;[truncated] %" PRId64 "\n", until);
            assert_folded(open_file(path), 0, until, expected);
            assert_true(says(open_file(path), "Report", "{'sort':['waker']}", "holder 20/21"));
            assert_false(says(open_file(path), "Report", "{'sort':['waker']}", "secret"));
        }
}

static void merged_inputs_keep_their_wakers(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    store_wait(&store, 2, SLICE + SECOND);
    AUTO_FREE char *path = save(&store, open_store(&store), "saved", 2 * SLICE, true);
    const char *paths[] = {path, store.path};
    struct source *merged[2];
    for (size_t i = 0; i < ARRAY_LEN(merged); i++)
        assert_true(merged_open(paths, 2, &(struct input_options){}, &merged[i], NULL) >= 0);
    assert_folded(merged[0], 0, SLICE, WOKEN " 120000000\n");
    assert_true(says(merged[1], "Report", "{'sort':['waker']}", holder.title));
}

static void titles_leave_only_when_asked_for(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    store_wait(&store, 1, 25 * SECOND);
    static const char *const formats[] = {"folded", "script", "jsonl", "html", "svg"};
    for (int asks = 0; asks < 2; asks++) {
        for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
            AUTO_FREE char *parameters = xasprintf("{'format':'%s','wakers':true,'titles':%s}",
                                                   formats[i], asks ? "true" : "false");
            assert_int_equal(says(open_store(&store), "Export", parameters, "secret"), asks);
        }
        AUTO_FREE char *path = save(&store, open_store(&store), "saved", SLICE, asks);
        assert_int_equal(says(open_file(path), "Report", "{'sort':['title','waker']}", "secret"),
                         asks);
        assert_int_equal(says(open_file(path), "Report", "{'sort':['title','waker']}", "--titles"),
                         !asks);
    }
}

static void titles_split_rows_and_not_threads(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    begin_store(&store);
    struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
    slice_writer_begin_wall(writer, false);
    static const char *const titles[] = {"one", "two", NULL};
    for (int64_t i = 0; i < (int64_t)ARRAY_LEN(titles); i++) {
        struct stored_span span = make_wait(writer, i, i + 1);
        span.task = slice_writer_task(writer, &(struct task){10, WAITER, 0, "app", "", titles[i]});
        uint32_t event = slice_writer_event(writer, "cpu-clock", "ns");
        slice_writer_sample(writer, 0,
                            &(struct stored_sample){AT(i), 1, event, span.task, span.stack});
        slice_writer_span(writer, 0, &span);
        synthetic_flush(&store, writer, AT(i + 1), AT(i + 1), SLICE_WRITE);
    }
    synthetic_finish(&store, writer, AT(SECOND), SLICE_CLOSE);
    AUTO_JSON json_object *report = ask(&store, "Report", "{'sort':['title']}");
    AUTO_JSON json_object *snapshot = ask(&store, "Snapshot", "{}");
    AUTO_JSON json_object *stat = ask(&store, "Stat", "{'by':['thread']}");
    assert_int_equal(json_length(of_event(report, "rows")), 3);
    assert_string_equal(shown(json_at(of_event(report, "rows"), 2), "title"), "two");
    assert_int_equal(json_length(json_get(snapshot, "threads")), 1);
    assert_int_equal(json_length(json_get(stat, "rows")), 1);

    assert_true(says(open_store(&store), "Report", "{'sort':['waker']}", "BPF source"));
    assert_false(says(open_store(&store), "Report", "{'overview':true}", "BPF source"));
    assert_folded(open_store(&store), 0, SECOND, WAITING " 3\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_piece_has_its_waker_in_any_window),
        cmocka_unit_test(a_wait_that_has_not_ended_is_not_one_whose_end_was_lost),
        cmocka_unit_test(the_end_of_a_later_wait_is_not_taken_for_this_ones),
        cmocka_unit_test(a_wakeup_in_a_damaged_slice_is_unknown),
        cmocka_unit_test(each_kind_of_waker_and_cause_has_its_frames),
        cmocka_unit_test(a_peak_has_its_part_of_a_wait_that_reaches_beyond_it),
        cmocka_unit_test(a_wakers_frames_count_for_no_row_and_no_filter),
        cmocka_unit_test(a_snapshot_tells_who_ended_a_wait_after_it_and_no_more),
        cmocka_unit_test(merged_inputs_keep_their_wakers),
        cmocka_unit_test(titles_leave_only_when_asked_for),
        cmocka_unit_test(titles_split_rows_and_not_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

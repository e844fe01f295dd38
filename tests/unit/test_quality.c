/* What an answer says when the recording is incomplete or odd, and how a query fails. */
#include <stdio.h>

#include "asking.h"
#include "base/file.h"
#include "export/problems.h"

#define SECOND USEC_PER_SEC

static void start_store(struct synthetic *store) {
    static const struct synthetic_plan plan = {.seed = 5,
                                               .cpus = 2,
                                               .threads = 3,
                                               .functions = 9,
                                               .stacks = 9,
                                               .depth = 4,
                                               .frequency_hz = 100,
                                               .slice_usec = SECOND};
    synthetic_init(store, SCRATCH_DIR, &plan);
}

/* Slices of 200 samples, from second 0 on. */
static void fill(struct synthetic *store, int slices) {
    start_store(store);
    for (int i = 0; i < slices; i++)
        synthetic_slice(store, AT(i * SECOND), "", SLICE_CLOSE);
}

static void assert_one_gap(json_object *reply, int64_t since_usec, int64_t until_usec,
                           const char *cause) {
    json_object *gaps = json_get(json_get(reply, "quality"), "gaps");
    assert_int_equal(json_length(gaps), 1);
    assert_int_equal(json_get_int(json_at(gaps, 0), "since_usec", 0), AT(since_usec));
    assert_int_equal(json_get_int(json_at(gaps, 0), "until_usec", 0), AT(until_usec));
    assert_non_null(strstr(shown(json_at(gaps, 0), "cause"), cause));
}

static void assert_refused(struct tree *tree, const char *parameters, enum error_kind kind,
                           const char *words) {
    struct error err;
    assert_null(ask_tree(tree, "Report", parameters, NULL, &err));
    assert_int_equal(err.kind, kind);
    if (!strstr(err.message, words))
        fail_msg("\"%s\" lacks \"%s\"", err.message, words);
}

static void a_gap_has_its_cause_and_alone_is_no_data(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    fill(&store, 0);
    assert_refused(synthetic_tree(&store), "{}", ERROR_NO_DATA, "nothing was recorded");
    synthetic_slice(&store, AT(0), "", SLICE_WRITE);
    synthetic_slice(&store, AT(500 * SECOND), "daemon restart", SLICE_CLOSE);

    AUTO_JSON json_object *whole = ask(&store, "Report", "{}");
    assert_one_gap(whole, SECOND, 500 * SECOND, "daemon restart");
    assert_int_equal(json_get_int(whole, "recorded_ns", 0), 2 * NS_PER_SEC);
    AUTO_JSON json_object *head =
        ask(&store, "Report", "{'until_usec':%" PRId64 "}", AT(9 * SECOND));
    assert_one_gap(head, SECOND, 9 * SECOND, "daemon restart");
    AUTO_JSON json_object *tail =
        ask(&store, "Report", "{'since_usec':%" PRId64 "}", AT(99 * SECOND));
    assert_one_gap(tail, 99 * SECOND, 500 * SECOND, "daemon restart");

    AUTO_FREE char *within =
        xasprintf("{'until_usec':%" PRId64 ",'last_ns':1000}", AT(99 * SECOND));
    assert_refused(synthetic_tree(&store), within, ERROR_NO_DATA, "daemon restart");
    assert_refused(synthetic_tree(&store), "{'until_usec':5}", ERROR_NO_DATA, "runs from");
}

static void a_clock_that_was_set_back_hides_nothing_and_is_reported(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    synthetic_finish(&store, synthetic_writer(&store, AT(100 * SECOND), 0, ""), AT(110 * SECOND),
                     SLICE_CLOSE);
    synthetic_slice(&store, AT(0), "", SLICE_CLOSE);
    AUTO_JSON json_object *apart = ask(&store, "Report", "{}");
    assert_one_gap(apart, SECOND, 100 * SECOND, "set back");
    assert_int_equal(json_get_int(apart, "recorded_ns", 0), 11 * NS_PER_SEC);
    assert_null(strstr(json_format(apart), "recorded twice"));

    synthetic_finish(&store, synthetic_writer(&store, AT(105 * SECOND), 0, ""), AT(115 * SECOND),
                     SLICE_CLOSE);
    AUTO_JSON json_object *overlapping = ask(&store, "Report", "{}");
    assert_non_null(strstr(json_format(overlapping), "recorded twice"));
}

static void an_idle_target_is_an_answer(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    synthetic_finish(&store, synthetic_writer(&store, AT(0), 0, ""), AT(SECOND), SLICE_CLOSE);
    AUTO_JSON json_object *snapshot = ask(&store, "Snapshot", "{}");
    AUTO_JSON json_object *report = ask(&store, "Report", "{'call_graph':'callers'}");
    AUTO_FREE char *folded = ask_folded(&store);
    assert_int_equal(quality(snapshot, "samples"), 0);
    assert_int_equal(json_get_int(report, "recorded_ns", 0), NS_PER_SEC);
    assert_string_equal(folded, "");
}

static void put_sample(struct slice_writer *writer, int64_t time_usec, struct task task,
                       struct module module) {
    struct unwind_frame frame = {0x40, slice_writer_module(writer, &module)};
    struct stored_sample sample = {time_usec, 1, slice_writer_event(writer, "cpu-clock", "ns")};
    sample.task = slice_writer_task(writer, &task);
    sample.stack = slice_writer_stack(writer, &frame, 1, false);
    slice_writer_sample(writer, 0, &sample);
}

static struct module named(const char *name) {
    return (struct module){MODULE_NAMED, "[bpf]", name, ""};
}

static void late_samples_and_losses_count_at_their_own_time(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    fill(&store, 1);
    struct slice_writer *writer = synthetic_writer(&store, AT(SECOND), SECOND, "");
    put_sample(writer, AT(5), (struct task){1, 1, 0, "late", ""}, named("f"));
    slice_writer_loss(writer, AT(SECOND), LOSS_SAMPLES, 7, "the ring was full");
    synthetic_finish(&store, writer, AT(2 * SECOND), SLICE_CLOSE);
    AUTO_JSON json_object *first = ask(&store, "Report", "{'until_usec':%" PRId64 "}", AT(SECOND));
    AUTO_JSON json_object *second = ask(&store, "Report", "{'since_usec':%" PRId64 "}", AT(SECOND));
    assert_int_equal(quality(first, "samples"), 201);
    assert_int_equal(quality(first, "lost_samples"), 0);
    assert_int_equal(quality(second, "samples"), 0);
    assert_int_equal(quality(second, "lost_samples"), 7);
}

static void hostile_and_missing_names_stay_one_folded_word(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
    put_sample(writer, AT(1), (struct task){1, 1, 0, "a;b\n\xff", ""}, named("x;\x1b 9"));
    put_sample(writer, AT(2), (struct task){2, 2, 0, "a:b\n\xfe", ""}, named("x:\x1b 9"));
    put_sample(writer, AT(3), (struct task){3, 3, 0, "z", ""},
               (struct module){MODULE_FILE, "/lib/q;r (deleted)", "../images/code", ""});
    synthetic_finish(&store, writer, AT(SECOND), SLICE_CLOSE);
    AUTO_FREE char *folded = ask_folded(&store);
    assert_string_equal(folded, "a:b\\n\xef\xbf\xbd;x:\\x1b 9_[k] 2\nz;q:r+0x40 1\n");
    AUTO_JSON json_object *reply = ask(&store, "Report", "{}");
    assert_int_equal(quality(reply, "unnamed_samples"), 1);
    assert_non_null(strstr(shown(json_get(reply, "quality"), "unnamed_files"), "cannot be read"));
}

static void exited_tasks_are_listed_and_a_reused_id_is_alive(void **state) {
    static const struct {
        struct task task;
        bool exited;
    } threads[] = {
        {{10, 10, AT(0), "alive", ""}, false},
        {{10, 11, AT(0), "left", ""}, true},
        {{20, 21, AT(0), "with its process", ""}, true},
        {{30, 30, AT(60), "reused", ""}, false},
    };
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
    for (size_t i = 0; i < ARRAY_LEN(threads); i++)
        put_sample(writer, threads[i].task.since_usec, threads[i].task, named("f"));
    slice_writer_exit(writer, AT(50), 10, 11);
    slice_writer_exit(writer, AT(50), 20, 0);
    slice_writer_exit(writer, AT(50), 30, 0);
    synthetic_finish(&store, writer, AT(SECOND), SLICE_CLOSE);

    AUTO_JSON json_object *reply = ask(&store, "Snapshot", "{}");
    assert_int_equal(json_get_int(reply, "process_count", 0), 3);
    assert_string_equal(shown(json_at(json_get(reply, "processes"), 0), "comm"), "alive");
    for (size_t i = 0; i < ARRAY_LEN(threads); i++) {
        json_object *thread = json_at(json_get(reply, "threads"), i);
        assert_string_equal(shown(thread, "comm"), threads[i].task.comm);
        assert_int_equal(json_get_bool(thread, "exited", false), threads[i].exited);
    }
}

/* A tree in which something happens just as the second slice is opened. */
struct trap {
    struct tree tree, *inner;
    const struct synthetic *store;
    char path[SLICE_PATH_BYTES];
    int (*spring)(struct trap *trap);
    atomic_bool cancelled;
};

static const struct slice_name second_slice = {1, AT(SECOND)};

static int trap_list(struct tree *tree, const char *path,
                     void (*visit)(void *context, const char *name), void *context) {
    struct tree *inner = container_of(tree, struct trap, tree)->inner;
    return inner->ops->list(inner, path, visit, context);
}

static int trap_open(struct tree *tree, const char *path, struct tree_file *ret) {
    struct trap *trap = container_of(tree, struct trap, tree);
    int r = streq(path, trap->path) ? trap->spring(trap) : 0;
    return r < 0 ? r : trap->inner->ops->open(trap->inner, path, ret);
}

static void trap_free(struct tree *tree) {
    struct tree *inner = container_of(tree, struct trap, tree)->inner;
    inner->ops->free(inner);
}

static struct tree *set_trap(struct trap *trap, const struct synthetic *store,
                             int (*spring)(struct trap *trap)) {
    static const struct tree_ops ops = {trap_list, trap_open, trap_free};
    *trap = (struct trap){{&ops}, synthetic_tree(store), store, .spring = spring};
    slice_file_path(second_slice, trap->path);
    return &trap->tree;
}

static int fail_to_read(struct trap *trap) {
    return -EIO;
}

static int cancel(struct trap *trap) {
    trap->cancelled = true;
    return 0;
}

static int delete_slice(struct trap *trap) {
    char path[SLICE_PATH_BYTES];
    slice_file_path(second_slice, path);
    return file_remove_tree(trap->store->fd, path);
}

static void one_failed_worker_fails_the_query_with_its_cause(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    fill(&store, 20);
    struct trap trap;
    assert_refused(set_trap(&trap, &store, fail_to_read), "{}", ERROR_FAILED,
                   ".slice: Input/output error");
}

static void a_running_query_can_be_cancelled(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    fill(&store, 20);
    struct trap trap;
    struct observer observer = {.cancelled = &trap.cancelled};
    struct error err;
    assert_null(ask_tree(set_trap(&trap, &store, cancel), "Report", "{}", &observer, &err));
    assert_int_equal(err.kind, ERROR_CANCELLED);
}

static void a_slice_deleted_during_a_query_is_a_gap(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    fill(&store, 3);
    struct trap trap;
    struct error err;
    AUTO_JSON json_object *reply =
        ask_tree(set_trap(&trap, &store, delete_slice), "Report", "{}", NULL, &err);
    assert_int_equal(quality(reply, "samples"), 400);
    assert_int_equal(quality(reply, "damaged_blocks"), 0);
    assert_one_gap(reply, SECOND, 2 * SECOND, "deleted");
}

static void wrong_parameters_say_what_is_right(void **state) {
    static const char *const cases[][2] = {
        {"{'sort':['colour']}", "the keys are host, unit"},
        {"{'events':['cycles']}", "there is cpu-clock"},
        {"{'since_usec':9,'until_usec':9}", "must end after"},
        {"{'since_usec':9,'last_ns':9000}", "not both"},
        {"{'limit':-1}", "must be from 0"},
        {"{'min_percent':101}", "from 0 to 100"},
    };
    AUTO(synthetic_free) struct synthetic store;
    fill(&store, 1);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_refused(synthetic_tree(&store), cases[i][0], ERROR_INVALID, cases[i][1]);
}

/* Of a total of 1,000 in 10 samples, one of 600 is truncated and one of 240 has no name. */
static void write_uneven_periods(struct synthetic *store) {
    start_store(store);
    struct slice_writer *writer = synthetic_writer(store, AT(0), 0, "");
    struct unwind_frame named = {
        .module = slice_writer_module(writer, &(struct module){MODULE_NAMED, "[k]", "leaf", ""})};
    struct unwind_frame caller = {
        .module = slice_writer_module(writer, &(struct module){MODULE_NAMED, "[k]", "root", ""})};
    struct unwind_frame unnamed = {.module = UNWIND_NO_MODULE};
    uint32_t root = slice_writer_call(writer, STACK_WHOLE, caller);
    static const uint64_t periods[] = {600, 240, 20, 20, 20, 20, 20, 20, 20, 20};
    for (uint32_t i = 0; i < ARRAY_LEN(periods); i++) {
        struct stored_sample sample = {.time_usec = AT(i), .period = periods[i]};
        sample.event = slice_writer_event(writer, "cycles", "events");
        sample.task = slice_writer_task(writer, &(struct task){7, 7, 0, "app", ""});
        sample.stack =
            slice_writer_call(writer, i == 0 ? STACK_TRUNCATED : root, i == 1 ? unnamed : named);
        slice_writer_sample(writer, i % 2, &sample);
    }
    slice_writer_loss(writer, AT(5), LOSS_SAMPLES, 10, "a full ring");
    synthetic_finish(store, writer, AT(SECOND), SLICE_CLOSE);
}

static void assert_problem(json_object *reply, const char *words) {
    AUTO(problems_free) struct problems problems = problems_find(json_get(reply, "quality"));
    vec_foreach(line, &problems.lines) {
        if (strstr(*line, words))
            return;
    }
    fail_msg("no line has \"%s\": %s", words, shown(reply, "quality"));
}

static void shares_are_of_periods_and_not_of_samples(void **state) {
    static const char *const methods[] = {"Report", "Snapshot", "Timeline"};
    AUTO(synthetic_free) struct synthetic store;
    write_uneven_periods(&store);
    for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
        AUTO_JSON json_object *reply = ask(&store, methods[i], "{}");
        assert_int_equal(quality(reply, "truncated_stacks"), 1);
        assert_int_equal(quality(reply, "unnamed_samples"), 1);
        assert_problem(reply, "1 stack truncated (60.0% of cycles)");
        assert_problem(reply, "name (24.0% of cycles)");
        assert_problem(reply, "(1 unnamed sample, 24.0% of cycles)");
        assert_problem(reply, "10 samples lost (50.0%)");
    }
}

static void a_filter_on_callers_tells_of_the_stacks_that_it_could_not_judge(void **state) {
    static const char *const questions[] = {"{'under':['root']}",
                                            "{'syms':['root'],'children':true}"};
    AUTO(synthetic_free) struct synthetic store;
    write_uneven_periods(&store);
    for (size_t i = 0; i < ARRAY_LEN(questions); i++) {
        AUTO_JSON json_object *reply = ask(&store, "Report", "%s", questions[i]);
        assert_int_equal(json_object_get_int64(of_event(reply, "total")), 400);
        assert_problem(reply, "1 sample with a truncated stack left out (60.0% of cycles)");
        assert_problem(reply, "10 samples lost: ");
    }
    AUTO_JSON json_object *leaves = ask(&store, "Report", "{'under':['root'],'syms':['*known*']}");
    assert_int_equal(quality(leaves, "samples"), 1);
    assert_int_equal(quality(leaves, "undecided_samples"), 0);
}

static void only_a_window_that_is_vacant_throughout_blames_the_target(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    struct slice_writer *writer = synthetic_writer(&store, AT(0), 0, "");
    slice_writer_vacant(writer, AT(0), AT(SECOND));
    slice_writer_vacant(writer, AT(SECOND), AT(2 * SECOND));
    synthetic_finish(&store, writer, AT(3 * SECOND), SLICE_CLOSE);
    const char *const blamed[] = {"target", "target", "window", ""};
    const int64_t ends_usec[] = {SECOND / 2, 2 * SECOND, 2 * SECOND + 1, 3 * SECOND};
    for (size_t i = 0; i < ARRAY_LEN(blamed); i++) {
        AUTO_JSON json_object *reply =
            ask(&store, "Report", "{'until_usec':%" PRId64 "}", AT(ends_usec[i]));
        assert_string_equal(shown(json_get(json_get(reply, "quality"), "unmatched"), "what"),
                            blamed[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gap_has_its_cause_and_alone_is_no_data),
        cmocka_unit_test(a_clock_that_was_set_back_hides_nothing_and_is_reported),
        cmocka_unit_test(an_idle_target_is_an_answer),
        cmocka_unit_test(only_a_window_that_is_vacant_throughout_blames_the_target),
        cmocka_unit_test(shares_are_of_periods_and_not_of_samples),
        cmocka_unit_test(a_filter_on_callers_tells_of_the_stacks_that_it_could_not_judge),
        cmocka_unit_test(late_samples_and_losses_count_at_their_own_time),
        cmocka_unit_test(hostile_and_missing_names_stay_one_folded_word),
        cmocka_unit_test(exited_tasks_are_listed_and_a_reused_id_is_alive),
        cmocka_unit_test(one_failed_worker_fails_the_query_with_its_cause),
        cmocka_unit_test(a_running_query_can_be_cancelled),
        cmocka_unit_test(a_slice_deleted_during_a_query_is_a_gap),
        cmocka_unit_test(wrong_parameters_say_what_is_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

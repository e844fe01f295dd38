/* Explanations of made-up loads, in which the incidents and their causes are known. */
#include <math.h>
#include <signal.h>

#include "asking.h"
#include "base/file.h"
#include "store/layout.h"
#include "store/marks.h"

#define MSEC INT64_C(1000)
#define SECOND USEC_PER_SEC
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define PERIOD_USEC (10 * MSEC)
#define ALWAYS 0, 1000 * HOUR
#define MAX_DEPTH 8

struct load {
    int32_t pid;
    const char *stack; /* from the leaf on, as in "scan<keys<main" */
    double cores;
    int64_t since_usec, until_usec;
    int64_t every_usec; /* it comes again so much later, or with 0 never */
    bool is_exclusive;  /* meanwhile the process does nothing else */
    double swing;       /* over half an hour, as a share of `cores` */
};

static const char *const comms[] = {"", "cache", "web", "batch", "web", "cache"};
static const char *const cgroups[] = {
    "", "/cache.service", "/web.service", "/batch.service", "/twin.service", "/session-1.scope"};
enum {
    CACHE = 1,
    WEB,
    BATCH,
    TWIN,
    STRAY
};

#define CACHE_AT_WORK                                                                              \
    {CACHE, "find<get<dispatch<main", 0.2, ALWAYS}, {                                              \
        CACHE, "epoll_wait<main", 0.05, ALWAYS                                                     \
    }
#define WEB_AT_WORK                                                                                \
    { WEB, "copy<render<handle<main", 0.5, ALWAYS }

static bool is_on(const struct load *load, int64_t usec) {
    int64_t into_usec = usec - load->since_usec;
    return into_usec >= 0 &&
           into_usec % (load->every_usec ?: INT64_MAX) < load->until_usec - load->since_usec;
}

static struct task task_of(int32_t pid) {
    return (struct task){pid, pid, 0, comms[pid], cgroups[pid]};
}

static uint32_t put_stack(struct slice_writer *writer, const char *text) {
    AUTO_FREE char *copy = xstrdup(text);
    struct unwind_frame frames[MAX_DEPTH];
    size_t depth = 0;
    for (char *rest = copy, *name; (name = strsep(&rest, "<"));) {
        struct module module = {MODULE_LANGUAGE, "/srv/app.py", name, "",
                                .language = LANGUAGE_PYTHON};
        if (after_prefix(name, "gc_") || streq(name, "epoll_wait"))
            module = (struct module){MODULE_NAMED, "runtime", name, ""};
        frames[depth++] = (struct unwind_frame){0, slice_writer_module(writer, &module)};
    }
    return slice_writer_stack(writer, frames, depth, false);
}

static void put_load(struct synthetic *store, struct slice_writer *writer, const struct load *loads,
                     uint32_t index, int64_t since_usec) {
    const struct load *load = &loads[index];
    struct task task = task_of(load->pid);
    struct stored_sample sample = {.period = PERIOD_USEC * NS_PER_USEC,
                                   .task = slice_writer_task(writer, &task),
                                   .stack = put_stack(writer, load->stack)};
    for (int64_t usec = since_usec; usec < since_usec + MINUTE; usec += PERIOD_USEC) {
        double cores = load->cores * (1 + load->swing * sin(4 * M_PI * (double)usec / HOUR));
        bool runs =
            is_on(load, usec) && (double)(test_random(&store->random) >> 11) / 0x1p53 < cores;
        for (const struct load *other = loads; runs && other->pid; other++)
            runs = other == load || other->pid != load->pid || !other->is_exclusive ||
                   !is_on(other, usec);
        sample.time_usec = AT(usec);
        if (runs)
            slice_writer_sample(writer, index, &sample);
    }
}

typedef void context_writer(struct slice_writer *writer, int64_t since_usec);

static void record_between(struct synthetic *store, int64_t since_usec, int64_t until_usec,
                           const struct load *loads, context_writer *put_context) {
    for (int64_t usec = since_usec; usec < until_usec; usec += MINUTE) {
        struct slice_writer *writer = synthetic_writer(store, AT(usec), 0, "");
        slice_writer_event(writer, "cpu-clock", "ns");
        for (uint32_t i = 0; loads[i].pid; i++)
            put_load(store, writer, loads, i, usec);
        if (put_context)
            put_context(writer, usec);
        synthetic_finish(store, writer, AT(usec + MINUTE), SLICE_CLOSE);
    }
}

static void record(struct synthetic *store, int64_t length_usec, const struct load *loads,
                   context_writer *put_context) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
    record_between(store, 0, length_usec, loads, put_context);
}

#define RECORD(store, length_usec, put_context, ...)                                               \
    record(store, length_usec, (struct load[]){__VA_ARGS__, {}}, put_context)

/* `expected` has the kind, the service and the function of each, in order. */
static void assert_listed(json_object *reply, const char *list, const char *expected) {
    AUTO(buffer_free) struct buffer actual = {};
    for (size_t i = 0; i < json_length(json_get(reply, list)); i++) {
        json_object *finding = json_at(json_get(reply, list), i);
        buffer_printf(&actual, "%s%s %s %s", i ? ", " : "", shown(finding, "kind"),
                      shown(finding, "service"), json_get_text(finding, "sym", "-"));
    }
    if (!streq(buffer_text(&actual), expected))
        fail_msg("\"%s\" is not \"%s\": %s", buffer_text(&actual), expected,
                 json_format(json_get(reply, list)));
}

static void assert_during(json_object *reply, size_t index, int64_t since_usec, int64_t until_usec,
                          int64_t slack_usec) {
    json_object *finding = json_at(json_get(reply, "findings"), index);
    assert_in_range(json_get_int(finding, "since_usec", 0), AT(since_usec - slack_usec),
                    AT(since_usec + slack_usec));
    assert_in_range(json_get_int(finding, "until_usec", 0), AT(until_usec - slack_usec),
                    AT(until_usec + slack_usec));
}

static void steady_and_slowly_varying_load_has_no_finding(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, HOUR, NULL, CACHE_AT_WORK, {WEB, "render<main", 0.4, ALWAYS, .swing = 0.8},
           {WEB, "parse<main", 0.1, ALWAYS, .swing = 0.8});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_listed(reply, "findings", "");
}

static void each_stall_is_one_finding_named_where_it_left_the_usual_path(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    const char *keys = "find<scan<keys<dispatch<main";
    RECORD(&store, 3 * MINUTE, NULL, CACHE_AT_WORK, WEB_AT_WORK,
           {CACHE, keys, 1, 50 * SECOND, 50150 * MSEC, .is_exclusive = true},
           {CACHE, keys, 1, 100 * SECOND, 102600 * MSEC, .is_exclusive = true});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_listed(reply, "findings", "stall cache.service keys, stall cache.service keys");
    assert_during(reply, 0, 100 * SECOND, 102600 * MSEC, 2 * PERIOD_USEC);
    assert_during(reply, 1, 50 * SECOND, 50150 * MSEC, 2 * PERIOD_USEC);

    /* A window that holds nothing else is compared with the time around it. */
    AUTO_JSON json_object *then =
        ask(&store, "Explain", "{'since_usec':%" PRId64 ",'until_usec':%" PRId64 "}",
            AT(101 * SECOND), AT(102 * SECOND));
    assert_listed(then, "findings", "stall cache.service keys");
    AUTO_JSON json_object *other = ask(&store, "Explain", "{'services':['web']}");
    assert_listed(other, "findings", "");
}

static void a_spike_a_shift_a_pause_and_a_dip_are_told_apart(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 5 * MINUTE, NULL, CACHE_AT_WORK, WEB_AT_WORK,
           {WEB, "copy<resize<handle<main", 0.5, 30 * SECOND, 50 * SECOND},
           {WEB, "copy<retry<handle<main", 0.5, 100 * SECOND, 110 * SECOND, .is_exclusive = true},
           {WEB, "gc_collect_main<render<handle<main", 1, 200 * SECOND, 201 * SECOND,
            .is_exclusive = true},
           {WEB, "main", 0, 250 * SECOND, 255 * SECOND, .is_exclusive = true});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_listed(reply, "findings",
                  "spike web.service resize, shift web.service retry, "
                  "pause web.service gc_collect_main, dip web.service render");
    assert_during(reply, 0, 30 * SECOND, 50 * SECOND, SECOND);
    assert_during(reply, 1, 100 * SECOND, 110 * SECOND, SECOND);
    assert_during(reply, 3, 250 * SECOND, 255 * SECOND, SECOND);
}

static void lumps_that_keep_coming_are_usual_but_a_larger_one_is_not(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 5 * MINUTE, NULL, CACHE_AT_WORK,
           {CACHE, "flush<main", 1, 7 * SECOND, 7300 * MSEC, 20 * SECOND, true},
           {CACHE, "flush<main", 1, 150 * SECOND, 153 * SECOND, .is_exclusive = true});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_listed(reply, "findings", "stall cache flush");
    assert_during(reply, 0, 150 * SECOND, 153 * SECOND, 2 * PERIOD_USEC);
    assert_listed(reply, "usual", "stall cache flush");
}

static void hourly_work_is_usual_also_where_the_window_has_it_once(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 150 * MINUTE, NULL, {WEB, "render<main", 0.02, ALWAYS},
           {BATCH, "rotate<main", 0.5, 10 * MINUTE, 11 * MINUTE + 30 * SECOND, HOUR});
    static const char *const windows[] = {"{}", "{'last_ns':1800000000000}"};
    for (size_t i = 0; i < ARRAY_LEN(windows); i++) {
        AUTO_JSON json_object *reply = ask(&store, "Explain", "%s", windows[i]);
        assert_listed(reply, "findings", "");
        assert_listed(reply, "usual", "spike batch.service rotate");
        assert_non_null(
            strstr(shown(json_at(json_get(reply, "usual"), 0), "summary"), "every hour"));
    }
}

static void a_neighbour_that_takes_the_cpu_is_named_and_is_no_finding_of_its_own(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 2 * MINUTE, NULL, WEB_AT_WORK,
           {WEB, "copy<render<handle<main", 0.1, MINUTE, 70 * SECOND, .is_exclusive = true},
           {BATCH, "squeeze<main", 0.4, MINUTE, 70 * SECOND});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_listed(reply, "findings", "starved web.service render");
    assert_string_equal(shown(json_at(json_get(reply, "findings"), 0), "neighbour"),
                        "batch.service");
}

static void put_troubles(struct slice_writer *writer, int64_t since_usec) {
    for (int64_t usec = since_usec + 10 * SECOND; since_usec == MINUTE && usec < 80 * SECOND;
         usec += SECOND)
        slice_writer_reading(writer, &(struct context_reading){.cgroup = cgroups[WEB],
                                                               .since_usec = AT(usec),
                                                               .until_usec = AT(usec + SECOND),
                                                               .throttled_ns = NS_PER_SEC / 2});
    if (since_usec != 2 * MINUTE)
        return;
    struct task harmless = {9, 9, 0, "grep", cgroups[BATCH]};
    slice_writer_death(
        writer, &(struct death){.time_usec = AT(130 * SECOND), .task = harmless, .exit_code = 1});
    slice_writer_death(
        writer,
        &(struct death){.time_usec = AT(150 * SECOND), .task = task_of(CACHE), .signal = SIGSEGV});
}

static void a_crash_comes_before_throttling_and_has_its_last_work(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 3 * MINUTE, put_troubles, WEB_AT_WORK,
           {CACHE, "find<get<dispatch<main", 0.2, 0, 149500 * MSEC},
           {CACHE, "restore<dispatch<main", 1, 149500 * MSEC, 150 * SECOND});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_listed(reply, "findings", "exit cache.service restore, starved web.service -");
    assert_during(reply, 1, 70 * SECOND, 80 * SECOND, SECOND);
    assert_non_null(strstr(shown(json_at(json_get(reply, "findings"), 0), "summary"), "SIGSEGV"));
}

static void put_oom_kill(struct slice_writer *writer, int64_t since_usec) {
    if (since_usec == 2 * MINUTE)
        slice_writer_death(writer,
                           &(struct death){AT(150 * SECOND), task_of(CACHE), SIGKILL, 0, true});
}

static void an_oom_kill_without_stacks_of_memory_has_its_last_work(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 3 * MINUTE, put_oom_kill, WEB_AT_WORK,
           {CACHE, "find<get<dispatch<main", 0.2, 0, 149500 * MSEC},
           {CACHE, "restore<dispatch<main", 1, 149500 * MSEC, 150 * SECOND});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_listed(reply, "findings", "memory cache.service restore");
    assert_non_null(
        strstr(shown(json_at(json_get(reply, "findings"), 0), "summary"), "last ran in restore"));
}

static void mark_deploy(const struct synthetic *store, int64_t usec) {
    AUTO(catalog_free) struct catalog marks = {};
    AUTO(buffer_free) struct buffer file = {};
    vec_push(&marks.marks, {AT(usec), "deploy:web.service"});
    marks_encode(&marks, &file);
    assert_int_equal(file_replace(store->fd, MARKS_FILE, file.data, file.len), 0);
}

static void a_small_rise_is_a_regression_only_after_a_mark(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 10 * MINUTE, NULL, WEB_AT_WORK, CACHE_AT_WORK,
           {WEB, "copy<validate<handle<main", 0.02, ALWAYS},
           {WEB, "copy<validate<handle<main", 0.05, 6 * MINUTE, HOUR});
    AUTO_JSON json_object *unmarked = ask(&store, "Explain", "{}");
    assert_listed(unmarked, "findings", "");
    mark_deploy(&store, 6 * MINUTE);
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_listed(reply, "findings", "regression web.service validate");
    assert_during(reply, 0, 6 * MINUTE, 10 * MINUTE, SECOND);
}

static void a_warm_up_after_a_mark_is_no_regression_in_a_long_window(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 75 * MINUTE, NULL, WEB_AT_WORK, {CACHE, "get<main", 1, ALWAYS},
           {BATCH, "squeeze<main", 1, ALWAYS},
           {WEB, "copy<warm<main", 0.5, 30 * MINUTE, 32 * MINUTE});
    mark_deploy(&store, 30 * MINUTE);
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_listed(reply, "findings", "spike web.service warm");
}

static void a_spike_on_a_rising_load_is_not_hourly(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 155 * MINUTE, NULL, {WEB, "render<main", 0.4, ALWAYS, .swing = 0.8},
           {WEB, "render<main", 1, 150 * MINUTE, 150 * MINUTE + 5 * SECOND});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{'last_ns':600000000000}");
    assert_listed(reply, "findings", "spike web render");
}

static void hourly_work_of_another_program_excuses_nothing(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 150 * MINUTE, NULL, {WEB, "render<main", 0.02, ALWAYS},
           {BATCH, "rotate<main", 0.5, 10 * MINUTE, 11 * MINUTE + 30 * SECOND, HOUR},
           {WEB, "rotate<main", 0.5, 130 * MINUTE, 131 * MINUTE + 30 * SECOND});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{'pids':[%d]}", WEB);
    assert_listed(reply, "findings", "spike web rotate");
}

static void a_service_that_has_ended_is_not_starved_by_its_successor(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 3 * MINUTE, NULL, {WEB, "render<main", 0.5, 0, 2 * MINUTE},
           {BATCH, "squeeze<main", 0.5, 2 * MINUTE, HOUR});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_null(strstr(json_format(reply), "starved"));
}

static void a_gap_does_not_make_a_steady_service_a_neighbour(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    const char *stack = "copy<render<handle<main";
    const struct load loads[] = {{WEB, stack, 0.9, ALWAYS},
                                 {WEB, stack, 0.1, 5 * MINUTE, 375 * SECOND, .is_exclusive = true},
                                 {BATCH, "squeeze<main", 0.9, ALWAYS},
                                 {}};
    record(&store, 4 * MINUTE, loads, NULL);
    record_between(&store, 5 * MINUTE, 10 * MINUTE, loads, NULL);
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_listed(reply, "findings", "dip web.service render");
}

static void a_neighbour_that_runs_the_same_program_is_named_under_a_filter(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 2 * MINUTE, NULL, WEB_AT_WORK,
           {WEB, "copy<render<handle<main", 0.1, MINUTE, 70 * SECOND, .is_exclusive = true},
           {TWIN, "squeeze<main", 0.4, MINUTE, 70 * SECOND});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{'services':['web']}");
    assert_string_equal(shown(json_at(json_get(reply, "findings"), 0), "neighbour"),
                        "twin.service");
}

static void a_crash_is_that_of_its_service_and_not_of_a_namesake(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 3 * MINUTE, put_troubles, WEB_AT_WORK, CACHE_AT_WORK,
           {STRAY, "get<main", 0.02, 2 * MINUTE, HOUR});
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{'jobs':1}");
    assert_string_equal(shown(json_at(json_get(reply, "findings"), 0), "service"), "cache.service");
}

static void evidence_keeps_the_filters(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 2 * MINUTE, NULL, WEB_AT_WORK,
           {WEB, "copy<resize<handle<main", 0.5, 30 * SECOND, 50 * SECOND});
    AUTO_JSON json_object *reply =
        ask(&store, "Explain", "{'under':['handle'],'events':['cpu-clock']}");
    const char *evidence = shown(json_at(json_get(reply, "findings"), 0), "evidence");
    assert_non_null(strstr(evidence, "--under"));
    assert_non_null(strstr(evidence, "--event"));
}

static void put_sizes(struct slice_writer *writer, int64_t since_usec) {
    struct task lost = {9, 9, 0, "cache", cgroups[CACHE]}, task = task_of(CACHE);
    if (since_usec == 0)
        slice_writer_size(writer, &lost, &(struct process_size){AT(0), 800 * MIB});
    if (since_usec < 15 * MINUTE)
        return;
    uint64_t bytes = (uint64_t)(since_usec / MINUTE - 5) * 10 * MIB;
    slice_writer_size(writer, &task, &(struct process_size){AT(since_usec), bytes});
    slice_writer_reading(writer, &(struct context_reading){AT(since_usec), AT(since_usec + SECOND),
                                                           cgroups[CACHE], .memory_bytes = bytes,
                                                           .memory_limit_bytes = 1024 * MIB});
}

static void a_process_whose_exit_was_not_seen_takes_no_room(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    RECORD(&store, 30 * MINUTE, put_sizes, WEB_AT_WORK, CACHE_AT_WORK);
    AUTO_JSON json_object *reply = ask(&store, "Explain", "{}");
    assert_listed(reply, "findings", "memory cache.service -");
    assert_true(json_get_int(json_at(json_get(reply, "findings"), 0), "time_left_ns", 0) >
                HOUR * NS_PER_USEC);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steady_and_slowly_varying_load_has_no_finding),
        cmocka_unit_test(each_stall_is_one_finding_named_where_it_left_the_usual_path),
        cmocka_unit_test(a_spike_a_shift_a_pause_and_a_dip_are_told_apart),
        cmocka_unit_test(lumps_that_keep_coming_are_usual_but_a_larger_one_is_not),
        cmocka_unit_test(hourly_work_is_usual_also_where_the_window_has_it_once),
        cmocka_unit_test(a_neighbour_that_takes_the_cpu_is_named_and_is_no_finding_of_its_own),
        cmocka_unit_test(a_crash_comes_before_throttling_and_has_its_last_work),
        cmocka_unit_test(an_oom_kill_without_stacks_of_memory_has_its_last_work),
        cmocka_unit_test(a_small_rise_is_a_regression_only_after_a_mark),
        cmocka_unit_test(a_warm_up_after_a_mark_is_no_regression_in_a_long_window),
        cmocka_unit_test(a_spike_on_a_rising_load_is_not_hourly),
        cmocka_unit_test(hourly_work_of_another_program_excuses_nothing),
        cmocka_unit_test(a_service_that_has_ended_is_not_starved_by_its_successor),
        cmocka_unit_test(a_gap_does_not_make_a_steady_service_a_neighbour),
        cmocka_unit_test(a_neighbour_that_runs_the_same_program_is_named_under_a_filter),
        cmocka_unit_test(a_crash_is_that_of_its_service_and_not_of_a_namesake),
        cmocka_unit_test(evidence_keeps_the_filters),
        cmocka_unit_test(a_process_whose_exit_was_not_seen_takes_no_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

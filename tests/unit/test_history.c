/* Compaction changes no answer that what is kept can give. The answers of the slices as they were
 * recorded are the truth. */
#include <stdio.h>

#include "asking.h"
#include "base/file.h"
#include "compaction/compact.h"
#include "protocol/answer.h"
#include "protocol/answer_diff.h"
#include "query/context.h"
#include "query/profile.h"
#include "store/marks.h"

#define HOURS(count) ((int64_t)((count)*HOUR_USEC))
#define NS_PER_DAY usec_to_ns(DAY_USEC)

/* The recording starts at 21:12:07 and so has a midnight in it. */
#define FIRST_USEC (round_up_usec(SYNTHETIC_START_USEC, DAY_USEC) - HOURS(3) + 727 * USEC_PER_SEC)
#define FIRST_HOUR_USEC round_down_usec(FIRST_USEC, HOUR_USEC)
#define SLICES 330
#define MISSING_SLICE 100
#define END_USEC (FIRST_USEC + SLICES * MINUTE_USEC)
#define THREADS 8

static const struct history_policy lossless = {400 * DAY_USEC * NS_PER_USEC};

static uint32_t make_task(struct slice_writer *writer, uint64_t *random) {
    unsigned thread = test_random(random) % THREADS;
    const char comm[] = {'t', (char)('0' + thread % 3), '\0'};
    return slice_writer_task(writer, &(struct task){synthetic_pid(thread),
                                                    synthetic_tid(thread),
                                                    1,
                                                    comm,
                                                    thread < 4 ? "/a.service" : "/b.service",
                                                    "title",
                                                    {true, thread / 4}});
}

/* Native frames, a runtime's own, a language's with and without a name, and notes. */
static uint32_t make_stack(struct slice_writer *writer, uint64_t *random) {
    static const struct module modules[] = {
        {MODULE_NAMED, "[a]", "first", ""},
        {MODULE_NAMED, "[a]", "second", ""},
        {MODULE_FILE, "/stripped", "", "no table"},
        {MODULE_NAMED, "[vm]", "eval", "", .is_own = true},
        {MODULE_LANGUAGE, "app.py", "total", "", .language = LANGUAGE_PYTHON, 3},
        {MODULE_LANGUAGE, "", "", "it was freed", .language = LANGUAGE_PYTHON},
        {MODULE_LANGUAGE, "", "", "too deep", .language = LANGUAGE_PYTHON, .is_own = true},
    };
    uint32_t stack = test_random(random) % 10 ? STACK_WHOLE : STACK_TRUNCATED;
    size_t kinds = test_random(random) % 2 ? ARRAY_LEN(modules) : 3;
    for (uint64_t depth = test_random(random) % 5 + 1; depth; depth--) {
        uint32_t module = slice_writer_module(writer, &modules[test_random(random) % kinds]);
        stack = slice_writer_call(writer, stack,
                                  (struct unwind_frame){test_random(random) % 2 + 4, module});
    }
    return stack;
}

static void fill_slice(struct slice_writer *writer, int64_t start_usec, uint64_t *random) {
    uint32_t events[] = {slice_writer_event(writer, "cpu-clock", "ns"),
                         slice_writer_event(writer, "page-faults", "events")};
    uint32_t counter = slice_writer_counter(writer, &(struct counter){"task-clock", "ns", 1});
    slice_writer_begin_wall(writer, true);
    for (int64_t at = start_usec - USEC_PER_SEC; at < start_usec + 59 * USEC_PER_SEC;
         at += 6 * USEC_PER_SEC) {
        int64_t time_usec = MAX(at + (int64_t)(test_random(random) % 5000000), FIRST_USEC);
        uint32_t cpu = test_random(random) % 3, task = make_task(writer, random);
        slice_writer_sample(writer, cpu,
                            &(struct stored_sample){time_usec, 1000 + test_random(random) % 7,
                                                    events[test_random(random) % 4 == 0], task,
                                                    make_stack(writer, random)});
        struct stored_span span = {at + USEC_PER_SEC,          at + 7 * USEC_PER_SEC,
                                   test_random(random) % 999,  task,
                                   make_stack(writer, random), test_random(random) % 3};
        if (span.state == WALL_BLOCKED)
            span.waker = (struct stored_waker){WAKER_THREAD, make_task(writer, random),
                                               make_stack(writer, random)};
        slice_writer_span(writer, cpu, &span);
        slice_writer_count(writer, cpu, &(struct stored_count){counter, task, span.total_ns, 5, 5});
        slice_writer_end_interval(writer, span.since_usec, span.until_usec);
    }
    for (int64_t at = start_usec; at < start_usec + MINUTE_USEC; at += 20 * USEC_PER_SEC)
        slice_writer_reading(writer, &(struct context_reading){
                                         at, at + 20 * USEC_PER_SEC, at % 3 ? "/a.service" : "",
                                         .throttled_ns = 7000, .oom_kills = 1,
                                         .memory_bytes = (uint64_t)(at / USEC_PER_SEC) * KIB});
    slice_writer_death(
        writer,
        &(struct death){start_usec + 9,
                        {7, 7, 1, "died", start_usec % 7 ? "/a.service" : "/b.service", "title"},
                        9,
                        .is_oom_kill = true});
    if (test_random(random) % 20 == 0)
        slice_writer_loss(writer, start_usec + 77, LOSS_SAMPLES, 3, "the rings were full");
    if (test_random(random) % 50 == 0)
        slice_writer_gap(writer, start_usec + 5, start_usec + 99, true, "it could not keep up");
}

static void record(struct synthetic *store) {
    uint64_t random = 1;
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
    for (int64_t i = 0; i < SLICES; i += i + 1 == MISSING_SLICE ? 2 : 1) {
        int64_t start_usec = FIRST_USEC + i * MINUTE_USEC;
        struct slice_writer *writer = synthetic_writer(store, start_usec, USEC_PER_SEC,
                                                       i == MISSING_SLICE + 1 ? "reboot" : "");
        fill_slice(writer, start_usec, &random);
        synthetic_finish(store, writer, start_usec + MINUTE_USEC, SLICE_CLOSE);
    }
    AUTO(catalog_free) struct catalog marks = {};
    AUTO(buffer_free) struct buffer file = {};
    vec_push(&marks.marks, {FIRST_USEC + HOURS(1.5), "deploy"});
    marks_encode(&marks, &file);
    assert_int_equal(file_replace(store->fd, MARKS_FILE, file.data, file.len), 0);
}

static struct slice_levels list(const struct synthetic *store) {
    struct tree *tree = synthetic_tree(store);
    struct slice_levels levels;
    assert_int_equal(levels_list(tree, &levels, NULL), 0);
    vec_foreach(slice, &levels.all) {
        char path[SLICE_PATH_BYTES];
        AUTO(tree_file_release) struct tree_file file = {};
        slice_file_path(slice->name, path);
        assert_int_equal(tree->ops->open(tree, path, &file), 0);
        slice->size_bytes = file.bytes.left;
    }
    tree->ops->free(tree);
    return levels;
}

static size_t count_slices(const struct synthetic *store, enum slice_level level) {
    AUTO(vec_free) struct slice_levels levels = list(store);
    size_t count = 0;
    vec_foreach(slice, &levels.all)
        count += slice->name.level == level;
    return count;
}

static int64_t size_of(const struct synthetic *store) {
    AUTO(vec_free) struct slice_levels levels = list(store);
    int64_t size_bytes = 0;
    vec_foreach(slice, &levels.all)
        size_bytes += (int64_t)slice->size_bytes;
    return size_bytes;
}

/* One deletion or one compaction, as the daemon chooses them. False if none is due. */
static bool take_step(const struct synthetic *store, const struct history_policy *policy,
                      int64_t now_usec) {
    AUTO(vec_free) struct slice_levels levels = list(store);
    AUTO(compaction_job_free) struct compaction_job job = {};
    size_t doomed = schedule_expiry(&levels, policy, now_usec, &(int64_t){INT64_MAX});
    if (doomed == SIZE_MAX && schedule_compaction(&levels, policy, now_usec, &job) <= now_usec) {
        struct tree *tree = synthetic_tree(store);
        struct error err;
        if (compact_in_place(tree, &job, &err) < 0)
            fail_msg("%s", err.message);
        tree->ops->free(tree);
        return true;
    }
    if (doomed == SIZE_MAX && policy->max_size_bytes && size_of(store) > policy->max_size_bytes)
        doomed = schedule_coarsening(&levels, policy);
    if (doomed == SIZE_MAX)
        return false;
    char path[SLICE_PATH_BYTES];
    slice_file_path(levels.all.items[doomed].name, path);
    assert_int_equal(unlinkat(store->fd, path, 0), 0);
    return true;
}

static void settle(const struct synthetic *store, struct history_policy policy, int64_t now_usec) {
    for (int steps = 0; take_step(store, &policy, now_usec); steps++)
        assert_true(steps < 2 * SLICES);
}

/* Leaves single samples from 00:12, minutes from 23:12, and only hours before. */
static void coarsen(const struct synthetic *store) {
    struct history_policy policy = lossless;
    policy.keep_samples_ns = usec_to_ns(HOURS(3));
    policy.keep_minutes_ns = usec_to_ns(HOURS(4));
    settle(store, lossless, END_USEC + HOURS(1));
    settle(store, policy, END_USEC + HOURS(0.6));
    assert_int_equal(count_slices(store, LEVEL_MINUTES), 1);
    assert_int_equal(count_slices(store, LEVEL_SAMPLES), 3);
}

static int collect(void *context, const void *data, size_t size_bytes, bool is_text) {
    buffer_put(context, data, size_bytes);
    return 0;
}

struct question {
    const char *method, *parameters;
    bool needs_samples;
};

static const struct question questions[] = {
    {"Report", "'sort':['comm','pid','unit','uid','title','dso','sym'],'limit':0"},
    {"Report", "'frames':'native','sort':['sym']"},
    {"Report", "'frames':'all','sort':['srcline']"},
    {"Report", "'children':true,'units':['b']"},
    {"Report", "'sort':['pid'],'under':['total']"},
    {"Export", "'format':'folded','events':['page-faults']"},
    {"Export", "'format':'folded','wall':true"},
    {"Export", "'format':'folded','wakers':true"},
    {"Stat", "'by':['process']"},
    {"Marks", "'jobs':1"},
    {"Timeline", "'interval_ns':3600000000000,'peaks':0", true},
    {"Timeline", "'columns':30,'peaks':0", true},
    {"Breakdown", "'by':'service','interval_ns':3600000000000"},
    {"Breakdown", "'by':'function','interval_ns':3600000000000,'wall':true"},
    {"Stat", "'by':['thread','cpu'],'interval_ns':600000000000", true},
    {"Snapshot", "'limit':0", true},
    {"Export", "'format':'jsonl'", true},
    {"Report", "'sort':['tid','cpu','waker'],'wall':true,'cpus':[1]", true},
};

/* A span counts as a sample where it starts, or in samples also where a window does. */
static void drop_counts_of_spans(json_object *reply) {
    json_object_object_del(json_get(reply, "quality"), "samples");
    json_object_object_del(json_get(reply, "quality"), "truncated_stacks");
    json_object_object_del(json_get(reply, "quality"), "unnamed_samples");
    json_object_object_del(json_get(reply, "quality"), "unnamed_files");
    json_object_object_del(json_get(reply, "quality"), "missing_frame_samples");
    json_object_object_del(json_get(reply, "quality"), "missing_frames");
    json_object_object_del(json_at(json_get(reply, "events"), 0), "samples");
}

/* The reply without its resolution, and then the export. Takes over the source. */
static char *answer_of(struct source *source, const struct question *question,
                       struct catalog_interval window) {
    AUTO_FREE char *text = xasprintf("{%s,'since_usec':%" PRId64 ",'until_usec':%" PRId64 "}",
                                     question->parameters, window.since_usec, window.until_usec);
    AUTO_JSON json_object *parameters = json_tokener_parse(text), *reply = NULL;
    AUTO(buffer_free) struct buffer output = {};
    struct error err;
    if (answer(source, question->method, parameters,
               &(struct observer){.context = &output, .write = collect}, &reply, &err) < 0)
        fail_msg("%s %s: %s", question->method, text, err.message);
    source_free(source);
    if (json_get(reply, "window"))
        json_object_object_del(json_get(reply, "window"), "resolution_ns");
    if (json_get(json_get(reply, "quality"), "borrowed_ns"))
        drop_counts_of_spans(reply);
    return xasprintf("%s\n%s", json_format(reply), buffer_text(&output));
}

static void assert_same_answers(const struct synthetic *truth, const struct synthetic *store,
                                struct catalog_interval window, bool has_samples) {
    for (size_t i = 0; i < ARRAY_LEN(questions); i++) {
        if (questions[i].needs_samples && !has_samples)
            continue;
        AUTO_FREE char *wanted =
            answer_of(synthetic_source(synthetic_tree(truth)), &questions[i], window);
        AUTO_FREE char *got =
            answer_of(synthetic_source(synthetic_tree(store)), &questions[i], window);
        size_t same = 0;
        while (wanted[same] && wanted[same] == got[same])
            same++;
        if (wanted[same] != got[same])
            fail_msg("%s %s:\n%.300s\nand not\n%.300s", questions[i].method,
                     questions[i].parameters, got + same - MIN(same, 150),
                     wanted + same - MIN(same, 150));
    }
}

static struct catalog_interval hours_between(double first, double last) {
    return (struct catalog_interval){FIRST_HOUR_USEC + HOURS(first), FIRST_HOUR_USEC + HOURS(last)};
}

static int record_truth(void **state) {
    record(*state = xnew(struct synthetic, 1));
    return 0;
}

static int free_truth(void **state) {
    synthetic_free(*state);
    free(*state);
    return 0;
}

static void compacted_samples_give_every_answer_as_before(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    for (int hours = 1; hours < 8; hours++) /* so that the hours are extended */
        settle(&store, lossless, FIRST_USEC + HOURS(hours));
    assert_int_equal(count_slices(&store, LEVEL_RECORDED), 0);
    assert_int_equal(count_slices(&store, LEVEL_SAMPLES), 6);
    assert_int_equal(count_slices(&store, LEVEL_HOURS), 2);
    assert_same_answers(*state, &store, hours_between(-1, 9), true);
    assert_same_answers(*state, &store, hours_between(2.5, 9), false);
    assert_same_answers(*state, &store, hours_between(0.7313, 4.0041), true);
    assert_same_answers(*state, &store, hours_between(1.85, 1.9001), true);
}

static void totals_give_the_same_answers_for_whole_steps(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    coarsen(&store);
    assert_same_answers(*state, &store, hours_between(-1, 9), false);
    assert_same_answers(*state, &store, hours_between(1, 2), false);
    assert_same_answers(*state, &store, hours_between(2.25, 4.3333), false);
    assert_same_answers(*state, &store, hours_between(3.0123, 5.1), true);
}

static json_object *ask_between(const struct synthetic *store, const char *method,
                                const char *parameters, struct catalog_interval window) {
    return ask(store, method, "{%s,'since_usec':%" PRId64 ",'until_usec':%" PRId64 "}", parameters,
               window.since_usec, window.until_usec);
}

static void a_window_in_totals_is_widened_and_says_so(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    coarsen(&store);
    static const struct {
        double asked[2], answered[2];
        int64_t resolution_usec;
    } rows[] = {{{1.2, 1.3}, {1, 2}, HOUR_USEC},
                {{2.505, 2.745}, {2.5, 2.75}, MINUTE_USEC},
                {{1.5, 4.125}, {1, 4.125}, HOUR_USEC}};
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct catalog_interval whole = hours_between(rows[i].answered[0], rows[i].answered[1]);
        AUTO_JSON json_object *got = ask_between(&store, "Report", "'limit':0",
                                                 hours_between(rows[i].asked[0], rows[i].asked[1]));
        AUTO_JSON json_object *wanted = ask_between(*state, "Report", "'limit':0", whole);
        json_object *window = json_get(got, "window");
        assert_int_equal(json_get_int(window, "since_usec", 0), whole.since_usec);
        assert_int_equal(json_get_int(window, "until_usec", 0), whole.until_usec);
        assert_int_equal(json_get_int(window, "resolution_ns", 0),
                         usec_to_ns(rows[i].resolution_usec));
        assert_string_equal(shown(got, "events"), shown(wanted, "events"));
        assert_non_null(strstr(shown(got, "quality"), "the window is wider"));
    }
    AUTO_JSON json_object *chart =
        ask_between(&store, "Timeline", "'peaks':0", hours_between(1.2, 1.3));
    assert_non_null(strstr(shown(chart, "marks"), "deploy"));
}

static void columns_and_intervals_are_no_shorter_than_the_totals(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    coarsen(&store);
    struct catalog_interval window = hours_between(2.25, 3.5);
    AUTO_JSON json_object *got = ask_between(&store, "Timeline", "'columns':500", window);
    AUTO_JSON json_object *wanted =
        ask_between(*state, "Timeline", "'interval_ns':60000000000", window);
    assert_int_equal(json_get_int(got, "step_ns", 0), usec_to_ns(MINUTE_USEC));
    assert_int_equal(json_length(json_get(got, "columns")), 75);
    for (size_t i = 0; i < 75; i++)
        assert_string_equal(shown(json_at(json_get(got, "columns"), i), "total"),
                            shown(json_at(json_get(wanted, "columns"), i), "total"));
    AUTO_JSON json_object *stat = ask_between(&store, "Stat", "'interval_ns':1000000000", window);
    assert_non_null(strstr(shown(stat, "quality"), "The interval is"));
}

static void what_totals_cannot_tell_is_a_gap_or_a_warning(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    coarsen(&store);
    AUTO_JSON json_object *of_cpu = ask(&store, "Report", "{'cpus':[1]}");
    json_object *gap = json_at(json_get(json_get(of_cpu, "quality"), "gaps"), 0);
    assert_int_equal(json_get_int(gap, "since_usec", 0), FIRST_USEC);
    assert_int_equal(json_get_int(gap, "until_usec", 0) / MINUTE_USEC,
                     (FIRST_HOUR_USEC + HOURS(3)) / MINUTE_USEC);
    assert_non_null(strstr(shown(gap, "cause"), "only totals"));

    AUTO_JSON json_object *by_thread = ask(&store, "Report", "{'sort':['tid']}");
    AUTO_JSON json_object *all = ask(*state, "Report", "{}");
    assert_int_equal(quality(by_thread, "samples"), quality(all, "samples"));
    assert_non_null(strstr(shown(by_thread, "quality"), "not told apart"));
}

static void a_snapshot_file_of_totals_answers_as_the_session(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    coarsen(&store);
    struct catalog_interval windows[] = {hours_between(1, 3.4321), hours_between(2.5, 2.75)};
    for (size_t i = 0; i < ARRAY_LEN(windows); i++) {
        AUTO_FREE char *call = xasprintf("{'file':true,'titles':true,'since_usec':%" PRId64
                                         ",'until_usec':%" PRId64 "}",
                                         windows[i].since_usec, windows[i].until_usec);
        AUTO(buffer_free) struct buffer file = {};
        struct error err;
        AUTO_JSON json_object *reply =
            ask_tree(synthetic_tree(&store), "Snapshot", call,
                     &(struct observer){.context = &file, .write = collect}, &err);
        assert_int_equal(file_replace(store.fd, "saved", file.data, file.len), 0);
        AUTO_FREE char *path = xasprintf("%s/saved", store.path);
        for (const struct question *question = questions; !question->needs_samples; question++) {
            struct source *saved = NULL;
            assert_int_equal(input_open(path, &(struct input_options){}, &saved, &err), 0);
            saved->resolver = (struct debug_resolver){};
            AUTO_FREE char *got = answer_of(saved, question, windows[i]);
            AUTO_FREE char *wanted =
                answer_of(synthetic_source(synthetic_tree(*state)), question, windows[i]);
            assert_string_equal(got, wanted);
        }
    }
}

/* Takes over the source. Readings are summed, since their steps differ between levels. */
static char *context_of(struct source *source, struct catalog_interval window,
                        int64_t bucket_usec) {
    AUTO(context_free) struct context context = {};
    AUTO(query_free)
    struct query query = {window.since_usec,          window.until_usec,
                          .ignores_code = true,       .jobs = 1,
                          .bucket_usec = bucket_usec, .bucket_origin_usec = window.since_usec,
                          .context = &context};
    AUTO(profile_freep) struct profile *profile = NULL;
    vec_push(&query.cgroups.patterns, "/b.service");
    assert_int_equal(profile_build(source, &query, &profile, NULL), 0);
    source_free(source);

    struct context_reading sums[2] = {};
    struct buffer text = {};
    vec_foreach(reading, &context.readings)
        reading_add(&sums[reading->cgroup[0] != 0], reading);
    for (size_t i = 0; i < ARRAY_LEN(sums); i++)
        buffer_printf(&text, "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", sums[i].throttled_ns,
                      sums[i].oom_kills, sums[i].memory_bytes);
    assert_true(sums[0].oom_kills && sums[1].throttled_ns && context.deaths.len);
    vec_foreach(death, &context.deaths) {
        assert_string_equal(death->task.cgroup, "/b.service");
        assert_true(death->signal == 9 && death->is_oom_kill && !death->exit_code);
        buffer_printf(&text, "%" PRId64 " %s\n", death->time_usec, death->task.comm);
    }
    return buffer_text(&text);
}

static void each_reading_and_death_is_read_once_at_every_level_and_from_a_snapshot(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    coarsen(&store);
    struct catalog_interval windows[] = {hours_between(1, 5.4321), hours_between(2.5, 2.75),
                                         hours_between(3.5, 5.1)};
    AUTO_FREE char *path = xasprintf("%s/saved", store.path);
    for (size_t i = 0; i < ARRAY_LEN(windows); i++) {
        AUTO_FREE char *wanted =
            context_of(synthetic_source(synthetic_tree(*state)), windows[i], 0);
        for (int64_t bucket_usec = 0; bucket_usec <= MINUTE_USEC; bucket_usec += MINUTE_USEC) {
            AUTO_FREE char *got =
                context_of(synthetic_source(synthetic_tree(&store)), windows[i], bucket_usec);
            assert_string_equal(got, wanted);
        }
        AUTO_FREE char *call =
            xasprintf("{'file':true,'since_usec':%" PRId64 ",'until_usec':%" PRId64 "}",
                      windows[i].since_usec, windows[i].until_usec);
        AUTO(buffer_free) struct buffer file = {};
        struct error err;
        json_object_put(ask_tree(synthetic_tree(&store), "Snapshot", call,
                                 &(struct observer){.context = &file, .write = collect}, &err));
        assert_int_equal(file_replace(store.fd, "saved", file.data, file.len), 0);
        struct source *saved = NULL;
        assert_int_equal(input_open(path, &(struct input_options){}, &saved, &err), 0);
        AUTO_FREE char *got = context_of(saved, (struct catalog_interval){0, END_USEC}, 0);
        assert_string_equal(got, wanted);
    }
}

/* A step adds or deletes one file, so these are all the states that a kill can leave. */
static void a_kill_at_any_step_loses_and_doubles_nothing(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    struct history_policy policy = lossless;
    policy.keep_samples_ns = policy.keep_minutes_ns = NS_PER_SEC;
    const struct question total = {"Report", "'sort':['pid']"};
    struct catalog_interval all = hours_between(-1, 9);
    AUTO_FREE char *wanted = answer_of(synthetic_source(synthetic_tree(*state)), &total, all);
    struct history_policy stages[] = {lossless, policy, policy};
    stages[1].keep_minutes_ns = 0;
    for (size_t i = 0; i < ARRAY_LEN(stages); i++) {
        for (size_t step = 0; take_step(&store, &stages[i], END_USEC + HOURS(1)); step++) {
            if (count_slices(&store, LEVEL_RECORDED) > 50 && step % 16)
                continue;
            AUTO_FREE char *got = answer_of(synthetic_source(synthetic_tree(&store)), &total, all);
            assert_string_equal(got, wanted);
        }
    }
    assert_int_equal(count_slices(&store, LEVEL_MINUTES), 1); /* the last slice always stays */
}

static void under_a_size_limit_data_coarsens_and_none_is_lost(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    struct history_policy policy = lossless;
    policy.max_size_bytes = size_of(&store) / 2;
    settle(&store, policy, END_USEC);
    assert_true(size_of(&store) <= policy.max_size_bytes);
    assert_true(count_slices(&store, LEVEL_SAMPLES) > 0);
    AUTO_JSON json_object *whole = ask(&store, "Report", "{}");
    assert_non_null(json_get(json_get(whole, "window"), "resolution_ns"));
    assert_same_answers(*state, &store, hours_between(-1, 9), false);
}

static void expired_hours_are_deleted_within_the_hour(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    coarsen(&store);
    settle(&store, (struct history_policy){NS_PER_DAY}, FIRST_HOUR_USEC + HOURS(25.5));
    AUTO_JSON json_object *whole = ask(&store, "Report", "{}");
    assert_int_equal(json_get_int(json_get(whole, "window"), "since_usec", 0),
                     FIRST_HOUR_USEC + HOURS(1));
    assert_same_answers(*state, &store, hours_between(1, 9), false);
}

static void the_newest_slice_of_a_live_session_is_left_alone(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    struct history_policy policy = lossless;
    policy.is_recording = true;
    settle(&store, policy, END_USEC + HOURS(9));
    assert_int_equal(count_slices(&store, LEVEL_RECORDED), 42); /* of the hour that is not over */
    assert_same_answers(*state, &store, hours_between(0.5, 9), true);
}

static void a_deleted_slice_of_samples_leaves_its_totals(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    settle(&store, lossless, END_USEC + HOURS(1));
    AUTO(vec_free) struct slice_levels levels = list(&store);
    char path[SLICE_PATH_BYTES];
    slice_file_path(levels.all.items[2].name, path);
    assert_int_equal(unlinkat(store.fd, path, 0), 0);
    assert_same_answers(*state, &store, hours_between(1, 4.5), false);
}

/* As on a host that runs builds in containers. */
static void a_days_tasks_may_take_more_than_a_block(void **state) {
    enum {
        TASKS = 9000,
        CGROUP_BYTES = 4000,
        RECORDED = 2
    };
    _Static_assert((size_t)RECORDED * TASKS * CGROUP_BYTES > BLOCK_MAX_BYTES,
                   "or nothing is shown");
    AUTO(synthetic_free) struct synthetic store;
    synthetic_init(&store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
    AUTO_FREE char *cgroup = xasprintf("/%0*d", CGROUP_BYTES, 0);
    for (int32_t i = 0; i < RECORDED; i++) {
        int64_t start_usec = FIRST_USEC + i * MINUTE_USEC;
        struct slice_writer *writer = synthetic_writer(&store, start_usec, 0, "");
        uint32_t event = slice_writer_event(writer, "cpu-clock", "ns");
        for (int32_t pid = 1 + i * TASKS; pid <= (i + 1) * TASKS; pid++) {
            uint32_t task = slice_writer_task(writer, &(struct task){pid, pid, 1, "cc", cgroup});
            slice_writer_sample(writer, 0, &(struct stored_sample){start_usec, 1, event, task});
        }
        synthetic_finish(&store, writer, start_usec + MINUTE_USEC, SLICE_CLOSE);
    }
    settle(&store, lossless, END_USEC);
    assert_int_equal(count_slices(&store, LEVEL_RECORDED), 0);
    AUTO_JSON json_object *reply = ask(&store, "Report", "{'comms':['cc']}");
    assert_int_equal(quality(reply, "damaged_blocks"), 0);
    assert_int_equal(quality(reply, "samples"), RECORDED * TASKS);
}

static bool trusts(struct clock_trust *trust, int64_t now_usec, int64_t uptime_usec) {
    int64_t due_usec = INT64_MAX;
    bool is_trusted =
        schedule_trusts_clock(trust, &lossless, now_usec, usec_to_ns(uptime_usec), &due_usec);
    assert_true(is_trusted || due_usec <= now_usec + MINUTE_USEC);
    return is_trusted;
}

static void a_clock_that_has_leapt_is_believed_only_after_an_hour(void **state) {
    struct clock_trust trust = {END_USEC};
    int64_t wrong_usec = END_USEC + 500 * DAY_USEC;
    assert_true(trusts(&trust, END_USEC + DAY_USEC, 1));
    assert_false(trusts(&trust, wrong_usec, HOURS(1)));
    assert_true(trusts(&trust, END_USEC + 2 * DAY_USEC, HOURS(1.5))); /* it has been set right */
    assert_false(trusts(&trust, wrong_usec, HOURS(3)));
    assert_false(trusts(&trust, wrong_usec, HOURS(3.9)));
    assert_true(trusts(&trust, wrong_usec, HOURS(4.1)));
}

static void the_reach_of_each_level_follows_from_its_rate(void **state) {
    struct slice_levels levels = {};
    vec_push(&levels.all, {{0, DAY_USEC, 0, false, LEVEL_HOURS, 9, DAY_USEC}, 10 * MIB});
    vec_push(&levels.all,
             {{8, 2 * DAY_USEC - HOURS(2), 0, false, LEVEL_MINUTES, 0, HOURS(1)}, MIB});
    vec_push(&levels.all,
             {{9, 2 * DAY_USEC - HOURS(1), 0, false, LEVEL_SAMPLES, 0, HOURS(1)}, 4 * MIB});
    levels_relate(&levels);
    struct history_policy policy = {400 * NS_PER_DAY, NS_PER_DAY, 30 * NS_PER_DAY, 10 * GIB};
    struct history_level reach[HISTORY_LEVELS];
    schedule_describe(&levels, &policy, 2 * DAY_USEC, reach);
    assert_int_equal(reach[0].since_usec, 2 * DAY_USEC - HOURS(1));
    assert_int_equal(reach[1].reach_ns, 30 * NS_PER_DAY);
    assert_int_equal(reach[2].reach_ns, 400 * NS_PER_DAY);
    policy.max_size_bytes = 2000 * MIB; /* of which the hours get 1,300 */
    schedule_describe(&levels, &policy, 2 * DAY_USEC, reach);
    assert_int_equal(reach[0].reach_ns, NS_PER_DAY);
    assert_in_range(reach[2].reach_ns, 129 * NS_PER_DAY, 131 * NS_PER_DAY);
    vec_free(&levels.all);
}

static void sides_that_are_widened_into_each_other_say_so(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    record(&store);
    coarsen(&store);
    static const double edges[][3] = {{1.4, 1.5, 1.6}, {2.25, 2.505, 2.745}};
    for (size_t i = 0; i < ARRAY_LEN(edges); i++) {
        struct catalog_interval before = hours_between(edges[i][0], edges[i][1]);
        struct catalog_interval after = hours_between(edges[i][1], edges[i][2]);
        AUTO_FREE char *text =
            xasprintf("{'before':{'since_usec':%" PRId64 ",'until_usec':%" PRId64 "},"
                      "'after':{'since_usec':%" PRId64 ",'until_usec':%" PRId64 "}}",
                      before.since_usec, before.until_usec, after.since_usec, after.until_usec);
        AUTO_JSON json_object *parameters = json_tokener_parse(text);
        AUTO_JSON json_object *reply = NULL;
        AUTO(source_freep) struct source *source = synthetic_source(synthetic_tree(&store));
        struct error err = {};
        int r = answer_diff((struct source *[]){source, source}, parameters, &(struct observer){},
                            &reply, &err);
        assert_int_equal(r < 0, i == 0);
        assert_non_null(
            strstr(r < 0 ? err.message : shown(json_get(reply, "after"), "quality"), "oth sides"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compacted_samples_give_every_answer_as_before),
        cmocka_unit_test(totals_give_the_same_answers_for_whole_steps),
        cmocka_unit_test(a_window_in_totals_is_widened_and_says_so),
        cmocka_unit_test(columns_and_intervals_are_no_shorter_than_the_totals),
        cmocka_unit_test(what_totals_cannot_tell_is_a_gap_or_a_warning),
        cmocka_unit_test(a_snapshot_file_of_totals_answers_as_the_session),
        cmocka_unit_test(each_reading_and_death_is_read_once_at_every_level_and_from_a_snapshot),
        cmocka_unit_test(a_kill_at_any_step_loses_and_doubles_nothing),
        cmocka_unit_test(under_a_size_limit_data_coarsens_and_none_is_lost),
        cmocka_unit_test(expired_hours_are_deleted_within_the_hour),
        cmocka_unit_test(the_newest_slice_of_a_live_session_is_left_alone),
        cmocka_unit_test(a_deleted_slice_of_samples_leaves_its_totals),
        cmocka_unit_test(a_days_tasks_may_take_more_than_a_block),
        cmocka_unit_test(a_clock_that_has_leapt_is_believed_only_after_an_hour),
        cmocka_unit_test(the_reach_of_each_level_follows_from_its_rate),
        cmocka_unit_test(sides_that_are_widened_into_each_other_say_so),
    };
    return cmocka_run_group_tests(tests, record_truth, free_truth);
}

/* What queries make of the frames of a language, and of the notes that some are missing. */
#include "asking.h"
#include "export/problems.h"
#include "protocol/answer_diff.h"

#define SECOND USEC_PER_SEC
#define GONE "its code was freed"
#define TOO_NEW "perfd cannot read this version"

struct frame {
    struct module module; /* without a path after the last */
    uint64_t line;
};

#define FUNCTION(name, file, first, line)                                                          \
    { {MODULE_LANGUAGE, file, name, "", 0, LANGUAGE_PYTHON, first}, line }
#define PYTHON(name, first, line) FUNCTION(name, "/srv/shop.py", first, line)
#define UNKNOWN                                                                                    \
    {                                                                                              \
        { MODULE_LANGUAGE, "", "", GONE, 0, LANGUAGE_PYTHON }                                      \
    }
#define MISSING                                                                                    \
    {                                                                                              \
        { MODULE_LANGUAGE, "", "", TOO_NEW, 0, LANGUAGE_RUBY, .is_own = true }                     \
    }
#define NATIVE(name)                                                                               \
    {                                                                                              \
        { MODULE_NAMED, "/bin/app", name, "" }                                                     \
    }
#define OWN(name)                                                                                  \
    {                                                                                              \
        { MODULE_NAMED, "/bin/app", name, "", .is_own = true }                                     \
    }

struct recording {
    struct synthetic store;
    struct slice_writer *writer;
    int64_t start_usec;
};

static void begin(struct recording *recording) {
    static const struct synthetic_plan plan = {
        .seed = 1, .cpus = 1, .threads = 1, .functions = 9, .stacks = 1, .depth = 2};
    *recording = (struct recording){.start_usec = AT(0)};
    synthetic_init(&recording->store, SCRATCH_DIR, &plan);
    recording->writer = synthetic_writer(&recording->store, AT(0), 0, "");
}

/* Ends a slice of one second. */
static void end_slice(struct recording *recording, bool has_next) {
    recording->start_usec += SECOND;
    synthetic_finish(&recording->store, recording->writer, recording->start_usec, SLICE_CLOSE);
    if (has_next)
        recording->writer = synthetic_writer(&recording->store, recording->start_usec, 0, "");
}

static void recording_free(struct recording *recording) {
    synthetic_free(&recording->store);
}

/* `frames` has the root first. */
static void add_samples(struct recording *recording, int count, uint32_t root,
                        const struct frame *frames) {
    struct slice_writer *writer = recording->writer;
    struct stored_sample sample = {recording->start_usec + 10, 1000,
                                   slice_writer_event(writer, "cpu-clock", "ns"), .stack = root};
    sample.task = slice_writer_task(writer, &(struct task){7, 7, 0, "shop", ""});
    for (; frames->module.path; frames++)
        sample.stack = slice_writer_call(
            writer, sample.stack,
            (struct unwind_frame){frames->line, slice_writer_module(writer, &frames->module)});
    for (; count; count--)
        slice_writer_sample(writer, 0, &sample);
}

#define add(recording, count, ...)                                                                 \
    add_samples(recording, count, STACK_WHOLE, (const struct frame[]){__VA_ARGS__, {}})

/* Such as "total 3, main 1". */
static void assert_rows(const struct recording *recording, const char *key, const char *more,
                        const char *expected) {
    AUTO_JSON json_object *reply = ask(&recording->store, "Report", "{'sort':['%s']%s}", key, more);
    AUTO(buffer_free) struct buffer text = {};
    json_object *rows = of_event(reply, "rows");
    for (size_t i = 0; i < json_length(rows); i++)
        buffer_printf(&text, "%s%s %s", i ? ", " : "", shown(json_at(rows, i), key),
                      shown(json_at(rows, i), "samples"));
    assert_string_equal(buffer_text(&text), expected);
}

static char *export(const struct recording *recording, const char *parameters) {
    struct buffer text = {};
    struct observer observer = {.context = &text, .write = collect_export};
    struct error err;
    AUTO_JSON json_object *reply =
        ask_tree(synthetic_tree(&recording->store), "Export", parameters, &observer, &err);
    assert_non_null(reply);
    return buffer_text(&text);
}

static void assert_folded(const struct recording *recording, const char *mode,
                          const char *expected) {
    AUTO_FREE char *parameters = xasprintf("{'format':'folded','frames':'%s'}", mode);
    AUTO_FREE char *folded = export(recording, parameters);
    assert_string_equal(folded, expected);
}

static void each_mode_has_its_own_frames_and_all_the_samples(void **state) {
    AUTO(recording_free) struct recording recording;
    begin(&recording);
    add(&recording, 4, OWN("eval"), PYTHON("_Z3sumv", 3, 5), OWN("add"));
    add(&recording, 2, OWN("eval"), PYTHON("_Z3sumv", 3, 6), OWN("add"), NATIVE("memcpy"));
    add(&recording, 1, NATIVE("add"));
    end_slice(&recording, false);

    assert_rows(&recording, "sym", "", "_Z3sumv 4, memcpy 2, add 1");
    assert_rows(&recording, "sym", ",'frames':'all'", "add 5, memcpy 2");
    assert_rows(&recording, "sym", ",'frames':'native'", "add 5, memcpy 2");
    assert_rows(&recording, "language", "", "python 4, kernel 3");
    assert_rows(&recording, "srcline", ",'dsos':['shop.py']", "/srv/shop.py:5 4");
    assert_rows(&recording, "sym", ",'under':['_Z3sumv']", "_Z3sumv 4, memcpy 2");
    assert_folded(&recording, "mixed",
                  "shop;_Z3sumv 4\nshop;_Z3sumv;memcpy_[k] 2\nshop;add_[k] 1\n");
    assert_folded(&recording, "native",
                  "shop;add_[k] 1\nshop;eval_[k];add_[k] 4\nshop;eval_[k];add_[k];memcpy_[k] 2\n");
}

static void what_is_missing_anywhere_in_a_stack_is_counted_once_and_is_no_frame(void **state) {
    AUTO(recording_free) struct recording recording;
    begin(&recording);
    add(&recording, 8, UNKNOWN, PYTHON("main", 1, 2), UNKNOWN, PYTHON("total", 3, 4));
    add(&recording, 4, PYTHON("main", 1, 2), UNKNOWN, MISSING);
    add(&recording, 2, MISSING);
    add(&recording, 1, PYTHON("main", 1, 2));
    end_slice(&recording, false);

    assert_rows(&recording, "sym", "", "total 8, [unknown python] 4, [unknown] 2, main 1");
    assert_folded(&recording, "all",
                  "shop;[unknown python];main;[unknown python];total 8\nshop;[unknown] "
                  "2\nshop;main 1\nshop;main;[unknown python] 4\n");
    for (int with_callers = 0; with_callers < 2; with_callers++) {
        AUTO_JSON json_object *reply =
            ask(&recording.store, "Report", "{'children':%s}", with_callers ? "true" : "false");
        assert_int_equal(quality(reply, "missing_frame_samples"), 14);
        AUTO(problems_free) struct problems problems = problems_find(json_get(reply, "quality"));
        assert_string_equal(
            problems.lines.items[1],
            "A python frame has no name (12 samples, 80.0% of the CPU time): " GONE);
        assert_string_equal(
            problems.lines.items[2],
            "The ruby frames are missing (6 samples, 40.0% of the CPU time): " TOO_NEW);
    }
    AUTO_JSON json_object *filtered = ask(&recording.store, "Report", "{'syms':['total']}");
    assert_int_equal(quality(filtered, "missing_frame_samples"), 8);
    AUTO_JSON json_object *native = ask(&recording.store, "Report", "{'frames':'native'}");
    assert_null(json_get(json_get(native, "quality"), "missing_frames"));
}

static void namesakes_stay_apart_and_can_be_asked_for(void **state) {
    AUTO(recording_free) struct recording recording;
    begin(&recording);
    add(&recording, 4, PYTHON("<lambda>", 10, 10));
    add(&recording, 1, FUNCTION("<lambda>", "/srv/tax.py", 30, 30));
    end_slice(&recording, true);
    add(&recording, 2, PYTHON("<lambda>", 20, 21));
    end_slice(&recording, false);

    assert_rows(&recording, "sym", "", "<lambda>:10 4, <lambda>:20 2, <lambda> 1");
    assert_rows(&recording, "sym", ",'syms':['<lambda>:20']", "<lambda>:20 2");
    assert_rows(&recording, "dso", ",'syms':['<lambda>']", "/srv/shop.py 6, /srv/tax.py 1");
}

static void a_comparison_matches_functions_across_a_deploy(void **state) {
    AUTO(recording_free) struct recording recording;
    begin(&recording);
    for (uint32_t release = 0; release < 2; release++) {
        const char *shop = release ? "/srv/2/shop.py" : "/srv/1/shop.py";
        add(&recording, 3, FUNCTION("Job.cold", shop, 10 + release, 15));
        add(&recording, 1, FUNCTION("<lambda>", shop, 20 + release, 25));
        add(&recording, 1, FUNCTION("<lambda>", shop, 21 + release, 25));
        add(&recording, 4, FUNCTION("<lambda>", "/srv/tax.py", 7, 7));
        add(&recording, 5, FUNCTION("<lambda>", "/srv/tax.py", 8, 8));
        end_slice(&recording, release == 0);
    }
    struct error err;
    AUTO(source_freep) struct source *source = synthetic_source(synthetic_tree(&recording.store));
    AUTO_JSON json_object *reply = NULL;
    AUTO_JSON json_object *parameters =
        json_tokener_parse("{'sort':['dso','sym'],'after':{'last_ns':1000000000}}");
    assert_int_equal(answer_diff((struct source *[]){source, source}, parameters,
                                 &(struct observer){}, &reply, &err),
                     0);
    AUTO(buffer_free) struct buffer text = {};
    json_object *rows = json_get(reply, "rows");
    for (size_t i = 0; i < json_length(rows); i++)
        buffer_printf(&text, "%s %s; ", shown(json_at(rows, i), "dso"),
                      shown(json_at(rows, i), "sym"));
    assert_string_equal(
        buffer_text(&text),
        "shop.py <lambda>; shop.py Job.cold; tax.py <lambda>:7; tax.py <lambda>:8; ");
}

static void a_listed_sample_has_its_lines_and_says_that_it_is_truncated(void **state) {
    AUTO(recording_free) struct recording recording;
    begin(&recording);
    add_samples(&recording, 1, STACK_TRUNCATED,
                (const struct frame[]){PYTHON("a\"\n", 3, 5), MISSING, {}});
    end_slice(&recording, false);
    AUTO_FREE char *line = export(&recording, "{'format':'jsonl'}");
    assert_string_equal(
        strstr(line, "\"truncated\""),
        "\"truncated\":true,\"stack\":[{\"sym\":\"a\\\"\\n\",\"dso\":\"/srv/shop.py\","
        "\"language\":\"python\",\"line\":5,\"first_line\":3},"
        "{\"sym\":\"[truncated]\",\"dso\":\"[unknown]\"}]}\n");
}

static void an_interpreter_without_frames_is_not_a_complete_answer(void **state) {
    static const struct frame loop = {
        {MODULE_NAMED, "/usr/bin/python3.11", "_PyEval_EvalFrameDefault", ""}};
    static const struct frame start = {{MODULE_NAMED, "/usr/bin/python3.11", "Py_Initialize", ""}};
    AUTO(recording_free) struct recording recording;
    begin(&recording);
    add(&recording, 1, loop);
    add(&recording, 1, start);
    end_slice(&recording, false);
    static const char *const questions[] = {"{}", "{'frames':'native'}", "{'syms':['Py_*']}"};
    for (size_t i = 0; i < ARRAY_LEN(questions); i++) {
        AUTO_JSON json_object *reply = ask(&recording.store, "Report", "%s", questions[i]);
        assert_int_equal(strstr(json_format(reply), "Samples ran python code") != NULL,
                         i == 0 && PERFD_RUNTIMES);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mode_has_its_own_frames_and_all_the_samples),
        cmocka_unit_test(what_is_missing_anywhere_in_a_stack_is_counted_once_and_is_no_frame),
        cmocka_unit_test(namesakes_stay_apart_and_can_be_asked_for),
        cmocka_unit_test(a_comparison_matches_functions_across_a_deploy),
        cmocka_unit_test(a_listed_sample_has_its_lines_and_says_that_it_is_truncated),
        cmocka_unit_test(an_interpreter_without_frames_is_not_a_complete_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The nearest named caller beside a row that has only a file and an offset. */
#include "asking.h"
#include "query/views/named_callers.h"

#define MINUTE (60 * USEC_PER_SEC)
#define CODE_START UINT64_C(0xffffffff81000000)

static void start_store(struct synthetic *store) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 9});
}

/* Some samples of one stack, which has the leaf first. A digit N is the function fN, a letter is
 * unnamed code at its own value, and a final '?' stands for truncation. */
struct burst {
    const char *stack;
    int count;
    const char *comm;
};

static void add_minute(struct synthetic *store, int minute, const struct burst *bursts) {
    struct slice_writer *writer = synthetic_writer(store, AT(minute * MINUTE), 0, "");
    uint32_t event = slice_writer_event(writer, "cpu-clock", "ns");
    uint32_t module =
        slice_writer_module(writer, &(struct module){MODULE_FILE, "/lib/z.so.1", "code", ""});
    for (uint32_t cpu = 0; bursts[cpu].stack; cpu++) {
        const struct burst *burst = &bursts[cpu];
        struct unwind_frame frames[8];
        size_t depth = strcspn(burst->stack, "?");
        for (size_t i = 0; i < depth; i++) {
            uint64_t letter = (uint8_t)burst->stack[i];
            frames[i] = (struct unwind_frame){
                letter <= '9' ? CODE_START + (letter - '0') * 256 : letter, module};
        }
        struct stored_sample sample = {
            0, 1000, event,
            slice_writer_task(writer,
                              &(struct task){7, 7 + (int32_t)cpu, AT(0), burst->comm ?: "web", ""}),
            slice_writer_stack(writer, frames, depth, burst->stack[depth])};
        for (int i = 0; i < burst->count; i++) {
            sample.time_usec = AT(minute * MINUTE + MINUTE / burst->count * i);
            slice_writer_sample(writer, cpu, &sample);
        }
    }
    synthetic_finish(store, writer, AT((minute + 1) * MINUTE), SLICE_CLOSE);
}

#define MINUTE_OF(store, minute, ...) add_minute(store, minute, (struct burst[]){__VA_ARGS__, {}})

static void assert_caller(json_object *row, const char *sym, const char *caller, int percent) {
    assert_string_equal(shown(row, "sym"), sym);
    assert_string_equal(shown(json_get(row, "named_caller"), "sym"), caller);
    assert_int_equal(json_get_int(json_get(row, "named_caller"), "percent", 0), percent);
}

static int64_t from_samples(json_object *row) {
    return json_get_int(json_get(row, "named_caller"), "from_samples", 0);
}

static void the_main_caller_has_its_share_in_every_flat_view(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    MINUTE_OF(&store, 0, {"ab10", 500}, {"b20", 299}, {"b30", 1}, {"c4?", 60}, {"c?", 40},
              {"5a60", 50}, {"d?", 19}, {"d1", 1});
    AUTO_JSON json_object *report = ask(&store, "Report", "{}");
    AUTO_JSON json_object *summary = ask(&store, "Snapshot", "{}");
    json_object *views[] = {of_event(report, "rows"), json_get(summary, "functions")};
    for (size_t i = 0; i < ARRAY_LEN(views); i++) {
        assert_int_equal(json_length(views[i]), 5);
        assert_caller(json_at(views[i], 0), "z.so.1+0x61", "f1", 100);
        assert_int_equal(from_samples(json_at(views[i], 0)), 0);
        assert_caller(json_at(views[i], 1), "z.so.1+0x62", "f2", 99);
        assert_caller(json_at(views[i], 2), "z.so.1+0x63", "f4", 60);
        assert_caller(json_at(views[i], 3), "f5", "", 0);
        assert_caller(json_at(views[i], 4), "z.so.1+0x64", "", 0);
    }
    AUTO_JSON json_object *children =
        ask(&store, "Report", "{'children':true,'sort':['sym'],'syms':['*0x62']}");
    assert_caller(json_at(of_event(children, "rows"), 0), "z.so.1+0x62", "f1", 62);
}

static void rows_of_different_tasks_have_their_own_callers(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    MINUTE_OF(&store, 0, {"a1", 30, "w\xff"}, {"a2", 10, "db"});
    AUTO_JSON json_object *apart = ask(&store, "Report", "{'sort':['tid','comm','sym']}");
    assert_caller(json_at(of_event(apart, "rows"), 0), "z.so.1+0x61", "f1", 100);
    assert_caller(json_at(of_event(apart, "rows"), 1), "z.so.1+0x61", "f2", 100);
    AUTO_JSON json_object *summed = ask(&store, "Report", "{'sort':['sym']}");
    assert_caller(json_at(of_event(summed, "rows"), 0), "z.so.1+0x61", "f1", 75);
    AUTO_JSON json_object *filtered = ask(&store, "Report", "{'sort':['sym'],'comms':['db']}");
    assert_caller(json_at(of_event(filtered, "rows"), 0), "z.so.1+0x61", "f2", 100);
}

static void a_long_window_is_read_in_part_and_a_spike_is_still_found(void **state) {
    AUTO(synthetic_free) struct synthetic store;
    start_store(&store);
    for (int minute = 0; minute < 60; minute++)
        MINUTE_OF(&store, minute, {"a1", 4000}, {"b2", minute == 20 ? 12000 : 0});
    AUTO_JSON json_object *report = ask(&store, "Report", "{}");
    json_object *rows = of_event(report, "rows");
    assert_int_equal(json_get_int(json_at(rows, 0), "samples", 0), 240000);
    assert_caller(json_at(rows, 0), "z.so.1+0x61", "f1", 100);
    assert_in_range(from_samples(json_at(rows, 0)), 1000, 2 * NAMED_CALLERS_SAMPLES);
    assert_caller(json_at(rows, 1), "z.so.1+0x62", "f2", 100);

    AUTO_JSON json_object *timeline = ask(&store, "Timeline", "{}");
    json_object *peak = json_at(json_get(timeline, "peaks"), 0);
    assert_caller(json_at(json_get(peak, "functions"), 0), "z.so.1+0x62", "f2", 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_main_caller_has_its_share_in_every_flat_view),
        cmocka_unit_test(rows_of_different_tasks_have_their_own_callers),
        cmocka_unit_test(a_long_window_is_read_in_part_and_a_spike_is_still_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* One random history, stored in many orders and cut into many windows, has one set of answers. */
#include "asking.h"

#define SEEDS 4
#define ITEMS 600
#define THREADS 6
#define LENGTH_USEC (4 * USEC_PER_SEC)

/* A sample at the start of a span. So few values make ties everywhere. */
struct item {
    int64_t since_usec, length_usec;
    uint64_t total_ns;
    unsigned cpu, thread, leaf, caller;
    enum wall_state state;
};

static void make_history(uint64_t seed, struct item items[ITEMS]) {
    for (struct item *item = items; item < items + ITEMS; item++) {
        item->since_usec = AT((int64_t)(test_random(&seed) % 300) * 10000);
        item->length_usec = 1 + (int64_t)(test_random(&seed) % USEC_PER_SEC);
        item->total_ns = 997 * (1 + test_random(&seed) % 2);
        item->cpu = test_random(&seed) % 4;
        item->thread = test_random(&seed) % THREADS;
        item->leaf = test_random(&seed) % 8;
        item->caller = test_random(&seed) % 3;
        item->state = test_random(&seed) % WALL_STATES;
    }
}

static void write_item(struct slice_writer *writer, const struct item *item) {
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    struct unwind_frame frames[2] = {};
    for (size_t i = 0; i < ARRAY_LEN(frames); i++)
        frames[i].module =
            slice_writer_module(writer, &(struct module){MODULE_NAMED, "[bpf]",
                                                         names[i ? item->caller : item->leaf], ""});
    uint32_t stack = slice_writer_stack(writer, frames, ARRAY_LEN(frames), false);
    uint32_t task = slice_writer_task(writer, &(struct task){synthetic_pid(item->thread),
                                                             synthetic_tid(item->thread), AT(0),
                                                             names[item->thread % 2], ""});
    uint32_t event = slice_writer_event(writer, "cpu-clock", "ns");
    slice_writer_sample(
        writer, item->cpu,
        &(struct stored_sample){item->since_usec, item->total_ns, event, task, stack});
    slice_writer_span(writer, item->cpu,
                      &(struct stored_span){
                          item->since_usec, item->since_usec + item->length_usec, item->total_ns,
                          task, stack, item->state,
                          .waker = {item->state == WALL_BLOCKED ? item->leaf : 0, task, stack}});
}

/* The order decides each definition's id, and where blocks begin. */
static void store_shuffled(struct synthetic *store, struct item items[ITEMS], uint64_t seed) {
    synthetic_init(store, SCRATCH_DIR, &(struct synthetic_plan){.functions = 1});
    struct slice_writer *writer = synthetic_writer(store, AT(0), 0, "");
    slice_writer_begin_wall(writer, true);
    for (size_t i = 0; i < ITEMS; i++) {
        struct item *other = &items[i + test_random(&seed) % (ITEMS - i)];
        items[i] = TAKE(*other, items[i]);
        write_item(writer, &items[i]);
        if (test_random(&seed) % 50 == 0)
            synthetic_flush(store, writer, AT(0), AT(0), SLICE_WRITE);
    }
    synthetic_finish(store, writer, AT(LENGTH_USEC), seed % 2 ? SLICE_CLOSE : SLICE_WRITE);
}

static int collect(void *text, const void *data, size_t size_bytes, bool is_text) {
    buffer_put(text, data, size_bytes);
    return 0;
}

static char *answer_text(const struct synthetic *store, const char *const question[2],
                         unsigned jobs) {
    struct buffer text = {};
    struct error err;
    AUTO_FREE char *parameters = xasprintf("{%s,'jobs':%u}", question[1], jobs);
    AUTO_JSON json_object *reply =
        ask_tree(synthetic_tree(store), question[0], parameters,
                 &(struct observer){.context = &text, .write = collect}, &err);
    if (!reply)
        fail_msg("%s", err.message);
    buffer_put_text(&text, json_format(reply));
    return buffer_text(&text);
}

static void no_answer_depends_on_arrival_order_or_workers(void **state) {
    static const char *const questions[][2] = {
        {"Snapshot", "'limit':3"},
        {"Report", "'sort':['comm','tid','cpu','sym'],'limit':20"},
        {"Report", "'children':true,'call_graph':'callers'"},
        {"Report", "'wall':true,'call_graph':'callees'"},
        {"Report", "'overview':true,'wakers':true"},
        {"Timeline", "'wall':true"},
        {"Export", "'format':'folded','wakers':true"},
        {"Stat", "'by':['tid'],'interval_ns':1000000000"},
        {"Timeline", "'comms':['*']"},
        {"Export", "'format':'folded','wall':true"},
        {"Export", "'format':'svg'"},
    };
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct item items[ITEMS];
        make_history(seed, items);
        AUTO(synthetic_free) struct synthetic one, other;
        store_shuffled(&one, items, 2 * seed);
        store_shuffled(&other, items, 2 * seed + 1);
        for (size_t i = 0; i < ARRAY_LEN(questions); i++) {
            AUTO_FREE char *alone = answer_text(&one, questions[i], 1);
            AUTO_FREE char *shared = answer_text(&other, questions[i], 2 + (unsigned)seed);
            assert_string_equal(alone, shared);
        }
    }
}

/* Most cuts fall inside spans, whose parts must lose nothing to rounding. */
static void each_threads_wall_time_adds_up_over_adjacent_windows(void **state) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct item items[ITEMS];
        make_history(seed, items);
        AUTO(synthetic_free) struct synthetic store;
        store_shuffled(&store, items, seed);
        int64_t left_ns[THREADS] = {};
        for (size_t i = 0; i < ITEMS; i++)
            left_ns[items[i].thread] += (int64_t)items[i].total_ns;

        uint64_t cuts = seed;
        for (int64_t since = AT(0), until; since < AT(LENGTH_USEC); since = until) {
            until = since + 1 + (int64_t)(test_random(&cuts) % USEC_PER_SEC);
            AUTO_JSON json_object *reply = ask(&store, "Report",
                                               "{'wall':true,'sort':['tid'],'since_usec':%" PRId64
                                               ",'until_usec':%" PRId64 "}",
                                               since, until);
            json_object *rows = of_event(reply, "rows");
            for (size_t i = 0; i < json_length(rows); i++)
                left_ns[json_get_int(json_at(rows, i), "tid", 0) - synthetic_tid(0)] -=
                    json_get_int(json_at(rows, i), "self", 0);
        }
        assert_memory_equal(left_ns, (int64_t[THREADS]){}, sizeof(left_ns));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_answer_depends_on_arrival_order_or_workers),
        cmocka_unit_test(each_threads_wall_time_adds_up_over_adjacent_windows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

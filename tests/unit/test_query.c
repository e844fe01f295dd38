/* Answers over a synthetic store, against a plain count of what went into it. */
#include <stdio.h>

#include "asking.h"
#include "base/intern.h"
#include "export/formats/formats.h"
#include "protocol/replies/replies.h"

#define SLICES 6
#define SLICE_USEC (2 * USEC_PER_SEC)

struct sum {
    uint64_t samples, self, children;
    const void *last_sample;
};

/* Sums by a line of text. */
struct sums {
    struct strings keys;
    VEC(struct sum) of;
};

static void sums_free(struct sums *sums) {
    strings_free(&sums->keys);
    vec_free(&sums->of);
}

static struct sum *sum_of(struct sums *sums, const char *key) {
    uint32_t id = strings_intern(&sums->keys, key);
    vec_resize(&sums->of, sums->keys.all.len);
    return &sums->of.items[id];
}

static void add_sample(struct sums *sums, const char *key, const struct synthetic_sample *sample,
                       bool is_leaf) {
    struct sum *sum = sum_of(sums, key);
    sum->samples += is_leaf;
    sum->self += is_leaf ? sample->period : 0;
    sum->children += sum->last_sample == sample ? 0 : sample->period;
    sum->last_sample = sample;
}

static void assert_sum(struct sums *sums, const char *key, json_object *row) {
    const struct sum *sum = sum_of(sums, key);
    assert_int_equal(json_get_int(row, "samples", -1), sum->samples);
    assert_int_equal(json_get_int(row, "self", -1), sum->self);
    assert_int_equal(json_get_int(row, "children", (int64_t)sum->self), sum->children);
}

/* So few functions make most stacks recursive. The last slice is left open. */
static void fill(struct synthetic *store, unsigned cpus) {
    struct synthetic_plan plan = {cpus,
                                  cpus,
                                  .threads = 23,
                                  .functions = 30,
                                  .stacks = 200,
                                  .depth = 8,
                                  .frequency_hz = cpus > 2 ? 10 : 300,
                                  .slice_usec = SLICE_USEC,
                                  .has_idle_cpus = cpus > 2,
                                  .keeps_truth = true};
    synthetic_init(store, SCRATCH_DIR, &plan);
    for (int i = 0; i < SLICES; i++)
        synthetic_slice(store, AT(i * SLICE_USEC), "", i < SLICES - 1 ? SLICE_CLOSE : SLICE_WRITE);
}

static unsigned leaf_of(const struct synthetic *store, const struct synthetic_sample *sample) {
    const struct synthetic_stack *stack = &store->stacks[sample->stack];
    return stack->frames[stack->depth - 1].function;
}

static void rows_equal_a_plain_count_on_any_number_of_cpus(void **state) {
    static const unsigned cpu_counts[] = {1, 2, 256};
    for (size_t i = 0; i < ARRAY_LEN(cpu_counts); i++) {
        AUTO(synthetic_free) struct synthetic store;
        fill(&store, cpu_counts[i]);
        AUTO(sums_free) struct sums sums = {};
        uint64_t truncated = 0;
        char key[128];
        vec_foreach(sample, &store.truth) {
            unsigned leaf = leaf_of(&store, sample);
            snprintf(key, sizeof(key), "t%u %d %d %u %s f%u", sample->thread % 7,
                     synthetic_pid(sample->thread), synthetic_tid(sample->thread), sample->cpu,
                     synthetic_in_kernel(leaf) ? KERNEL_PATH : SYNTHETIC_APP, leaf);
            add_sample(&sums, key, sample, true);
            truncated += store.stacks[sample->stack].truncated;
        }

        AUTO_JSON json_object *reply =
            ask(&store, "Report", "{'sort':['comm','pid','TID','cpu','dso','symbol']}");
        json_object *rows = of_event(reply, "rows");
        assert_int_equal(json_length(rows), sums.of.len);
        for (size_t k = 0; k < json_length(rows); k++) {
            json_object *row = json_at(rows, k);
            snprintf(key, sizeof(key), "%s %s %s %s %s %s", shown(row, "comm"), shown(row, "pid"),
                     shown(row, "tid"), shown(row, "cpu"), shown(row, "dso"), shown(row, "sym"));
            assert_sum(&sums, key, row);
            assert_true(k == 0 || json_get_int(json_at(rows, k - 1), "self", 0) >=
                                      json_get_int(row, "self", 0));
        }
        assert_int_equal(quality(reply, "truncated_stacks"), truncated);
        assert_int_equal(quality(reply, "damaged_blocks") + quality(reply, "unnamed_samples"), 0);
        assert_int_equal(json_get_int(reply, "recorded_ns", 0), SLICES * SLICE_USEC * NS_PER_USEC);
    }
}

static void write_every_view(const struct synthetic *store, unsigned workers, struct buffer *out) {
    AUTO(source_freep) struct source *source = synthetic_source(synthetic_tree(store));
    struct query query = QUERY_EVERYTHING;
    query.needs = SUMMARY_NEEDS | NEED_CPU;
    AUTO(profile_freep) struct profile *profile = NULL;
    assert_int_equal(profile_build_with(source, &query, workers, &profile, NULL), 0);

    struct report_options options = {.children = true, .tree = true, .min_share = 0.001};
    sort_keys_add(&options.keys, "pid", NULL);
    sort_keys_add(&options.keys, "sym", NULL);
    AUTO_JSON json_object *reply = json_object_new_object();
    reply_add_common(reply, profile);
    reply_add_report(reply, profile, &options);
    reply_add_summary(reply, profile, 0);
    buffer_put_text(out, json_format(reply));

    struct observer observer = {.context = out, .write = collect_export};
    AUTO(output_free) struct output output = {&observer, true};
    assert_int_equal(export_folded(profile, NULL, &output, NULL), 0);
    assert_int_equal(output_flush(&output, NULL), 0);

    AUTO(profile_freep) struct profile *apart = NULL;
    query.tasks_apart = true;
    assert_int_equal(profile_build_with(source, &query, workers, &apart, NULL), 0);
    AUTO_JSON json_object *summary = json_object_new_object();
    reply_add_summary(summary, apart, 0);
    buffer_put_text(out, json_format(summary));
}

static void every_view_is_the_same_for_any_number_of_workers(void **state) {
    static const unsigned cpu_counts[] = {1, 2, 256}, worker_counts[] = {2, 3, 8};
    for (size_t i = 0; i < ARRAY_LEN(cpu_counts); i++) {
        AUTO(synthetic_free) struct synthetic store;
        fill(&store, cpu_counts[i]);
        AUTO(buffer_free) struct buffer alone = {};
        write_every_view(&store, 1, &alone);
        for (size_t k = 0; k < ARRAY_LEN(worker_counts); k++) {
            AUTO(buffer_free) struct buffer shared = {};
            write_every_view(&store, worker_counts[k], &shared);
            assert_true(streq(buffer_text(&alone), buffer_text(&shared)));
        }
    }
}

/* The cuts fall on samples, where being off by one shows. */
static void adjacent_windows_add_up(void **state) {
    const struct synthetic *store = *state;
    uint64_t seed = 3;
    for (int round = 0; round < 20; round++) {
        int64_t cut_usec =
            store->truth.items[2 + test_random(&seed) % (store->truth.len - 2)].time_usec;
        size_t earlier = 0;
        vec_foreach(sample, &store->truth)
            earlier += sample->time_usec < cut_usec;
        AUTO_JSON json_object *before =
            ask(store, "Report", "{'until_usec':%" PRId64 "}", cut_usec);
        AUTO_JSON json_object *after = ask(store, "Report", "{'since_usec':%" PRId64 "}", cut_usec);
        AUTO_JSON json_object *last = ask(store, "Report", "{'last_ns':%" PRId64 "}",
                                          (AT(SLICES * SLICE_USEC) - cut_usec) * NS_PER_USEC);
        assert_int_equal(quality(before, "samples"), earlier);
        assert_int_equal(quality(after, "samples"), store->truth.len - earlier);
        assert_int_equal(json_get_int(before, "recorded_ns", 0) +
                             json_get_int(after, "recorded_ns", 0),
                         SLICES * SLICE_USEC * NS_PER_USEC);
        assert_true(json_object_equal(after, last));
    }
}

static void filters_keep_just_what_matches(void **state) {
    const struct synthetic *store = *state;
    static const char *const filters[] = {
        "{'pids':[1008,1004]}",
        "{'tids':[1005]}",
        "{'comms':['t[12]']}",
        "{'cpus':[1,77]}",
        "{'dsos':['app']}",
        "{'dsos':['[kernel.kallsyms]']}",
        "{'syms':['f1?']}",
        "{'syms':['f3'],'children':true}",
        "{'pids':[1000],'cpus':[0],'events':['cpu-*']}",
        "{'pids':[1]}",
    };
    size_t counts[ARRAY_LEN(filters)] = {};
    vec_foreach(sample, &store->truth) {
        const struct synthetic_stack *stack = &store->stacks[sample->stack];
        unsigned leaf = leaf_of(store, sample), thread = sample->thread;
        bool calls_f3 = false;
        for (unsigned i = 0; i < stack->depth; i++)
            calls_f3 |= stack->frames[i].function == 3;
        const bool passes[ARRAY_LEN(filters)] = {
            thread >= 4 && thread < 12,
            thread == 5,
            thread % 7 == 1 || thread % 7 == 2,
            sample->cpu == 1,
            !synthetic_in_kernel(leaf),
            synthetic_in_kernel(leaf),
            leaf / 10 == 1,
            calls_f3,
            thread < 4 && sample->cpu == 0,
            false,
        };
        for (size_t i = 0; i < ARRAY_LEN(filters); i++)
            counts[i] += passes[i];
    }
    for (size_t i = 0; i < ARRAY_LEN(filters); i++) {
        AUTO_JSON json_object *reply = ask(store, "Report", "%s", filters[i]);
        assert_int_equal(quality(reply, "samples"), counts[i]);
    }
}

static void children_count_a_recursive_function_once(void **state) {
    const struct synthetic *store = *state;
    AUTO(sums_free) struct sums by_function = {}, by_name = {};
    char key[32];
    vec_foreach(sample, &store->truth) {
        const struct synthetic_stack *stack = &store->stacks[sample->stack];
        for (unsigned i = 0; i < stack->depth; i++) {
            snprintf(key, sizeof(key), "t%u f%u", sample->thread % 7, stack->frames[i].function);
            add_sample(&by_name, key, sample, i == stack->depth - 1);
            add_sample(&by_function, key + strlen("t0 "), sample, i == stack->depth - 1);
        }
    }
    AUTO_JSON json_object *reply = ask(store, "Report", "{'children':true}");
    json_object *rows = of_event(reply, "rows");
    assert_int_equal(json_length(rows), by_name.of.len);
    for (size_t i = 0; i < json_length(rows); i++) {
        json_object *row = json_at(rows, i);
        snprintf(key, sizeof(key), "%s %s", shown(row, "comm"), shown(row, "sym"));
        assert_sum(&by_name, key, row);
    }
    AUTO_JSON json_object *snapshot = ask(store, "Snapshot", "{}");
    rows = json_get(snapshot, "functions");
    assert_int_equal(json_length(rows), 10);
    for (size_t i = 0; i < json_length(rows); i++)
        assert_sum(&by_function, shown(json_at(rows, i), "sym"), json_at(rows, i));
}

static void a_snapshot_sums_each_thread_and_process_with_or_without_a_filter(void **state) {
    const struct synthetic *store = *state;
    for (int filtered = 0; filtered < 2; filtered++) {
        AUTO(sums_free) struct sums sums = {};
        uint64_t kernel = 0;
        char key[32];
        vec_foreach(sample, &store->truth) {
            unsigned leaf = leaf_of(store, sample);
            if (filtered && leaf / 10 != 1)
                continue;
            kernel += synthetic_in_kernel(leaf) ? sample->period : 0;
            int length = snprintf(key, sizeof(key), "%d ", synthetic_pid(sample->thread));
            add_sample(&sums, key, sample, true);
            snprintf(key + length, sizeof(key) - length, "%d", synthetic_tid(sample->thread));
            add_sample(&sums, key, sample, true);
        }
        AUTO_JSON json_object *reply =
            ask(store, "Snapshot", "{'limit':0,'syms':[%s]}", filtered ? "'f1?'" : "");
        json_object *lists[] = {json_get(reply, "processes"), json_get(reply, "threads")};
        assert_int_equal(json_get_int(reply, "kernel", 0), kernel);
        assert_int_equal(json_length(lists[0]) + json_length(lists[1]), sums.of.len);
        for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
            for (size_t k = 0; k < json_length(lists[i]); k++) {
                json_object *task = json_at(lists[i], k);
                snprintf(key, sizeof(key), "%s %s", shown(task, "pid"), shown(task, "tid"));
                assert_sum(&sums, key, task);
            }
        }
    }
}

/* Sums every prefix of every stack, as "comm;frame;frame". */
static void sum_paths(const struct synthetic *store, bool from_leaves, const char *kernel_suffix,
                      struct sums *sums) {
    vec_foreach(sample, &store->truth) {
        const struct synthetic_stack *stack = &store->stacks[sample->stack];
        AUTO(buffer_free) struct buffer path = {};
        buffer_printf(&path, "t%u", sample->thread % 7);
        add_sample(sums, buffer_text(&path), sample, false);
        int depth = (int)stack->depth;
        for (int step = 0; step < depth + stack->truncated; step++) {
            int i = from_leaves ? depth - 1 - step : step - stack->truncated;
            if (i < 0)
                buffer_put_text(&path, ";[truncated]");
            else
                buffer_printf(&path, ";f%u%s", stack->frames[i].function,
                              synthetic_in_kernel(stack->frames[i].function) ? kernel_suffix : "");
            add_sample(sums, buffer_text(&path), sample, i == depth - 1);
        }
    }
}

static void call_trees_sum_every_path_both_ways(void **state) {
    for (int from_leaves = 0; from_leaves < 2; from_leaves++) {
        AUTO(sums_free) struct sums sums = {};
        sum_paths(*state, from_leaves, "", &sums);
        AUTO_JSON json_object *reply =
            ask(*state, "Report", "{'call_graph':'%s','min_percent':0.1}",
                from_leaves ? "callers" : "callees");
        size_t large = 0, ends[SYNTHETIC_MAX_DEPTH + 2] = {};
        vec_foreach(sum, &sums.of)
            large += sum->children * 1000 >= json_object_get_uint64(of_event(reply, "total"));
        json_object *tree = of_event(reply, "tree");
        assert_int_equal(json_length(tree), large);

        AUTO(buffer_free) struct buffer path = {};
        for (size_t i = 0; i < json_length(tree); i++) {
            json_object *node = json_at(tree, i);
            int64_t depth = json_get_int(node, "depth", 0);
            path.len = ends[depth];
            buffer_printf(&path, "%s%s", depth ? ";" : "", shown(node, depth ? "sym" : "comm"));
            ends[depth + 1] = path.len;
            assert_sum(&sums, buffer_text(&path), node);
        }
    }
}

static void folded_lines_are_the_distinct_stacks(void **state) {
    AUTO(sums_free) struct sums sums = {};
    sum_paths(*state, false, "_[k]", &sums);
    AUTO_FREE char *text = ask_folded(*state);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && line[0];) {
        struct sum *sum = sum_of(&sums, strsep(&line, " "));
        assert_int_not_equal(sum->samples, 0);
        assert_int_equal(strtoull(line ? line : "", NULL, 10), sum->self); /* the periods vary */
        sum->samples = 0;
    }
    vec_foreach(sum, &sums.of)
        assert_int_equal(sum->samples, 0);
}

static int make_store(void **state) {
    fill(*state = xnew(struct synthetic, 1), 2);
    return 0;
}

static int remove_store(void **state) {
    synthetic_free(*state);
    free(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_equal_a_plain_count_on_any_number_of_cpus),
        cmocka_unit_test(every_view_is_the_same_for_any_number_of_workers),
        cmocka_unit_test(adjacent_windows_add_up),
        cmocka_unit_test(filters_keep_just_what_matches),
        cmocka_unit_test(children_count_a_recursive_function_once),
        cmocka_unit_test(a_snapshot_sums_each_thread_and_process_with_or_without_a_filter),
        cmocka_unit_test(call_trees_sum_every_path_both_ways),
        cmocka_unit_test(folded_lines_are_the_distinct_stacks),
    };
    return cmocka_run_group_tests(tests, make_store, remove_store);
}

/* The statistics of a comparison, against simulated samples; and the matching of names. */
#include <math.h>

#include "query/views/diff.h"
#include "query/views/diff_matching.h"
#include "unit.h"

#define FUNCTIONS 500
#define ROUNDS 400

static struct profile *profile_make(int64_t recorded_usec) {
    struct profile *profile = xnew(struct profile, 1);
    metadata_add_event(&profile->metadata, "cpu-clock", "ns");
    profile->metadata.events.items[0].selected = true;
    profile->metadata.recorded_usec = recorded_usec;
    struct path root = {UINT32_MAX, UINT32_MAX};
    struct label label = {};
    table_put(&profile->paths, &root, NULL);
    table_put(&profile->labels, &label, NULL);
    return profile;
}

static void add(struct profile *profile, const char *dso, const char *sym, uint64_t samples,
                uint64_t period) {
    struct code_location location = {.flags = strstr(sym, "+0x") ? LOCATION_UNNAMED : 0};
    location.dso = strings_intern(&profile->strings, dso);
    location.sym = strings_intern(&profile->strings, sym);
    struct path path = {table_intern(&profile->locations, &location), PATH_ROOT};
    struct cell_key key = {.stack = table_intern(&profile->paths, &path)};
    *table_put(&profile->cells, &key, NULL) = (struct cell){key, samples, samples * period};
    profile->samples += samples;
    profile->metadata.events.items[0].samples += samples;
    profile->metadata.events.items[0].total += samples * period;
}

static uint64_t poisson(double mean, unsigned short state[3]) {
    uint64_t count = 0;
    while ((mean += log(1 - erand48(state))) > 0)
        count++;
    return count;
}

/* Function N has 10 / (N + 1) ms of each second, and f7 has `factor` times that. */
static struct profile *simulate(int seconds, int frequency_hz, double factor,
                                unsigned short state[3]) {
    struct profile *profile = profile_make((int64_t)seconds * 1000000);
    for (int i = 0; i < FUNCTIONS; i++) {
        AUTO_FREE char *name = xasprintf("f%d", i);
        double mean = 0.01 / (i + 1) * seconds * frequency_hz * (i == 7 ? factor : 1);
        uint64_t samples = poisson(mean, state);
        if (samples)
            add(profile, "/bin/app", name, samples, 1000000000 / (uint64_t)frequency_hz);
    }
    return profile;
}

static struct diff compare(struct profile *before, struct profile *after, double min_change) {
    struct diff diff = {{before, after}, {.min_change = min_change}};
    assert_int_equal(sort_keys_add(&diff.options.keys, "sym", NULL), 0);
    assert_int_equal(diff_compare(&diff, NULL), 0);
    return diff;
}

static const char *name_of(const struct diff *diff, size_t row) {
    return strings_text(&diff->strings, (uint32_t)diff->rows.items[row].key.of[0]);
}

static void noise_alone_seldom_makes_a_change_at_any_length_or_frequency(void **unused) {
    unsigned short state[3] = {1};
    int alarms = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct profile *before = simulate(round % 2 ? 600 : 30, 100, 1, state);
        AUTO(diff_free) struct diff diff = compare(before, simulate(200, 500, 1, state), 0);
        alarms += diff.whole.has_changed || diff.rows.items[0].has_changed;
    }
    assert_in_range(alarms, 0, ROUNDS / 100);
}

static void a_small_function_that_grew_comes_before_the_noise_of_large_ones(void **unused) {
    unsigned short state[3] = {2};
    struct profile *before = simulate(9000, 100, 1, state);
    AUTO(diff_free) struct diff diff = compare(before, simulate(3000, 200, 1.52, state), 0.05);
    const struct diff_row *first = diff.rows.items;
    assert_string_equal(name_of(&diff, 0), "f7");
    assert_true(first[0].has_changed && !first[1].has_changed);
    assert_in_range((int)(100 * first->amounts[DIFF_AFTER] / first->amounts[DIFF_BEFORE]), 137,
                    167);
}

static void a_change_that_is_certain_but_slight_is_set_apart(void **unused) {
    struct profile *before = profile_make(1000000), *after = profile_make(1000000);
    add(before, "/bin/app", "steady", 1000000, 1);
    add(after, "/bin/app", "steady", 1040000, 1);
    AUTO(diff_free) struct diff diff = compare(before, after, 0.05);
    assert_false(diff.whole.has_changed || diff.rows.items[0].has_changed);
}

static void a_busy_threads_regression_fails_though_its_rate_cannot_grow(void **unused) {
    struct profile *before = profile_make(1000000), *after = profile_make(1000000);
    add(before, "/bin/app", "useful", 900, 1);
    add(before, "/bin/app", "wasteful", 100, 1);
    add(after, "/bin/app", "useful", 700, 1);
    add(after, "/bin/app", "wasteful", 300, 1);
    AUTO(diff_free) struct diff diff = compare(before, after, 0.05);
    assert_string_equal(name_of(&diff, 0), "wasteful");
    assert_ptr_equal(diff_find_regression(&diff, 0.1), diff.rows.items);
    assert_null(diff_find_regression(&diff, 0.25));
}

static void a_side_that_was_idle_is_compared(void **unused) {
    struct profile *after = profile_make(1000000);
    add(after, "/bin/app", "awake", 50, 1000);
    AUTO(diff_free) struct diff diff = compare(profile_make(1000000), after, 0.05);
    assert_ptr_equal(diff_find_regression(&diff, 0.1), &diff.whole);
}

static void names_lose_only_what_differs_between_builds(void **unused) {
    static const struct {
        const char *dso, *sym, *other_sym, *matched_dso, *matched_sym;
    } cases[] = {
        {"/v1/app (deleted)", "parse.isra.0.cold", "parse", "app", "parse"},
        {"/lib/libz.so.1.2.13", "f(int) [clone .part.3]", "f", "libz.so", "f(int)"},
        {"/bin/go", "main.partition", "f", "go", "main.partition"},
        {"/bin/go", "net/http.(*conn).serve.func1", "g", "go", "net/http.(*conn).serve.func1"},
        {"/bin/same", "same+0x10", "same+0x10", "same", "same+0x10"},
        {"/bin/rebuilt", "rebuilt+0x10", "rebuilt+0x20", "rebuilt", "[unnamed in rebuilt]"},
    };
    AUTO(profile_freep) struct profile *before = profile_make(1);
    AUTO(profile_freep) struct profile *after = profile_make(1);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        add(before, cases[i].dso, cases[i].sym, 1, 1);
        add(after, cases[i].dso, cases[i].other_sym, 1, 1);
    }
    matching_rename((struct profile *[]){before, after});
    for (uint32_t i = 0; i < ARRAY_LEN(cases); i++) {
        const struct code_location *location = profile_location(before, i);
        assert_string_equal(profile_text(before, location->dso), cases[i].matched_dso);
        assert_string_equal(profile_text(before, location->sym), cases[i].matched_sym);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_alone_seldom_makes_a_change_at_any_length_or_frequency),
        cmocka_unit_test(a_small_function_that_grew_comes_before_the_noise_of_large_ones),
        cmocka_unit_test(a_change_that_is_certain_but_slight_is_set_apart),
        cmocka_unit_test(a_busy_threads_regression_fails_though_its_rate_cannot_grow),
        cmocka_unit_test(a_side_that_was_idle_is_compared),
        cmocka_unit_test(names_lose_only_what_differs_between_builds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

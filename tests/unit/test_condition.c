#include "condition/condition.h"

#include <signal.h>

#include "base/clock.h"
#include "unit.h"

static struct condition parsed(const char *text) {
    struct condition condition;
    struct error err;
    if (condition_parse(text, &condition, &err) < 0)
        fail_msg("%s: %s", text, err.message);
    return condition;
}

static void every_spelling_gives_the_usual_one_which_reads_back(void **state) {
    static const char *const cases[][2] = {
        {"cpu > 200% for 5s", "cpu > 200% for 5s"},
        {"  CPU>200 %  FOR 5 seconds\r\n", "cpu > 200% for 5s"},
        {"cpu >= 1.5 cores for 120s", "cpu >= 150% for 2m"},
        {"cpu \u2264 5 percent for 1m30s", "cpu <= 5% for 90s"},
        {"page-faults > 10k/s", "page-faults > 10000/s"},
        {"page-faults>10,000 per second for 250ms", "page-faults > 10000/s for 0.25s"},
        {"cpu-migrations < 30/min", "cpu-migrations < 30/min"},
        {"signal:signal_deliver > 5/s", "signal:signal_deliver > 5/s"},
        {"psi.memory > 10%", "psi.memory some > 10%"},
        {"Pressure IO full > 2.5%", "psi.io full > 2.5%"},
        {"Memory>1.5 GB for 5s", "memory > 1536MiB for 5s"},
        {"mem >= 10m per minute", "memory >= 10MiB/min"},
        {"OOM, memory", "memory,oom"},
        {"signal", "signal"},
        {"SIGSEGV", "signal SEGV"},
        {"signal segv, 6 or sigkill\r\n", "signal ABRT,KILL,SEGV"},
        {"signal 40", "signal 40"},
        {"Finding", "finding"},
        {"stall", "stall"},
        {"finding exits or Stall, spike", "exit,stall,spike"},
        {"stalled-cycles > 5/s", "stalled-cycles > 5/s"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct condition first = parsed(cases[i][0]), again = parsed(first.text);
        assert_string_equal(first.text, cases[i][1]);
        assert_string_equal(again.text, first.text);
        assert_true(again.threshold == first.threshold && again.for_ns == first.for_ns &&
                    again.signals == first.signals && again.findings == first.findings &&
                    again.kind == first.kind);
    }
}

static void a_mistake_is_refused_with_its_cause(void **state) {
    static const char *const cases[][2] = {
        {"", "has no > or <"},
        {"cpu", "a shell takes"},
        {"cpu > 200", "needs a unit"},
        {"cpu > -5%", "a number"},
        {"cpu > 1,5%", "a number"},
        {"cpu > 1e9%", "a number"},
        {"cpu > 200% for", "only a length"},
        {"cpu > 200% for 2d", "at most 24h"},
        {"cpu > 200% and psi.io > 5%", "two triggers"},
        {"> 5%", "compare cpu"},
        {"memory > 80%", "psi.memory"},
        {"memory > 100", "2GiB"},
        {"memory > 1MB/week", "10MiB/min"},
        {"page-faults > 100", "10000/s"},
        {"page-faults > 9999999999g/s", "too large"},
        {"psi > 5%", "psi.cpu"},
        {"psi.io > 101%", "at most 100%"},
        {"signal SEGFAULT", "not a signal"},
        {"signal 65", "not a signal"},
        {"stall, hang", "no kind of finding"},
        {"stall for 5s", "takes no time"},
        {"signal SEGV for 5s", "takes no time"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct condition condition;
        struct error err = {};
        if (condition_parse(cases[i][0], &condition, &err) >= 0 ||
            !strstr(err.message, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], err.message);
    }
}

static void comparisons_and_signals_mean_what_they_say(void **state) {
    struct condition above = parsed("cpu > 2 cores for 5s"), at_most = parsed("cs <= 120/min");
    assert_int_equal(above.for_ns, 5 * NS_PER_SEC);
    assert_true(condition_holds(&above, 200.1) && !condition_holds(&above, 200));
    assert_true(condition_holds(&at_most, 2) && condition_holds(&at_most, 0));
    assert_false(condition_holds(&at_most, 2.1));

    struct condition segv = parsed("signal SEGV"), any = parsed("signal");
    assert_true(condition_has_signal(&segv, SIGSEGV) && !condition_has_signal(&segv, SIGTERM));
    assert_true(condition_has_signal(&any, SIGTERM) && !condition_has_signal(&any, 0));
}

/* The usual spelling is what is stored, so a restart would drop a trigger whose text failed. */
static void whatever_is_accepted_reads_back(void **state) {
    static const char *const pieces[][8] = {
        {"cpu", "psi.io", "psi full mem", "cs", "signal", "sig", "a=b", "CPU "},
        {">", "<", ">=", "< =", "=>", " ", "9", ""},
        {"0", "1", "0.0000000001", "999,999.95", "2.5k", "1000000g", "kill", ""},
        {"%", "/s", "/min", " cores", "m/m", "", "%", "/s"},
        {"", " for 1ms", " for 1us", " for 24h", "for 61s", " for 0s", ",", ""},
    };
    uint64_t seed = 1;
    unsigned accepted = 0;
    for (unsigned round = 0; round < 20000; round++) {
        char text[128], *end = text;
        for (size_t i = 0; i < ARRAY_LEN(pieces); i++)
            end = stpcpy(end, pieces[i][test_random(&seed) % ARRAY_LEN(pieces[i])]);
        struct condition condition;
        struct error err;
        if (condition_parse(text, &condition, &err) < 0)
            continue;
        accepted++;
        struct condition again = parsed(condition.text);
        assert_string_equal(again.text, condition.text);
    }
    assert_true(accepted > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_the_usual_one_which_reads_back),
        cmocka_unit_test(a_mistake_is_refused_with_its_cause),
        cmocka_unit_test(comparisons_and_signals_mean_what_they_say),
        cmocka_unit_test(whatever_is_accepted_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

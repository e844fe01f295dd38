/* Durations, sizes, instants and windows as typed. Expected instants come from timegm(). */
#include "unit.h"

#include "base/clock.h"
#include "base/quantity.h"
#include "parse/window.h"

/* Central Europe, by rule, so that no zone files are needed. In 2026 its clocks go forward on 29
 * March and back on 25 October. */
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"

static int64_t utc(int month, int day, int hour, int minute) {
    struct tm parts = {
        .tm_year = 126, .tm_mon = month - 1, .tm_mday = day, .tm_hour = hour, .tm_min = minute};
    return timegm(&parts) * USEC_PER_SEC;
}

static void assert_says(const struct error *err, const char *words) {
    assert_int_equal(err->kind, ERROR_INVALID);
    if (!strstr(err->message, words))
        fail_msg("'%s' lacks '%s'", err->message, words);
}

static void spellings_of_a_duration_agree(void **state) {
    static const char *const spellings[] = {
        "90m",       "90min",   "1h30m", "1H 30M", " 1.5 h ", "5400s", "1 hour 30 minutes\r\n",
        "5400000ms", "0.0625d",
    };
    for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
        int64_t ns = 0;
        assert_int_equal(duration_parse(spellings[i], &ns, NULL), 0);
        assert_int_equal(ns, 5400 * NS_PER_SEC);
    }
}

static void bad_durations_are_refused_with_the_cause(void **state) {
    static const char *const cases[][2] = {
        {"30", "needs a unit"},       {"1h30", "needs a unit"},
        {"", "not a duration"},       {"-5m", "not a duration"},
        {"5 months", "unknown unit"}, {"106752d", "too long"},
        {"106751d 1d", "too long"},   {"18446744073709551617s", "too long"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err = {};
        int64_t ns;
        assert_int_equal(duration_parse(cases[i][0], &ns, &err), -EINVAL);
        assert_says(&err, cases[i][1]);
    }
}

static void sizes_are_powers_of_1024(void **state) {
    static const struct {
        const char *text;
        int64_t bytes; /* -1 if it is refused */
    } cases[] = {
        {"4096", 4096},
        {"64k", 65536},
        {"1G", 1073741824},
        {"1GiB", 1073741824},
        {" 10 MB ", 10485760},
        {"1.5kb", 1536},
        {"1.5", -1},
        {"1x", -1},
        {"k", -1},
        {"1k2", -1},
        {"8388608T", -1},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        int64_t bytes = -1;
        assert_int_equal(size_parse(cases[i].text, &bytes, NULL) < 0, cases[i].bytes < 0);
        assert_int_equal(bytes, cases[i].bytes);
    }
}

static void spellings_of_an_instant_agree(void **state) {
    static const char *const spellings[] = {
        "2026-03-01 15:12",
        "2026-03-01T15:12:00",
        " 2026/3/1   3:12 PM\r\n",
        "2026-03-01t14:12:00z",
        "2026-03-01T14:12:00.000000000Z",
        "2026-03-01 09:12-05:00",
        "2026-03-01 19:42:00 +0530",
        "2026-03-01 14:12 UTC",
        "@1772374320",
        "Yesterday 15:12",
        "yesterday at 3:12pm",
        "15:12 yesterday",
        "10h ago",
        "600 Minutes  AGO",
        "-10h",
        "now - 10h",
    };
    for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
        struct instant instant = {};
        struct error err = {};
        if (instant_parse(spellings[i], utc(3, 2, 0, 12), &instant, &err) < 0)
            fail_msg("%s", err.message);
        assert_false(instant.is_bare);
        assert_int_equal(instant.usec, utc(3, 1, 14, 12));
    }
}

static void days_are_local_and_fractions_are_kept(void **state) {
    int64_t now = utc(3, 1, 23, 30); /* already the 2nd in the zone */
    const struct {
        const char *text;
        int64_t usec;
    } cases[] = {
        {"NOW", now},
        {"today", utc(3, 1, 23, 0)},
        {"today 12:05am", utc(3, 1, 23, 5)},
        {"today 12pm", utc(3, 2, 11, 0)},
        {"2026-07-01", utc(6, 30, 22, 0)},
        {"today 03:12:30.5", utc(3, 2, 2, 12) + 30500000},
        {"@1772334720.5", 1772334720500000},
        {"2026-10-25T02:30:00+0100", utc(10, 25, 1, 30)},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct instant instant = {};
        assert_int_equal(instant_parse(cases[i].text, now, &instant, NULL), 0);
        assert_int_equal(instant.usec, cases[i].usec);
    }
}

static void bad_instants_are_refused_with_the_cause(void **state) {
    static const char *const cases[][2] = {
        {"", "not a time"},
        {"3", "not a time"},
        {"24:30", "not a time"},
        {"13:00pm", "not a time"},
        {"03:12 EST", "not a time"},
        {"03:123", "not a time"},
        {"2026-02-29 03:12", "calendar"},
        {"2026-13-01", "calendar"},
        {"@1772334720500", "milliseconds"},
        {"10 ago", "needs a unit"},
        {"1969-01-01", "1970"},
        {"9999-01-01", "2261"},
        {"2026-03-29 02:30", "went forward"},
        {"2026-10-25 02:30", "2026-10-25T02:30:00+0200 for the first"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err = {};
        struct instant instant;
        assert_int_equal(instant_parse(cases[i][0], utc(3, 1, 0, 0), &instant, &err), -EINVAL);
        assert_says(&err, cases[i][1]);
    }
}

static int resolve(const struct window_text *text, int64_t end_usec, json_object *parameters,
                   struct error *err) {
    struct window_request request;
    int r = window_request_parse(text, utc(12, 1, 0, 0), &request, err);
    if (r < 0)
        return r;
    return window_request_resolve(&request, window_request_needs_end(&request) ? end_usec : 0,
                                  parameters, err);
}

static void clock_times_count_back_from_the_recordings_end(void **state) {
    int64_t end = utc(3, 2, 2, 15); /* 03:15 in the zone */
    const struct {
        struct window_text text;
        int64_t end, since, until;
    } cases[] = {
        {{.since = "03:15"}, end, end, -1},
        {{.since = "03:16"}, end, utc(3, 1, 2, 16), -1},
        {{.since = "02:00Z"}, end, utc(3, 2, 2, 0), -1},
        {{.at = "03:12", .length = "1m"}, end, utc(3, 2, 2, 12), utc(3, 2, 2, 13)},
        {{.until = "03:12", .length = "2m"}, end, utc(3, 2, 2, 10), utc(3, 2, 2, 12)},
        {{.since = "03:10", .until = "03:20"}, end, utc(3, 2, 2, 10), utc(3, 2, 2, 20)},
        {{.since = "03:10", .until = "18:00"}, end, utc(3, 2, 2, 10), utc(3, 2, 17, 0)},
        {{.since = "23:50", .until = "00:10"}, end, utc(3, 1, 22, 50), utc(3, 1, 23, 10)},
        {{.since = "03:00", .until = "2026-03-01 04:00"}, end, utc(3, 1, 2, 0), utc(3, 1, 3, 0)},
        {{.since = "23:00"}, utc(3, 29, 10, 0), utc(3, 28, 22, 0), -1},
        {{.since = "02:30"}, utc(10, 25, 1, 10), utc(10, 25, 0, 30), -1},
        {{.since = "02:30"}, utc(10, 25, 9, 0), utc(10, 25, 1, 30), -1},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_object *parameters = json_object_new_object();
        struct error err = {};
        if (resolve(&cases[i].text, cases[i].end, parameters, &err) < 0)
            fail_msg("case %zu: %s", i, err.message);
        assert_int_equal(json_get_int(parameters, "since_usec", -1), cases[i].since);
        assert_int_equal(json_get_int(parameters, "until_usec", -1), cases[i].until);
    }
}

static void last_is_left_to_whoever_knows_the_end(void **state) {
    AUTO_JSON json_object *parameters = json_object_new_object();
    struct error err;
    assert_int_equal(resolve(&(struct window_text){.last = "2s"}, 0, parameters, &err), 0);
    assert_string_equal(json_format(parameters), "{\"last_ns\":2000000000}");
}

static void senseless_windows_are_refused(void **state) {
    static const struct {
        struct window_text text;
        const char *words;
    } cases[] = {
        {{.at = "03:12"}, "add its length"},
        {{.length = "5m"}, "add its start"},
        {{.last = "0s"}, "at least"},
        {{.last = "5m", .since = "03:12"}, "--last"},
        {{.since = "03:20", .until = "03:10"}, "not after its start"},
        {{.since = "now", .until = "1m ago"}, "not after its start"},
        {{.since = "02:30"}, "went forward"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_object *parameters = json_object_new_object();
        struct error err = {};
        assert_int_equal(resolve(&cases[i].text, utc(3, 29, 10, 0), parameters, &err), -EINVAL);
        assert_says(&err, cases[i].words);
    }
}

int main(void) {
    setenv("TZ", ZONE, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_a_duration_agree),
        cmocka_unit_test(bad_durations_are_refused_with_the_cause),
        cmocka_unit_test(sizes_are_powers_of_1024),
        cmocka_unit_test(spellings_of_an_instant_agree),
        cmocka_unit_test(days_are_local_and_fractions_are_kept),
        cmocka_unit_test(bad_instants_are_refused_with_the_cause),
        cmocka_unit_test(clock_times_count_back_from_the_recordings_end),
        cmocka_unit_test(last_is_left_to_whoever_knows_the_end),
        cmocka_unit_test(senseless_windows_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

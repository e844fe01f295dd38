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
        "90m",
        "90min",
        "1h30m",
        "1H 30M",
        " 1.5 h ",
        "5400s",
        "1 hour 30 minutes\r\n",
        "5400000ms",
        "0.0625d",
        "90M0S",
        "90 MIN",
        "\u200b90\u2009m",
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
        {"1M", "minutes or months"},  {"1 M 2d", "minutes or months"},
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
        {"03:12 XYZ", "'XYZ' is neither a zone"},
        {"Mar  1 03:12:00 web1 nginx[7]: ready", "'web1' is neither a zone"},
        {"Sun Mar  1 03:12:00 CST 2026", "+0800 for China"},
        {"2026-03-01 03:12 IST", "+0530 for India"},
        {"Mon Mar  1 03:12:00 UTC 2026", "2026-03-01 is a Sunday"},
        {"Sun 03:12", "which week"},
        {"01/03/2026 03:12", "write 2026-03-01 or 2026-01-03"},
        {"01/03/26 03:12", "could be the year"},
        {"Feb 30 03:12", "calendar"},
        {"Mar 03:12", "not a time"},
        {"03:12 03:13", "not a time"},
        {"1772334720500", "milliseconds"},
        {"[999999999.000000]", "another boot"},
        {"friday", "not a time"},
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
        {{.at = "03:12"}, end, utc(3, 2, 2, 12), utc(3, 2, 2, 13)},
        {{.at = "03:10", .until = "03:14"}, end, utc(3, 2, 2, 10), utc(3, 2, 2, 14)},
        {{.since = "Mar 2 03:10", .until = "Mar 3 03:10"}, end, utc(3, 2, 2, 10), utc(3, 3, 2, 10)},
        {{.since = "Dec 31 23:50"}, end, utc(1, 0, 22, 50), -1},
        {{.since = "Feb 29 01:00"}, end, utc(2 - 24, 29, 0, 0), -1},
        {{.until = "Jan  1 01:00"}, utc(12, 31, 0, 0), -1, utc(13, 1, 0, 0)},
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

static int64_t resolve_since(const char *text) {
    AUTO_JSON json_object *parameters = json_object_new_object();
    struct error err = {};
    if (resolve(&(struct window_text){.since = text}, utc(11, 1, 0, 0), parameters, &err) < 0)
        fail_msg("%s: %s", text, err.message);
    return json_get_int(parameters, "since_usec", -1);
}

static void times_are_read_as_programs_print_them(void **state) {
    static const struct {
        const char *text;
        int64_t usec;
    } cases[] = {
        /* date: in the C, en_US and en_GB locales, and with its options. */
        {"Sun Mar  1 15:12:00 CET 2026"},
        {"Sun Mar  1 14:12:00 UTC 2026"},
        {"Sun Mar  1 17:12:00 +03 2026"},
        {"Sun Mar  1 19:57:00 +0545 2026"},
        {"Sun Mar  1 09:12:00 AM EST 2026"},
        {"Sun 01 Mar 2026 11:12:00 PM JST"},
        {"Sun  1 Mar 14:12:00 GMT 2026"},
        {"Sun, 01 Mar 2026 06:12:00 -0800"},
        {"2026-03-01T15:12:00,000123456+01:00", 123},
        {"01.03.2026 15:12"},
        {"1772374320"},
        /* syslog */
        {"Mar  1 15:12:00"},
        {"<34>Mar  1 15:12:00"},
        {"<165>1 2026-03-01T07:12:00.000003-07:00", 3},
        /* journalctl */
        {"Mar 01 15:12:00.123456", 123456},
        {"Sun 2026-03-01 15:12:00 CET"},
        {"2026-03-01T15:12:00.123456+0100", 123456},
        {"1772374320.123456", 123456},
        /* nginx */
        {"[01/Mar/2026:14:12:00 +0000]"},
        {"01/Mar/2026:09:12:00 -0500"},
        {"[01/Mar/2026:15:12:00"},
        {"2026/03/01 15:12:00"},
        /* Others, and pasted from a page. */
        {"[Sun Mar  1 15:12:00 2026]"},
        {"2026-03-01 15:12:00 +0100 CET"},
        {"\u201cMarch 1, 2026, 3:12\u202fPM\u201d\u200b"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (resolve_since(cases[i].text) != utc(3, 1, 14, 12) + cases[i].usec)
            fail_msg("%s is misread", cases[i].text);
    assert_int_equal(resolve_since("2026-03-01T15+01:00"), utc(3, 1, 14, 0));
    assert_int_equal(resolve_since("03/13/2026 01:00:00 AM"), utc(3, 13, 0, 0));
    assert_int_equal(resolve_since("13/03/2026 01:00"), utc(3, 13, 0, 0));
}

static void a_zones_name_settles_a_repeated_hour_and_is_first_the_local_zones(void **state) {
    assert_int_equal(resolve_since("Sun Oct 25 02:30:00 CEST 2026"), utc(10, 25, 0, 30));
    assert_int_equal(resolve_since("Sun Oct 25 02:30:00 CET 2026"), utc(10, 25, 1, 30));
    setenv("TZ", "CST-8", 1);
    int64_t in_china = resolve_since("Sun Mar  1 22:12:00 CST 2026");
    setenv("TZ", "CST6CDT,M3.2.0,M11.1.0", 1);
    int64_t in_chicago = resolve_since("Sun Mar  1 08:12:00 CST 2026");
    setenv("TZ", ZONE, 1);
    assert_int_equal(in_china, utc(3, 1, 14, 12));
    assert_int_equal(in_chicago, utc(3, 1, 14, 12));
}

static void seconds_in_brackets_count_from_this_boot(void **state) {
    static const char *const spellings[] = {"[    1.500000]", "[    1.500000                ]",
                                            "[    1.500000 <    0.000123 >]"};
    int64_t before_ns = monotonic_ns(), now_usec = realtime_usec(), after_ns = monotonic_ns();
    for (size_t i = 0; i < ARRAY_LEN(spellings); i++)
        assert_in_range(resolve_since(spellings[i]) - 1500000,
                        now_usec - after_ns / NS_PER_USEC - USEC_PER_SEC / 10,
                        now_usec - before_ns / NS_PER_USEC + USEC_PER_SEC / 10);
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
        {{.since = "Mon Mar 1 03:12"}, "2026-03-01 is a Sunday"},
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
        cmocka_unit_test(times_are_read_as_programs_print_them),
        cmocka_unit_test(a_zones_name_settles_a_repeated_hour_and_is_first_the_local_zones),
        cmocka_unit_test(seconds_in_brackets_count_from_this_boot),
        cmocka_unit_test(last_is_left_to_whoever_knows_the_end),
        cmocka_unit_test(senseless_windows_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

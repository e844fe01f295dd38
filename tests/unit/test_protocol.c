#include "unit.h"

#include "protocol/data.h"
#include "protocol/errors.h"
#include "protocol/frame.h"
#include "protocol/interface.h"
#include "protocol/strict.h"

/* The stream, fed in pieces of every size, gives `expected`: its messages, with ! for an error. */
static void check_split(const char *stream, size_t size_bytes, const char *expected) {
    for (size_t step = 1; step <= size_bytes; step++) {
        AUTO(framer_free) struct framer framer = {.max_bytes = 32};
        AUTO(buffer_free) struct buffer seen = {};
        for (size_t at = 0; at < size_bytes; at += step) {
            framer_feed(&framer, stream + at, MIN(step, size_bytes - at));
            framer.ended = at + step >= size_bytes;
            json_object *message;
            for (int r; (r = framer_next(&framer, &message, NULL));) {
                buffer_put_text(&seen, r < 0 ? "!" : json_format(message));
                if (r > 0)
                    json_object_put(message);
            }
        }
        assert_string_equal(buffer_text(&seen), expected);
    }
}
#define SPLIT(stream, expected) check_split(stream, sizeof(stream) - 1, expected)

static void messages_end_at_a_nul_a_newline_or_the_end(void **state) {
    SPLIT("{}\0{}\n\0\n\n{} \r\n{}", "{}{}{}{}");
    SPLIT("{\r\n \"a\": {\n }\n}\r\n", "{\"a\":{}}");
    SPLIT("{\"a\":\"}\\\"{\\\\\"}\n{}\n", "{\"a\":\"}\\\"{\\\\\"}{}");
    SPLIT("\xef\xbb\xbf{}\n", "{}");
}

static void a_bad_message_costs_one_error(void **state) {
    SPLIT("hello\n{}\n{\"a\n{}\n{}{}\n{\"a\":", "!{}!{}!!");
    SPLIT("\0{\"a\nb\":}\0{}\0", "!{}");
    SPLIT("{\"a\":\"0123456789012345678901234567890123456789\"}\n{}\n", "!{}");
}

static void only_strict_json_is_read(void **state) {
    static const char *const wrong[] = {
        "[]",           "{\"a\":'b'}",      "{\"a\":01}",  "{\"a\":1,}",  "{\"a\":[1,]}",
        "{\"a\":True}", "{\"a\":\"\xff\"}", "{} x",        "{}{}",        "{/**/}",
        "{\"a\":-}",    "{\"a\":\"\\x\"}",  "{\"a\":\"\\", "{\"a\":1 2}",
    };
    AUTO_JSON json_object *object = NULL;
    for (size_t i = 0; i < ARRAY_LEN(wrong); i++)
        if (strict_parse_object(wrong[i], &object, NULL) != -EINVAL)
            fail_msg("accepted %s", wrong[i]);
    char deep[200] = "{\"a\":";
    memset(deep + 5, '[', 100);
    assert_int_equal(strict_parse_object(deep, &object, NULL), -E2BIG);
    assert_int_equal(strict_parse_object("{\"a\":[-0.5e+3,0,null,\"\\u00e9\"]}", &object, NULL), 0);
}

static void text_beyond_ascii_is_taken_only_in_strings(void **state) {
    AUTO_JSON json_object *object = NULL;
    struct error err;
    assert_int_equal(strict_parse_object("{\"a\":1}é", &object, &err), -EINVAL);
    assert_int_equal(strict_parse_object("{\"é\":1é}", &object, &err), -EINVAL);
    assert_int_equal(strict_parse_object("{\"é\":[1,]}", &object, &err), -EINVAL);
    assert_non_null(strstr(err.message, "at byte 10:"));
    assert_int_equal(strict_parse_object("{\"é\":\"…\\nñ\"} ", &object, &err), 0);
    assert_string_equal(json_object_get_string(json_object_object_get(object, "é")), "…\nñ");
}

static void calls_are_checked_and_put_in_normal_form(void **state) {
    static const struct {
        const char *given, *blamed, *result;
    } cases[] = {
        {"{\"n\":5e9,\"e\":\" FP\",\"l\":[2.0]}", NULL,
         "{\"n\":5000000000,\"e\":\"fp\",\"l\":[2]}"},
        {"{\"n\":9223372036854775807,\"s\":null}", NULL, "9223372036854775807"},
        {"{}", "n", "is missing"},
        {"{\"n\":\"1\"}", "n", "must be a whole number; got \"1\""},
        {"{\"n\":1.5}", "n", "whole number"},
        {"{\"n\":9223372036854775808}", "n", "out of range"},
        {"{\"n\":-99999999999999999999}", "n", "out of range"},
        {"{\"n\":1e999}", "n", "out of range"},
        {"{\"x\":1}", "x", "are: n, e, l, s, p"},
        {"{\"e\":\"lbr\"}", "e", "one of dwarf, fp"},
        {"{\"l\":[1,null]}", "l", "\"l[1]\""},
        {"{\"s\":\"a\\u0000b\"}", "s", "NUL"},
        {"{\"p\":{\"m\":{\"k\":1}}}", "p", "\"p.m.k\" must be true or false"},
    };
    AUTO(interface_freep) struct interface *interface = NULL;
    struct error err;
    assert_int_equal(interface_parse("interface a.b method M(n: int, e: ?(dwarf, fp), l: ?[]int,"
                                     "s: ?string, p: ?P) -> (e: (on)) type P (m: [string]bool)",
                                     &interface, &err),
                     0);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_object *given = json_tokener_parse(cases[i].given);
        int r = interface_check_call(interface, "M", given, &err);
        assert_string_equal(r < 0 ? err.parameter : "", cases[i].blamed ?: "");
        assert_non_null(strstr(r < 0 ? err.message : json_format(given), cases[i].result));
    }
    assert_int_equal(interface_check_call(interface, "N", NULL, &err), -ENOSYS);
    AUTO_JSON json_object *reply = json_tokener_parse("{\"e\":\"ON\"}");
    assert_int_equal(interface_check_reply(interface, "M", reply, &err), -EINVAL);
    assert_true(interface_parse("interface a.b\n\ntype T (a: Nope)", &interface, &err) < 0);
    assert_non_null(strstr(err.message, "line 3"));
}

static void every_error_is_in_the_interface_and_survives_the_trip(void **state) {
    AUTO(interface_freep) struct interface *interface = NULL;
    assert_int_equal(interface_parse(embedded_io_perfd_varlink, &interface, NULL), 0);
    for (enum error_kind kind = ERROR_FAILED; kind < ERROR_NO_DAEMON; kind++) {
        struct error sent, got;
        int r = error_set(&sent, kind, "why");
        AUTO_JSON json_object *reply = error_to_reply(&sent);
        const char *name = after_prefix(json_get_text(reply, "error", ""), "io.perfd.");
        assert_int_equal(
            interface_check_error(interface, name, json_get(reply, "parameters"), NULL), 0);
        assert_int_equal(error_from_reply(reply, &got), r);
        assert_string_equal(got.message, "why");
    }
}

static void data_is_base64_or_valid_text(void **state) {
    static const char *const rfc4648[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg=="};
    AUTO_JSON json_object *reply = json_object_new_object();
    for (size_t length = 0; length < ARRAY_LEN(rfc4648); length++) {
        AUTO(buffer_free) struct buffer back = {};
        bool is_text;
        data_set(reply, "foob", length, false);
        assert_string_equal(json_get_text(reply, "data_base64", NULL), rfc4648[length]);
        assert_int_equal(data_get(reply, &back, &is_text), 1);
        assert_int_equal(back.len, length);
        assert_memory_equal(buffer_text(&back), "foob", length);
    }
    data_set(reply, "a\0\xff", 3, true);
    assert_string_equal(json_format(json_get(reply, "data")), "\"a\\u0000\xef\xbf\xbd\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_end_at_a_nul_a_newline_or_the_end),
        cmocka_unit_test(a_bad_message_costs_one_error),
        cmocka_unit_test(only_strict_json_is_read),
        cmocka_unit_test(text_beyond_ascii_is_taken_only_in_strings),
        cmocka_unit_test(calls_are_checked_and_put_in_normal_form),
        cmocka_unit_test(every_error_is_in_the_interface_and_survives_the_trip),
        cmocka_unit_test(data_is_base64_or_valid_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

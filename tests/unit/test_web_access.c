/* Whom the server of perfctl web lets in. */
#include "base/cleanup.h"
#include "base/memory.h"
#include "unit.h"
#include "web/access.h"

static void it_listens_only_on_loopback(void **state) {
    static const char *const taken[] = {"8080",           ":8080",          "localhost:8080",
                                        "127.0.0.1:8080", "127.9.9.9:8080", "[::1]:8080"};
    static const char *const refused[] = {
        "",          "0.0.0.0:80", "[::]:80", "192.0.2.1:80",    "example.org:80",
        "127.0.0.1", "[::1]",      "[:80",    "127.0.0.1:65536", "-1"};
    union listen_address address;
    for (size_t i = 0; i < ARRAY_LEN(taken); i++) {
        assert_int_equal(access_parse_address(taken[i], &address, NULL), 0);
        assert_int_equal(ntohs(address.v4.sin_port), 8080);
    }
    for (size_t i = 0; i < ARRAY_LEN(refused); i++)
        assert_true(access_parse_address(refused[i], &address, NULL) < 0);
}

static void the_host_is_loopback_on_any_port_and_an_origin_is_that_host(void **state) {
    assert_true(access_allows_headers("127.0.0.1:4000", NULL));
    assert_true(access_allows_headers("LocalHost", "http://localhost"));
    assert_true(access_allows_headers("[::1]:9", "http://[::1]:9"));
    static const char *const hosts[] = {NULL,
                                        "",
                                        ":80",
                                        "[",
                                        "example.org",
                                        "localhost.example.org",
                                        "127.0.0.1.example.org:80",
                                        "localhost:80@example.org"};
    for (size_t i = 0; i < ARRAY_LEN(hosts); i++)
        assert_false(access_allows_headers(hosts[i], NULL));
    static const char *const origins[] = {"", "null", "http://localhost:4001",
                                          "https://localhost:4000",
                                          "http://localhost:4000.example.org"};
    for (size_t i = 0; i < ARRAY_LEN(origins); i++)
        assert_false(access_allows_headers("localhost:4000", origins[i]));
}

static void a_path_needs_all_of_the_secret(void **state) {
    struct access_secret secret;
    assert_int_equal(access_make_secret(&secret, NULL), 0);
    AUTO_FREE char *path = xasprintf("/%s/call/List", secret.text);
    assert_string_equal(access_strip_secret(&secret, path), "/call/List");
    for (size_t i = 0; i <= ACCESS_SECRET_LENGTH + 1; i++) {
        char right = TAKE(path[i], 'x');
        assert_null(access_strip_secret(&secret, path));
        path[i] = '\0';
        assert_true(!access_strip_secret(&secret, path) == (i <= ACCESS_SECRET_LENGTH));
        path[i] = right;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_listens_only_on_loopback),
        cmocka_unit_test(the_host_is_loopback_on_any_port_and_an_origin_is_that_host),
        cmocka_unit_test(a_path_needs_all_of_the_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "unit.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/pool.h"
#include "protocol/client.h"
#include "server_fixture.h"

#define LIST "{\"method\":\"io.perfd.List\"}\n"
#define REPORT "{\"method\":\"io.perfd.Report\"}\n"
#define EXPORT(lines, more)                                                                        \
    "{\"method\":\"Export\",\"parameters\":{\"format\":\"\",\"jobs\":" #lines "},\"more\":" #more  \
    "}\n"
#define EMPTY "{\"parameters\":{}}"

static void pipelined_calls_are_answered_in_order_after_a_half_close(void **state) {
    static const char *const cases[][2] = {
        {REPORT, EMPTY},
        {"{\"method\":\"Stop\",\"oneway\":true}\nnonsense\n", "io.perfd.InvalidRequest"},
        {"{\"method\":\"org.varlink.service.GetInfo\",\"parameters\":null}\n", PERFD_VERSION},
        {"{\"method\":\"org.varlink.service.GetInterfaceDescription\","
         "\"parameters\":{\"interface\":\"io.perfd\"}}\n",
         "\\nmethod Start("},
        {"{\"method\":\"io.perfd.Nope\"}\n", "MethodNotFound"},
        {"{\"method\":\"a.b.List\"}\n", "InterfaceNotFound"},
        {"{\"method\":\"Stop\",\"params\":{}}\n", "no member"},
        {"{\"method\":\"Stop\",\"parameters\":{\"session\":1}}\n", "\"parameter\":\"session\""},
        {EXPORT(2, false), "\"data\":\"0\\n1\\n\""},
        {"{\"method\":\"Start\",\"parameters\":{\"stacks\":\"FP\"}}", "\"fp\""},
    };
    struct fixture *fixture = *state;
    AUTO_CLOSE int fd = fixture_ask(fixture, "");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        fixture_send(fixture, fd, cases[i][0], strlen(cases[i][0]));
    shutdown(fd, SHUT_WR);
    RUN_UNTIL(fixture, fixture->calls == 1);
    fixture_turn(fixture);
    fixture->proceed = true;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        fixture_expect(fixture, fd, cases[i][1], '\n');
    assert_int_equal(fixture_read_byte(fixture, fd), -1);
}

static void a_late_nul_ends_the_reply_already_sent(void **state) {
    AUTO_CLOSE int fd = fixture_ask(*state, LIST);
    fixture_expect(*state, fd, EMPTY, '\n');
    fixture_send(*state, fd, "", 1);
    assert_int_equal(fixture_read_byte(*state, fd), '\0');
    fixture_send(*state, fd, LIST, strlen(LIST));
    fixture_expect(*state, fd, EMPTY, '\0');
}

static void hanging_up_cancels_a_job_but_not_the_other_calls(void **state) {
    struct fixture *fixture = *state;
    int fd = fixture_ask(fixture, REPORT LIST REPORT);
    shutdown(fd, SHUT_WR);
    RUN_UNTIL(fixture, fixture->calls == 1);
    fixture_turn(fixture);
    close(fd);
    RUN_UNTIL(fixture, server_load(fixture->server).connections == 0);
    assert_int_equal(fixture->calls, 3);
    assert_int_equal(fixture->ended_jobs, 1);
}

static void sizes_and_connections_are_limited(void **state) {
    struct fixture *fixture = *state;
    server_limits(fixture->server)->budgets.quota[QUOTA_CONNECTIONS][QUOTA_ADMINS] = 1;
    server_limits(fixture->server)->gathered_bytes = 10;
    AUTO_CLOSE int fd = fixture_ask(fixture, EXPORT(6, false) "{");
    AUTO_FREE char *spaces = memset(xmalloc(3 * MIB), ' ', 3 * MIB);
    fixture_send(fixture, fd, spaces, 3 * MIB);
    fixture_send(fixture, fd, "}\n" LIST, strlen("}\n" LIST));
    fixture_expect(fixture, fd, "in parts", '\n');
    fixture_expect(fixture, fd, "longer than the limit", '\n');
    fixture_expect(fixture, fd, EMPTY, '\n');
    AUTO_CLOSE int second = fixture_ask(fixture, LIST);
    fixture_expect(fixture, second, "LimitExceeded", '\n');
}

static void jobs_wait_in_a_bounded_queue_and_closing_ends_them(void **state) {
    struct fixture *fixture = *state;
    server_limits(fixture->server)->budgets.quota[QUOTA_WAITING_QUERIES][QUOTA_ADMINS] = 1;
    int fds[5];
    for (unsigned i = 0; i < ARRAY_LEN(fds); i++) {
        fds[i] = fixture_ask(fixture, REPORT);
        RUN_UNTIL(fixture, fixture->calls > i);
    }
    fixture_expect(fixture, fds[4], "LimitExceeded", '\n');
    assert_int_equal(server_load(fixture->server).running_jobs, 3);
    assert_int_equal(server_load(fixture->server).waiting_jobs, 1);
    server_close(TAKE_PTR(fixture->server));
    uv_run(&fixture->loop, UV_RUN_DEFAULT);
    assert_int_equal(fixture->ended_jobs, 3);
    assert_int_equal(access(fixture->path, F_OK), -1);
    for (unsigned i = 0; i < ARRAY_LEN(fds); i++)
        close(fds[i]);
}

static void a_stalled_reader_is_held_back_and_loses_its_turn(void **state) {
    struct fixture *fixture = *state;
    server_limits(fixture->server)->running_jobs_per_user = 1;
    server_limits(fixture->server)->park_ms = 1;
    AUTO_CLOSE int stalled = fixture_ask(fixture, EXPORT(100000000, true));
    RUN_UNTIL(fixture, fixture->calls == 1);
    AUTO_CLOSE int other = fixture_ask(fixture, EXPORT(1, false));
    fixture_expect(fixture, other, "\"data\"", '\n');
    assert_int_equal(fixture->ended_jobs, 1);

    server_limits(fixture->server)->stall_ms = 1;
    AUTO_CLOSE int cut_off = fixture_ask(fixture, EXPORT(100000000, true));
    RUN_UNTIL(fixture, fixture->ended_jobs >= 2);
    assert_true(fixture->lines_written < 5000000);
}

static void running_out_of_descriptors_only_delays_a_client(void **state) {
    struct fixture *fixture = *state;
    AUTO_CLOSE int fd = fixture_ask(fixture, LIST);
    struct rlimit saved;
    getrlimit(RLIMIT_NOFILE, &saved);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)fd, saved.rlim_max});
    fixture_turn(fixture);
    setrlimit(RLIMIT_NOFILE, &saved);
    assert_int_equal(fixture->calls, 0);
    fixture_expect(fixture, fd, EMPTY, '\n');
    RUN_UNTIL(fixture, uv_backend_timeout(&fixture->loop) == -1); /* idle, with no timer left */
}

static void only_a_dead_socket_is_replaced(void **state) {
    struct fixture *fixture = *state;
    struct server *second;
    struct stat status;
    struct error err;
    assert_int_equal(stat(fixture->path, &status), 0);
    assert_int_equal(status.st_mode, S_IFSOCK | 0660);
    assert_true(server_new(&fixture->loop, fixture->path, NULL, NULL, &second, &err) < 0);
    assert_non_null(strstr(err.message, "already listening"));

    AUTO_FREE char *path = xasprintf("%s/other", fixture->directory);
    assert_int_equal(mknod(path, S_IFREG | 0600, 0), 0);
    assert_true(server_new(&fixture->loop, path, NULL, NULL, &second, &err) < 0);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(mknod(path, S_IFSOCK | 0600, 0), 0);
    struct client *client;
    assert_true(client_connect(path, &client, &err) < 0);
    assert_int_equal(err.kind, ERROR_NO_DAEMON);
    assert_int_equal(server_new(&fixture->loop, path, NULL, NULL, &second, &err), 0);
    server_close(second);

    AUTO_FREE char *long_path = xasprintf("%s/%0100d", fixture->directory, 0);
    assert_true(server_new(&fixture->loop, long_path, NULL, NULL, &second, &err) < 0);
    assert_non_null(strstr(err.message, "too long"));
}

struct download {
    struct client *client;
    struct buffer data;
    uint64_t total;
    int result;
    atomic_bool done;
};

static void note_progress(void *context, uint64_t done, uint64_t total) {
    ((struct download *)context)->total = total;
}

static int keep_data(void *context, const void *data, size_t size_bytes, bool is_text) {
    buffer_put(&((struct download *)context)->data, data, size_bytes);
    return 0;
}

static void *run_download(void *context) {
    struct download *download = context;
    AUTO_JSON json_object *parameters = json_tokener_parse("{\"format\":\"\",\"jobs\":500000}");
    AUTO_JSON json_object *reply = NULL;
    struct observer observer = {.context = download, .progress = note_progress, .write = keep_data};
    download->result = client_call(download->client, "Export", parameters, &observer, &reply, NULL);
    download->done = true;
    return NULL;
}

static void the_client_gets_a_long_export_whole(void **state) {
    struct fixture *fixture = *state;
    struct download download = {};
    pthread_t thread;
    assert_int_equal(client_connect(fixture->path, &download.client, NULL), 0);
    assert_int_equal(thread_start(&thread, "client", run_download, &download), 0);
    RUN_UNTIL(fixture, download.done);
    pthread_join(thread, NULL);
    AUTO(buffer_free) struct buffer expected = {};
    for (int i = 0; i < 500000; i++)
        buffer_printf(&expected, "%d\n", i);
    assert_int_equal(download.result, 0);
    assert_int_equal(download.total, 2);
    assert_true(streq(buffer_text(&download.data), buffer_text(&expected)));
    buffer_free(&download.data);
    client_free(download.client);
}

#define SERVER_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        SERVER_TEST(pipelined_calls_are_answered_in_order_after_a_half_close),
        SERVER_TEST(a_late_nul_ends_the_reply_already_sent),
        SERVER_TEST(hanging_up_cancels_a_job_but_not_the_other_calls),
        SERVER_TEST(sizes_and_connections_are_limited),
        SERVER_TEST(jobs_wait_in_a_bounded_queue_and_closing_ends_them),
        SERVER_TEST(a_stalled_reader_is_held_back_and_loses_its_turn),
        SERVER_TEST(running_out_of_descriptors_only_delays_a_client),
        SERVER_TEST(only_a_dead_socket_is_replaced),
        SERVER_TEST(the_client_gets_a_long_export_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "server_fixture.h"

#include <poll.h>

#include "base/file.h"
#include "protocol/address.h"
#include "unit.h"

static int wait_job(void *context, struct call *call, const struct observer *observer,
                    json_object **ret_reply, struct error *err) {
    struct fixture *fixture = context;
    while (!fixture->proceed && !*observer->cancelled)
        poll(NULL, 0, 1);
    fixture->ended_jobs++;
    return *observer->cancelled ? error_set(err, ERROR_CANCELLED, "cancelled") : 0;
}

static int export_job(void *context, struct call *call, const struct observer *observer,
                      json_object **ret_reply, struct error *err) {
    struct fixture *fixture = context;
    if (observer->progress)
        observer->progress(observer->context, 1, 2);
    int r = 0;
    for (int i = 0; r >= 0 && i < json_get_int(call_parameters(call), "jobs", 0); i++) {
        char line[16];
        r = observer->write(observer->context, line, (size_t)sprintf(line, "%d\n", i), true);
        fixture->lines_written++;
    }
    fixture->ended_jobs++;
    return r;
}

static void dispatch(void *context, struct call *call) {
    ((struct fixture *)context)->calls++;
    if (streq(call_method(call), "Report"))
        call_start_job(call, wait_job);
    else if (streq(call_method(call), "Export"))
        call_start_job(call, export_job);
    else
        call_reply(call, json_object_get(call_parameters(call)));
}

int fixture_setup(void **state) {
    struct fixture *fixture = *state = xnew(struct fixture, 1);
    snprintf(fixture->directory, sizeof(fixture->directory), "/tmp/perfd-test-XXXXXX");
    assert_non_null(mkdtemp(fixture->directory));
    snprintf(fixture->path, sizeof(fixture->path), "%s/socket", fixture->directory);
    assert_int_equal(uv_loop_init(&fixture->loop), 0);
    return server_new(&fixture->loop, fixture->path, dispatch, fixture, &fixture->server, NULL);
}

int fixture_teardown(void **state) {
    AUTO_FREE struct fixture *fixture = *state;
    if (fixture->server)
        server_close(fixture->server);
    uv_run(&fixture->loop, UV_RUN_DEFAULT);
    file_remove_tree(AT_FDCWD, fixture->directory);
    return uv_loop_close(&fixture->loop);
}

void fixture_turn(struct fixture *fixture) {
    poll(&(struct pollfd){.fd = uv_backend_fd(&fixture->loop), .events = POLLIN}, 1, 1);
    uv_run(&fixture->loop, UV_RUN_NOWAIT);
}

void fixture_send(struct fixture *fixture, int fd, const void *data, size_t size_bytes) {
    for (size_t done = 0; done < size_bytes;) {
        ssize_t sent = send(fd, (const char *)data + done, size_bytes - done, MSG_DONTWAIT);
        assert_true(sent > 0 || errno == EAGAIN);
        if (sent > 0)
            done += (size_t)sent;
        else
            fixture_turn(fixture);
    }
}

int fixture_ask(struct fixture *fixture, const char *text) {
    struct sockaddr_un address;
    assert_int_equal(address_from_path(fixture->path, &address, NULL), 0);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    fixture_send(fixture, fd, text, strlen(text));
    return fd;
}

int fixture_read_byte(struct fixture *fixture, int fd) {
    uint8_t byte;
    ssize_t got;
    RUN_UNTIL(fixture, (got = recv(fd, &byte, 1, MSG_DONTWAIT)) >= 0 || errno != EAGAIN);
    return got > 0 ? byte : -1;
}

void fixture_expect(struct fixture *fixture, int fd, const char *part, int terminator) {
    AUTO(buffer_free) struct buffer reply = {};
    int byte;
    while ((byte = fixture_read_byte(fixture, fd)) > '\n')
        buffer_put_u8(&reply, (uint8_t)byte);
    if (!strstr(buffer_text(&reply), part))
        fail_msg("expected %s in %s", part, buffer_text(&reply));
    assert_int_equal(byte, terminator);
}

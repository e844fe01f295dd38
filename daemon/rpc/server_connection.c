/* One client's bytes, in and out.
 *
 * All that happens to a connection is done by advance(), which only the loop calls. Other code
 * changes the state and wakes it, so a method may end its call from anywhere without being
 * re-entered, and nothing is freed under a caller.
 *
 * Reading 0 bytes means only that the client has no more to ask. That it has gone shows as POLLHUP,
 * which libuv has no name for: it reports a hang-up as every event that was asked for. So
 * UV_PRIORITIZED is always asked for, and stands for it. A client that sends out-of-band data, the
 * only other cause of that event, is not speaking Varlink and is treated the same. */
#include "rpc/server_internal.h"

#include "base/log.h"

/* These keep one client from holding the loop. */
#define CALLS_PER_TURN 16
#define READ_BYTES (64 * KIB)
#define SEND_BYTES_PER_TURN MIB

/* With this much unsent, neither a new call nor a job may add more. */
#define BACKLOG_BYTES (256 * KIB)

/* With so few objects and arrays, a parsed call takes at most about this much for each byte. */
#define MAX_CALL_CONTAINERS 256
#define PARSED_BYTES_PER_BYTE 40

/* A connection may always hold this much, so large calls never keep out the usual ones. */
#define SMALL_CALL_BYTES (64 * KIB)

static size_t unsent_bytes(const struct connection *connection) {
    return connection->output.len - connection->sent_bytes;
}

bool connection_has_room(const struct connection *connection) {
    return unsent_bytes(connection) < BACKLOG_BYTES;
}

static void clear_output(struct connection *connection) {
    buffer_free(&connection->output);
    connection->sent_bytes = 0;
}

void connection_wake(struct connection *connection) {
    uv_async_send(&connection->wake);
}

void connection_send(struct connection *connection, struct buffer *message) {
    if (connection->fd >= 0) {
        if (unsent_bytes(connection) == 0) {
            clear_output(connection);
            connection->output = TAKE(*message, (struct buffer){});
        } else {
            if (connection->sent_bytes >= unsent_bytes(connection))
                buffer_consume(&connection->output, TAKE(connection->sent_bytes, 0));
            buffer_put(&connection->output, message->data, message->len);
        }
        connection->ends_in_newline = !connection->framer.saw_nul;
        buffer_put_u8(&connection->output, connection->ends_in_newline ? '\n' : '\0');
    }
    buffer_free(message);
}

/* A NUL has come after replies were ended with newlines. No reply holds any other newline. */
static void switch_to_nul(struct connection *connection) {
    connection->ends_in_newline = false;
    if (unsent_bytes(connection) == 0)
        buffer_put_u8(&connection->output, '\0');
    for (size_t at = connection->sent_bytes; at < connection->output.len; at++)
        if (connection->output.data[at] == '\n')
            connection->output.data[at] = '\0';
}

int connection_charge(struct connection *connection, struct error *err) {
    size_t parsed_bytes = connection->call ? connection->call->request_bytes : 0;
    size_t bytes = framer_waiting_bytes(&connection->framer) + parsed_bytes * PARSED_BYTES_PER_BYTE;
    int64_t more = (int64_t)bytes - TAKE(connection->call_bytes, (int64_t)bytes);
    server_charge(connection, call_bytes, more);
    return more > 0 && bytes > SMALL_CALL_BYTES
               ? server_check(connection, QUOTA_CALL_BYTES, call_bytes, 0, err)
               : 0;
}

static bool wants_input(const struct connection *connection) {
    const struct framer *framer = &connection->framer;
    return !framer->ended && framer_waiting_bytes(framer) <= framer->max_bytes;
}

/* Whether anything came. */
static bool receive(struct connection *connection) {
    char bytes[READ_BYTES];
    ssize_t got = recv(connection->fd, bytes, sizeof(bytes), 0);
    if (got > 0)
        framer_feed(&connection->framer, bytes, (size_t)got);
    else if (got == 0 || errno != EAGAIN)
        connection->framer.ended = true;
    if (connection->framer.saw_nul && connection->ends_in_newline)
        switch_to_nul(connection);
    return got > 0;
}

static void on_handle_closed(uv_handle_t *handle) {
    struct connection *connection = handle->data;
    if (--connection->open_handles > 0)
        return;
    server_charge(connection, call_bytes, -connection->call_bytes);
    server_forget(connection->server, connection);
    framer_free(&connection->framer);
    free(connection);
}

static void close_socket(struct connection *connection) {
    if (connection->fd < 0)
        return;
    uv_close((uv_handle_t *)&connection->poll, on_handle_closed);
    uv_close((uv_handle_t *)&connection->stall_timer, on_handle_closed);
    close(TAKE_FD(connection->fd));
    clear_output(connection);
    connection->framer.ended = true;
}

/* What the client asked before it went is still done, except for jobs whose answer it wanted. */
static void note_hang_up(struct connection *connection) {
    shutdown(connection->fd, SHUT_RD); /* so that there is an end to what can be read */
    while (receive(connection))
        continue;
    close_socket(connection);
    if (connection->call && !connection->call->oneway)
        queue_cancel(connection->call);
    connection_wake(connection);
}

void connection_drop(struct connection *connection) {
    if (uv_is_closing((uv_handle_t *)&connection->wake))
        return;
    if (connection->fd >= 0 && unsent_bytes(connection) > 0)
        send(connection->fd, connection->output.data + connection->sent_bytes,
             unsent_bytes(connection), MSG_NOSIGNAL);
    close_socket(connection);
    framer_free(&connection->framer);
    connection->framer = (struct framer){.ended = true};
    if (connection->call)
        queue_cancel(connection->call);
    connection_wake(connection);
}

static void on_stalled(uv_timer_t *timer) {
    struct connection *connection = timer->data;
    log_warning("hanging up on process %d of user %u, which has stopped reading its replies",
                connection->peer.pid, connection->peer.uid);
    connection_drop(connection);
}

static void on_slow(uv_timer_t *timer) {
    struct connection *connection = timer->data;
    if (connection->call && connection->call->stream.next)
        return;
    if (connection->call)
        queue_park(connection->call);
    uv_timer_start(timer, on_stalled, connection->server->limits.stall_ms, 0);
}

/* The stall timer runs only while there is output that the client does not take. */
static void flush(struct connection *connection) {
    if (connection->fd < 0 || unsent_bytes(connection) == 0)
        return;
    ssize_t sent = send(connection->fd, connection->output.data + connection->sent_bytes,
                        MIN(unsent_bytes(connection), SEND_BYTES_PER_TURN), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) {
        note_hang_up(connection);
        return;
    }
    if (sent > 0) {
        connection->sent_bytes += (size_t)sent;
        uv_timer_stop(&connection->stall_timer);
    }
    if (unsent_bytes(connection) == 0)
        clear_output(connection);
    else if (!uv_is_active((uv_handle_t *)&connection->stall_timer))
        uv_timer_start(&connection->stall_timer, on_slow, connection->server->limits.park_ms, 0);
}

/* Returns whether every whole request has been answered. */
static bool start_calls(struct connection *connection) {
    for (unsigned i = 0; !connection->call && connection_has_room(connection); i++) {
        if (i == CALLS_PER_TURN) {
            connection_wake(connection);
            break;
        }
        json_object *request;
        struct error err;
        size_t waiting_bytes = framer_waiting_bytes(&connection->framer);
        int r = framer_next(&connection->framer, &request, &err);
        if (r == 0)
            return true;
        if (r > 0) {
            call_begin(connection, request,
                       waiting_bytes -
                           MIN(waiting_bytes, framer_waiting_bytes(&connection->framer)));
        } else {
            struct buffer message = message_from_error(&err);
            connection_send(connection, &message);
        }
    }
    return false;
}

static void on_socket(uv_poll_t *poll, int status, int events);

static void watch(struct connection *connection) {
    int events = UV_PRIORITIZED | (wants_input(connection) ? UV_READABLE : 0) |
                 (unsent_bytes(connection) > 0 ? UV_WRITABLE : 0);
    uv_poll_start(&connection->poll, events, on_socket);
}

static void advance(struct connection *connection) {
    if (connection->call)
        queue_collect(connection->call);
    bool answered = start_calls(connection);
    struct error err;
    if (connection_charge(connection, &err) < 0) {
        struct buffer message = message_from_error(&err);
        connection_send(connection, &message);
        connection_drop(connection);
    }
    bool was_full = !connection_has_room(connection);
    flush(connection);
    if (answered && connection->framer.ended && unsent_bytes(connection) == 0) {
        close_socket(connection);
        uv_close((uv_handle_t *)&connection->wake, on_handle_closed);
        return;
    }
    if (was_full && connection_has_room(connection))
        connection_wake(connection);
    if (connection->fd >= 0)
        watch(connection);
}

static void on_socket(uv_poll_t *poll, int status, int events) {
    struct connection *connection = poll->data;
    if (status < 0 || (events & UV_PRIORITIZED))
        note_hang_up(connection);
    else if (events & UV_READABLE)
        receive(connection);
    advance(connection);
}

static void on_wake(uv_async_t *wake) {
    advance(wake->data);
}

int connection_new(struct server *server, int fd, const struct ucred *peer, struct principal who,
                   struct connection **ret) {
    AUTO_FREE struct connection *connection = xnew(struct connection, 1);
    *connection = (struct connection){
        .server = server,
        .peer = *peer,
        .who = who,
        .fd = fd,
        .open_handles = 3,
        .framer = {server->limits.request_bytes, MAX_CALL_CONTAINERS},
    };
    int r = uv_poll_init(server->loop, &connection->poll, fd);
    if (r < 0)
        return r;
    /* Neither can fail: the loop was made with the descriptor that all its wake-ups share. */
    uv_async_init(server->loop, &connection->wake, on_wake);
    uv_timer_init(server->loop, &connection->stall_timer);
    connection->poll.data = connection->wake.data = connection->stall_timer.data = connection;
    watch(connection);
    *ret = TAKE_PTR(connection);
    return 0;
}

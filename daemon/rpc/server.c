/* Accepts connections, within each user's limit. */
#include "rpc/server_internal.h"

#include <limits.h>

#include "base/log.h"

#define ACCEPTS_PER_TURN 32
#define ACCEPT_RETRY_MS 100

static const struct server_limits default_limits = {
    .request_bytes = MIB,
    .gathered_bytes = 64 * MIB,
    .running_jobs = 4,
    .most_running_jobs = 64,
    .running_jobs_per_user = 3,
    .parked_jobs_per_user = 4,
    .park_ms = 1000,
    .stall_ms = 60000,
};

static void server_free(struct server *server) {
    interface_free(server->perfd);
    interface_free(server->service);
    vec_free(&server->connections);
    vec_free(&server->waiting);
    table_free(&server->users);
    free(server);
}
DEFINE_AUTO(struct server *, server_free)

static void free_if_unused(struct server *server) {
    if (server->open_handles == 0 && server->connections.len == 0)
        server_free(server);
}

/* The loop cannot wait for the name service, so this goes by the groups that the peer's process
 * has. It decides only whose budget is used, and never what is allowed. */
static struct principal classify(const struct server *server, int fd, const struct ucred *peer) {
    int64_t admin_gid = server->limits.budgets.admin_gid;
    bool is_admin = peer->uid == 0 || peer->uid == geteuid() || peer->gid == admin_gid;
    socklen_t size_bytes = NGROUPS_MAX * sizeof(gid_t);
    AUTO_FREE gid_t *groups = is_admin || admin_gid < 0 ? NULL : xmalloc(size_bytes);
    if (groups && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size_bytes) == 0) {
        for (size_t i = 0; i < size_bytes / sizeof(gid_t); i++)
            is_admin |= groups[i] == admin_gid;
    }
    return (struct principal){peer->uid, !is_admin};
}

/* The client has not shown which terminator it wants, so it gets both. */
static void turn_away(int fd, const struct error *err) {
    AUTO(buffer_free) struct buffer message = message_from_error(err);
    buffer_put_string(&message, "\n");
    send(fd, message.data, message.len, MSG_NOSIGNAL);
}

static int admit(struct server *server, int fd, struct error *err) {
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0)
        return error_errno(err, errno, "cannot tell who is calling");
    struct principal who = classify(server, fd, &peer);
    uint64_t key = server_user_key(who);
    const struct server_user *user = table_find(&server->users, &key);
    struct quota_usage usage = {who, user ? user->connections : 0,
                                server_class(server, who)->connections};
    int r = quota_check(&server->limits.budgets, QUOTA_CONNECTIONS, &usage, 1, err);
    if (r < 0)
        return r;
    struct connection *connection;
    r = connection_new(server, fd, &peer, who, &connection);
    if (r < 0)
        return error_errno(err, r, "cannot watch the connection");
    vec_push(&server->connections, connection);
    table_put(&server->users, &key, NULL);
    server_charge(connection, connections, 1);
    return 0;
}

void server_forget(struct server *server, struct connection *connection) {
    struct server_user *user = server_user(connection);
    server_charge(connection, connections, -1);
    if (user->connections == 0)
        table_remove(&server->users, user);
    vec_remove(&server->connections, connection);
    free_if_unused(server);
}

static void on_clients(uv_poll_t *poll, int status, int events);

static void on_retry(uv_timer_t *timer) {
    struct server *server = timer->data;
    uv_poll_start(&server->poll, UV_READABLE, on_clients);
}

/* Without a free descriptor the socket stays readable, and the loop would spin on it. The clients
 * wait in the kernel's backlog meanwhile. */
static void pause_accepting(struct server *server, int code) {
    if (!TAKE(server->accept_failing, true))
        log_warning("cannot accept connections for now: %s", uv_strerror(-code));
    uv_poll_stop(&server->poll);
    uv_timer_start(&server->retry_timer, on_retry, ACCEPT_RETRY_MS, 0);
}

static void on_clients(uv_poll_t *poll, int status, int events) {
    struct server *server = poll->data;
    for (unsigned i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(server->socket.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno != EAGAIN || status < 0)
                pause_accepting(server, errno);
            else
                server->accept_failing = false;
            return;
        }
        struct error err;
        if (admit(server, fd, &err) < 0) {
            turn_away(fd, &err);
            close(fd);
        }
    }
}

int server_new(uv_loop_t *loop, const char *path, server_dispatch_fn dispatch, void *context,
               struct server **ret, struct error *err) {
    AUTO(server_freep) struct server *server = xnew(struct server, 1);
    *server = (struct server){
        .loop = loop, .dispatch = dispatch, .context = context, .limits = default_limits};
    server->limits.budgets = limits_default();
    int r = interface_parse(embedded_io_perfd_varlink, &server->perfd, err);
    if (r >= 0)
        r = interface_parse(embedded_org_varlink_service_varlink, &server->service, err);
    if (r >= 0)
        r = server_socket_open(path, &server->socket, err);
    if (r < 0)
        return r;
    r = uv_poll_init(loop, &server->poll, server->socket.fd);
    if (r < 0) {
        server_socket_close(&server->socket);
        return error_errno(err, r, "cannot watch the socket %s", path);
    }
    uv_timer_init(loop, &server->retry_timer);
    server->poll.data = server->retry_timer.data = server;
    server->open_handles = 2;
    uv_poll_start(&server->poll, UV_READABLE, on_clients);
    *ret = TAKE_PTR(server);
    return 0;
}

static void on_handle_closed(uv_handle_t *handle) {
    struct server *server = handle->data;
    server->open_handles--;
    free_if_unused(server);
}

void server_close(struct server *server) {
    uv_close((uv_handle_t *)&server->poll, on_handle_closed);
    uv_close((uv_handle_t *)&server->retry_timer, on_handle_closed);
    server_socket_close(&server->socket);
    vec_foreach(connection, &server->connections)
        connection_drop(*connection);
}

struct server_limits *server_limits(struct server *server) {
    return &server->limits;
}

struct server_load server_load(const struct server *server) {
    const struct server_user *admins = &server->admins, *users = &server->ordinary_users;
    return (struct server_load){
        .connections = (unsigned)server->connections.len,
        .running_jobs = (unsigned)(admins->running_jobs + admins->parked_jobs +
                                   users->running_jobs + users->parked_jobs),
        .waiting_jobs = (unsigned)server->waiting.len,
    };
}

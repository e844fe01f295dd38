#include "web/server.h"

#include <microhttpd.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "export/flame/html.h"
#include "web/calls.h"

#define THREAD_STACK_BYTES (8 * MIB) /* as for a command, since it may run a query of files */
#define SIGNAL_TICKET 0

struct running_query {
    uint64_t ticket; /* names it in the epoll set; 0 while the slot is free */
    atomic_bool cancelled;
};

struct server {
    const struct invocation *invocation;
    const struct access_secret *secret;
    char *policy;
    int epoll_fd;

    pthread_mutex_t lock; /* of all that follows */
    uint64_t last_ticket;
    bool is_stopping;
    VEC(int) strangers; /* the connections that have not shown the secret, oldest first */
    struct running_query queries[SERVER_MAX_QUERIES];
};

/* Takes over the body. */
static enum MHD_Result respond(const struct server *server, struct MHD_Connection *connection,
                               unsigned status, const char *type, struct buffer *body) {
    const char *const headers[][2] = {
        {"Content-Type", type},
        {"Content-Security-Policy", server->policy},
        {"Cache-Control", "no-store"},
        {"Cross-Origin-Opener-Policy", "same-origin"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Referrer-Policy", "no-referrer"},
        {"X-Content-Type-Options", "nosniff"},
    };
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body->len, body->data, MHD_RESPMEM_MUST_FREE);
    if (!response) {
        buffer_free(body);
        return MHD_NO;
    }
    for (size_t i = 0; i < ARRAY_LEN(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(const struct server *server, struct MHD_Connection *connection,
                              unsigned status, const char *message) {
    struct buffer body = {};
    buffer_printf(&body, "%s\n", message);
    return respond(server, connection, status, "text/plain; charset=utf-8", &body);
}

static int socket_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void forget_stranger(struct server *server, struct MHD_Connection *connection) {
    pthread_mutex_lock(&server->lock);
    vec_remove(&server->strangers, socket_of(connection));
    pthread_mutex_unlock(&server->lock);
}

/* Any local user can connect, and must not be able to take all connections. */
static void note_connection(void *context, struct MHD_Connection *connection, void **own,
                            enum MHD_ConnectionNotificationCode code) {
    struct server *server = context;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        forget_stranger(server, connection);
        return;
    }
    pthread_mutex_lock(&server->lock);
    vec_push(&server->strangers, socket_of(connection));
    if (server->strangers.len > SERVER_MAX_STRANGERS) {
        shutdown(server->strangers.items[0], SHUT_RDWR);
        vec_remove(&server->strangers, server->strangers.items[0]);
    }
    pthread_mutex_unlock(&server->lock);
}

/* NULL if too many are running. */
static struct running_query *begin_query(struct server *server, int fd) {
    struct running_query *query = NULL;
    pthread_mutex_lock(&server->lock);
    for (size_t i = 0; !query && i < SERVER_MAX_QUERIES; i++)
        query = server->queries[i].ticket ? NULL : &server->queries[i];
    if (query) {
        query->ticket = ++server->last_ticket;
        atomic_store(&query->cancelled, server->is_stopping);
        epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD, fd,
                  &(struct epoll_event){EPOLLRDHUP | EPOLLONESHOT, {.u64 = query->ticket}});
    }
    pthread_mutex_unlock(&server->lock);
    return query;
}

static void end_query(struct server *server, struct running_query *query, int fd) {
    pthread_mutex_lock(&server->lock);
    epoll_ctl(server->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    query->ticket = 0;
    pthread_mutex_unlock(&server->lock);
}

/* A signal cancels all. */
static void cancel_query(struct server *server, uint64_t ticket) {
    pthread_mutex_lock(&server->lock);
    server->is_stopping |= ticket == SIGNAL_TICKET;
    for (size_t i = 0; i < SERVER_MAX_QUERIES; i++)
        if (server->is_stopping || server->queries[i].ticket == ticket)
            atomic_store(&server->queries[i].cancelled, true);
    pthread_mutex_unlock(&server->lock);
}

static enum MHD_Result answer_call(struct server *server, struct MHD_Connection *connection,
                                   const char *method, struct buffer *parameters) {
    int fd = socket_of(connection);
    struct running_query *query = begin_query(server, fd);
    if (!query)
        return refuse(server, connection, MHD_HTTP_TOO_MANY_REQUESTS,
                      "Too many queries are running; try again when some have ended.");
    struct buffer body = {};
    call_answer(server->invocation, method, parameters, &query->cancelled, &body);
    end_query(server, query, fd);
    /* The time that the query took would otherwise count as idle. */
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              (unsigned)SERVER_IDLE_SECONDS);
    return respond(server, connection, MHD_HTTP_OK, "text/plain; charset=utf-8", &body);
}

static const char *header(struct MHD_Connection *connection, const char *name) {
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* Answers at once, unless it is a call; `*ret_body` is then where its parameters go. */
static enum MHD_Result begin_request(struct server *server, struct MHD_Connection *connection,
                                     const char *path, const char *verb, void **ret_body) {
    if (!access_allows_headers(header(connection, "Host"), header(connection, "Origin")))
        return refuse(server, connection, MHD_HTTP_FORBIDDEN,
                      "This server answers only its own page, at localhost or 127.0.0.1.");
    if (!path)
        return refuse(server, connection, MHD_HTTP_FORBIDDEN,
                      "Open the whole address that perfctl web printed. Its secret is new at "
                      "each start.");
    forget_stranger(server, connection);
    const char *method = after_prefix(path, "/call/");
    bool is_page = streq(path, "/") || streq(path, "");
    if (!is_page && !(method && call_is_allowed(method)))
        return refuse(server, connection, MHD_HTTP_NOT_FOUND, "There is no such page or call.");
    if (is_page ? !streq(verb, "GET") && !streq(verb, "HEAD") : !streq(verb, "POST"))
        return refuse(server, connection, MHD_HTTP_METHOD_NOT_ALLOWED,
                      "The page takes GET, and a call takes POST.");
    if (is_page) {
        struct buffer page = {};
        buffer_put_text(&page, embedded_page_html);
        return respond(server, connection, MHD_HTTP_OK, "text/html; charset=utf-8", &page);
    }
    if (strtoull(header(connection, "Content-Length") ?: "0", NULL, 10) > SERVER_MAX_BODY_BYTES)
        return refuse(server, connection, MHD_HTTP_CONTENT_TOO_LARGE,
                      "The parameters are too long.");
    *ret_body = xnew(struct buffer, 1);
    return MHD_YES;
}

/* It is called for the headers, for each part of the body, and at the end. */
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *url,
                              const char *verb, const char *version, const char *part,
                              size_t *part_bytes, void **request) {
    struct server *server = context;
    struct buffer *body = *request;
    const char *path = access_strip_secret(server->secret, url);
    if (!body)
        return begin_request(server, connection, path, verb, request);
    if (*part_bytes == 0)
        return answer_call(server, connection, after_prefix(path, "/call/"), body);
    if (body->len + *part_bytes > SERVER_MAX_BODY_BYTES)
        return MHD_NO;
    buffer_put(body, part, TAKE(*part_bytes, 0));
    return MHD_YES;
}

static void end_request(void *context, struct MHD_Connection *connection, void **request,
                        enum MHD_RequestTerminationCode code) {
    if (*request)
        buffer_free(*request);
    free(TAKE(*request, NULL));
}

int server_run(const struct invocation *invocation, int listen_fd,
               const struct access_secret *secret, const sigset_t *signals, struct error *err) {
    AUTO_CLOSE int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    AUTO_CLOSE int signal_fd = signalfd(-1, signals, SFD_CLOEXEC);
    if (epoll_fd < 0 || signal_fd < 0 ||
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, signal_fd,
                  &(struct epoll_event){EPOLLIN, {.u64 = SIGNAL_TICKET}}) < 0)
        return error_errno(err, errno, "cannot wait for signals");
    AUTO_FREE char *own_policy = flame_page_policy();
    AUTO_FREE char *policy = xasprintf("%s; frame-ancestors 'none'", own_policy);
    struct server server = {invocation, secret, policy, epoll_fd, PTHREAD_MUTEX_INITIALIZER};
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listen_fd},
        {MHD_OPTION_CONNECTION_LIMIT, SERVER_MAX_CONNECTIONS},
        {MHD_OPTION_CONNECTION_TIMEOUT, SERVER_IDLE_SECONDS},
        {MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES},
        {MHD_OPTION_END},
    };
    struct MHD_Daemon *daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        handle, &server, MHD_OPTION_ARRAY, options, MHD_OPTION_NOTIFY_CONNECTION, note_connection,
        &server, MHD_OPTION_NOTIFY_COMPLETED, end_request, NULL, MHD_OPTION_END);
    if (!daemon)
        return error_errno(err, errno, "cannot start the server");

    while (!server.is_stopping) {
        struct epoll_event event;
        if (epoll_wait(epoll_fd, &event, 1, -1) == 1)
            cancel_query(&server, event.data.u64);
    }
    /* A second signal ends the process, wherever a query is blocked. */
    sigwaitinfo(signals, NULL);
    pthread_sigmask(SIG_UNBLOCK, signals, NULL);
    MHD_stop_daemon(daemon);
    vec_free(&server.strangers);
    return 0;
}

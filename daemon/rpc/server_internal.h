/* What the parts of the server share. A server has connections, a connection has at most one call
 * under way, and a call may have a job. Each outlives those that follow it in this list. */
#pragma once

#include "base/table.h"
#include "protocol/frame.h"
#include "protocol/interface.h"
#include "rpc/server.h"
#include "rpc/server_socket.h"

/* What one user holds, for as long as they have a connection; or what one class of users holds. */
struct server_user {
    uint64_t key;
    int64_t connections, call_bytes, running_jobs, waiting_jobs, parked_jobs;
    uint64_t last_turn; /* when a job of theirs last started, in `turns` */
};

struct server {
    uv_loop_t *loop;
    server_dispatch_fn dispatch;
    void *context;
    struct server_limits limits;
    struct interface *perfd, *service;

    struct server_socket socket;
    uv_poll_t poll;
    uv_timer_t retry_timer;
    unsigned open_handles;
    bool accept_failing;

    VEC(struct connection *) connections;
    TABLE(struct server_user) users;
    struct server_user admins, ordinary_users;

    VEC(struct call *) waiting; /* oldest first */
    uint64_t turns;
};

enum job_state {
    JOB_NONE,
    JOB_WAITING,
    JOB_RUNNING,
    JOB_PARKED, /* has its thread, but has given its turn to another */
};

struct call {
    struct connection *connection;
    json_object *request, *parameters;
    const char *method; /* within `request` */
    size_t request_bytes;
    bool more, oneway;

    enum job_state job_state;
    server_job_fn job;
    struct job_thread *thread;

    struct reply_stream stream; /* in place of a job, if it has a `next` */
};

struct connection {
    struct server *server;
    struct ucred peer;
    struct principal who;
    int64_t call_bytes; /* charged to its user */
    int fd;             /* -1 once the client has gone */
    uv_poll_t poll;
    uv_async_t wake; /* the one member that a job's thread uses */
    uv_timer_t stall_timer;
    unsigned open_handles;

    struct framer framer;
    struct call *call;

    struct buffer output;
    size_t sent_bytes;    /* of `output` */
    bool ends_in_newline; /* the latest reply does */
};

/* server.c */

static inline uint64_t server_user_key(struct principal who) {
    return (uint64_t)who.uid << 1 | who.is_ordinary;
}

static inline struct server_user *server_user(const struct connection *connection) {
    uint64_t key = server_user_key(connection->who);
    return table_find(&connection->server->users, &key);
}

static inline struct server_user *server_class(struct server *server, struct principal who) {
    return who.is_ordinary ? &server->ordinary_users : &server->admins;
}

/* Adds to a member of struct server_user, for the connection's user and for their class. */
#define server_charge(connection, member, amount)                                                  \
    (server_user(connection)->member += (amount),                                                  \
     server_class((connection)->server, (connection)->who)->member += (amount))

/* Whether the connection's user may have `more` of the resource that `member` counts. */
#define server_check(connection, resource, member, more, err)                                      \
    quota_check(                                                                                   \
        &(connection)->server->limits.budgets, resource,                                           \
        &(struct quota_usage){(connection)->who, server_user(connection)->member,                  \
                              server_class((connection)->server, (connection)->who)->member},      \
        more, err)

/* The last thing that a connection does. */
void server_forget(struct server *server, struct connection *connection);

/* server_connection.c */

/* Takes over `fd` if it succeeds. */
int connection_new(struct server *server, int fd, const struct ucred *peer, struct principal who,
                   struct connection **ret);

/* Queues a message, given without its terminator, and leaves `message` empty. */
void connection_send(struct connection *connection, struct buffer *message);

/* Whether the client has taken nearly all that was sent to it. */
bool connection_has_room(const struct connection *connection);

/* Charges its user for the connection's unanswered calls. Fails if they have outgrown the budget.
 */
int connection_charge(struct connection *connection, struct error *err);

/* Has the loop look at the connection soon. From any thread. */
void connection_wake(struct connection *connection);

/* Hangs up, cancels the job and forgets the requests that have not started. */
void connection_drop(struct connection *connection);

/* server_call.c */

/* Takes over `request`, and answers or dispatches it. */
void call_begin(struct connection *connection, json_object *request, size_t request_bytes);

/* Sends `message` as the last reply, unless it is empty or the call is oneway, and frees the call.
 */
void call_end(struct call *call, struct buffer *message);

/* The text of a reply or of an error. `parameters` are taken over. From any thread. */
struct buffer message_from_reply(json_object *parameters, bool continues);
struct buffer message_from_error(const struct error *err);

/* server_queue.c */

/* Passes on what the call's job has sent, if there is room, and ends the call if the job is over.
 */
void queue_collect(struct call *call);

/* Gives the turn of the call's job, if it has one, to another. */
void queue_park(struct call *call);

/* A job that waits ends here, and its call with it; one that runs ends as soon as it notices. */
void queue_cancel(struct call *call);

/* server_stream.c */

void reply_stream_collect(struct call *call);
void reply_stream_end(struct call *call);

/* server_job.c */

int job_thread_start(struct call *call, struct job_thread **ret);
void job_thread_cancel(struct job_thread *thread);

/* Moves out the next reply that is not the last, if there is one. */
bool job_thread_take(struct job_thread *thread, struct buffer *ret_message);

/* If the work is over: frees the thread, and gives the last reply and perhaps one before it. */
bool job_thread_finish(struct job_thread *thread, struct buffer *ret_earlier,
                       struct buffer *ret_last);

/* Whose job runs when. Administrators and ordinary users have turns of their own, and a user's
 * first job waits for no other user. A free turn goes to the user with the fewest jobs running, and
 * among those to the one who has gone longest without a turn. One user's jobs start in the order
 * they came. */
#include "rpc/server_internal.h"

static void refuse_cancelled(struct call *call) {
    struct error err;
    error_set(&err, ERROR_CANCELLED, "the client has gone");
    call_fail(call, &err);
}

static void leave_queue(struct call *call) {
    vec_remove(&call->connection->server->waiting, call);
    server_charge(call->connection, waiting_jobs, -1);
    call->job_state = JOB_NONE;
}

static bool goes_before(const struct server_user *user, const struct server_user *other) {
    return user->running_jobs != other->running_jobs ? user->running_jobs < other->running_jobs
                                                     : user->last_turn < other->last_turn;
}

static bool has_turn(const struct connection *connection) {
    const struct server_limits *limits = &connection->server->limits;
    int64_t own = server_user(connection)->running_jobs;
    return own < limits->running_jobs_per_user &&
           server_class(connection->server, connection->who)->running_jobs <
               (own ? limits->running_jobs : limits->most_running_jobs);
}

static struct call *choose(const struct server *server) {
    struct call *best = NULL;
    vec_foreach(call, &server->waiting) {
        const struct connection *connection = (*call)->connection;
        if (has_turn(connection) &&
            (!best || goes_before(server_user(connection), server_user(best->connection))))
            best = *call;
    }
    return best;
}

static void start_jobs(struct server *server) {
    for (struct call *call; (call = choose(server));) {
        leave_queue(call);
        int r = job_thread_start(call, &call->thread);
        if (r < 0) {
            struct error err;
            error_errno(&err, r, "cannot start a thread for the query");
            call_fail(call, &err);
            continue;
        }
        call->job_state = JOB_RUNNING;
        server_charge(call->connection, running_jobs, 1);
        server_user(call->connection)->last_turn = ++server->turns;
    }
}

static void give_up_turn(struct call *call) {
    server_charge(call->connection, running_jobs, -1);
    start_jobs(call->connection->server);
}

void call_start_job(struct call *call, server_job_fn job) {
    struct server *server = call->connection->server;
    call->job = job;
    bool closing = server->socket.fd < 0;
    if (closing || (call->connection->fd < 0 && !call->oneway)) {
        refuse_cancelled(call);
        return;
    }
    struct error err;
    if (server_check(call->connection, QUOTA_WAITING_QUERIES, waiting_jobs, 1, &err) < 0) {
        call_fail(call, &err);
        return;
    }
    call->job_state = JOB_WAITING;
    server_charge(call->connection, waiting_jobs, 1);
    vec_push(&server->waiting, call);
    start_jobs(server);
}

static void collect_replies(struct call *call) {
    struct buffer part, last;
    if (connection_has_room(call->connection) && job_thread_take(call->thread, &part))
        connection_send(call->connection, &part);
    if (!job_thread_finish(call->thread, &part, &last))
        return;
    call->thread = NULL;
    if (part.len > 0)
        connection_send(call->connection, &part);
    if (!call->oneway)
        connection_send(call->connection, &last);
    buffer_free(&last);
}

/* A job keeps its turn until its reply has been read, which bounds the replies held for a user. */
void queue_collect(struct call *call) {
    if (call->thread)
        collect_replies(call);
    if (call->thread || !connection_has_room(call->connection))
        return;
    if (call->stream.next)
        reply_stream_collect(call);
    if (call->job_state != JOB_RUNNING && call->job_state != JOB_PARKED)
        return;
    if (TAKE(call->job_state, JOB_NONE) == JOB_PARKED)
        server_charge(call->connection, parked_jobs, -1);
    else
        give_up_turn(call);
    call_end(call, &(struct buffer){});
}

void queue_park(struct call *call) {
    const struct connection *connection = call->connection;
    if (call->job_state != JOB_RUNNING ||
        server_user(connection)->parked_jobs >= connection->server->limits.parked_jobs_per_user)
        return;
    call->job_state = JOB_PARKED;
    server_charge(connection, parked_jobs, 1);
    give_up_turn(call);
}

void queue_cancel(struct call *call) {
    if (call->thread) {
        job_thread_cancel(call->thread);
    } else if (call->stream.next) {
        reply_stream_end(call);
    } else if (call->job_state == JOB_WAITING) {
        leave_queue(call);
        refuse_cancelled(call);
    }
}

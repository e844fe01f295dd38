/* Whose job runs when. A free turn goes to the user with the fewest jobs running, and among those
 * to the one who has gone longest without a turn; one user's jobs start in the order they came. */
#include "rpc/server_internal.h"

static void release(const struct call *call) {
    if (call->job.release)
        call->job.release(call->job.context);
}

static void refuse(struct call *call, const struct error *err) {
    release(call);
    call_fail(call, err);
}

static void refuse_cancelled(struct call *call) {
    struct error err;
    error_set(&err, ERROR_CANCELLED, "the client has gone");
    refuse(call, &err);
}

static void leave_queue(struct call *call) {
    struct server *server = call->connection->server;
    size_t kept = 0;
    vec_foreach(waiting, &server->waiting)
        if (*waiting != call)
            server->waiting.items[kept++] = *waiting;
    server->waiting.len = kept;
    server_user(call->connection)->waiting_jobs--;
    call->job_state = JOB_NONE;
}

static bool goes_before(const struct server_user *user, const struct server_user *other) {
    return user->running_jobs != other->running_jobs ? user->running_jobs < other->running_jobs
                                                     : user->last_turn < other->last_turn;
}

static struct call *choose(const struct server *server) {
    if (server->running_jobs >= server->limits.running_jobs)
        return NULL;
    struct call *best = NULL;
    vec_foreach(call, &server->waiting) {
        const struct server_user *user = server_user((*call)->connection);
        if (user->running_jobs < server->limits.running_jobs_per_user &&
            (!best || goes_before(user, server_user(best->connection))))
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
            refuse(call, &err);
            continue;
        }
        struct server_user *user = server_user(call->connection);
        call->job_state = JOB_RUNNING;
        server->running_jobs++;
        user->running_jobs++;
        user->last_turn = ++server->turns;
    }
}

static void give_up_turn(struct call *call) {
    struct server *server = call->connection->server;
    server->running_jobs--;
    server_user(call->connection)->running_jobs--;
    start_jobs(server);
}

void call_start_job(struct call *call, const struct job *job) {
    struct server *server = call->connection->server;
    struct server_user *user = server_user(call->connection);
    call->job = *job;
    bool closing = server->socket.fd < 0;
    if (closing || (call->connection->fd < 0 && !call->oneway)) {
        refuse_cancelled(call);
        return;
    }
    if (user->waiting_jobs >= server->limits.waiting_jobs_per_user) {
        struct error err;
        error_set(&err, ERROR_LIMIT,
                  "user %u has %u queries waiting, which is the limit; try again when some are "
                  "answered",
                  user->key, user->waiting_jobs);
        refuse(call, &err);
        return;
    }
    call->job_state = JOB_WAITING;
    user->waiting_jobs++;
    vec_push(&server->waiting, call);
    start_jobs(server);
}

void queue_collect(struct call *call, bool has_room) {
    if (call->stream.next && has_room)
        reply_stream_collect(call);
    if (!call->thread)
        return;
    struct buffer part, last;
    if (has_room && job_thread_take(call->thread, &part))
        connection_send(call->connection, &part);
    if (!job_thread_finish(call->thread, &part, &last))
        return;
    if (part.len > 0)
        connection_send(call->connection, &part);
    call->thread = NULL;
    if (TAKE(call->job_state, JOB_NONE) == JOB_PARKED)
        call->connection->server->parked_jobs--;
    else
        give_up_turn(call);
    release(call);
    call_end(call, &last);
}

void queue_park(struct call *call) {
    struct server *server = call->connection->server;
    if (call->job_state != JOB_RUNNING || server->parked_jobs >= server->limits.parked_jobs)
        return;
    call->job_state = JOB_PARKED;
    server->parked_jobs++;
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

/* The Varlink server: the socket, its connections, framing, introspection, and the check of each
 * call against the interface. It knows nothing of what the methods do.
 *
 * Everything here belongs to the event loop's thread, except the work function of a job. */
#pragma once

#include <sys/socket.h>
#include <uv.h>

#include "base/error.h"
#include "base/json.h"
#include "query/observer.h"
#include "quota/quota.h"

struct server;
struct call;

/* Gets each valid call to a method of io.perfd. It must end the call, at once or later, with one of
 * call_reply(), call_fail(), call_start_job() and call_start_stream(). A call stays valid until
 * then, even if its client has gone. One connection's calls are dispatched one at a time, in order.
 */
typedef void (*server_dispatch_fn)(void *context, struct call *call);

/* Binds `path` with mode 0660, taking the place of a dead daemon's socket but not of a live one's.
 * A socket that systemd has passed in is used instead, and is never removed. */
int server_new(uv_loop_t *loop, const char *path, server_dispatch_fn dispatch, void *context,
               struct server **ret, struct error *err);

/* Removes the socket, cancels the jobs and closes the connections. The server is freed as the loop
 * runs out. */
void server_close(struct server *server);

/* perfd-varlink(7) states the defaults. */
struct server_limits {
    size_t request_bytes;
    size_t gathered_bytes; /* of an export that was asked for without "more" */
    struct limits budgets;
    /* Administrators and ordinary users each have `running_jobs` turns. A user with no job running
     * gets a turn beyond those, up to `most_running_jobs`. */
    unsigned running_jobs, most_running_jobs, running_jobs_per_user;
    /* A job whose client has read nothing for `park_ms` stops counting as running, if fewer than
     * `parked_jobs_per_user` have done so. After `stall_ms` more the client is cut off. */
    unsigned parked_jobs_per_user;
    uint64_t park_ms, stall_ms;
};

/* May be changed; new values hold for the connections and jobs that follow. */
struct server_limits *server_limits(struct server *server);

struct server_load {
    unsigned connections, running_jobs, waiting_jobs;
};

struct server_load server_load(const struct server *server);

const char *call_method(const struct call *call);      /* such as "Start" */
json_object *call_parameters(const struct call *call); /* an object, perhaps empty */
const struct ucred *call_peer(const struct call *call);
struct principal call_principal(const struct call *call); /* whose budget it uses */

/* Takes over `reply`, which may be NULL for an empty one. */
void call_reply(struct call *call, json_object *reply);
void call_fail(struct call *call, const struct error *err);

/* Work that is too long for the event loop. It runs on a thread of its own, with the server's
 * context and the use of the call's method and parameters. The observer sends progress and export
 * data to the client, and says when the client has gone. */
typedef int (*server_job_fn)(void *context, struct call *call, const struct observer *observer,
                             json_object **ret_reply, struct error *err);

/* Ends the call with the result of the job. Jobs beyond the limit wait for their turn. */
void call_start_job(struct call *call, server_job_fn job);

/* Replies without end. They take neither a thread nor a turn, and are asked for only while the
 * client keeps up; one that does not is never cut off. */
struct reply_stream {
    /* The parameters of the next reply; or NULL, until call_wake(). */
    json_object *(*next)(void *context);
    /* The client has gone, or the server is closing. The call must not be woken afterwards. */
    void (*release)(void *context);
    void *context;
};

bool call_wants_more(const struct call *call);

/* For a call that does. */
void call_start_stream(struct call *call, const struct reply_stream *stream);

/* From any thread. */
void call_wake(struct call *call);

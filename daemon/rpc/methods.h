/* What each method of io.perfd does. None runs on the event loop: queries are the server's jobs,
 * and the rest, which must not queue behind them, use libuv's threads. None of those waits there
 * for the disk. A reply that is to confirm a write is held back by a timer, for a short while at
 * most. */
#pragma once

#include "rpc/server.h"
#include "trigger/triggers.h"

/* Calls that run one at a time: the administrators' first, and then each user's in turn. */
struct work_queue {
    VEC(struct work *) waiting;
    uint64_t round;     /* of the ordinary user's call that began last */
    int64_t running_ns; /* when the one that runs began, or 0 */
};

struct methods {
    uv_loop_t *loop;
    struct manager *manager;
    struct triggers *triggers;
    struct server *server;
    struct query_processes queries;
    VEC(struct watcher *) watchers;

    /* The calls that take the manager's `lifecycle`, and the other calls of ordinary users. However
     * many of those wait, the timer jobs and an administrator's Status get a thread. */
    struct work_queue serial, ordinary;

    /* For Doctor: writes a file and deletes it again. */
    struct write_task probe;
    _Atomic int64_t probed_ns; /* when the last probe that has ended began */
    atomic_int probe_result;
};

void methods_init(struct methods *methods);

/* A server_dispatch_fn, whose context is the methods. */
void methods_dispatch(void *context, struct call *call);

/* One call to a method that is not a query. */
struct request {
    struct methods *methods;
    struct manager *manager;
    struct triggers *triggers;
    json_object *parameters, *reply;
    const char *session; /* the parameter, or NULL */
    const struct caller *caller;
    pid_t pid; /* of the caller; 0 if it is in a namespace that perfd cannot see */
    struct server_load load;
    int64_t began_ns;
};

/* confirm.c
 *
 * Each of these is called on the loop after its method has succeeded, until it returns true. By
 * then the change is on disk, or the reply has a warning that it is not. */
bool confirm_start(struct request *request);
bool confirm_stop(struct request *request);
bool confirm_remove(struct request *request);
bool confirm_mark(struct request *request);
bool confirm_triggers(struct request *request);

/* Whether a write with this result is still worth waiting for. */
bool request_waits(const struct request *request, int result);

int doctor_probe(struct write_task *task);
bool confirm_doctor(struct request *request);

int method_doctor(struct request *request, struct error *err);
int method_events(struct request *request, struct error *err);
int method_mark(struct request *request, struct error *err);
int method_status(struct request *request, struct error *err);

int method_trigger(struct request *request, struct error *err);
int method_triggers(struct request *request, struct error *err);
int method_remove_trigger(struct request *request, struct error *err);
int method_kept_snapshots(struct request *request, struct error *err);
int method_delete_snapshot(struct request *request, struct error *err);
int job_fetch_snapshot(void *context, struct call *call, const struct observer *observer,
                       json_object **ret_reply, struct error *err);

/* The first finds the session. The second follows on the loop, and takes over the call if it
 * succeeds. */
int method_watch(struct request *request, struct error *err);
int stream_watch(struct methods *methods, struct call *call, const struct request *request,
                 struct error *err);

/* What each method of io.perfd does. None runs on the event loop: queries are the server's jobs,
 * and the rest, which must not queue behind them, use libuv's threads. */
#pragma once

#include "images/debug_query.h"
#include "rpc/server.h"
#include "trigger/triggers.h"

struct methods {
    uv_loop_t *loop;
    struct manager *manager;
    struct triggers *triggers;
    struct server *server;
    struct debug_queries debug_queries;
    VEC(struct watcher *) watchers;
};

/* A session as the caller may see it, ready for a query. The context is the methods. */
int methods_open(void *context, const char *session, const struct caller *caller,
                 struct source **ret, struct error *err);

/* A server_dispatch_fn, whose context is the methods. */
void methods_dispatch(void *context, struct call *call);

/* One call to a method that is not a query. */
struct request {
    struct manager *manager;
    struct triggers *triggers;
    json_object *parameters, *reply;
    const char *session; /* the parameter, or NULL */
    const struct caller *caller;
    struct server_load load;
};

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

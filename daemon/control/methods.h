/* What each method of io.perfd does. None runs on the event loop: queries are the server's jobs,
 * and the rest, which must not queue behind them, use libuv's threads. */
#pragma once

#include "control/server.h"
#include "inspect/inquiry.h"
#include "session/manager.h"

struct methods {
    uv_loop_t *loop;
    struct manager *manager;
    struct server *server;
    struct inquirer inquirer;
};

/* A server_dispatch_fn, whose context is the methods. */
void methods_dispatch(void *context, struct call *call);

/* One call to a method that is not a query. */
struct request {
    struct manager *manager;
    json_object *parameters, *reply;
    const char *session; /* the parameter, or NULL */
    const struct caller *caller;
    struct server_load load;
};

int method_doctor(struct request *request, struct error *err);
int method_events(struct request *request, struct error *err);
int method_mark(struct request *request, struct error *err);
int method_status(struct request *request, struct error *err);

/* A blocking connection to the daemon. It raises no SIGPIPE. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "protocol/address.h"
#include "query/observer.h"

#define CLIENT_MAX_REPLY_BYTES GIB

struct client;

/* Fails with ERROR_NO_DAEMON or ERROR_DENIED, and says what to do about it. */
int client_connect(const char *path, struct client **ret, struct error *err);

/* Hangs up, which cancels a call that is under way. */
void client_free(struct client *client);
DEFINE_AUTO(struct client *, client_free)

/* Makes a call and returns the parameters of its last reply, or the daemon's error. A `method`
 * without a dot belongs to io.perfd. `parameters` stay the caller's, and may be NULL.
 *
 * `observer` may be NULL. If it has a function, the call asks for "more", and progress and data go
 * to it as they come; otherwise an export's data is in the reply. A signal handler or a thread that
 * sets `cancelled` ends the wait with ERROR_CANCELLED. After any failure that is not the daemon's
 * own answer, the client is good only for client_free(). */
int client_call(struct client *client, const char *method, json_object *parameters,
                const struct observer *observer, json_object **ret_reply, struct error *err);

/* The two halves of a call, for those who want each reply whole, with its "continues" or "error".
 * `cancelled` may be NULL. */
int client_send(struct client *client, const char *method, json_object *parameters, bool more,
                struct error *err);
int client_receive(struct client *client, const atomic_bool *cancelled, json_object **ret_message,
                   struct error *err);

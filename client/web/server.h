/* The HTTP server, and all use of libmicrohttpd. Each connection has a thread, so a slow query
 * holds up no other, and a query whose connection closes is cancelled.
 *
 *     GET  /SECRET/             the page
 *     POST /SECRET/call/METHOD  a JSON object of parameters; see calls.h */
#pragma once

#include <signal.h>

#include "cli/command.h"
#include "web/access.h"

#define SERVER_MAX_CONNECTIONS 128
#define SERVER_MAX_STRANGERS                                                                       \
    32 /* of those, that have not shown the secret; the oldest is closed                           \
        */
#define SERVER_MAX_QUERIES 16
#define SERVER_MAX_BODY_BYTES (64 * KIB)
#define SERVER_IDLE_SECONDS 60

/* Takes over a listening socket, and serves until one of `signals` comes, which the caller has
 * blocked. */
int server_run(const struct invocation *invocation, int listen_fd,
               const struct access_secret *secret, const sigset_t *signals, struct error *err);

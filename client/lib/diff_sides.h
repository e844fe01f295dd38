/* The two sides of a comparison: which recordings the command line names, and which windows. */
#pragma once

#include "cli/command.h"
#include "query/observer.h"

/* A command's `ask`. Two sessions are compared by the daemon. It opens no file for a client, so a
 * session that is compared with a file is fetched as a snapshot, and both are read here. The
 * parameters get their `before` and `after`, and a side that is a file has its path as `title`. */
int sides_ask(struct invocation *invocation, const struct observer *observer, struct error *err);

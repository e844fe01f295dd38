/* A window of a session, fetched as a snapshot file and opened here. That serves for what the
 * daemon will not do: read a client's files, or reach the network. */
#pragma once

#include "cli/command.h"

/* `which` has the session, which may be a service's name, and the window; it must outlive the
 * source.
 */
int session_copy_open(struct invocation *invocation, const json_object *which,
                      const struct observer *observer, struct source **ret, struct error *err);

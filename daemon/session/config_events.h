/* Checks the events that perfd.conf names against those of this host. It is no part of reading the
 * file, since a tracepoint whose module is not loaded yet must not keep the daemon from starting.
 */
#pragma once

#include "config/config.h"

/* An error names its line. Whatever the caller lacks the privileges to judge passes. */
int config_check_events(const struct config *config, const char *path, struct error *err);

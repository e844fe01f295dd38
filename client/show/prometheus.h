/* The daemon's figures in Prometheus's text format. The only labels are the names of sessions and
 * of their events, so the number of series does not depend on what is recorded. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

#define PROMETHEUS_MAX_SESSIONS 128

/* `status` and `sessions` are from Status and List; both are NULL if the daemon did not answer. */
void prometheus_format(struct buffer *out, const json_object *status, const json_object *sessions);

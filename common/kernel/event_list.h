/* Which events this host has. */
#pragma once

#include "base/json.h"
#include "kernel/events.h"

#define EVENT_LIST_MAX_PATTERN_BYTES 200

/* Fills `reply` as the Events method describes it. `pattern` may be NULL; `probe` is event_probe()
 * but in tests. */
void event_list_events(const char *root, const char *pattern,
                       int (*probe)(const struct event *event), json_object *reply);

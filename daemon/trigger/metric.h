/* Finds the running total that a condition is about, or why its session has none. */
#pragma once

#include "config/trigger_settings.h"
#include "session/manager.h"
#include "trigger/alarm.h"
#include "trigger/memory_level.h"
#include "trigger/pressure.h"

/* All zeroes is ready for use, always with the same settings. */
struct metric {
    struct event *event; /* of a counter's condition, once it is resolved */
    struct memory_level memory;
    struct pressure pressure;
    int64_t aimed_series; /* the recording that `pressure` is for */
};

void metric_free(struct metric *metric);

enum metric_state {
    METRIC_STOPPED, /* the session is not recording */
    METRIC_WAITING, /* it is, but what is measured does not exist now */
    METRIC_READY,   /* with a reading, unless the condition is a signal or a finding */
};

/* Returns one of those, or a negative errno if the condition cannot be told for this session.
 * Unless it is ready, `err` says why not. A declared trigger ignores an ordinary user's session, or
 * any user could fire it by taking the name. Takes the manager's `lock`. */
int metric_read(struct metric *metric, struct manager *manager,
                const struct trigger_settings *settings, const struct caller *caller,
                bool is_declared, struct metric_reading *ret, struct error *err);

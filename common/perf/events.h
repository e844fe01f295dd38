/* Events by name, as perf spells them. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"

struct event {
    const char *name; /* in its usual spelling; static */
    bool is_clock;    /* it counts nanoseconds */
    uint32_t type;
    uint64_t config;
};

int event_find(const char *name, struct event *ret, struct error *err);

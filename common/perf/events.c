#include "perf/events.h"

#include <strings.h>

#include "base/buffer.h"

static const struct event events[] = {
    {"cpu-clock", true, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    {"page-faults", false, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"context-switches", false, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cycles", false, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", false, PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
};

int event_find(const char *name, struct event *ret, struct error *err) {
    AUTO(buffer_free) struct buffer known = {};
    for (size_t i = 0; i < ARRAY_LEN(events); i++) {
        if (strcasecmp(name, events[i].name) == 0) {
            *ret = events[i];
            return 0;
        }
        buffer_printf(&known, "%s%s", i ? ", " : "", events[i].name);
    }
    return error_parameter(err, "events", "there is no event \"%.64s\"; the events are %s", name,
                           buffer_text(&known));
}

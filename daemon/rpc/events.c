#include "kernel/event_list.h"
#include "rpc/methods.h"

int method_events(struct request *request, struct error *err) {
    const char *pattern = json_get_text(request->parameters, "pattern", NULL);
    if (pattern && strlen(pattern) > EVENT_LIST_MAX_PATTERN_BYTES)
        return error_parameter(err, "pattern", "a pattern has at most %d bytes",
                               EVENT_LIST_MAX_PATTERN_BYTES);
    event_list_events("", pattern, event_probe, request->reply);
    return 0;
}

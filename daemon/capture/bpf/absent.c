#include "capture/event_source.h"

struct event_source *bpf_source_new(struct event_source *perf, struct error *err) {
    error_set(err, ERROR_UNSUPPORTED, "perfd was built without libbpf, clang or bpftool");
    return NULL;
}

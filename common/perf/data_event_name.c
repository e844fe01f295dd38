#include "base/buffer.h"
#include "perf/data_header.h"

static const char *const hardware[] = {
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
};

static const char *const software[] = {
    "cpu-clock",    "task-clock",   "page-faults",      "context-switches", "cpu-migrations",
    "minor-faults", "major-faults", "alignment-faults", "emulation-faults", "dummy",
};

void data_event_name(const struct perf_event_attr *attr, struct buffer *out) {
    uint64_t config = attr->config;
    if (attr->type == PERF_TYPE_HARDWARE && config < ARRAY_LEN(hardware))
        buffer_put_text(out, hardware[config]);
    else if (attr->type == PERF_TYPE_SOFTWARE && config < ARRAY_LEN(software))
        buffer_put_text(out, software[config]);
    else if (attr->type == PERF_TYPE_RAW)
        buffer_printf(out, "raw %#" PRIx64, config);
    else
        buffer_printf(out, "type %" PRIu32 " config %#" PRIx64, attr->type, config);

    bool partial = attr->exclude_user || attr->exclude_kernel || attr->exclude_hv;
    if (partial || attr->precise_ip)
        buffer_printf(out, ":%s%s%s%.*s", partial && !attr->exclude_kernel ? "k" : "",
                      partial && !attr->exclude_user ? "u" : "",
                      partial && !attr->exclude_hv ? "h" : "", (int)attr->precise_ip, "ppp");
}

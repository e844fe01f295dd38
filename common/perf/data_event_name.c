#include "base/buffer.h"
#include "perf/data_header.h"
#include "perf/generic.h"

void data_event_name(const struct perf_event_attr *attr, struct buffer *out) {
    uint64_t config = attr->config;
    struct generic_event generic;
    if (generic_by_number(attr->type, config, &generic))
        buffer_put_text(out, generic.name);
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

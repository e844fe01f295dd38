#include "export/formats/formats.h"

#include <strings.h>

#include "export/formats/otlp_resource.h"

#define THREAD_NEEDS (NEED_HOST | NEED_COMM | NEED_PID | NEED_TID)
#define PPROF_NEEDS (NEED_CALLERS | NEED_ADDRESSES | NEED_SOURCE_LINES)
#define LISTING_NEEDS (THREAD_NEEDS | NEED_CPU | NEED_CALLERS | NEED_ADDRESSES | NEED_EACH_SAMPLE)

static const struct export_format formats[] = {
    {"folded", NEED_COMM | NEED_CALLERS, true, export_folded, ".folded .collapsed"},
    {"pprof", PPROF_NEEDS, false, export_pprof, ".pprof .pprof.gz .pb.gz .prof",
     .labels = THREAD_NEEDS},
    {"otlp", PPROF_NEEDS | OTLP_RESOURCE_NEEDS, false, export_otlp, ".otlp",
     .labels = THREAD_NEEDS},
    {"script", LISTING_NEEDS, true, export_script, ".script .perf"},
    {"jsonl", LISTING_NEEDS | NEED_CGROUP, true, export_jsonl, ".jsonl .ndjson"},
    {"html", NEED_COMM | NEED_CALLERS, true, NULL, ".html .htm", flame_write_html},
    {"svg", NEED_COMM | NEED_CALLERS, true, NULL, ".svg", flame_write_svg},
};

int export_format_find(const char *name, const struct export_format **ret, struct error *err) {
    AUTO(buffer_free) struct buffer known = {};
    for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
        if (strcasecmp(name, formats[i].name) == 0) {
            *ret = &formats[i];
            return 0;
        }
        buffer_printf(&known, "%s%s", i ? ", " : "", formats[i].name);
    }
    return error_parameter(err, "format", "there is no format \"%.64s\"; the formats are %s", name,
                           buffer_text(&known));
}

const char *export_format_name(size_t index) {
    return index < ARRAY_LEN(formats) ? formats[index].name : NULL;
}

const struct export_format *export_format_of_path(const char *path) {
    size_t path_length = strlen(path);
    for (const struct export_format *format = formats; format < formats + ARRAY_LEN(formats);
         format++) {
        for (const char *at = format->extensions; at && *at; at += strspn(at, " ")) {
            size_t length = strcspn(at, " ");
            if (length <= path_length && strncasecmp(path + path_length - length, at, length) == 0)
                return format;
            at += length;
        }
    }
    return NULL;
}

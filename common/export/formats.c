#include "export/formats.h"

#include <strings.h>

static const struct export_format formats[] = {
    {"folded", NEED_COMM | NEED_CALLERS, true, export_folded},
    {"html", NEED_COMM | NEED_CALLERS, true, .draw = flame_write_html},
    {"svg", NEED_COMM | NEED_CALLERS, true, .draw = flame_write_svg},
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

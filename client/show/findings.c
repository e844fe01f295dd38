#include "show/findings.h"

json_object *finding_at(const json_object *reply, size_t index) {
    const json_object *list = json_get(reply, "findings");
    if (index >= json_length(list)) {
        index -= json_length(list);
        list = json_get(reply, "usual");
    }
    return index < json_length(list) ? json_at(list, index) : NULL;
}

void finding_print(struct screen *out, const char *label, const json_object *finding,
                   enum style style) {
    AUTO_FREE char *lead = xasprintf("%2s %s", label, json_get_text(finding, "kind", ""));
    screen_field(out, lead, FINDING_INDENT, style, "%s", json_get_text(finding, "summary", ""));
}

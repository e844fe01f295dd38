#include "show/services.h"

#include "base/buffer.h"

#define MAX_SHOWN_MATCHES 3

static void append_service(struct buffer *out, const json_object *service, const char *kind) {
    const json_object *matches = json_get(service, "matches");
    int64_t count = json_get_int(service, "match_count", 0);
    buffer_printf(out, "%s%s as the %s%s%s", out->len ? "; " : "",
                  json_get_text(service, "name", ""), kind, streq(kind, "process") ? " name" : "",
                  count > 1 ? "s" : "");
    for (size_t i = 0; i < MIN(json_length(matches), MAX_SHOWN_MATCHES); i++)
        buffer_printf(out, "%s %s", i ? "," : "", json_object_get_string(json_at(matches, i)));
    if (count > MAX_SHOWN_MATCHES)
        buffer_printf(out, " and %" PRId64 " more", count - MAX_SHOWN_MATCHES);
}

char *services_describe(const json_object *reply) {
    const json_object *services = json_get(reply, "services");
    struct buffer text = {};
    for (size_t i = 0; i < json_length(services); i++) {
        const char *kind = json_get_text(json_at(services, i), "kind", NULL);
        if (kind)
            append_service(&text, json_at(services, i), kind);
    }
    return text.len ? buffer_text(&text) : NULL;
}

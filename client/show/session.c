#include "show/session.h"

#include <ctype.h>

#include "base/human.h"

char *shell_quoted(const char *name) {
    AUTO(buffer_free) struct buffer escaped = {};
    bool is_plain = true;
    for (const char *at = name; *at; at++) {
        is_plain &= isalnum((unsigned char)*at) || strchr("-_.,:@+/", *at);
        if (*at == '\'')
            buffer_put_text(&escaped, "'\\'");
        buffer_put(&escaped, at, 1);
    }
    return is_plain ? xstrdup(name) : xasprintf("'%s'", buffer_text(&escaped));
}

char *session_quoted_name(const json_object *session) {
    return shell_quoted(json_get_text(session, "name", ""));
}

char *session_settings(const json_object *session) {
    static const struct {
        const char *key, *words;
        struct human (*format)(int64_t);
    } limits[] = {
        {"for_ns", "stops after", human_duration},
        {"keep_ns", "keeps the last", human_duration},
        {"max_size_bytes", "takes at most", human_size},
    };
    struct buffer text = {};
    const json_object *events = json_get(session, "events");
    for (size_t i = 0; i < json_length(events); i++)
        buffer_printf(&text, "%s%s", i ? ", " : "",
                      json_object_get_string(json_at(events, i)) ?: "");
    const char *stacks = json_get_text(session, "stacks", "none");
    buffer_printf(&text, " at %" PRId64 " Hz, %s stacks", json_get_int(session, "frequency_hz", 0),
                  streq(stacks, "none") ? "no" : stacks);
    if (json_get(session, "off_cpu"))
        buffer_put_text(&text, "; wall time");
    if (json_get(session, "memory"))
        buffer_put_text(&text, "; resident memory");
    if (json_get(session, "heap"))
        buffer_put_text(&text, "; the heap");
    const json_object *counted = json_get(session, "count");
    if (counted)
        buffer_printf(&text, "; counts %s", json_length(counted) ? "" : "the usual events");
    for (size_t i = 0; i < json_length(counted); i++)
        buffer_printf(&text, "%s%s", i ? ", " : "",
                      json_object_get_string(json_at(counted, i)) ?: "");
    for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
        int64_t value = json_get_int(session, limits[i].key, 0);
        if (value > 0)
            buffer_printf(&text, "; %s %s", limits[i].words, limits[i].format(value).text);
    }
    return buffer_text(&text);
}

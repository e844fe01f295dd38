#include "config/trigger_settings.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/human.h"

#define MINUTE_NS (60 * NS_PER_SEC)
#define HOUR_NS (60 * MINUTE_NS)

static const struct span {
    const char *parameter;
    size_t offset;
    int64_t usual_ns, least_ns, most_ns;
} spans[] = {
    {"before_ns", offsetof(struct trigger_settings, before_ns), 2 * MINUTE_NS, NS_PER_SEC,
     24 * HOUR_NS},
    {"after_ns", offsetof(struct trigger_settings, after_ns), 30 * NS_PER_SEC, 0, HOUR_NS},
    {"cooldown_ns", offsetof(struct trigger_settings, cooldown_ns), 10 * MINUTE_NS, NS_PER_SEC,
     24 * HOUR_NS * 30},
};

/* A trigger's name is also that of its marks, where a leading @ would read as a time. */
static int read_name(json_object *parameters, const char *key, char name[SESSION_NAME_BYTES],
                     struct error *err) {
    const char *text = json_get_text(parameters, key, NULL);
    if (text && (!session_name_is_valid(text) || (streq(key, "name") && text[0] == '@')))
        return error_parameter(err, key,
                               "\"%.80s\" cannot be a name; use up to 64 letters, digits and "
                               "_.-+@, and start with none of .-@",
                               text);
    snprintf(name, SESSION_NAME_BYTES, "%s", text ?: "");
    return 0;
}

int trigger_settings_parse(json_object *parameters, struct trigger_settings *ret,
                           struct error *err) {
    struct trigger_settings settings = {};
    int r = read_name(parameters, "name", settings.name, err);
    if (r >= 0)
        r = read_name(parameters, "session", settings.session, err);
    if (r < 0)
        return r;
    if (condition_parse(json_get_text(parameters, "when", ""), &settings.condition, err) < 0)
        return error_parameter(err, "when", "%s", err->message);
    for (const struct span *span = spans; span < spans + ARRAY_LEN(spans); span++) {
        int64_t ns = json_get_int(parameters, span->parameter, span->usual_ns);
        if (ns < span->least_ns || ns > span->most_ns)
            return error_parameter(err, span->parameter, "it must be from %s to %s",
                                   human_duration(span->least_ns).text,
                                   human_duration(span->most_ns).text);
        *(int64_t *)((char *)&settings + span->offset) = ns;
    }
    *ret = settings;
    return 0;
}

void trigger_settings_describe(const struct trigger_settings *settings, json_object *object) {
    json_set_text(object, "name", settings->name);
    json_set_text(object, "session", settings->session);
    json_set_text(object, "when", settings->condition.text);
    json_set_int(object, "before_ns", settings->before_ns);
    json_set_int(object, "after_ns", settings->after_ns);
    json_set_int(object, "cooldown_ns", settings->cooldown_ns);
}

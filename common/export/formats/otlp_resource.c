#include "export/formats/otlp_resource.h"

#include <ctype.h>

#include "base/text.h"
#include "export/formats/protobuf.h"
#include "kernel/cgroup_path.h"

#define KEY_MARKS "_.-/"

// clang-format off
enum { RESOURCE_ATTRIBUTES = 1 };
enum { KEY_VALUE_KEY = 1, KEY_VALUE_VALUE };
enum { VALUE_TEXT = 1, VALUE_NUMBER = 3 };
// clang-format on

static const char *attribute_at(const json_object *attributes, size_t index) {
    return json_object_get_string(json_at(attributes, index));
}

int otlp_check_attributes(const json_object *attributes, const char *option, struct error *err) {
    if (json_length(attributes) > OTLP_MAX_ATTRIBUTES)
        return error_parameter(err, option, "there can be at most %d", OTLP_MAX_ATTRIBUTES);
    for (size_t i = 0; i < json_length(attributes); i++) {
        const char *text = attribute_at(attributes, i), *end = text;
        while (*end && (isalnum((unsigned char)*end) || strchr(KEY_MARKS, *end)))
            end++;
        if (end == text || end - text > OTLP_KEY_MAX_BYTES || *end != '=' ||
            strlen(end + 1) > OTLP_VALUE_MAX_BYTES)
            return error_parameter(err, option,
                                   "'%.64s' is not KEY=VALUE, with a KEY of up to %d letters, "
                                   "digits and " KEY_MARKS ", and a VALUE of up to %d bytes",
                                   text, OTLP_KEY_MAX_BYTES, OTLP_VALUE_MAX_BYTES);
    }
    return 0;
}

void otlp_put_text_value(struct buffer *message, unsigned field, const char *text) {
    size_t value = protobuf_begin(message, field), inner = protobuf_begin(message, VALUE_TEXT);
    text_append_printable(message, text);
    protobuf_end(message, inner);
    protobuf_end(message, value);
}

void otlp_put_number_value(struct buffer *message, unsigned field, int64_t number) {
    size_t value = protobuf_begin(message, field);
    protobuf_put_even_zero(message, VALUE_NUMBER, (uint64_t)number);
    protobuf_end(message, value);
}

/* Unless it has no value, or one of the `given` from `first` on has its key. */
static void put_attribute(struct buffer *message, const json_object *given, size_t first,
                          const char *key, const char *value) {
    for (size_t i = first; i < json_length(given); i++) {
        const char *rest = after_prefix(attribute_at(given, i), key);
        if (rest && *rest == '=')
            return;
    }
    if (!value || !value[0])
        return;
    size_t start = protobuf_begin(message, RESOURCE_ATTRIBUTES);
    protobuf_put_text(message, KEY_VALUE_KEY, key);
    otlp_put_text_value(message, KEY_VALUE_VALUE, value);
    protobuf_end(message, start);
}

/* NULL for what stands in for a missing name. */
static const char *known_name(const struct profile *profile, uint32_t id) {
    const char *name = profile_text(profile, id);
    return name[0] && !streq(name, "[none]") && !streq(name, "[unknown]") ? name : NULL;
}

/* The caller frees it. A scope or a user's manager holds whatever people ran, and is no service. */
static char *service_of(const char *container, const char *unit, const char *session) {
    const char *suffix = unit ? strrchr(unit, '.') : NULL;
    if (!container && suffix && streq(suffix, ".service") && !after_prefix(unit, "user@"))
        return xasprintf("%.*s", (int)(suffix - unit), unit);
    return xstrdup(container ?: session ?: "unknown_service");
}

void otlp_put_resource(struct buffer *message, const struct profile *profile,
                       const struct export_options *options, const struct label *label) {
    const char *unit = known_name(profile, label->unit);
    const char *container = known_name(profile, label->container);
    AUTO_FREE char *service = service_of(container, unit, options->session);
    AUTO_FREE char *both = xstrdup(known_name(profile, label->pod) ?: "");
    char *pod = both;
    const char *namespace = strchr(pod, '/') ? strsep(&pod, "/") : NULL;
    /* An ordinary user can give a cgroup any container's id. */
    struct cgroup_container found = {};
    bool has_id = cgroup_path_container(profile_text(profile, label->cgroup), &found) &&
                  found.has_id && found.user == 0;

    const char *const own[][2] = {
        {"service.name", service},
        {"host.name", known_name(profile, label->host)},
        {"container.name", container},
        {"container.id", has_id ? found.id.text : NULL},
        {"k8s.namespace.name", namespace},
        {"k8s.pod.name", pod},
        {"perfd.unit", unit},
        {"perfd.session", options->session},
    };
    for (size_t i = 0; i < ARRAY_LEN(own); i++)
        put_attribute(message, options->attributes, 0, own[i][0], own[i][1]);
    for (size_t i = 0; i < json_length(options->attributes); i++) {
        AUTO_FREE char *copy = xstrdup(attribute_at(options->attributes, i));
        char *value = copy;
        const char *key = strsep(&value, "=");
        put_attribute(message, options->attributes, i + 1, key, value);
    }
}

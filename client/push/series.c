#include "push/series.h"

#include <ctype.h>
#include <sys/utsname.h>

/* What each may hold beside ASCII letters and digits. */
#define KEY_MARKS "_"
#define SERVICE_MARKS "_.-"
#define VALUE_MARKS "_.-@:/+*"

/* Pyroscope takes 30 in all, its own among them, and values of 2,048 bytes. */
#define MAX_LABELS 16
#define VALUE_MAX_BYTES 1024

static bool is_allowed(char byte, const char *marks) {
    return byte && (isalnum((unsigned char)byte) || strchr(marks, byte));
}

static size_t allowed_length(const char *text, const char *marks) {
    size_t length = 0;
    while (is_allowed(text[length], marks))
        length++;
    return length;
}

static void put_word(struct buffer *out, const char *text, const char *marks) {
    for (size_t i = 0; text[i] && i < VALUE_MAX_BYTES; i++)
        buffer_put_u8(out, is_allowed(text[i], marks) ? (uint8_t)text[i] : '_');
}

int series_check(const json_object *settings, struct error *err) {
    const char *name = json_get_text(settings, "name", "");
    if (name[allowed_length(name, SERVICE_MARKS)])
        return error_set(err, ERROR_INVALID,
                         "--name may hold only letters, digits and " SERVICE_MARKS);
    const json_object *labels = json_get(settings, "label");
    if (json_length(labels) > MAX_LABELS)
        return error_set(err, ERROR_INVALID, "--label: there can be at most %d", MAX_LABELS);
    for (size_t i = 0; i < json_length(labels); i++) {
        const char *label = json_object_get_string(json_at(labels, i));
        const char *equals = label + allowed_length(label, KEY_MARKS);
        size_t value_bytes = *equals == '=' ? allowed_length(equals + 1, VALUE_MARKS) : 0;
        if (!isalpha((unsigned char)*label) || !value_bytes || value_bytes > VALUE_MAX_BYTES ||
            equals[1 + value_bytes])
            return error_set(
                err, ERROR_INVALID,
                "--label: '%.64s' is not KEY=VALUE, with a KEY of letters, digits and " KEY_MARKS
                ", and a VALUE of letters, digits and " VALUE_MARKS,
                label);
    }
    return 0;
}

/* Unless the user has given a label of that key. */
static void put_label(struct buffer *out, const json_object *given, const char *lead,
                      const char *value) {
    for (size_t i = 0; i < json_length(given); i++)
        if (after_prefix(json_object_get_string(json_at(given, i)), lead))
            return;
    if (!value[0])
        return;
    buffer_put_text(out, lead);
    put_word(out, value, VALUE_MARKS);
    buffer_put_u8(out, ',');
}

void series_format(struct buffer *out, const json_object *settings, const json_object *session) {
    const char *name = json_get_text(session, "name", "");
    const json_object *given = json_get(settings, "label"), *units = json_get(session, "units");
    AUTO(buffer_free) struct buffer unit = {};
    for (size_t i = 0; i < json_length(units); i++)
        buffer_printf(&unit, "%s%s", i ? "+" : "", json_object_get_string(json_at(units, i)));
    struct utsname system = {};
    uname(&system);

    put_word(out, json_get_text(settings, "name", name), SERVICE_MARKS);
    buffer_put_u8(out, '{');
    put_label(out, given, "host=", system.nodename);
    put_label(out, given, "session=", name);
    put_label(out, given, "unit=", buffer_text(&unit));
    for (size_t i = 0; i < json_length(given); i++)
        buffer_printf(out, "%s,", json_object_get_string(json_at(given, i)));
    out->data[out->len - 1] = '}';
}

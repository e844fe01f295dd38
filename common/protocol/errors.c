#include "protocol/errors.h"

/* A kind is sent under the first of its names. */
static const struct {
    enum error_kind kind;
    const char *name;
} names[] = {
    {ERROR_FAILED, "io.perfd.Failed"},
    {ERROR_INVALID, "io.perfd.InvalidRequest"},
    {ERROR_INVALID, ERROR_NAME_INVALID_PARAMETER},
    {ERROR_INVALID, ERROR_NAME_METHOD_NOT_FOUND},
    {ERROR_INVALID, ERROR_NAME_INTERFACE_NOT_FOUND},
    {ERROR_NO_DATA, "io.perfd.NoData"},
    {ERROR_NO_SUCH_SESSION, "io.perfd.NoSuchSession"},
    {ERROR_SESSION_EXISTS, "io.perfd.SessionExists"},
    {ERROR_NO_SUCH_PROCESS, "io.perfd.NoSuchProcess"},
    {ERROR_NOT_FOUND, "io.perfd.NotFound"},
    {ERROR_DENIED, "io.perfd.PermissionDenied"},
    {ERROR_UNSUPPORTED, "io.perfd.NotSupported"},
    {ERROR_LIMIT, "io.perfd.LimitExceeded"},
    {ERROR_CANCELLED, "io.perfd.Cancelled"},
};

const char *error_kind_name(enum error_kind kind) {
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (names[i].kind == kind)
            return names[i].name;
    return names[0].name;
}

enum error_kind error_kind_from_name(const char *name) {
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (streq(names[i].name, name))
            return names[i].kind;
    return ERROR_FAILED;
}

json_object *error_reply(const char *name, const char *key, const char *value,
                         const char *message) {
    json_object *reply = json_object_new_object();
    json_set_text(reply, "error", name);
    json_object *parameters = json_set_object(reply, "parameters");
    if (key)
        json_set_text(parameters, key, value);
    json_set_text(parameters, "message", message);
    return reply;
}

json_object *error_to_reply(const struct error *err) {
    if (err->kind == ERROR_INVALID && err->parameter[0])
        return error_reply(ERROR_NAME_INVALID_PARAMETER, "parameter", err->parameter, err->message);
    return error_reply(error_kind_name(err->kind), NULL, NULL, err->message);
}

int error_from_reply(const json_object *reply, struct error *err) {
    const char *name = json_get_text(reply, "error", NULL);
    if (!name)
        return 0;
    const json_object *parameters = json_get(reply, "parameters");
    const char *message = json_get_text(parameters, "message", name);
    if (streq(name, ERROR_NAME_INVALID_PARAMETER))
        return error_parameter(err, json_get_text(parameters, "parameter", ""), "%s", message);
    return error_set(err, error_kind_from_name(name), "%s", message);
}

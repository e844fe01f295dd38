/* Failures as they cross the socket: {"error": NAME, "parameters": {"message": ...}}. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define ERROR_NAME_INTERFACE_NOT_FOUND "org.varlink.service.InterfaceNotFound"
#define ERROR_NAME_METHOD_NOT_FOUND "org.varlink.service.MethodNotFound"
#define ERROR_NAME_INVALID_PARAMETER "org.varlink.service.InvalidParameter"

/* Such as "io.perfd.NoSuchSession". */
const char *error_kind_name(enum error_kind kind);

/* ERROR_FAILED for a name that this release does not know. */
enum error_kind error_kind_from_name(const char *name);

/* A whole reply. With a `key`, its parameters hold `value` as well as the message. */
json_object *error_reply(const char *name, const char *key, const char *value, const char *message);

/* A whole reply; InvalidParameter if `err` blames one. */
json_object *error_to_reply(const struct error *err);

/* Returns 0 if `reply` is no error, or else fills `err` and returns a negative errno. */
int error_from_reply(const json_object *reply, struct error *err);

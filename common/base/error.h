/* A failure that a user will read. The function that knows the cause writes the message, with the
 * cure where there is one; its callers pass it on unchanged. */
#pragma once

#include "base/macro.h"

/* What a program may want to tell apart. protocol/ gives each kind its name on the socket. */
enum error_kind {
    ERROR_FAILED,
    ERROR_INVALID, /* the request is wrong, whatever the state of the machine */
    ERROR_NO_DATA, /* nothing was recorded in the window */
    ERROR_NO_SUCH_SESSION,
    ERROR_SESSION_EXISTS,
    ERROR_NO_SUCH_PROCESS,
    ERROR_NOT_FOUND, /* a trigger, or a snapshot that one kept */
    ERROR_DENIED,
    ERROR_UNSUPPORTED,
    ERROR_LIMIT,
    ERROR_CANCELLED,
    ERROR_NO_DAEMON,
};

struct error {
    enum error_kind kind;
    char parameter[64]; /* with ERROR_INVALID: the request's field at fault, if one is */
    char message[1024];
};

/* All of these accept a NULL `err`, and return a negative errno for the caller to return. */

int error_set(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);

/* ERROR_FAILED, with ": " and the text of `code` (of either sign) after the message. */
int error_errno(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* ERROR_INVALID, blaming one field of a request. */
int error_parameter(struct error *err, const char *parameter, const char *format, ...)
    PRINTF_LIKE(3, 4);

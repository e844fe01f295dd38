#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

static void fill(struct error *err, enum error_kind kind, const char *format, va_list args) {
    /* Made aside, so that an argument may be the message that is being replaced. */
    struct error made = {.kind = kind};
    vsnprintf(made.message, sizeof(made.message), format, args);
    if (err)
        *err = made;
}

int error_set(struct error *err, enum error_kind kind, const char *format, ...) {
    static const int codes[] = {
        [ERROR_FAILED] = EIO,
        [ERROR_INVALID] = EINVAL,
        [ERROR_NO_DATA] = ENODATA,
        [ERROR_NO_SUCH_SESSION] = ENOENT,
        [ERROR_SESSION_EXISTS] = EEXIST,
        [ERROR_NO_SUCH_PROCESS] = ESRCH,
        [ERROR_NOT_FOUND] = ENOENT,
        [ERROR_DENIED] = EPERM,
        [ERROR_UNSUPPORTED] = EOPNOTSUPP,
        [ERROR_LIMIT] = E2BIG,
        [ERROR_CANCELLED] = ECANCELED,
        [ERROR_NO_DAEMON] = ECONNREFUSED,
    };
    va_list args;
    va_start(args, format);
    fill(err, kind, format, args);
    va_end(args);
    return -codes[kind];
}

int error_errno(struct error *err, int code, const char *format, ...) {
    code = code ? abs(code) : EIO;
    va_list args;
    va_start(args, format);
    fill(err, ERROR_FAILED, format, args);
    va_end(args);
    if (err) {
        char scratch[128];
        size_t used = strlen(err->message);
        snprintf(err->message + used, sizeof(err->message) - used, ": %s",
                 strerror_r(code, scratch, sizeof(scratch)));
    }
    return -code;
}

int error_parameter(struct error *err, const char *parameter, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fill(err, ERROR_INVALID, format, args);
    va_end(args);
    if (err)
        snprintf(err->parameter, sizeof(err->parameter), "%s", parameter);
    return -EINVAL;
}

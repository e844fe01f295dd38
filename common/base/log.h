/* One line to standard error, from any thread. If that is the journal, the line is sent as an entry
 * with fields instead. Control characters are escaped, since messages quote the names of tasks and
 * files. */
#pragma once

#include <syslog.h>

#include "base/macro.h"

/* About the session of that name, which goes before the message and in the field PERFD_SESSION;
 * with NULL, about none. */
void log_session(int priority, const char *session, const char *format, ...) PRINTF_LIKE(3, 4);

#define log_info(...) log_session(LOG_INFO, NULL, __VA_ARGS__)
#define log_warning(...) log_session(LOG_WARNING, NULL, __VA_ARGS__)
#define log_error(...) log_session(LOG_ERR, NULL, __VA_ARGS__)

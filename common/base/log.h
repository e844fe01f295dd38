/* One line to standard error, from any thread. Under systemd the line carries its priority. Control
 * characters are escaped, since messages quote the names of tasks and files. */
#pragma once

#include <syslog.h>

#include "base/macro.h"

void log_line(int priority, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)

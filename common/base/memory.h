/* Allocation that does not fail. Every size that comes from input is checked against a limit before
 * it gets here, so a refusal means that the machine is out of memory, and the process aborts. */
#pragma once

#include "base/macro.h"

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL void *xmalloc(size_t size_bytes);
NEVER_NULL void *xcalloc(size_t count, size_t size_bytes);
NEVER_NULL void *xreallocarray(void *old, size_t count, size_t size_bytes);
NEVER_NULL void *xmemdup(const void *data, size_t size_bytes);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);

/* `count` zeroed objects. */
#define xnew(type, count) ((type *)xcalloc(count, sizeof(type)))

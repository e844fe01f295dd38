/* Durations and sizes as people type them: in any case, with or without spaces. */
#pragma once

#include "base/error.h"

/* `250ms`, `1.5 h`, `1h30m`, `2 days`. A bare number is refused, as are more than 292 years, and
 * `1M`, which may mean a month. */
int duration_parse(const char *text, int64_t *ret_ns, struct error *err);

/* `4096`, `64k`, `1.5GiB`, `10 MB`. Every unit is a power of 1024, however it is spelt. */
int size_parse(const char *text, int64_t *ret_bytes, struct error *err);

/* json-c's strict mode, for text that comes from outside. That still takes a few spellings that
 * RFC 8259 does not have, such as 1. and NaN; the check against the interface refuses the latter.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define STRICT_MAX_DEPTH 32

/* `text` must be one object in UTF-8, and nothing else but white space. Fails with ERROR_LIMIT if
 * it nests too deeply, and otherwise with ERROR_INVALID and the place of the mistake. */
int strict_parse_object(const char *text, json_object **ret, struct error *err);

/* Marks as people type them, in place of a time. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* `marks` is the list of the Marks method. A name, in any letter case, is the latest mark that has
 * it, and NAME~1 is the one before. A failure says what else `text` may have been meant to be. */
int mark_find(const json_object *marks, const char *text, int64_t *ret_usec, struct error *err);

/* Whether mark_find() could find anything for `text`, given the right marks. */
bool mark_may_be(const char *text);

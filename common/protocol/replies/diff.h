/* A comparison as the JSON of Diff's reply. */
#pragma once

#include "base/json.h"
#include "query/views/diff.h"

extern const char *const diff_side_names[DIFF_SIDES];

/* At most `limit` rows, or with 0 all. */
void reply_add_diff(json_object *reply, const struct diff *diff, size_t limit);

/* Adds `named_caller` to the unnamed rows that are larger on this side, whose query it may repeat.
 */
void reply_name_diff_callers(json_object *reply, const struct diff *diff, enum diff_side side,
                             struct source *source, const struct query *query);

/* `row` is the diff's whole or one of its rows. */
json_object *reply_diff_row(const struct diff *diff, const struct diff_row *row);

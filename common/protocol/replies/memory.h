/* The sizes of processes, as the JSON of the socket's replies. */
#pragma once

#include "base/json.h"
#include "query/views/sizes.h"

/* Adds `memory`, unless the window has no sizes. `limit` is for its processes; 0 is none. */
void reply_add_sizes(json_object *reply, const struct context *context,
                     const struct metadata *metadata, size_t limit);

/* Adds `sizes`. The context should reach back before the window. */
void reply_add_size_columns(json_object *reply, const struct context *context,
                            const struct metadata *metadata, int64_t column_usec);

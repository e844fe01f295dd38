/* The memory of processes as text. Each prints nothing for a reply that lacks its part. */
#pragma once

#include "base/json.h"
#include "show/screen.h"

/* One labelled line with the sums of the reply's `memory`. */
void memory_print_sums(struct screen *out, const json_object *reply, size_t label_columns);

/* A table of at most so many of its processes. */
void memory_print_processes(struct screen *out, const json_object *reply, size_t most);

/* The `sizes` of a timeline, with a legend. */
void memory_print_chart(struct screen *out, const json_object *reply);

/* How the rows of a report compare with the sizes of its processes. */
void memory_print_balance(struct screen *out, const json_object *reply, size_t label_columns);

/* From a call's parameters, whose types have been checked, to what the query engine takes. */
#pragma once

#include "base/json.h"
#include "query/explain/timeline.h"
#include "query/views/stat.h"

/* The most items in one filter. */
#define REQUEST_MAX_PATTERNS 1024

/* An optional integer within a range; `*ret` keeps its value if there is none. */
int request_int(json_object *parameters, const char *name, int64_t least, int64_t most,
                int64_t *ret, struct error *err);

/* Sets the window, filters and jobs of a query that starts as QUERY_EVERYTHING. It borrows from the
 * parameters, and must be freed whatever the result. */
int request_query(json_object *parameters, struct source *source, struct query *query,
                  struct error *err);

/* Sets the keys, the interval and the limit of Stat. */
int request_stat_options(json_object *parameters, struct stat_options *options, struct error *err);

/* Sets all the options of Timeline. */
int request_timeline_options(json_object *parameters, struct timeline_options *options,
                             struct error *err);

/* `needs`, and what inline, wall, wakers, memory, heap and titles ask of a query. Wakers imply wall
 * time. */
unsigned request_needs(json_object *parameters, unsigned needs);

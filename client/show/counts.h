/* Stat's replies, for people and for spreadsheets. */
#pragma once

#include "base/json.h"
#include "show/grid.h"

/* A lone total as a list of events, and anything else as a table. `run` may be NULL. */
void counts_print(struct screen *screen, const json_object *reply, struct grid_run *run);

/* One row, with a line for each of `counters` and for each derived figure. */
void counts_print_list(struct screen *screen, const json_object *counters, const json_object *row);

/* What the counts are missing. The second is for standard error, and silent if all is well. */
void counts_print_quality(struct screen *screen, const json_object *reply, size_t indent);
void counts_warn(struct screen *screen, const json_object *reply);

/* The columns follow the request's `parameters`, so they are the same with and without rows. */
void counts_print_csv(struct screen *screen, const json_object *reply,
                      const json_object *parameters, bool with_titles);

/* The share of the time for which a count was measured; 100 unless it was multiplexed. */
double count_measured_percent(const json_object *count);

/* Whether a derived figure is one event's rate, which is shown beside that event. */
bool figure_is_rate(const char *name);

/* The rate of the event called `name` in a row, or NULL. */
json_object *count_rate(const json_object *row, const char *name);

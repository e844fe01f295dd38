/* The flame graph of one window of a recording, with the slices of time that its strip needs. */
#pragma once

#include "export/flame/graph.h"

/* Asks `source`, by the window, filters and needs of `query`, and hands the graph to `write`.
 * Without `has_slices`, one slice holds all of the time. */
int export_flame(struct source *source, const struct query *query, const char *title,
                 flame_writer *write, bool has_slices, struct profile **ret, struct error *err);

/* A comparison as a flame graph, whose colours say what grew and what shrank. */
#pragma once

#include "export/flame/graph.h"
#include "query/views/diff.h"

/* Writes the graph to the observer. The profiles must have been built with their callers. */
int export_flame_diff(const struct diff *diff, const char *const titles[DIFF_SIDES],
                      flame_writer *write, const struct observer *observer, struct error *err);

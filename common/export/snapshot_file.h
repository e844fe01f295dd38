/* Packs a window of a stored session into one file that needs nothing else to be read. */
#pragma once

#include "export/output.h"
#include "query/source.h"

/* `facts` are those of a query of that window. */
int export_snapshot_file(struct source *source, const struct facts *facts, struct output *output,
                         struct error *err);

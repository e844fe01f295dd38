/* Packs a window of a recording into one file that needs nothing else to be read, and that holds
 * nothing from outside the window. */
#pragma once

#include "export/output.h"
#include "query/profile.h"

/* `profile` is of that window; if the source has no tree, it has IMPORT_NEEDS. */
int export_snapshot_file(struct source *source, const struct profile *profile, bool keeps_titles,
                         struct output *output, struct error *err);

/* Packs a window of a recording into one file that needs nothing else to be read, and that holds
 * nothing from outside the window. */
#pragma once

#include "export/output.h"
#include "export/snapshot/code.h"

/* What a maker may want to keep private. */
struct snapshot_contents {
    bool has_titles;
    enum snapshot_code_choice code;
};

/* `profile` is of that window; if the source has no tree, it has IMPORT_NEEDS. */
int export_snapshot_file(struct source *source, const struct profile *profile,
                         struct snapshot_contents contents, struct output *output,
                         struct error *err);

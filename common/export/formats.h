/* The export formats. Each is one row of the table in formats.c, and one file. */
#pragma once

#include "export/flame/graph.h"
#include "export/output.h"
#include "query/profile.h"

struct export_format {
    const char *name;
    unsigned needs;
    bool is_text;
    /* May add warnings to the profile. */
    int (*write)(struct profile *profile, struct output *output, struct error *err);
    flame_writer *draw; /* instead of `write`, for export_flame() */
};

/* NULL after the last. */
const char *export_format_name(size_t index);

/* By name, in any letter case. */
int export_format_find(const char *name, const struct export_format **ret, struct error *err);

int export_folded(struct profile *profile, struct output *output, struct error *err);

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
    const char *extensions; /* of its files, with spaces between them; may be NULL */
    flame_writer *draw;     /* instead of `write`, for export_flame() */
};

/* NULL after the last. */
const char *export_format_name(size_t index);

/* By name, in any letter case. */
int export_format_find(const char *name, const struct export_format **ret, struct error *err);

/* By the end of a file's name, in any letter case; NULL if that tells nothing. */
const struct export_format *export_format_of_path(const char *path);

int export_folded(struct profile *profile, struct output *output, struct error *err);
int export_pprof(struct profile *profile, struct output *output, struct error *err);
int export_script(struct profile *profile, struct output *output, struct error *err);
int export_jsonl(struct profile *profile, struct output *output, struct error *err);

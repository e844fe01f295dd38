/* The export formats. Each is one row of the table in formats.c, and one file. */
#pragma once

#include "base/json.h"
#include "export/flame/graph.h"
#include "export/output.h"
#include "query/profile.h"

/* For the formats that have labels. */
struct export_options {
    unsigned labels;               /* the needs of the keys that label its samples */
    const char *session;           /* may be NULL */
    const json_object *attributes; /* for OTLP: a list of KEY=VALUE, or NULL */
};

/* May add warnings to the profile. */
typedef int export_writer(struct profile *profile, const struct export_options *options,
                          struct output *output, struct error *err);

struct export_format {
    const char *name;
    unsigned needs;
    bool is_text;
    export_writer *write;
    const char *extensions; /* of its files, with spaces between them; may be NULL */
    flame_writer *draw;     /* instead of `write`, for export_flame() */
    unsigned labels; /* what labels its samples by default, beside `needs`; 0 if it has no labels */
};

/* NULL after the last. */
const char *export_format_name(size_t index);

/* By name, in any letter case. */
int export_format_find(const char *name, const struct export_format **ret, struct error *err);

/* By the end of a file's name, in any letter case; NULL if that tells nothing. */
const struct export_format *export_format_of_path(const char *path);

export_writer export_folded, export_pprof, export_otlp, export_script, export_jsonl;

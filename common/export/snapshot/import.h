/* Packs a recording that has no slices, such as perf.data, by making them from its samples. */
#pragma once

#include "export/output.h"
#include "export/snapshot/code.h"

#define IMPORT_NEEDS                                                                               \
    (NEED_COMM | NEED_PID | NEED_TID | NEED_CGROUP | NEED_LIFE | NEED_CPU | NEED_CALLERS |         \
     NEED_ADDRESSES | NEED_EACH_SAMPLE)

/* Adds all the files but the directory. `profile` is the source's, with IMPORT_NEEDS. */
int snapshot_import(struct source *source, const struct profile *profile,
                    enum snapshot_code_choice code, struct archive_writer *archive,
                    struct output *output, struct error *err);

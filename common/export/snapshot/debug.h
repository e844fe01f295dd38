/* Has a snapshot file carry what debug files say about its frames, since they do not go with it. */
#pragma once

#include "export/output.h"
#include "export/snapshot/code.h"

/* For one file's frames, and the code of it that is `kept`. `key` is that of its table in the
 * snapshot. */
void snapshot_debug_pack(struct source *source, const struct code *code, const char *key,
                         const uint64_t *offsets, size_t count,
                         const struct snapshot_image_code *kept, struct archive_writer *writer,
                         struct output *output);

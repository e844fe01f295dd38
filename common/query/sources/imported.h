/* What a snapshot file of perf.data must say that slices cannot: docs/format.md, import.json. */
#pragma once

#include "base/buffer.h"
#include "query/metadata.h"
#include "store/tree.h"

void imported_encode(const struct metadata *metadata, struct buffer *out);

/* Adds the file's events and warnings to metadata that has no events. A missing file adds nothing.
 */
void imported_read(struct tree *tree, struct metadata *metadata);

/* Cuts a stored slice down to a window, for a snapshot file. */
#pragma once

#include "export/snapshot/names.h"
#include "store/slice.h"
#include "store/slice_writer.h"

/* Fills an empty `file` with a slice that holds only what lies in the window, and
 * tells `names` of its frames. `slice` must have been opened for that window. */
void snapshot_cut_slice(const struct slice *slice, int64_t since_usec, int64_t until_usec,
                        struct snapshot_names *names, struct buffer *file);

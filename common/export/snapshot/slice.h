/* Cuts a stored slice down to a window, for a snapshot file. */
#pragma once

#include "export/snapshot/names.h"
#include "query/sources/wakeups.h"
#include "store/slice_writer.h"

struct snapshot_cut {
    struct slice_name name; /* of the result */
    int64_t since_usec, until_usec;
    bool keeps_titles;
    const struct later_wakeups *later; /* of that window */
    struct snapshot_names *names;      /* is told of the frames that are kept */
};

/* Fills an empty `file` with a slice that holds only what lies in the window. `slice` must have
 * been opened for that window. */
void snapshot_cut_slice(const struct slice *slice, const struct snapshot_cut *cut,
                        struct buffer *file);

/* Makes one slice of several. It only reads: storing the result is the caller's business. */
#pragma once

#include "compaction/schedule.h"

/* Fills an empty `file`. Its name says which of the job's inputs it stands for. */
int compact(struct tree *tree, const struct compaction_job *job, struct slice_name *ret_name,
            struct buffer *file, struct error *err);

/* The same, and puts the file among the slices of a directory's tree. After a crash or a power cut
 * it is there whole, or not at all. */
int compact_in_place(struct tree *tree, const struct compaction_job *job, struct error *err);

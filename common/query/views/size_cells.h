/* The resident sizes of processes as the cells of a profile, so that a view of samples shows them.
 */
#pragma once

#include "query/profile.h"

/* As profile_build() for a query with buckets of equal length. The profile has only the event
 * "size", and no stacks. A cell has a process's resident bytes at the end of a bucket. */
int size_cells_build(struct source *source, const struct query *query, struct profile **ret,
                     struct error *err);

/* The code that gets or fills memory on another's behalf. Where a holding's stack ends in such
 * frames, they are left out, so that its leaf is the function that wanted the memory. */
#pragma once

#include "query/profile.h"

bool allocators_include(const struct profile *profile, const struct code_location *location);

/* Before the stacks are cut: whether this frame shows that an allocator hands out the memory, and
 * may hand it out again. */
bool allocators_reuse(const struct profile *profile, const struct code_location *location);

/* Points to --heap if enough of the resident memory has such a frame. */
void allocators_warn(struct profile *profile, uint64_t reused_bytes);

/* Moves a sample's leaf to the start of its function, wherever the answer cannot tell the two
 * apart. A compiler is sampled at dozens of addresses in each function, and tables that are so much
 * smaller stay in the processor's caches. A leaf that is left as it is gets the same name later, so
 * no worker waits for a file that another is reading. */
#pragma once

#include "query/sources/perf_modules.h"

/* Returns how many bytes, from the leaf's new offset on, would be moved to there. */
uint32_t perf_leaf_round(struct source *source, struct perf_modules *modules,
                         struct stack_node *leaf);

/* Turns the workers' histograms of addresses into a profile's cells of names, and applies the
 * filters on frames and events. */
#pragma once

#include "query/profile.h"
#include "symbolize/symbolize.h"

struct reduction {
    bool has_callers;
    uint64_t reused_bytes; /* of holdings whose stacks show an allocator that reuses memory */
};

/* Frees most of the histograms on the way. `locations` has an item for each. */
int reduce_histograms(struct profile *profile, struct scan *scan, struct node_locations *locations,
                      struct reduction *ret, struct error *err);

/* Gives a site to every frame that a scan has met, asking about each distinct address once. */
#pragma once

#include "query/profile.h"

/* For one tally: the site of each of its stack nodes. */
struct node_sites {
    VEC(uint32_t) of_node;
};

/* `sites` has an empty entry for each worker. Fills the profile's strings and sites, and the causes
 * of its unnamed files. */
int naming_run(struct source *source, struct scan *scan, struct profile *profile,
               struct node_sites *sites, struct error *err);

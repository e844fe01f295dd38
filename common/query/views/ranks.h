/* An order for a profile's locations and paths that depends on their names alone, and not on how
 * the work fell to the workers. */
#pragma once

#include "query/profile.h"

/* For each location, by file, build id, offset, line and name. Locations that differ in none share
 * a rank. The caller frees the result. */
uint32_t *rank_locations(const struct profile *profile);

/* For each path, as a dictionary would order them from their roots. */
uint32_t *rank_paths(const struct profile *profile, const uint32_t *location_ranks);

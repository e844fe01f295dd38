/* Makes the names of two profiles comparable, though they may be of different builds. */
#pragma once

#include "query/profile.h"

/* Renames the locations of both, which cannot be looked up by key afterwards. A file loses its
 * folder and a library its version; a function loses what marks it as a compiler's copy. Functions
 * that have only an address become one for each file in which the addresses have moved. */
void matching_rename(struct profile *const profiles[2]);

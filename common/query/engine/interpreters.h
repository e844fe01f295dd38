/* Notices samples that ran a language's code in a recording that has none of its frames, as
 * perf.data never does. For profile.c. */
#pragma once

#include "query/profile.h"

/* Adds a warning for each such language. */
void interpreters_warn(struct profile *profile, const struct source *source);

/* Functions of a language that share their name and their file, as lambdas and overloads do. Where
 * an answer has several, each is called NAME:LINE, after its first line. */
#pragma once

#include "query/profile.h"

/* Renames locations in place. Two profiles are the sides of a comparison, and get the same names.
 * In a file whose lines moved between them a line tells nothing, so its namesakes keep one name. */
void namesakes_rename(struct profile *const *profiles, size_t count);

/* The caller frees it. */
static inline char *namesake_title(const struct profile *profile,
                                   const struct code_location *location) {
    return xasprintf("%s:%" PRIu32, profile_text(profile, location->sym), location->first_line);
}

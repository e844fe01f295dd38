/* Gives a location to every frame that a scan has met, asking about each distinct address once. */
#pragma once

#include "query/profile.h"

/* Of an unnamed file that is merely stripped. */
#define NO_SYMBOLS_CAUSE "it has no symbols for this code; install its debug symbols"

/* For one histogram: the location of each of its stack nodes. */
struct node_locations {
    VEC(uint32_t) of_node;
};

/* A location's `sym` is a title. That of folded code lists several functions, and each one's own
 * name follows it in the same string, after a NUL. */
static inline bool title_is_folded(const struct profile *profile, uint32_t title) {
    const struct string *string = &profile->strings.all.items[title];
    return memchr(string->text, '\0', string->length);
}

/* The name after `name`, the first if that is NULL, or NULL if there are no more. */
const char *title_next_name(const struct profile *profile, uint32_t title, const char *name);

/* Whether the title passes, or any of its names. */
bool title_passes(const struct profile *profile, uint32_t title,
                  const struct pattern_filter *filter);

/* The result of a scan without callers, if it met folded code that callers could tell apart. */
#define SYMBOLIZE_WANTS_CALLERS 1

/* `locations` has an empty entry for each worker. Fills the profile's strings and locations, and
 * the causes of its unnamed files. Returns 0, SYMBOLIZE_WANTS_CALLERS or a negative errno. */
int symbolize(struct source *source, struct scan *scan, struct profile *profile,
              struct node_locations *locations, struct error *err);

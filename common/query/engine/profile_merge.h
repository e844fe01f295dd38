/* Adds up the profiles of several recordings, by name. For merged.c. */
#pragma once

#include "query/profile.h"

struct recorded_span {
    int64_t since_usec, until_usec;
    const char *host, *session; /* in the metadata's text, and so comparable by address */
    bool has_wall_clock;
};

/* A warning, and whom it concerns. */
struct profile_merge_warning {
    uint32_t key; /* in the metadata's text */
    VEC(const char *) names;
};

struct profile_merge {
    struct profile *profile;
    struct strings host_names;
    VEC(struct recorded_span) windows, recorded;
    TABLE(struct profile_merge_warning) warnings;
    uint64_t spooled;
    size_t vacant_parts; /* whose sessions had no task */
};

/* Fills a merge of all zeroes, which must be freed whatever the result. */
int profile_merge_init(struct profile_merge *profile_merge, unsigned needs, struct error *err);
void profile_merge_free(struct profile_merge *profile_merge);

/* `name` stands for the host, if the recording does not say which it is from. */
int profile_merge_add(struct profile_merge *profile_merge, const struct profile *part,
                      const char *name, const char *session, struct error *err);
void profile_merge_warn(struct profile_merge *profile_merge, const char *name, const char *text);

/* After at least one addition. The profile becomes the caller's. */
struct profile *profile_merge_finish(struct profile_merge *profile_merge);

/* fleet_facts.c, for profile_merge_add(): adds all but the samples, and returns the host's number.
 * `ret_events` gets the merged profile's id for each of the part's. */
uint32_t profile_merge_add_metadata(struct profile_merge *profile_merge, const struct profile *part,
                                    const char *name, const char *session, uint16_t *ret_events);

/* A query's result: its samples, named and merged. Every report and export is a view of this.
 *
 * Ids depend on how the work fell to the workers, so a view must order its output by names. */
#pragma once

#include "query/source.h"

enum location_flag {
    LOCATION_KERNEL = 1 << 0,
    LOCATION_JIT = 1 << 1,
    LOCATION_UNNAMED = 1 << 2,
    LOCATION_MARKER = 1 << 3,   /* "[truncated]": no code at all */
    LOCATION_RUNNABLE = 1 << 4, /* markers too: the leaves of waits, in wall time */
    LOCATION_BLOCKED = 1 << 5,
};

/* A frame, by name. The strings are ids. */
struct code_location {
    uint32_t dso, sym, flags;
    uint32_t srcline; /* an id plus one; 0 without NEED_LINES, and for code that is in no file */
    uint32_t place;   /* an id plus one; 0 without NEED_ADDRESSES, and for a marker */
};

static inline bool location_is_truncation(const struct code_location *location) {
    return (location->flags & (LOCATION_MARKER | LOCATION_RUNNABLE | LOCATION_BLOCKED)) ==
           LOCATION_MARKER;
}

/* The place of a location in its file and its source. */
struct place {
    uint64_t offset;   /* in its file; an address for the kernel and for generated code */
    uint64_t into;     /* how far that is from the start of its function, if that is known */
    uint32_t module;   /* the source's; meaningless if several were merged */
    uint32_t build_id; /* a string, in hexadecimal; empty if there is none */
};

/* While a profile is built, marks a position in its `chains` that stands in for a location's id. */
#define LOCATION_ID_IS_CHAIN (UINT32_C(1) << 31)

/* A stack of locations. A parent's id is below its child's, and 0 is the root, which has no
 * location. */
struct path {
    uint32_t location, parent;
};

#define PATH_ROOT 0

struct unnamed_file {
    uint32_t key; /* the dso */
    uint32_t cause;
    uint64_t samples;
    uint64_t total; /* of the main event */
};

struct profile {
    unsigned needs; /* of its query */
    struct metadata metadata;
    struct strings strings;
    TABLE(struct { struct code_location key; }) locations;
    /* For each address in inlined code: a count, then locations, outermost first. */
    VEC(uint32_t) chains;
    TABLE(struct { struct place key; }) places;
    TABLE(struct { struct path key; }) paths;
    TABLE(struct { struct label key; }) labels;
    cell_table cells;      /* whose stacks are paths */
    cell_table task_cells; /* if there are any, the labels of `cells` mean nothing; see scan.h */
    struct spool *spool;   /* with NEED_EACH_SAMPLE */

    uint64_t samples, truncated_stacks, unnamed_samples;
    TABLE(struct unnamed_file) unnamed_files;
    bool is_filtered;
    struct misses misses; /* complete only if there are no samples */
};

/* Fails with ERROR_NO_DATA if nothing was recorded in the window. */
int profile_build(struct source *source, const struct query *query, struct profile **ret,
                  struct error *err);

/* As profile_build(), with exactly `workers` threads however many CPUs there are. */
int profile_build_with(struct source *source, const struct query *query, unsigned workers,
                       struct profile **ret, struct error *err);

/* For one of several inputs: as profile_build_with(), less what can only be said of their sum. */
int profile_build_part(struct source *source, const struct query *query, unsigned workers,
                       struct profile **ret, struct error *err);

/* With NEED_EACH_SAMPLE: visits the samples in order of time, under the profile's ids. */
int profile_each_sample(const struct profile *profile, spool_visit_fn visit, void *context,
                        struct error *err);

void profile_free(struct profile *profile);
DEFINE_AUTO(struct profile *, profile_free)

static inline const char *profile_text(const struct profile *profile, uint32_t id) {
    return strings_text(&profile->strings, id);
}

static inline const struct path *profile_path(const struct profile *profile, uint32_t id) {
    return &profile->paths.items[id].key;
}

static inline const struct code_location *profile_location(const struct profile *profile,
                                                           uint32_t id) {
    return &profile->locations.items[id].key;
}

/* All zeroes for a location without one. */
static inline struct place profile_place(const struct profile *profile,
                                         const struct code_location *location) {
    return location->place ? profile->places.items[location->place - 1].key : (struct place){};
}

static inline const struct label *profile_label(const struct profile *profile, uint32_t id) {
    return &profile->labels.items[id].key;
}

/* The state that a cell's stack stands for. A wait's `*path` becomes that of its code. */
static inline enum wall_state profile_strip_state(const struct profile *profile, uint32_t *path) {
    const struct path *leaf = profile_path(profile, *path);
    uint32_t flags =
        profile->needs & NEED_WALL ? profile_location(profile, leaf->location)->flags : 0;
    if (!(flags & (LOCATION_RUNNABLE | LOCATION_BLOCKED)))
        return WALL_RUNNING;
    *path = leaf->parent;
    return flags & LOCATION_BLOCKED ? WALL_BLOCKED : WALL_RUNNABLE;
}

/* For a view of one event: the first selected that has samples, else the first selected. */
uint32_t profile_main_event(const struct profile *profile);

/* By the function's name, then the file's. */
int profile_compare_locations(const struct profile *profile, uint32_t one, uint32_t other);

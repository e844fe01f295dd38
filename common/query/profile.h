/* A query's result: its samples, named and merged. Every report and export is a view of this.
 *
 * Ids depend on how the work fell to the workers, so a view must order its output by names. */
#pragma once

#include "query/markers.h"
#include "query/source.h"

/* A frame, by name. The strings are ids. */
struct code_location {
    uint32_t dso, sym, flags;
    uint32_t srcline; /* an id plus one; 0 without NEED_LINES, and for code that is in no file */
    uint32_t place;   /* an id plus one; 0 without NEED_ADDRESSES, and for a marker */
    uint32_t language, first_line; /* with LOCATION_LANGUAGE; the place's offset is then a line */
};

static inline bool location_is_truncation(const struct code_location *location) {
    return location->flags == LOCATION_MARKER;
}

/* The place of a location in its file and its source. */
struct place {
    uint64_t offset;      /* in its file; an address for the kernel and for generated code */
    uint64_t into;        /* how far that is from the start of its function, if that is known */
    uint32_t module;      /* the source's; meaningless if several were merged */
    uint32_t build_id;    /* a string, in hexadecimal; empty if there is none */
    uint32_t source_line; /* an id plus one, of the innermost inlined call; 0 if it is not known */
    uint32_t padding;
};

/* Where native code comes from. These change no stack, so filters do not see the inlined calls. */
struct source_line {
    uint32_t sym, file;        /* strings; the file may be empty */
    uint32_t line, first_line; /* the second is the function's; each may be 0 */
    uint32_t inlined_at;       /* an id plus one, which is below its own; 0 if it was not inlined */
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
    uint32_t build_id; /* a string plus one; 0 unless all the samples are from one known build */
    uint64_t samples;
    uint64_t total; /* of the main event */
};

/* The samples of one event whose stacks have a note. */
struct missing_frames {
    struct missing_key {
        uint32_t location, event;
    } key;
    struct amount amount;
};

typedef TABLE(struct missing_frames) missing_table;

struct profile {
    unsigned needs; /* of its query */
    struct metadata metadata;
    struct strings strings;
    TABLE(struct { struct code_location key; }) locations;
    /* For each address in inlined code: a count, then locations, outermost first. */
    VEC(uint32_t) chains;
    TABLE(struct { struct place key; }) places;
    TABLE(struct { struct source_line key; }) source_lines;
    TABLE(struct { struct path key; }) paths;
    TABLE(struct { struct label key; }) labels;
    cell_table cells;      /* whose stacks are paths; keys may repeat if the query ignores code */
    cell_table task_cells; /* if there are any, the labels of `cells` mean nothing; see scan.h */
    struct spool *spool;   /* with NEED_EACH_SAMPLE */

    uint64_t samples, truncated_stacks, unnamed_samples;
    TABLE(struct unnamed_file) unnamed_files;
    uint64_t missing_frame_samples;
    missing_table missing_frames;
    /* Strings: each language's name, and last "kernel". Only profile_build() sets them. */
    uint32_t language_names[LANGUAGES + 1];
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

/* Adds another tree's paths, whose locations become `locations[id]` unless that is NULL. Returns
 * the profile's id for each, to be freed. */
uint32_t *profile_add_paths(struct profile *profile, const struct path *paths, size_t path_count,
                            const uint32_t *locations);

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

/* Takes an id plus one, and gives NULL for 0. */
static inline const struct source_line *profile_source_line(const struct profile *profile,
                                                            uint32_t number) {
    return number ? &profile->source_lines.items[number - 1].key : NULL;
}

static inline const struct label *profile_label(const struct profile *profile, uint32_t id) {
    return &profile->labels.items[id].key;
}

static inline uint32_t profile_path_flags(const struct profile *profile, uint32_t path) {
    return path == PATH_ROOT
               ? 0
               : profile_location(profile, profile_path(profile, path)->location)->flags;
}

/* What an export calls a thread: its title if that was asked for and is known, or else its name. */
static inline uint32_t profile_task_name(const struct profile *profile, const struct label *label) {
    bool has_title =
        profile->needs & NEED_TITLE && !streq(profile_text(profile, label->title), NO_TITLE);
    return has_title ? label->title : label->comm;
}

/* A stack without what its waker adds. */
static inline uint32_t profile_strip_waker(const struct profile *profile, uint32_t path) {
    for (uint32_t id = path; profile->needs & NEED_WAKER_STACKS && id != PATH_ROOT;
         id = profile_path(profile, id)->parent)
        if (profile_path_flags(profile, id) & LOCATION_BLOCKED)
            return id;
    return path;
}

/* What a cell's stack stands for. */
struct stack_state {
    uint32_t code; /* the path of the thread's own frames */
    enum wall_state state;
    enum wait_cause cause;
};

static inline struct stack_state profile_state(const struct profile *profile, uint32_t path) {
    if (!(profile->needs & NEED_WALL))
        return (struct stack_state){path};
    path = profile_strip_waker(profile, path);
    uint32_t flags = profile_path_flags(profile, path);
    if (!(flags & (LOCATION_RUNNABLE | LOCATION_BLOCKED)))
        return (struct stack_state){path};
    struct stack_state wait = {profile_path(profile, path)->parent,
                               flags & LOCATION_BLOCKED ? WALL_BLOCKED : WALL_RUNNABLE};
    if (profile_path_flags(profile, wait.code) & LOCATION_CAUSE) {
        wait.code = profile_path(profile, wait.code)->parent;
        wait.cause = flags & LOCATION_BLOCKED ? WAIT_DISK : WAIT_THROTTLED;
    }
    return wait;
}

/* For each path, whether its outer callers are missing. The caller frees it. */
bool *profile_find_truncated(const struct profile *profile);

/* For a view of one event: the first selected that has samples, else the first selected. */
uint32_t profile_main_event(const struct profile *profile);

/* By the function's name, then the file's. */
int profile_compare_locations(const struct profile *profile, uint32_t one, uint32_t other);

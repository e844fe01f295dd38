/* A recording that can be asked about: a stored session or a perf.data file. A source serves one
 * query at a time. */
#pragma once

#include "query/input.h"
#include "query/resolver.h"
#include "query/scan.h"
#include "store/archive.h"

/* A module, ready for symbolization. All of it lives as long as the source. */
struct code {
    struct module module;
    struct image *image;         /* NULL if `module.failure` says why, or if its kind has none */
    struct build_id build_id;    /* as recorded, if there is no image to ask */
    uint64_t bias;               /* to add to a frame's offset before asking the image */
    const struct jit_names *jit; /* in place of an image, for generated code */
};

struct profile;

struct source_ops {
    int (*span)(struct source *source, int64_t *ret_since_usec, int64_t *ret_until_usec,
                struct error *err);

    /* Counts the window's samples into the histograms, and fills in the metadata. */
    int (*scan)(struct source *source, struct scan *scan, struct error *err);

    /* After a scan, from any thread, but never from two for one module. May read files. */
    void (*load)(struct source *source, uint32_t module, struct code *ret);

    void (*free)(struct source *source);

    /* A source that is several has this, as profile_build_with(), in place of `scan` and `load`. */
    int (*build)(struct source *source, const struct query *query, unsigned workers,
                 struct profile **ret, struct error *err);

    /* See source_widen(). NULL for a source that has only single samples. */
    int64_t (*widen)(struct source *source, int64_t *since_usec, int64_t *until_usec);
};

struct source {
    const struct source_ops *ops;
    const char *session;               /* its name, if it is a session */
    const char *service;               /* that was asked for in place of a session; or NULL */
    const char *scratch_dir;           /* for temporary files; NULL for the usual place */
    uint64_t scratch_max_bytes;        /* of such a file; 0 for the usual limit */
    const char *warning;               /* for every answer; may be NULL */
    struct tree *tree;                 /* the files of a stored session; else NULL */
    const struct archive_info *origin; /* of a snapshot file, whose window bounds every query */
    int64_t present_usec;              /* of a live session; else 0 */
    bool scans_everything;             /* a short window costs as much as the whole recording */
    struct debug_resolver resolver;
};

DEFINE_AUTO(struct source *, source_free)

static inline bool source_is_merged(const struct source *source) {
    return source->ops->build != NULL;
}

/* Widens a window to the whole minutes or hours of which only totals are kept, as a scan does.
 * Returns the longer of those two that it has, or 0. No shorter bucket can be told apart. */
static inline int64_t source_widen(struct source *source, int64_t *since_usec,
                                   int64_t *until_usec) {
    return source->ops->widen ? source->ops->widen(source, since_usec, until_usec) : 0;
}

/* Cuts the query's window to that of a snapshot file. */
static inline void source_bound_query(const struct source *source, struct query *query) {
    if (source->origin) {
        query->since_usec = MAX(query->since_usec, source->origin->since_usec);
        query->until_usec = MIN(query->until_usec, source->origin->until_usec);
    }
}

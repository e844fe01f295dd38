/* A stored session as a source. */
#pragma once

#include "query/source.h"
#include "query/sources/stored_plan.h"

struct stored_options {
    const char *session, *warning; /* copied; either may be NULL */
    /* Of a live session: the present, and why the time since its last write is missing, if it is.
     */
    int64_t until_usec;
    const char *tail_cause;
    /* Each is 0 if it is not known. The session was recorded at least up to the first, so a lost
     * last slice is a gap. From the second up to the oldest slice, its files were lost. A directory
     * without a session's name has both read from its SESSION_FILE. */
    int64_t known_end_usec, lost_since_usec;
    const struct archive_info *origin; /* if the tree is a snapshot file; copied */
};

/* Takes over the tree, even on failure. */
int stored_open(struct tree *tree, const struct stored_options *options, struct source **ret,
                struct error *err);

struct stored_plan stored_source_plan(struct source *source, const struct query *query);

/* The options that a stored source was opened with. They last as long as the source. */
struct stored_options stored_source_options(const struct source *source);

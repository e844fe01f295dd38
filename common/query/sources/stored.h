/* A stored session as a source. */
#pragma once

#include "query/source.h"
#include "store/tree.h"

struct stored_options {
    const char *session, *warning; /* copied; either may be NULL */
    /* Of a live session: the present, and why the time since its last write is missing, if it is.
     */
    int64_t until_usec;
    const char *tail_cause;
    const struct archive_info *origin; /* if the tree is a snapshot file; copied */
};

/* Takes over the tree, even on failure. */
int stored_open(struct tree *tree, const struct stored_options *options, struct source **ret,
                struct error *err);

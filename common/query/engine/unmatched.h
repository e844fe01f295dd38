/* Says why an answer is empty, or much smaller than its asker will expect. */
#pragma once

#include "query/profile.h"

/* Sets `metadata.unmatched` if the profile is empty for any reason but that its tasks were idle,
 * and warns if `syms` names a function that is mostly a caller. */
void unmatched_explain(struct profile *profile, struct source *source, const struct query *query);

/* A stored session's target in words, kept in the metadata's text; "" if the tree does not say. */
const char *unmatched_read_target(struct tree *tree, struct metadata *metadata);

/* The sentence for `metadata.vacant_target`. The caller frees it. */
char *unmatched_describe_target(const char *target);

/* Fails with ERROR_NO_DATA, and the span that was recorded. `cause` may be NULL. */
int unmatched_refuse_window(struct source *source, const char *cause, bool no_wall_clock,
                            struct error *err);

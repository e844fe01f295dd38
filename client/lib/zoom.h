/* Commands that ask about a span of the same recording, ready to be pasted into a shell. */
#pragma once

#include "cli/command.h"

/* The source and the filters of a query that has been answered, with `span` for its window. The
 * span is widened by `margin_usec` on both sides. To be freed. */
NEVER_NULL char *zoom_arguments(const struct invocation *invocation, const json_object *span,
                                int64_t margin_usec);

/* Adds to the evidence of the reply's findings the words that chose the recording. */
void zoom_complete_evidence(const struct invocation *invocation);

/* A finding's evidence as words for a shell, with its time as people read it. To be freed. */
NEVER_NULL char *zoom_evidence(const struct invocation *invocation, const json_object *finding);

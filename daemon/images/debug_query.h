/* The inspector's second kind of call: a query's batch of addresses or of code (query/resolver.h).
 *
 *     perfd --inspect debug PARENT_PID 0 0
 *
 * The batch comes on standard input, and the answer goes to standard output. */
#pragma once

#include "images/launch.h"
#include "query/resolver.h"

#define DEBUG_QUERY_LIMIT_SECONDS 180
#define DEBUG_QUERY_MAX_ANSWER_BYTES (256 * MIB)

/* The daemon's side, shared by all queries. All zeroes is ready for use. */
struct debug_queries {
    struct stuck_inspectors stuck;
};

struct debug_resolver debug_queries_resolver(struct debug_queries *debug_queries);
void debug_queries_free(struct debug_queries *debug_queries);

/* The rest is for the inspector. */

/* Runs the parser in a sandboxed child. The caller must have one thread. */
debug_confiner debug_query_confine;

/* Enters the sandbox once the files are found. */
int debug_query_answer(pid_t parent, struct buffer *out, struct error *err);

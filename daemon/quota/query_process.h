/* Runs each query in a child process: `perfd --query`.
 *
 * A query allocates in many places and in several libraries, none of which can stop half way. The
 * kernel counts all of that for a process, and takes it all back when the process is killed. The
 * child also has a low priority without sharing a lock with recording, and its crash ends only the
 * query.
 *
 * The calling thread measures the child every few milliseconds. Whenever that thread waits for the
 * observer to take a part of an export, the child waits too, so it never grows unmeasured. */
#pragma once

#include <pthread.h>

#include "base/json.h"
#include "query/source.h"
#include "quota/quota.h"

#define QUERY_PROCESS_FLAG "--query"

/* The queries that are running. All zeroes is ready for use, and holds nothing while none runs. */
struct query_processes {
    pthread_mutex_t lock;
    VEC(struct query_process *) running;
};

struct query_request {
    struct principal who;
    struct limits limits;
    const char *method;
    json_object *parameters;
    /* Stored sessions. The second is only for Diff, whose earlier side it is if that has a session
     * of its own. */
    struct source *source, *earlier;
};

/* As answer() and answer_diff(), from any thread. The reply is good only for json_format(), since
 * parsing it would take the daemon as much memory as it took the query. */
int query_process_run(struct query_processes *all, const struct query_request *request,
                      const struct observer *observer, json_object **ret_reply, struct error *err);

/* The child's main(). */
int query_process_main(void);

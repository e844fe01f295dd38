/* One question of `top`, answered on a thread of its own, so that keys work while a query is slow
 * or the daemon hangs. Until it is finished, the invocation's client and source are that thread's.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "cli/command.h"
#include "top/state.h"

/* All zeroes is idle. */
struct fetch {
    struct invocation *invocation;
    json_object *question; /* NULL while idle */
    pthread_t thread;
    atomic_bool cancelled, is_done;

    int result;
    struct error err;
    struct extent extent;
    json_object *reply;
};

/* Of the open file, or else of the session that `parameters` name; they then name it for certain.
 */
int fetch_extent(struct invocation *invocation, json_object *parameters, struct extent *ret,
                 struct error *err);

int fetch_start(struct fetch *fetch, struct invocation *invocation, const struct top *top,
                struct error *err);

/* Waits for the answer, and gives it or the problem to `top`. A window without data is an answer.
 */
int fetch_finish(struct fetch *fetch, struct top *top);

/* Does nothing while idle. */
void fetch_cancel(struct fetch *fetch);

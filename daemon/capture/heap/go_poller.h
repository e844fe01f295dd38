/* Has a sandboxed reader read the heap profile of one Go process again and again, and sends the
 * changes to one session. It is called with the reader's lock, and never waits. */
#pragma once

#include "capture/event_source.h"
#include "runtime/runtime_open.h"

/* What becomes of all that is held at the first reading. */
enum initial_heap {
    INITIAL_TAKEN, /* the process has just started */
    INITIAL_FOUND, /* it is from before the recording */
    INITIAL_KNOWN, /* the session has it already, from before a restart */
};

struct go_poller_options {
    struct io_pool *pool;
    struct runtime_opener *opener;
    struct task_table *tasks;
    unsigned slot; /* of the session */
    enum initial_heap initial;
    const struct mapped_file *file;
    uint64_t offset;
};

struct go_poller;

struct go_poller *go_poller_new(const struct go_poller_options *options);
void go_poller_free(struct go_poller *poller);

/* Takes the next step, if it is due. */
void go_poller_advance(struct go_poller *poller, int64_t now_ns);

/* True until the first reading has been sent, or has failed. */
bool go_poller_is_starting(const struct go_poller *poller);

/* Whether the last reading found a profile. */
bool go_poller_is_reading(const struct go_poller *poller);

/* What the session lacks of the process, and why; or NULL. It is static. */
const char *go_poller_problem(const struct go_poller *poller);

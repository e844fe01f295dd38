/* The inspector's second kind of call: what debug files say about a batch of addresses.
 *
 *     perfd --inspect debug PARENT_PID 0 0
 *
 * The batch comes on standard input, and the answer goes to standard output. */
#pragma once

#include <pthread.h>

#include "query/resolver.h"

#define INQUIRY_LIMIT_SECONDS 180
#define INQUIRY_MAX_ANSWER_BYTES (256 * MIB)

/* The daemon's side, shared by all queries. All zeroes is ready for use. */
struct inquirer {
    pthread_mutex_t lock;
    VEC(pid_t) unreaped;
};

struct debug_resolver inquirer_resolver(struct inquirer *inquirer);
void inquirer_free(struct inquirer *inquirer);

/* The rest is for the inspector. */

/* Runs the parser in a sandboxed child. The caller must have one thread. */
debug_confiner inquiry_confine;

/* Enters the sandbox once the files are found. */
int inquiry_answer(pid_t parent, struct buffer *out, struct error *err);

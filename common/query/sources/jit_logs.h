/* The JIT logs of a stored session, each read once however many modules share it. */
#pragma once

#include <pthread.h>

#include "base/intern.h"
#include "query/source.h"
#include "store/tree.h"

/* All zeroes is an empty set. */
struct jit_logs {
    pthread_mutex_t lock;
    struct strings keys;
    VEC(struct open_log *) all;
};

/* From any thread. Gives names to a MODULE_ANONYMOUS that has a key, or else a failure. */
void jit_logs_load(struct jit_logs *logs, struct tree *tree, struct code *code);
void jit_logs_free(struct jit_logs *logs);

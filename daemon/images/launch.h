/* The daemon's side of the inspector: runs one, and checks what it makes. */
#pragma once

#include <pthread.h>

#include "images/identity.h"

/* Those that were killed, but that a file system holds in the kernel. Later launches reap them. */
struct stuck_inspectors {
    pthread_mutex_t lock;
    VEC(pid_t) pids;
};

struct launcher {
    struct stuck_inspectors *stuck;
    const atomic_bool *cancelled; /* true once the work is no longer wanted; may be NULL */
    int64_t limit_ns;
    bool passes_environment;
};

/* The image's table is in memory. Touches neither the subject's file system nor the state
 * directory, so it returns within the limit and a few seconds. */
int launcher_make_table(const struct launcher *launcher, const struct subject *subject,
                        struct image **ret, struct error *err);

/* Runs an inspector, which writes to `out_fd`, under the same promise of time. */
int launcher_run(const struct launcher *launcher, const struct subject *subject, int out_fd,
                 struct error *err);

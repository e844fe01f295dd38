/* The daemon's side of the inspector: runs one, and stores what it makes. */
#pragma once

#include <stdatomic.h>

#include "images/identity.h"

/* Tables are written under names that start with this, and renamed once they are checked. */
#define DRAFT_PREFIX ".draft-"

/* For one thread, which must outlive its inspectors. */
struct launcher {
    int dir_fd;
    int cancel_fd;                /* readable once the work is no longer wanted */
    const atomic_bool *cancelled; /* another way to say that; may be NULL */
    int64_t limit_ns;
    bool passes_environment;
    VEC(pid_t) unreaped; /* killed, but held in the kernel by a file system */
};

/* On success the table is in the directory under the subject's key, and survives a power cut.
 * Never touches the subject's file system, so it returns within the limit and a second or two. */
int launcher_make_table(struct launcher *launcher, const struct subject *subject,
                        struct image **ret, struct error *err);

/* Runs an inspector, which writes to `out_fd`, under the same promise of time. */
int launcher_run(struct launcher *launcher, const struct subject *subject, int out_fd,
                 struct error *err);

void launcher_free(struct launcher *launcher);

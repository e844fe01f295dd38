/* The trees in which containers have their files: the roots of the other mount namespaces, and the
 * layers of images, which outlast their containers. */
#pragma once

#include "base/vec.h"

#define OTHER_ROOTS_MAX 512
#define OTHER_ROOTS_MAX_LAYERS 16384 /* that are looked into, of each runtime */

/* O_PATH descriptors. */
struct other_roots {
    VEC(int) fds;
};

/* One for each namespace that has a process, and has something at `path`. */
struct other_roots other_roots_open(const char *path);

/* One for each layer that has something at `path`, in the usual places of Docker, containerd, CRI-O
 * and podman. */
struct other_roots other_roots_open_layers(const char *path);

void other_roots_close(struct other_roots *roots);

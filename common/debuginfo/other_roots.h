/* The root directories of the other mount namespaces, in which containers have their files. */
#pragma once

#include "base/vec.h"

#define OTHER_ROOTS_MAX 512

/* O_PATH descriptors. */
struct other_roots {
    VEC(int) fds;
};

/* One for each namespace that has a process, and has something at `path`. */
struct other_roots other_roots_open(const char *path);
void other_roots_close(struct other_roots *roots);

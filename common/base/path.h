/* Paths that someone else controls. openat2() could walk them all, but not on another user's
 * behalf, and Linux has it only since 5.6. */
#pragma once

#include <sys/stat.h>

#include "base/cleanup.h"

#define PATH_MAX_STEPS 256

struct path_walk {
    int root_fd; /* neither a link nor ".." leads above it */
    bool refuses_links;
    /* Asked about each directory before a name is looked up in it. May be NULL. */
    bool (*may_search)(void *context, const struct stat *directory);
    void *context;
};

/* An O_PATH descriptor, or a negative errno. `path` starts at the root, with or without a slash. */
int path_open(const struct path_walk *walk, const char *path);

/* Likewise, but follows only names that the kernel has cached, so it never waits for a file system.
 * Only -ENOENT says that there is no such file; any other error says nothing. */
int path_open_cached(const char *path);

/* The length of a mapping's path, less the kernel's " (deleted)". */
size_t path_length_undeleted(const char *path);

struct fd_path {
    char text[32];
};

/* A path by which a descriptor's file can be opened again. */
struct fd_path path_of_fd(int fd);

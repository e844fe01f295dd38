/* The daemon can read every file, and must not tell a user what is in one that they cannot. This
 * judges by modes and owners alone, and takes a user to be in no group. */
#pragma once

#include <sys/stat.h>

#include "base/vec.h"

/* As the user, for what is to be shown to all who run the code. */
#define AUDIENCE_ANYONE ((uid_t)-1)

struct audience {
    uid_t uid;
    bool knows_code;
    struct stat code;
    VEC(struct stat) route; /* the directories that lead to the code */
};

/* Whoever mapped `code`, at `path` under `root_fd`, could read it and pass what leads to it. */
void audience_admit(struct audience *audience, int root_fd, const char *path,
                    const struct stat *code);
void audience_free(struct audience *audience);

/* An O_PATH descriptor, if the audience could reach `path` under `root_fd`; or a negative errno. */
int audience_open(struct audience *audience, int root_fd, const char *path);

bool audience_may_read(const struct audience *audience, const struct stat *file);

/* The daemon can read every file, and must not tell a user what is in one that they cannot. This
 * judges by modes and owners alone, and takes a user to be in no group. */
#pragma once

#include <sys/stat.h>

#include "base/vec.h"

/* As the user, for what is to be shown to all who run the code. */
#define FILE_ACCESS_ANYONE ((uid_t)-1)

struct file_access {
    uid_t uid;
    bool knows_code;
    struct stat code;
    VEC(struct stat) route; /* the directories that lead to the code */
};

/* Whoever mapped `code`, at `path` under `root_fd`, could read it and pass what leads to it. */
void file_access_admit(struct file_access *file_access, int root_fd, const char *path,
                       const struct stat *code);
void file_access_free(struct file_access *file_access);

/* An O_PATH descriptor, if the audience could reach `path` under `root_fd`; or a negative errno. */
int file_access_open(struct file_access *file_access, int root_fd, const char *path);

bool file_access_may_read(const struct file_access *file_access, const struct stat *file);

/* Whether the user could read the contents of `file`, which has `path` here or had it until it was
 * deleted. No directory counts as open, since they need not be the one who ran it. */
bool file_access_may_copy(uid_t uid, const char *path, const struct stat *file);

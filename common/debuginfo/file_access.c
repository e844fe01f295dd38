#include "debuginfo/file_access.h"

#include "base/path.h"

static bool is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool note_directory(void *context, const struct stat *directory) {
    struct audience *audience = context;
    vec_push(&audience->route, *directory);
    return true;
}

/* A mapping's path has no detours, so any that it has now were added to claim other directories. */
void audience_admit(struct audience *audience, int root_fd, const char *path,
                    const struct stat *code) {
    audience->knows_code = true;
    audience->code = *code;
    AUTO_CLOSE int fd =
        path_open(&(struct path_walk){root_fd, true, note_directory, audience}, path);
    struct stat found;
    if (fd < 0 || strstr(path, "/../") || fstat(fd, &found) < 0 || !is_same(&found, code))
        audience->route.len = 0;
}

void audience_free(struct audience *audience) {
    vec_free(&audience->route);
}

static bool allows(const struct audience *audience, const struct stat *status, mode_t for_all) {
    return status->st_uid == audience->uid || (status->st_mode & for_all) == for_all;
}

static bool may_search(void *context, const struct stat *directory) {
    const struct audience *audience = context;
    vec_foreach(passed, &audience->route) {
        if (is_same(passed, directory))
            return true;
    }
    return allows(audience, directory, S_IXGRP | S_IXOTH);
}

int audience_open(struct audience *audience, int root_fd, const char *path) {
    return path_open(&(struct path_walk){root_fd, false, may_search, audience}, path);
}

bool audience_may_read(const struct audience *audience, const struct stat *file) {
    if (allows(audience, file, S_IRGRP | S_IROTH))
        return true;
    /* It may be as private as the code is. */
    const struct stat *code = &audience->code;
    return audience->knows_code && file->st_uid == code->st_uid &&
           !(code->st_mode & (S_IROTH | S_IXOTH)) &&
           (!(code->st_mode & (S_IRGRP | S_IXGRP)) ||
            (file->st_gid == code->st_gid && file->st_mode & S_IRGRP));
}

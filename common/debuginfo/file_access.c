#include "debuginfo/file_access.h"

#include <fcntl.h>

#include "base/path.h"

static bool is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool note_directory(void *context, const struct stat *directory) {
    struct file_access *file_access = context;
    vec_push(&file_access->route, *directory);
    return true;
}

/* A mapping's path has no detours, so any that it has now were added to claim other directories. */
void file_access_admit(struct file_access *file_access, int root_fd, const char *path,
                       const struct stat *code) {
    file_access->knows_code = true;
    file_access->code = *code;
    AUTO_CLOSE int fd =
        path_open(&(struct path_walk){root_fd, true, note_directory, file_access}, path);
    struct stat found;
    if (fd < 0 || strstr(path, "/../") || fstat(fd, &found) < 0 || !is_same(&found, code))
        file_access->route.len = 0;
}

void file_access_free(struct file_access *file_access) {
    vec_free(&file_access->route);
}

static bool allows(const struct file_access *file_access, const struct stat *status,
                   mode_t for_all) {
    return status->st_uid == file_access->uid || (status->st_mode & for_all) == for_all;
}

static bool may_search(void *context, const struct stat *directory) {
    const struct file_access *file_access = context;
    vec_foreach(passed, &file_access->route) {
        if (is_same(passed, directory))
            return true;
    }
    return allows(file_access, directory, S_IXGRP | S_IXOTH);
}

int file_access_open(struct file_access *file_access, int root_fd, const char *path) {
    return path_open(&(struct path_walk){root_fd, false, may_search, file_access}, path);
}

bool file_access_may_read(const struct file_access *file_access, const struct stat *file) {
    if (allows(file_access, file, S_IRGRP | S_IROTH))
        return true;
    /* It may be as private as the code is. */
    const struct stat *code = &file_access->code;
    return file_access->knows_code && file->st_uid == code->st_uid &&
           !(code->st_mode & (S_IROTH | S_IXOTH)) &&
           (!(code->st_mode & (S_IRGRP | S_IXGRP)) ||
            (file->st_gid == code->st_gid && file->st_mode & S_IRGRP));
}

bool file_access_may_copy(uid_t uid, const char *path, const struct stat *file) {
    struct file_access user = {uid};
    if (file->st_uid == uid)
        return true;
    AUTO_FREE char *wanted =
        file->st_nlink ? xstrdup(path) : xasprintf("%.*s", (int)(basename(path) - path), path);
    AUTO_CLOSE int root_fd = open("/", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int fd = file_access_open(&user, root_fd, wanted);
    struct stat found;
    if (!file_access_may_read(&user, file) || fd < 0 || fstat(fd, &found) < 0)
        return false;
    return file->st_nlink ? is_same(&found, file)
                          : found.st_dev == file->st_dev && may_search(&user, &found);
}

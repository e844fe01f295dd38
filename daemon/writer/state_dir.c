#include "writer/state_dir.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "store/layout.h"

#define TRASH "trash"

int state_dir_open(struct state_dir *state, const char *path, struct error *err) {
    *state = (struct state_dir){xstrdup(path), -1, -1, -1, -1};
    state->fd = file_make_dir(AT_FDCWD, path);
    if (state->fd < 0)
        return error_errno(err, state->fd, "cannot use %s as the state directory", path);
    state->lock_fd = openat(state->fd, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (state->lock_fd < 0 || flock(state->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? error_set(
                         err, ERROR_FAILED,
                         "another perfd is using %s; stop it, or give a different --state-dir",
                         path)
                   : error_errno(err, errno, "cannot lock %s", path);
    state->images_fd = file_make_dir(state->fd, IMAGES_DIR);
    state->sessions_fd = file_make_dir(state->fd, "sessions");
    if (state->images_fd < 0 || state->sessions_fd < 0)
        return error_errno(err, MIN(state->images_fd, state->sessions_fd), "cannot write to %s",
                           path);
    file_remove_tree(state->fd, TRASH);
    return procfs_boot_id(state->boot_id, err);
}

void state_dir_close(struct state_dir *state) {
    closep(&state->sessions_fd);
    closep(&state->images_fd);
    closep(&state->lock_fd);
    closep(&state->fd);
    free(state->path);
}

static bool is_removed(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

void state_dir_repair(struct state_dir *state) {
    if (!is_removed(state->images_fd) && !is_removed(state->sessions_fd))
        return;
    AUTO(state_dir_close) struct state_dir fresh;
    flock(state->lock_fd, LOCK_UN); /* that file may still be there */
    state->error = -MIN(state_dir_open(&fresh, state->path, NULL), 0);
    if (state->error) {
        flock(state->lock_fd, LOCK_EX | LOCK_NB);
        return;
    }
    dup3(fresh.fd, state->fd, O_CLOEXEC);
    dup3(fresh.lock_fd, state->lock_fd, O_CLOEXEC);
    dup3(fresh.images_fd, state->images_fd, O_CLOEXEC);
    dup3(fresh.sessions_fd, state->sessions_fd, O_CLOEXEC);
    state->generation++;
    log_warning("%s had been removed, and was made again", state->path);
}

int64_t state_dir_room(struct state_dir *state) {
    int64_t room_bytes = file_bytes_above_reserve(state->fd);
    if (room_bytes > state->freed_bytes)
        state->freed_bytes = 0;
    return MAX(room_bytes, state->freed_bytes);
}

int state_dir_take(struct state_dir *state, size_t size_bytes) {
    bool fits = state_dir_room(state) >= (int64_t)size_bytes;
    state->wanted_bytes = fits ? 0 : (int64_t)size_bytes;
    if (fits)
        state->freed_bytes -= MIN(state->freed_bytes, (int64_t)size_bytes);
    return fits ? 0 : -ENOSPC;
}

void state_dir_give(struct state_dir *state, size_t size_bytes) {
    if (state->freed_bytes || file_bytes_above_reserve(state->fd) < (int64_t)size_bytes)
        state->freed_bytes += (int64_t)size_bytes;
}

int state_dir_session(const struct state_dir *state, const char *name) {
    int fd = openat(state->sessions_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int state_dir_remove_session(const struct state_dir *state, const char *name) {
    file_remove_tree(state->fd, TRASH);
    if (renameat(state->sessions_fd, name, state->fd, TRASH) < 0)
        return errno == ENOENT ? 0 : file_remove_tree(state->sessions_fd, name);
    return file_remove_tree(state->fd, TRASH);
}

/* The state directory, which one daemon at a time may use. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/file.h"
#include "proc/procfs.h"

struct state_dir {
    char *path;
    int fd, lock_fd, images_fd, sessions_fd;
    char boot_id[BOOT_ID_BYTES];
    atomic_uint generation;       /* how often it has been made again */
    atomic_int error;             /* the errno that keeps it from being made again, or 0 */
    _Atomic int64_t freed_bytes;  /* since the disk came to have less than its reserve */
    _Atomic int64_t wanted_bytes; /* of the last write that was refused, until one is allowed */
};

/* Creates what is missing. Must be closed whatever the result. */
int state_dir_open(struct state_dir *state, const char *path, struct error *err);
void state_dir_close(struct state_dir *state);

/* If it or one of its two directories has been removed, makes that again, under the same
 * descriptors. For the writer's thread. */
void state_dir_repair(struct state_dir *state);

/* How much may be written now. If others have taken some of the disk's reserve, perfd writes only
 * as much as it deletes, so that it neither adds to the shortage nor gives its history up to it. */
int64_t state_dir_room(struct state_dir *state);

/* Before each write of recorded data: 0, or -ENOSPC. */
int state_dir_take(struct state_dir *state, size_t size_bytes);

/* After some has been deleted, or a write has failed. */
void state_dir_give(struct state_dir *state, size_t size_bytes);

/* A descriptor for an existing session's directory. */
int state_dir_session(const struct state_dir *state, const char *name);

/* A crash leaves the session whole or gone. */
int state_dir_remove_session(const struct state_dir *state, const char *name);

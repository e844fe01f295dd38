/* The state directory, which one daemon at a time may use. */
#pragma once

#include "base/error.h"
#include "proc/procfs.h"

struct state_dir {
    char *path;
    int fd, lock_fd, images_fd, sessions_fd;
    char boot_id[BOOT_ID_BYTES];
};

/* Creates what is missing. Must be closed whatever the result. */
int state_dir_open(struct state_dir *state, const char *path, struct error *err);
void state_dir_close(struct state_dir *state);

/* A descriptor for an existing session's directory. */
int state_dir_session(const struct state_dir *state, const char *name);

/* A crash leaves the session whole or gone. */
int state_dir_remove_session(const struct state_dir *state, const char *name);

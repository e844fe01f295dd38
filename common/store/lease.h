/* Which files in a session's images directory are still needed, without reading any slice.
 *
 * A file's modification time is never before the start of a slice that names it, so once every
 * remaining slice starts later, it can go. That holds across restarts and steps of the clock. A
 * lock keeps a file from going while it is being renewed or written. */
#pragma once

#include <stdint.h>

/* Keeps the file until `fd` is closed. */
void lease_hold(int fd);

/* A slice that starts at `start_usec` names the file, which must be held. */
void lease_extend(int fd, int64_t start_usec);

/* Both in one, by name. -ENOENT if the file is not there, or has just been collected. */
int lease_renew(int images_fd, const char *name, int64_t start_usec);

/* Deletes the files that only slices from before `oldest_start_usec` named. */
void lease_collect(int session_fd, int64_t oldest_start_usec);

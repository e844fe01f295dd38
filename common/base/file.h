/* Whole-file operations. Each returns 0 or a negative errno; `dir_fd` is as for openat(2). */
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include "base/buffer.h"

DEFINE_AUTO(DIR *, closedir)

/* 0 also if the size cannot be read, as for a negative `fd`. */
uint64_t file_size_or_zero(int fd);

/* The daemon leaves this much of a disk free. */
#define DISK_RESERVE_PERCENT 5

/* Of the disk that `fd` is on; less than 0 once the reserve has been broken into. */
int64_t file_bytes_above_reserve(int fd);

int file_write_all(int fd, const void *data, size_t size_bytes);

/* Replace the contents of `out` with all that can be read; -EFBIG if that is over `max_bytes`. */
int file_read_fd(int fd, size_t max_bytes, struct buffer *out);
int file_read(int dir_fd, const char *path, size_t max_bytes, struct buffer *out);

/* Reads exactly `size_bytes` at `offset`; -ENODATA if the file ends first. */
int file_read_at(int fd, void *data, size_t size_bytes, uint64_t offset);

/* Gives `name` new contents, mode 0600. After a crash or a power cut it has the old or the new. */
int file_replace(int dir_fd, const char *name, const void *data, size_t size_bytes);

/* Returns a descriptor for a new file without a name. A NULL `*directory` is set to TMPDIR, or else
 * to /var/tmp, whatever the result. */
int file_open_scratch(const char **directory);

/* Removes a file or a directory with all below it, following no links. Missing is no error. */
int file_remove_tree(int dir_fd, const char *path);

/* Creates the directory if it is missing, mode 0700. Returns a descriptor for it. */
int file_make_dir(int dir_fd, const char *path);

/* NULL, with errno set, on failure. */
DIR *file_open_dir(int dir_fd, const char *path);

/* The next name that does not start with a dot, or NULL. */
const char *file_next_name(DIR *dir);

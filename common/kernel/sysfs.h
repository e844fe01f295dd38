/* The small files and directories of sysfs and tracefs.
 *
 * What a user types is only ever compared with the names that a directory lists, and never made
 * into a path. So any letter case will do, and no name leads out of the directory. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct sysfs_names {
    VEC(char *) all;
};

void sysfs_names_free(struct sysfs_names *names);

/* Appends the names in `dir`/`below`, in order, with box_2 before box_10. */
int sysfs_list(const char *dir, const char *below, struct sysfs_names *names);

/* The one that is `typed` in any letter case, or NULL. */
const char *sysfs_find(const struct sysfs_names *names, const char *typed);

/* Adds the nearest of `names` to the message, if one is near. */
void sysfs_suggest(const struct sysfs_names *names, const char *typed, struct error *err);

/* The first line of the file at a path, to be freed; NULL, with errno set, on failure. */
char *sysfs_line(const char *path_format, ...) PRINTF_LIKE(1, 2);

int sysfs_number(const char *dir, const char *name, uint64_t max, uint64_t *ret);

/* The setting kernel.`name`, or `fallback` if it cannot be read. */
long sysfs_sysctl(const char *name, long fallback);

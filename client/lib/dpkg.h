/* Which installed package a file belongs to, from dpkg's database. It is read with the rights of
 * whoever runs perfctl. */
#pragma once

#include "base/intern.h"

#define DPKG_DIR "/var/lib/dpkg"

/* The caller sets the path. The rest stays NULL unless the database is clear about the file. */
struct dpkg_file {
    const char *path;
    const char *package; /* with ":ARCHITECTURE" if several can be installed side by side */
    const char *version, *source;
};

/* Reads the lists of files once for all `count`. The texts live in `strings`. */
void dpkg_find(const char *directory, struct dpkg_file *files, size_t count,
               struct strings *strings);

/* The text of /proc/PID/maps. */
#pragma once

#include "base/macro.h"

/* Room for the kernel's largest number of mappings, with long paths. */
#define MAPS_MAX_BYTES (256 * MIB)

struct file_id {
    uint64_t device, inode;
};

struct maps_line {
    uint64_t start, end, offset;
    struct file_id id;
    bool readable, writable, executable;
    const char *path; /* within the text; empty if the mapping has no name */
};

/* Takes a line off the front of `*rest`. False at the end. */
bool maps_next(char **rest, struct maps_line *ret);

/* A file whose code was all moved onto other pages has only its headers and data left in the list.
 * Makes the lines of such code describe the file again. */
void maps_restore_moved(struct maps_line *lines, size_t count);

/* How the kernel describes the mapping of this process that holds `address`, less its path. */
int maps_find_own(const void *address, struct maps_line *ret);

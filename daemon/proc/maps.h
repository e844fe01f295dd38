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

/* Finds code that was moved onto other pages at its own address, by the file's other segments
 * around it, and makes one line describe it as the file again. The lines that it replaces are no
 * longer executable. */
void maps_restore_moved(struct maps_line *lines, size_t count);

/* How the kernel describes the mapping of this process that holds `address`, less its path. */
int maps_find_own(const void *address, struct maps_line *ret);

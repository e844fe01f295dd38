/* Writing to a file in an overlay's lower layer makes a copy with the same inode number, while
 * processes keep the original mapped. If that happened before a mapping was first seen, no number
 * or time shows it, and only the process's memory can. */
#pragma once

#include "images/identity.h"

/* Whether the process has other contents mapped than `subject` has. `task_fd` is /proc/TID and
 * `root_fd` its root. Only the first page is compared, which holds the headers and the build id. */
bool copyup_hides_mapping(int task_fd, int root_fd, const struct mapped_file *file,
                          const struct subject *subject);

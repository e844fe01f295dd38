/* The inspector's search for the debug file that goes into a table. */
#pragma once

#define DEBUG_SEARCH_LIMIT_SECONDS 5

/* A descriptor for the debug file of `code_fd`, which was mapped from `path` under `root_fd`; or
 * -1. A child searches, so that a file system which never answers costs the table only these names,
 * and queries look again. The caller must have one thread. */
int debug_file_search(int code_fd, int root_fd, const char *path);

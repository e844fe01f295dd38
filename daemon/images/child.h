/* Starts this program again, as one of its own helpers. */
#pragma once

#include <sys/types.h>

/* `arguments` are those after the program's name, and at most seven. The child's descriptors are
 * the `fd_count` of `fds`, with /dev/null for any that is -1. Its environment is empty if that is
 * NULL.
 */
int child_spawn(char *const *arguments, char *const *environment, const int *fds, int fd_count,
                pid_t *ret);

/* For a child whose work can be done again: names it, and has it end with the thread that started
 * it, and before the daemon on a host that runs out of memory. Unlike the daemon, it may have huge
 * pages, since it is short-lived and fills what it allocates. */
void child_yield(const char *name);

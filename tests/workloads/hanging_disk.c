/* For LD_PRELOAD: while the file $HANGING_DISK.hangs exists, a call that concerns anything in the
 * directory $HANGING_DISK does not return. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define POLL_USEC 10000

static void wait_for_disk(int fd) {
    const char *directory = getenv("HANGING_DISK");
    char flag[PATH_MAX], link[32], path[PATH_MAX] = "";
    if (!directory)
        return;
    int saved = errno;
    snprintf(flag, sizeof(flag), "%s.hangs", directory);
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    bool concerns = access(flag, F_OK) == 0 && readlink(link, path, sizeof(path) - 1) > 0 &&
                    strncmp(path, directory, strlen(directory)) == 0;
    while (concerns && access(flag, F_OK) == 0)
        usleep(POLL_USEC);
    errno = saved;
}

/* Each takes a descriptor first, and at most four more integers or pointers. */
#define INTERPOSE(name)                                                                            \
    long hanging_##name(int fd, long a, long b, long c, long d) __asm__(#name);                    \
    __attribute__((visibility("default"))) long hanging_##name(int fd, long a, long b, long c,     \
                                                               long d) {                           \
        wait_for_disk(fd);                                                                         \
        long (*next)(int, long, long, long, long) = dlsym(RTLD_NEXT, #name);                       \
        return next(fd, a, b, c, d);                                                               \
    }

INTERPOSE(openat)
INTERPOSE(openat64)
INTERPOSE(__openat64_2)
INTERPOSE(fstat64)
INTERPOSE(fstatat64)
INTERPOSE(faccessat)
INTERPOSE(mkdirat)
INTERPOSE(linkat)
INTERPOSE(renameat)
INTERPOSE(unlinkat)
INTERPOSE(write)
INTERPOSE(fsync)
INTERPOSE(fdatasync)

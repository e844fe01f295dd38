/* Preloaded, it logs each path below /proc that is opened to the file SLOW_PROC_LOG. While the file
 * SLOW_PROC_BLOCK exists, the opening of a path that matches the pattern in it does not return. */
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_plainly(int dir_fd, const char *path, int flags, unsigned mode) {
    return (int)syscall(SYS_openat, dir_fd, path, flags, mode);
}

static bool is_blocked(const char *path) {
    char pattern[128] = "";
    int fd = open_plainly(AT_FDCWD, getenv("SLOW_PROC_BLOCK") ?: "", O_RDONLY | O_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool matches = read(fd, pattern, sizeof(pattern) - 1) > 0 && fnmatch(pattern, path, 0) == 0;
    close(fd);
    return matches;
}

static void log_path(const char *path) {
    int fd =
        open_plainly(AT_FDCWD, getenv("SLOW_PROC_LOG") ?: "", O_WRONLY | O_APPEND | O_CLOEXEC, 0);
    if (fd >= 0) {
        dprintf(fd, "%s\n", path);
        close(fd);
    }
}

/* The build's 64-bit file offsets give it the name that perfd calls. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int openat(int dir_fd, const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    unsigned mode = va_arg(arguments, unsigned);
    va_end(arguments);
    if (strncmp(path, "/proc", strlen("/proc")) == 0) {
        log_path(path);
        while (is_blocked(path))
            usleep(10000);
    }
    return open_plainly(dir_fd, path, flags, mode);
}

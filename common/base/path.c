#include "base/path.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/memory.h"

static int open_name(const struct path_walk *walk, int dir_fd, const char *name) {
    struct stat status;
    if (walk->may_search &&
        (fstat(dir_fd, &status) < 0 || !walk->may_search(walk->context, &status)))
        return -EACCES;
    int fd = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* The directories passed are kept open, so that ".." goes back to one of them. */
int path_open(const struct path_walk *walk, const char *path) {
    int fds[PATH_MAX_STEPS + 1] = {walk->root_fd}, r = 0;
    size_t depth = 0;
    AUTO_FREE char *own = xstrdup(path);
    char *rest = own, target[PATH_MAX];
    for (int steps = 0; rest && r >= 0; steps++) {
        const char *name = strsep(&rest, "/");
        if (steps == PATH_MAX_STEPS) {
            r = -ELOOP;
        } else if (streq(name, "..")) {
            if (depth)
                close(fds[depth--]);
        } else if (name[0] && !streq(name, ".") && (r = open_name(walk, fds[depth], name)) >= 0) {
            fds[++depth] = r;
            ssize_t length = readlinkat(r, "", target, sizeof(target));
            if (length <= 0)
                continue;
            for (size_t back = target[0] == '/' ? 0 : depth - 1; depth > back;)
                close(fds[depth--]);
            rest = xasprintf("%.*s/%s", (int)length, target, rest ?: "");
            free(TAKE(own, rest));
            r = walk->refuses_links ? -ELOOP : 0;
        }
    }
    if (r >= 0 && (r = fcntl(fds[depth], F_DUPFD_CLOEXEC, 0)) < 0)
        r = -errno;
    while (depth)
        close(fds[depth--]);
    return r;
}

int path_open_cached(const char *path) {
    struct open_how how = {O_PATH | O_CLOEXEC, 0, RESOLVE_CACHED | RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
    return fd < 0 ? -errno : fd;
}

size_t path_length_undeleted(const char *path) {
    static const char suffix[] = " (deleted)";
    size_t length = strlen(path), cut = strlen(suffix);
    return length > cut && streq(path + length - cut, suffix) ? length - cut : length;
}

struct fd_path path_of_fd(int fd) {
    struct fd_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

#include "store/lease.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "store/layout.h"

/* Some file systems round times down. */
#define SLACK_USEC (2 * USEC_PER_SEC)

static int64_t leased_usec(int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return INT64_MAX;
    return status.st_mtim.tv_sec * USEC_PER_SEC + status.st_mtim.tv_nsec / NS_PER_USEC +
           (status.st_mtim.tv_nsec ? 0 : SLACK_USEC);
}

void lease_hold(int fd) {
    flock(fd, LOCK_SH);
}

void lease_extend(int fd, int64_t start_usec) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, timespec_from_ns(start_usec * NS_PER_USEC)};
    if (leased_usec(fd) < start_usec)
        futimens(fd, times);
}

int lease_renew(int images_fd, const char *name, int64_t start_usec) {
    AUTO_CLOSE int fd = openat(images_fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    lease_hold(fd);
    lease_extend(fd, start_usec);
    return faccessat(images_fd, name, F_OK, 0) < 0 ? -errno : 0;
}

void lease_collect(int session_fd, int64_t oldest_start_usec) {
    AUTO(closedirp) DIR *dir = file_open_dir(session_fd, IMAGES_DIR);
    for (const char *name; dir && (name = file_next_name(dir));) {
        AUTO_CLOSE int fd = openat(dirfd(dir), name, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && leased_usec(fd) < oldest_start_usec)
            unlinkat(dirfd(dir), name, 0);
    }
}

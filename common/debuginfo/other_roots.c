#include "debuginfo/other_roots.h"

#include "base/file.h"
#include "base/path.h"
#include "base/table.h"

/* 0 if the process has gone, or may not be looked at. */
static uint64_t namespace_of(DIR *proc, const char *pid) {
    AUTO_FREE char *path = xasprintf("%s/ns/mnt", pid);
    struct stat status;
    return fstatat(dirfd(proc), path, &status, 0) < 0 ? 0 : status.st_ino;
}

struct other_roots other_roots_open(const char *path) {
    struct other_roots roots = {};
    AUTO(closedirp) DIR *proc = file_open_dir(AT_FDCWD, "/proc");
    AUTO(table_free) TABLE(struct { uint64_t key; }) seen = {};
    uint64_t own = proc ? namespace_of(proc, "self") : 0;
    for (const char *pid; own && roots.fds.len < OTHER_ROOTS_MAX && (pid = file_next_name(proc));) {
        uint64_t namespace = pid[0] >= '1' && pid[0] <= '9' ? namespace_of(proc, pid) : 0;
        if (!namespace || namespace == own || table_find(&seen, &namespace))
            continue;
        AUTO_FREE char *link = xasprintf("%s/root", pid);
        AUTO_CLOSE int root_fd = openat(dirfd(proc), link, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (root_fd < 0)
            continue;
        table_put(&seen, &namespace, NULL);
        AUTO_CLOSE int held = path_open(&(struct path_walk){root_fd}, path);
        if (held >= 0)
            vec_push(&roots.fds, TAKE_FD(root_fd));
    }
    return roots;
}

void other_roots_close(struct other_roots *roots) {
    vec_foreach(fd, &roots->fds)
        close(*fd);
    vec_free(&roots->fds);
}

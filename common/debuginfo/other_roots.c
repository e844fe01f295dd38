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

/* Takes over `given_fd`, which may be negative. */
static void add_root(struct other_roots *roots, int given_fd, const char *path) {
    AUTO_CLOSE int root_fd = given_fd;
    AUTO_CLOSE int held = root_fd < 0 ? -1 : path_open(&(struct path_walk){root_fd}, path);
    if (held >= 0 && roots->fds.len < OTHER_ROOTS_MAX)
        vec_push(&roots->fds, TAKE_FD(root_fd));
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
        int root_fd = openat(dirfd(proc), link, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (root_fd < 0)
            continue;
        table_put(&seen, &namespace, NULL);
        add_root(&roots, root_fd, path);
    }
    return roots;
}

struct other_roots other_roots_open_layers(const char *path) {
    static const struct {
        const char *layers, *tree;
    } stores[] = {
        {"/var/lib/docker/overlay2", "diff"},
        {"/var/lib/containers/storage/overlay", "diff"},
        {"/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots", "fs"},
    };
    struct other_roots roots = {};
    for (size_t i = 0; i < ARRAY_LEN(stores); i++) {
        AUTO(closedirp) DIR *dir = file_open_dir(AT_FDCWD, stores[i].layers);
        const char *name;
        for (size_t k = 0; dir && k < OTHER_ROOTS_MAX_LAYERS && (name = file_next_name(dir)); k++) {
            AUTO_FREE char *tree = xasprintf("%s/%s", name, stores[i].tree);
            add_root(&roots, openat(dirfd(dir), tree, O_PATH | O_DIRECTORY | O_CLOEXEC), path);
        }
    }
    return roots;
}

void other_roots_close(struct other_roots *roots) {
    vec_foreach(fd, &roots->fds)
        close(*fd);
    vec_free(&roots->fds);
}
